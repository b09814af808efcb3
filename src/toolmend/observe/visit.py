"""One HTTP request, as far as it has come. The gateway fills this in, and the observer reads it."""

from collections.abc import Callable, Mapping

import msgspec

from toolmend.observe.causes import failure_of
from toolmend.observe.record import Failure
from toolmend.turn.report import Report
from toolmend.wire import ApiError, Json

_KEY_HEADERS = ("Authorization", "x-api-key")  # an upstream may be sent these, and quote them
_STORED = ("previous_response_id", "conversation", "prompt")  # The upstream has more of the prompt.


class Visit(msgspec.Struct):
    number: int
    api: str  # empty on a route that belongs to none
    method: str
    path: str
    headers: Mapping[str, str]
    began: float  # by `perf_counter`
    model: str = ""
    provider: str = ""
    redacted: Callable[[ApiError], ApiError] | None = None  # blanks the provider's key
    report: Report | None = None  # of its turn
    own_body: Json | None = None  # the client's, if that is sent in place of its Chat form
    status: int = 0  # the upstream's, for a request that passes through with no turn
    error: ApiError | None = None  # what the gateway itself answered with
    added: float = 0  # seconds spent translating and repairing

    def routed(self, model: str, provider: str, redacted: Callable[[ApiError], ApiError]) -> None:
        self.model, self.provider, self.redacted = model, provider, redacted

    def fail(self, error: ApiError) -> None:
        """Keep a copy, since the error's traceback leads to the prompt and back to this visit."""
        self.error = _copy(error)

    def describe(self, error: ApiError) -> Failure:
        error = self.redacted(_copy(error)) if self.redacted else error
        keys = [self.headers.get(name, "") for name in _KEY_HEADERS]
        request: Mapping[str, object] | None
        request = self.own_body or (self.report.offer.request if self.report else None)
        is_all_here = request and not any(map(request.get, _STORED))
        return failure_of(error, request if is_all_here else None, keys)

    @property
    def phase(self) -> str:
        """What a running request is doing. Only a stream shows how far the model has come."""
        if not self.report or not self.report.tries:
            return "waiting" if self.provider else "uploading"
        if self.report.delivery:
            return "sending"
        if len(self.report.tries) > 1:
            return "asking again"
        if not (choice := self.report.tries[0].choice):
            return "waiting"
        if choice.writing_call:
            return "writing a call"
        if any(map(str.strip, choice.sent)):
            return "answering"
        return "thinking" if choice.reasoning or choice.text else "waiting"

    @property
    def pieces(self) -> int:
        """How much has come from the model. It stands still while a stream hangs."""
        tries = self.report.tries if self.report else ()
        return sum(
            len(choice.text) + len(choice.reasoning) + sum(len(d.fragments) for d in choice.drafts)
            for each in tries
            for choice in each.reply.choices.values()
        )


def _copy(error: ApiError) -> ApiError:
    upstream = None if error.upstream is None else dict[str, object]()
    return ApiError(error.status, error.message, code=error.code, upstream=upstream)
