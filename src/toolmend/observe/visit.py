"""One HTTP request, as far as it has come. The gateway fills this in, and the observer reads it."""

from collections.abc import Callable

import msgspec

from toolmend.turn.report import Report
from toolmend.wire import ApiError


class Visit(msgspec.Struct):
    api: str  # empty on a route that belongs to none
    method: str
    path: str
    began: float  # by `perf_counter`
    model: str = ""
    provider: str = ""
    redacted: Callable[[ApiError], ApiError] | None = None  # blanks the provider's key
    report: Report | None = None  # of its turn
    status: int = 0  # the upstream's, for a request that passes through with no turn
    error: ApiError | None = None  # what the gateway itself answered with
    added: float = 0  # seconds spent translating and repairing

    def routed(self, model: str, provider: str, redacted: Callable[[ApiError], ApiError]) -> None:
        self.model, self.provider, self.redacted = model, provider, redacted

    def fail(self, error: ApiError) -> None:
        """Keep a copy, since the error's traceback leads to the prompt and back to this visit."""
        self.error = ApiError(error.status, error.message, code=error.code, upstream=error.upstream)
