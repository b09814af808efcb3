"""Cut an upstream's body into JSON events, or keep it whole, whichever it turns out to be.

- Any line ending will do, and a read may end anywhere, even inside a character.
- Comments and pings are skipped, also before a whole body. A bare line of JSON is an event.
- A byte that is not UTF-8 is replaced, and noted.
- Cost: one split per read and one decode per event. A run of events that differ only in one
  string is decoded once.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import cast

import msgspec

from toolmend.apis import errors
from toolmend.wire import NOT_A_COMPLETION, ApiError, Json, loads

# Given an event, the key of its string, and that string in each event of the run: whether the
# event could be changed to say what the whole run says.
Join = Callable[[Json, str, list[str]], bool]

_MAX_FAILED_RUNS = 16  # in one read, since each may take a pass over the rest of it
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b"error:")
_STRING = re.compile(
    rb'"(content|reasoning_content|reasoning|arguments|text|thinking|partial_json)": ?'
    rb'"((?:[^"\\]|\\.)++)"'
)
_decode_string = msgspec.json.Decoder(str).decode


class Frame(msgspec.Struct):
    """What stands around the one string in which the events of a run differ."""

    before: bytes
    after: bytes
    key: str

    def fits(self, event: bytes) -> bool:
        return event.startswith(self.before) and event.endswith(self.after)

    def string_in(self, event: bytes) -> str | None:
        if not (event.startswith(self.before) and event.endswith(self.after)):
            return None
        try:
            return _decode_string(event[len(self.before) - 1 : 1 - len(self.after)])
        except (ValueError, msgspec.DecodeError):
            return None

    def run_in(self, events: list[bytes], start: int) -> list[str]:
        """The strings of the events from `start` on that have this frame, or none if in doubt."""
        # The run's end is guessed by halving, and the guess is then checked in one comparison.
        length = 2
        while start + length < len(events) and self.fits(events[start + length]):
            length *= 2
        beyond = min(start + length, len(events))
        end = bisect_left(events, True, start + length // 2, beyond, key=lambda e: not self.fits(e))
        inner = slice(len(self.before), -len(self.after))
        pieces = [event[inner] for event in events[start:end]]
        framed = (self.after + self.before).join(pieces)
        if b"".join(events[start:end])[inner] != framed:
            return []
        try:
            strings: list[str] = loads(b'["%b"]' % b'","'.join(pieces))
        except ValueError:
            return []  # something other than one string stood inside the frame
        return strings if len(strings) == len(pieces) else []


def frame_of(event: bytes) -> Frame | None:
    match = _STRING.search(event)
    return match and Frame(event[: match.start(2)], event[match.end(2) :], match[1].decode())


class BodyReader:
    def __init__(self, join: Join | None = None, *, lines: bool = False) -> None:
        """`lines` says that the body is a stream with one JSON value on each line."""
        self.streamed = lines
        self.done = False  # the stream has said so
        self.error: ApiError | None = None  # once this or `done` is set, the rest is ignored
        self.garbled = False
        self._join = join
        self._whole = False
        self._buffer: list[bytes] = []
        self._data: list[bytes] = []  # the lines of an event that takes several

    def feed(self, data: bytes) -> list[Json]:
        """The events that this read completes."""
        if not self.streamed:
            return self._before_stream(data)
        if self._buffer or data[-1:] != b"\n":
            data = self._complete_lines(data)
        if 13 in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *blocks, rest = data.split(b"\n\n")
        events: list[Json] = []
        position, patience = 0, _MAX_FAILED_RUNS
        while position < len(blocks) and not (self.done or self.error):
            block, position = blocks[position], position + 1
            event = _object(block[6:]) if block[:7] == b"data: {" else _named(block)
            if self._data or not event:
                self._read_lines([*block.split(b"\n"), b""], events)
                continue
            events.append(event)
            frame = frame_of(block) if self._join and patience and position < len(blocks) else None
            if self._join and frame and frame.fits(blocks[position]):
                strings = frame.run_in(blocks, position - 1)
                if strings and self._join(event, frame.key, strings):
                    position += len(strings) - 1
                else:
                    patience -= 1
        if rest:
            self._read_lines(rest.split(b"\n")[:-1], events)
        return events

    @property
    def is_between_events(self) -> bool:
        return self.streamed and not (self._buffer or self._data)

    def close(self) -> list[Json]:
        """A last event that lacks its newline."""
        return self.feed(b"\n\n") if self.streamed else []

    def whole(self) -> object:
        """The body, if it was no stream."""
        body = b"".join(self._buffer)
        try:
            return self._decoded(body)
        except ValueError:
            said = errors.excerpt(body) if body[:1] != b"{" else "its JSON is broken"
            problem = f"the upstream's reply is not a completion: {said or 'it is empty'}"
            raise ApiError(
                502, problem, code=NOT_A_COMPLETION, upstream={"message": problem}
            ) from None

    def _before_stream(self, data: bytes) -> list[Json]:
        self._buffer.append(data)
        if self._whole:
            return []
        start = b"".join(self._buffer)
        if start[:1] not in (b"{", b"d") and (comments := errors.PADDING.match(start)):
            start = start[comments.end() :]
        self.streamed = start.startswith(_EVENT_STARTS)
        # Of a comment that has not ended, only the mark is kept.
        start = b":" if start[:1] == b":" else start
        self._whole = not self.streamed and len(start) > 5
        self._buffer = [] if self.streamed else [start]
        return self.feed(start) if self.streamed else []

    def _complete_lines(self, data: bytes) -> bytes:
        # A carriage return at the very end may be half of a line ending.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if not end:
            self._buffer.append(data)
            return b""
        lines = b"".join([*self._buffer, data[:end]])
        self._buffer = [data[end:]] if end < len(data) else []
        return lines

    def _read_lines(self, lines: list[bytes], events: list[Json]) -> None:
        for line in lines:
            if self.done or self.error:
                return
            field, _, value = (b"data", b"", line) if line[:1] == b"{" else line.partition(b":")
            if field == b"error":
                self.error = errors.from_body(502, value)
            elif field == b"data" and value.strip() == b"[DONE]":
                self.done = True
            elif field == b"data" and not self._data and (event := _object(value)):
                events.append(event)  # some servers leave out the blank line between events
            elif field == b"data" and (self._data or value.lstrip()[:1] == b"{"):
                self._data.append(value)
            if self._data and (not line or self._data == [line]):
                self._end_event(events)

    def _end_event(self, events: list[Json]) -> None:
        data, self._data = b"\n".join(self._data), []
        try:
            events.append(cast(Json, self._decoded(data)))
        except ValueError:
            self.error = ApiError(502, "the upstream sent an event that is cut off or not JSON")

    def _decoded(self, data: bytes) -> object:
        try:
            return loads(data, allow_nan=True)
        except UnicodeDecodeError:
            self.garbled = True
            return loads(data.decode(errors="replace"), allow_nan=True)


def _object(data: bytes) -> Json | None:
    try:
        value = loads(data)
    except ValueError:
        return None
    return value if type(value) is dict else None


def _named(block: bytes) -> Json | None:
    """An event of two lines, whose first is its name."""
    name, _, data = block.partition(b"\ndata: ")
    return _object(data) if name[:6] == b"event:" and 10 not in name else None
