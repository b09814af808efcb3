"""A Chat Completions upstream. It speaks the inner form, so its replies are only checked."""

from typing import cast

import msgspec

from toolmend.apis import errors
from toolmend.apis.body import BodyReader
from toolmend.apis.checks import checked_reply
from toolmend.apis.codec import Codec
from toolmend.apis.exchange import Exchange
from toolmend.turn.states import Send
from toolmend.wire import PARSER_FAILED, REASONING_FIELDS, ApiError, Json, Reply


class _Object(msgspec.Struct, gc=False):
    pass


class _Call(msgspec.Struct, gc=False):
    index: int | str | None = None
    function: _Object | None = None
    custom: _Object | None = None


class _Part(msgspec.Struct, gc=False):
    text: str | None = None


class _Message(msgspec.Struct, gc=False):
    content: str | list[_Part] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[_Object] | None = None
    tool_calls: list[_Call] | None = None


class _Logprobs(msgspec.Struct, gc=False):
    content: list[object] | None = None


class _Entry(msgspec.Struct, gc=False):
    index: int | None = None
    delta: _Message | None = None
    message: _Message | None = None
    logprobs: _Logprobs | None = None


class _Reply(msgspec.Struct, gc=False):
    choices: list[_Entry] | None = None
    usage: _Object | None = None


class ChatCodec(Codec):
    path = "chat/completions"

    def __init__(self) -> None:
        self.body = BodyReader(_join)
        self._last: Json = {}

    def request(self, send: Send, client: Exchange) -> Json:
        return send.body

    def chunk(self, event: Json) -> Reply | None:
        if "choices" not in event:
            if "usage" not in event:
                return None
            event = {"choices": [], **event}
        self._last = event
        return checked_chat(event)

    def completion(self, reply: Json) -> Reply:
        if "choices" not in reply:
            raise errors.from_json(reply)
        return checked_chat(reply)

    def error_in(self, event: Json) -> ApiError | None:
        if "x_groq" in event and isinstance(groq := event["x_groq"], dict) and groq.get("error"):
            return errors.from_json(groq)
        return super().error_in(event) if "error" in event or "choices" not in event else None

    def silent_error(self) -> ApiError | None:
        """When Ollama's parser fails, its stream ends on a chunk that names no model."""
        entries = self._last["choices"] if self._last.get("model") == "" else None
        if entries and not entries[0].get("finish_reason") and not self.body.done:
            return ApiError(502, "the upstream's stream broke off", code=PARSER_FAILED)
        return None


def checked_chat(reply: Json) -> Reply:
    checked_reply(reply, _Reply)
    return cast(Reply, reply)


def _join(chunk: Json, key: str, strings: list[str]) -> bool:
    """Only a chunk that says nothing else can stand for a run."""
    match chunk:
        case {"choices": [{"delta": dict(delta), **others}]} if not chunk.get("usage"):
            said = [name for name, value in delta.items() if value and name != "role"]
            if any(value for name, value in others.items() if name != "index"):
                return False
        case _:
            return False
    if said == [key] and key in ("content", *REASONING_FIELDS) and delta[key] == strings[0]:
        delta[key] = "".join(strings)
        return True
    match delta.get("tool_calls"):
        # Where one fragment ends matters, since a server may send growing snapshots.
        case [{"index": int(), "function": {"arguments": first} as function} as piece]:
            if said == ["tool_calls"] and key == "arguments" and first == strings[0]:
                delta["tool_calls"] = [{**piece, "function": {**function, key: s}} for s in strings]
                return True
    return False
