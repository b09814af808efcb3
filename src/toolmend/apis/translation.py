"""What Responses and Messages share: a reply is a row of blocks, sent as named events.

A whole reply is built by the same steps as a stream, with the events left out.
"""

import os
from abc import abstractmethod

import msgspec

from toolmend.apis import carry
from toolmend.apis.exchange import Exchange
from toolmend.wire import Entry, Json, Message, Reply, ToolCall, dumps

_BYTES_PER_TOKEN = 4
_TOKENS_PER_ATTACHMENT = 1000


class Usage(msgspec.Struct):
    input: int
    output: int
    cached: int
    reasoning: int


class Translation(Exchange):
    def _start_reply(self) -> None:
        self._streams = bool(self.request.get("stream"))
        self._id = os.urandom(12).hex()
        self._out: list[bytes] = []
        self._begun = False
        self._open: str | None = None  # "text" or "reasoning"
        self._index = -1  # of that block
        self._given: Json = {}  # the upstream's own fields for a block of text
        self._output: list[Json] = []
        self._parts: list[str] = []
        self._size = 0
        self._calls: list[ToolCall] = []
        self._details: list[Json] = []
        self._finish: Entry = {}
        self._usage: Json | None = None

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _announce(self, block: Json) -> int:
        """Begin a block. Returns its index."""

    @abstractmethod
    def _complete(self, index: int, block: Json) -> None: ...

    @abstractmethod
    def _open_block(self, kind: str) -> None: ...

    @abstractmethod
    def _delta(self, text: str) -> bytes:
        """The event that adds to the open block."""

    @abstractmethod
    def _close_block(self, kind: str, text: str) -> None: ...

    @abstractmethod
    def _call(self, call: ToolCall, given: Json) -> None:
        """`given` is the upstream's own block for the call, if it has one."""

    @abstractmethod
    def _carry(self, token: str) -> None: ...

    @abstractmethod
    def _conclude(self) -> Json:
        """Send the ending. Returns the whole reply."""

    def whole(self, completion: Reply) -> bytes:
        entry = completion["choices"][0]
        self._usage, self._finish = completion.get("usage"), entry
        self._take(entry["message"])
        self._write_rest()
        return dumps(self._conclude())

    def events(self, chunks: list[Reply]) -> bytes:
        for chunk in chunks:
            if usage := chunk.get("usage"):
                self._usage = usage
            for entry in chunk.get("choices") or ():
                if delta := entry.get("delta"):
                    self._take(delta)
                if entry.get("finish_reason"):
                    self._finish = entry
        if chunks and not self._begun:
            self._ensure_begun()
        return self._flush()

    def more(self, chunk: Reply, field: str, piece: str) -> bytes:
        if self._open != ("text" if field == "content" else "reasoning"):
            return self.events([chunk])
        self._parts.append(piece)
        return self._delta(piece)

    def end_text(self) -> bytes:
        self._close()
        return self._flush()

    def end(self) -> bytes:
        self._ensure_begun()
        self._write_rest()
        self._conclude()
        return self._flush()

    def _write_rest(self) -> None:
        self._close()
        if token := carry.packed(self._calls, self._details):
            self._carry(token)
        for call in self._calls:
            self._call(call, {})

    def _take(self, delta: Message) -> None:
        if len(delta) > 1 or "content" not in delta:
            self._say("reasoning", delta.get("reasoning_content") or delta.get("reasoning"))
            self._say("text", delta.get("refusal"))
            self._calls += delta.get("tool_calls") or ()
            self._details += delta.get("reasoning_details") or ()
        self._say("text", delta.get("content"))

    def _say(self, kind: str, text: object) -> None:
        if not text or not isinstance(text, str):
            return
        if self._open != kind:
            self._close()
            self._open = kind
            self._open_block(kind)
        self._parts.append(text)
        if self._streams:
            self._out.append(self._delta(text))

    def _close(self) -> None:
        if self._open:
            text = "".join(self._parts)
            self._size += len(text)
            self._close_block(self._open, text)
            self._open, self._parts = None, []

    def _ensure_begun(self) -> None:
        if not self._begun:
            self._begun = True
            self._begin()

    def _emit(self, event: Json) -> None:
        if self._streams:
            self._out.append(b"event: %b\ndata: %b\n\n" % (event["type"].encode(), dumps(event)))

    def _flush(self) -> bytes:
        out, self._out = b"".join(self._out), []
        return out

    def _counted(self) -> Usage:
        """Clients compact by the usage, so it is estimated if the upstream gave none."""
        usage = self._usage
        if not isinstance(usage, dict):
            output = (self._size + len(dumps(self._calls))) // _BYTES_PER_TOKEN
            return Usage(estimated_tokens(self.request), output, 0, 0)
        return Usage(
            count_at(usage, "prompt_tokens"),
            count_at(usage, "completion_tokens"),
            count_at(usage.get("prompt_tokens_details"), "cached_tokens")
            or count_at(usage, "prompt_cache_hit_tokens"),
            count_at(usage.get("completion_tokens_details"), "reasoning_tokens"),
        )


def count_at(counts: object, key: str) -> int:
    value = counts.get(key) if isinstance(counts, dict) else None
    return value if isinstance(value, int) else 0


def estimated_tokens(request: Json) -> int:
    size, attachments = len(dumps(request.get("tools") or "")), 0
    for message in request["messages"]:
        if isinstance(parts := message.get("content"), list):
            texts = [part for part in parts if part["type"] == "text"]
            attachments += len(parts) - len(texts)
            message = {**message, "content": texts}
        size += len(dumps(message))
    return size // _BYTES_PER_TOKEN + attachments * _TOKENS_PER_ATTACHMENT
