"""A turn between a client's API and an upstream's: bytes in, and bytes out. It does no I/O.

    while isinstance(event := bridge.next_event(), Post):
        post it; if it is refused or breaks off, write(bridge.end(error))
        while bridge.needs_data: write(bridge.receive(read)), or write(bridge.end())
    send the Finish

Nothing is written until there is something to say, so an early error keeps its status.
"""

from collections.abc import Callable

import msgspec

from toolmend.apis.codec import Codec
from toolmend.apis.exchange import Exchange
from toolmend.settings.profiles import Profile
from toolmend.turn.delivery import Delivery
from toolmend.turn.states import NEED_DATA, Done, Emit, IllegalStep, Send
from toolmend.turn.turn import Turn
from toolmend.wire import ApiError, Json


class Post(msgspec.Struct):
    codec: Codec  # it has the path, and the headers for a key
    body: Json


class Finish(msgspec.Struct):
    """The end of the stream, a whole reply, or an error in place of either."""

    data: bytes
    streamed: bool
    refusal: ApiError | None = None  # set if the client is to get an error status
    status: int = 200


class Bridge:
    def __init__(
        self,
        exchange: Exchange,
        turn: Turn,
        codec_for: Callable[[Profile], Codec],
        redacted: Callable[[ApiError], ApiError] = lambda error: error,
    ) -> None:
        self._exchange, self._turn = exchange, turn
        self._codec_for, self._redacted = codec_for, redacted
        self._streams = bool(exchange.request.get("stream"))
        self._begun = False
        self._event = turn.next_event()

    def next_event(self) -> Post | Finish:
        """What to do whenever the bridge needs no data."""
        match self._event:
            case Send(profile=profile) as send:
                self._event, self._codec = NEED_DATA, self._codec_for(profile)
                return Post(self._codec, self._codec.request(send, self._exchange))
            case Done(delivery):
                return self._finish(delivery)
        raise IllegalStep("the last reply has not ended")

    @property
    def needs_data(self) -> bool:
        return self._event is NEED_DATA

    def receive(self, data: bytes) -> bytes:
        """Take a read of a reply whose status was 200. Returns what to write to the client."""
        if steady := self._codec.steady:
            key, piece = steady.frame.key, steady.frame.string_in(data)
            if piece and self._turn.continues(key, piece):
                steady.holder[key] = piece
                return b"" if key == "arguments" else self._exchange.more(steady.chunk, key, piece)
        if chunks := self._codec.feed(data):
            self._turn.receive(chunks)
        out, body = self._drain(), self._codec.body
        return out + self.end() if (body.done or body.error) and self.needs_data else out

    def end(self, error: ApiError | None = None) -> bytes:
        """Take the end of the reply, or the error that took its place."""
        codec, body, turn = self._codec, self._codec.body, self._turn
        out = b""
        if not error and not body.streamed:
            try:
                completion = codec.whole()
            except ApiError as failure:
                error = failure
            else:
                turn.receive_whole(completion, garbled=body.garbled)
                return self._drain()
        elif not error and (chunks := codec.close()):
            turn.receive(chunks)
            out = self._drain()
        if self.needs_data:
            turn.end(error or body.error, done=body.done, garbled=body.garbled)
            out += self._drain()
        return out

    def keep_alive(self) -> bytes:
        self._begun = True
        return self._exchange.keep_alive()

    def _drain(self) -> bytes:
        event, out = self._turn.next_event(), b""
        if isinstance(event, Emit):
            out = self._exchange.events(event.chunks)
            out += self._exchange.end_text() if event.ends_text else b""
            self._begun |= bool(out)
            event = self._turn.next_event()
        self._event = event
        return out

    def _finish(self, delivery: Delivery) -> Finish:
        exchange, error = self._exchange, delivery.error and self._redacted(delivery.error)
        if error and not (
            self._streams and (self._begun or delivery.partings or exchange.fails_in_stream(error))
        ):
            status, data = exchange.refusal(error)
            return Finish(data, False, error, status)
        if not self._streams:
            return Finish(exchange.whole(delivery.completion()), False)
        last = exchange.events(delivery.chunks())
        return Finish(last + (exchange.fail(error) if error else exchange.end()), True)
