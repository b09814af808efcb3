"""What the gateway asks of a client API: one request in Chat form, and replies in the API's own.

An exchange does no I/O. The gateway calls `events` once per socket read and writes the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from toolmend.wire import NO_HINTS, ApiError, Hints, Json, Reply


class Exchange(ABC):
    """One request of a client, and the translation of its reply."""

    stream_type: ClassVar[str] = "text/event-stream"
    # How the names begin of the client's headers that go upstream, and of those that come back.
    forwarded_headers: ClassVar[tuple[str, ...]] = ()
    returned_headers: ClassVar[tuple[str, ...]] = ()
    request: Json  # Chat Completions form, with "model", "messages" and, if streamed, "stream"
    hints: Hints = NO_HINTS

    @abstractmethod
    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        """Translate the request, or raise an ApiError that names the field."""

    @abstractmethod
    def whole(self, completion: Reply) -> bytes:
        """The body for a mended completion."""

    @abstractmethod
    def events(self, chunks: list[Reply]) -> bytes:
        """The events for mended chunks.

        Text and reasoning come as they are released. Calls come last, each in one piece, then the
        finish reason and the usage.
        """

    def more(self, chunk: Reply, field: str, piece: str) -> bytes:
        """The events for a chunk that is known to add only this piece to this field."""
        return self.events([chunk])

    def with_cache_marks(self, prepared: Json) -> Json:
        """A request for a Chat upstream, with the marks that the translation left out."""
        return prepared

    def end_text(self) -> bytes:
        """The events that close the text so far. Clients show no spinner while it is open."""
        return b""

    @abstractmethod
    def end(self) -> bytes:
        """The events that close a stream whose last chunks have been given."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """Something that resets the client's idle timer. It may be the first thing sent."""

    @abstractmethod
    def fail(self, error: ApiError) -> bytes:
        """The events that end a stream with an error. They may be the first thing sent."""

    def fails_in_stream(self, error: ApiError) -> bool:
        """Whether a streaming client understands this error only as an event, not as a status."""
        return False

    @staticmethod
    @abstractmethod
    def refusal(error: ApiError) -> tuple[int, bytes]:
        """The status and body of an error that comes before any stream."""
