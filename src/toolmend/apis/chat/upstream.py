"""A Chat Completions upstream. It speaks the inner form, so its replies are only checked."""

from typing import cast

import msgspec

from toolmend.apis import errors
from toolmend.apis.body import BodyReader, frame_of
from toolmend.apis.checks import checked_reply
from toolmend.apis.codec import Codec, Steady
from toolmend.apis.exchange import Exchange
from toolmend.turn.states import Send
from toolmend.wire import PARSER_FAILED, REASONING_FIELDS, ApiError, Fragments, Json, Reply

_MAX_NEW_FRAMES = 64  # some servers put something new in every event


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
        self._patience = _MAX_NEW_FRAMES

    def feed(self, data: bytes) -> list[Reply]:
        steady, was_between = self.steady, self.body.is_between_events
        chunks = super().feed(data)
        if steady and len(chunks) == 1 and steady.frame.string_in(data) is not None:
            return chunks
        self.steady = None
        alone = was_between and len(chunks) == 1 and data.find(b"\n") == len(data) - 2
        if alone and self._patience and (frame := frame_of(data)):
            self._patience -= 1
            if holder := _holder(self._last, frame.key, frame.string_in(data)):
                self.steady = Steady(frame, chunks[0], holder)
        return chunks

    def request(self, send: Send, client: Exchange) -> Json:
        return client.with_cache_marks(send.body) if send.profile.cache_marks else send.body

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


def _holder(chunk: Json, key: str, string: str | None) -> Json | None:
    """The part of the chunk that has this string, if the chunk says nothing else."""
    match chunk:
        case {"choices": [{"delta": dict(delta), **others}]} if not chunk.get("usage"):
            said = [name for name, value in delta.items() if value and name != "role"]
            if any(others.values()):
                return None
        case _:
            return None
    match delta.get("tool_calls"):
        case [{"index": int(), "function": dict(function), **others}] if said == ["tool_calls"]:
            is_bare = not (function.get("name") or others.get("id"))
            return (
                function if is_bare and key == "arguments" and function.get(key) == string else None
            )
    is_text = said == [key] and key in ("content", *REASONING_FIELDS)
    return delta if is_text and delta[key] == string else None


def _join(chunk: Json, key: str, strings: list[str]) -> bool:
    if holder := _holder(chunk, key, strings[0]):
        # Where one fragment of arguments ends matters, since a server may send growing snapshots.
        holder[key] = Fragments(strings) if key == "arguments" else "".join(strings)
    return bool(holder)
