"""What a turn asks of an upstream's API: one request from Chat form, and its reply back into it.

A codec does no I/O, and serves one try. What it hands on has been checked, so the layers below it
can trust the inner form's types.
"""

from abc import ABC, abstractmethod
from itertools import groupby
from typing import ClassVar

import msgspec

from toolmend.apis import errors
from toolmend.apis.body import BodyReader, Frame
from toolmend.apis.exchange import Exchange
from toolmend.turn.states import Send
from toolmend.wire import ApiError, Json, Reply

_ERROR_KEYS = frozenset({"error", "object", "response"})  # where an event may report an error


class Steady(msgspec.Struct):
    """The last read, if it was one event that only adds to a string. The next is likely alike."""

    frame: Frame
    chunk: Reply
    holder: Json  # the part of the chunk that has the string


class Codec(ABC):
    path: ClassVar[str]  # of its endpoint, relative to the provider's base URL
    body: BodyReader
    steady: Steady | None = None

    @staticmethod
    def key_headers(key: str) -> dict[str, str]:
        """The headers that every request needs. The key is empty for a server without one."""
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def request(self, send: Send, client: Exchange) -> Json:
        """The body to post. A client of the same API has fields that Chat cannot say."""

    @abstractmethod
    def chunk(self, event: Json) -> Reply | None:
        """What one event of a stream adds. It sets `body.done` at the API's own end mark."""

    @abstractmethod
    def completion(self, reply: Json) -> Reply:
        """A reply that came whole."""

    def error_in(self, event: Json) -> ApiError | None:
        """The error that an event or a whole reply reports under a status of 200."""
        if event.get("error") or "error" in (event.get("object"), event.get("type")):
            return errors.from_json(event)
        return None

    def silent_error(self) -> ApiError | None:
        """The error that a stream amounts to although it ended without naming one."""
        return None

    def feed(self, data: bytes) -> list[Reply]:
        """The chunks that this read completes, up to the end of the stream or an error."""
        return self._chunks(self.body.feed(data))

    def close(self) -> list[Reply]:
        chunks = self._chunks(self.body.close())
        self.body.error = self.body.error or self.silent_error()
        return chunks

    def whole(self) -> Reply:
        """The body, if it was no stream. Raises the ApiError that it may amount to."""
        reply = self.body.whole()
        if not isinstance(reply, dict):
            raise errors.from_json(reply)
        if error := self.error_in(reply):
            raise error
        return self.completion(reply)

    def _chunks(self, events: list[Json]) -> list[Reply]:
        chunks, was_done = [], self.body.done
        try:
            for event in events:
                if error := self.error_in(event):
                    raise error
                if chunk := self.chunk(event):
                    chunks.append(chunk)
                if self.body.done and not was_done:
                    self.body.error = None  # Whatever follows the end mark is not of this reply.
                    break
        except ApiError as error:
            self.body.error = error
        return chunks


class JoiningCodec(Codec):
    """Text that comes in one read is mended and sent on in one piece."""

    @staticmethod
    @abstractmethod
    def _place_of_text(event: Json) -> object:
        """The place to which the event adds text, or None if it does anything else."""

    @staticmethod
    @abstractmethod
    def _joined(run: list[Json]) -> Json:
        """One event for several that add text to the same place."""

    def _chunks(self, events: list[Json]) -> list[Reply]:
        if len(events) < 2:
            return super()._chunks(events)
        joined: list[Json] = []
        for place, group in groupby(events, self._place_of_text):
            run = list(group)
            joins = place is not None and len(run) > 1 and all(map(_ERROR_KEYS.isdisjoint, run))
            joined += [self._joined(run)] if joins else run
        return super()._chunks(joined)
