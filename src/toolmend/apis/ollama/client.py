"""A client of `/api/chat`. Its stream is one JSON object a line, and the last says `done`."""

from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec

from toolmend.apis.exchange import Exchange
from toolmend.apis.ollama.fields import EXTRAS, OWN_FIELDS, picked
from toolmend.apis.ollama.request import translated
from toolmend.wire import ApiError, Entry, Hints, Json, Message, Reply, ToolCall, dumps

_COUNTS = {"prompt_eval_count": "prompt_tokens", "eval_count": "completion_tokens"}


class OllamaExchange(Exchange):
    stream_type = "application/x-ndjson"

    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        self.request, self.own_options = translated(body)
        self.own_fields = picked(body, OWN_FIELDS)
        own_window = "num_ctx" in self.own_options
        self.hints = Hints(translated=True, object_arguments=True, own_window=own_window)
        self._head = {"model": body["model"], "created_at": timestamp(now)}
        self._calls: list[ToolCall] = []
        self._usage: Json = {}
        self._reason = "stop"

    def whole(self, completion: Reply) -> bytes:
        entry = completion["choices"][0]
        self._note(completion, entry, entry["message"])
        return self._line(self._said(entry["message"], self._calls), _logprobs(entry), self._done())

    def events(self, chunks: list[Reply]) -> bytes:
        lines = []
        for chunk in chunks:
            for entry in chunk.get("choices") or [Entry()]:
                self._note(chunk, entry, delta := entry.get("delta") or {})
                if _text(delta) or _thinking(delta) or entry.get("logprobs"):
                    lines.append(self._line(self._said(delta, []), _logprobs(entry)))
        return b"".join(lines)

    def end(self) -> bytes:
        calls = self._line(self._said({}, self._calls)) if self._calls else b""
        return calls + self._line(self._said({}, []), self._done())

    def keep_alive(self) -> bytes:
        """Clients decode every line, so a blank one or a comment would be an error."""
        return self._line(self._said({}, []))

    def fail(self, error: ApiError) -> bytes:
        return self.refusal(error)[1] + b"\n"

    @staticmethod
    def refusal(error: ApiError) -> tuple[int, bytes]:
        return error.status, dumps({"error": error.message})

    def _note(self, reply: Reply, entry: Entry, message: Message) -> None:
        self._calls += message.get("tool_calls") or ()
        self._usage = reply.get("usage") or self._usage
        if entry.get("finish_reason") not in (None, "tool_calls"):
            self._reason = str(entry["finish_reason"])

    def _said(self, said: Message, calls: list[ToolCall]) -> Json:
        message: Json = {"role": "assistant", "content": _text(said)}
        if thinking := _thinking(said):
            message["thinking"] = thinking
        if calls:
            message["tool_calls"] = [_call(call, index) for index, call in enumerate(calls)]
        return {"message": message}

    def _done(self) -> Json:
        counts = {own: self._usage.get(name) or 0 for own, name in _COUNTS.items()}
        return {"done": True, "done_reason": self._reason, **self._usage.get(EXTRAS, {}), **counts}

    def _line(self, *parts: Json) -> bytes:
        event = {**self._head, "done": False}
        for part in parts:
            event |= part
        return dumps(event) + b"\n"


def timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _text(message: Message) -> str:
    content = message.get("content")
    return (content if isinstance(content, str) else "") + (message.get("refusal") or "")


def _thinking(message: Message) -> str | None:
    return message.get("reasoning_content") or message.get("reasoning")


def _logprobs(entry: Entry) -> Json:
    tokens = (entry.get("logprobs") or {}).get("content")
    return {"logprobs": tokens} if tokens else {}


def _call(call: ToolCall, index: int) -> Json:
    """The arguments keep their exact text. A line break in valid JSON lies between values."""
    function = call.get("function") or {}
    text = function.get("arguments", "{}").replace("\n", " ").replace("\r", " ")
    arguments = msgspec.Raw(text.encode(errors="backslashreplace"))
    named = {"index": index, "name": function.get("name", ""), "arguments": arguments}
    return {"id": call["id"], "function": named}
