"""An Ollama upstream, at `/api/chat`. Each call arrives whole, with an object for its arguments."""

import contextlib
import os
from datetime import datetime
from typing import cast

import msgspec

from toolmend.apis import errors
from toolmend.apis.body import BodyReader
from toolmend.apis.checks import checked_reply
from toolmend.apis.codec import JoiningCodec
from toolmend.apis.exchange import Exchange
from toolmend.apis.ollama.client import OllamaExchange
from toolmend.apis.ollama.fields import EXTRAS
from toolmend.apis.ollama.posting import posted
from toolmend.turn.states import Send
from toolmend.wire import Json, Reply, dumps


class _Function(msgspec.Struct, gc=False):
    name: str = ""
    arguments: object = None


class _Call(msgspec.Struct, gc=False):
    function: _Function
    id: str = ""


class _Message(msgspec.Struct, gc=False):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Event(msgspec.Struct, gc=False):
    model: str = ""
    created_at: str = ""
    message: _Message | None = None
    logprobs: list[object] | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0


class _Words(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: str = ""
    content: str = ""
    thinking: str = ""


class _Piece(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An event that only adds text."""

    model: str
    created_at: str
    message: _Words
    done: bool


class OllamaCodec(JoiningCodec):
    path = "/api/chat"

    def __init__(self) -> None:
        self.body = BodyReader()
        self._head: Json = {}
        self._calls = 0
        self._keeps_extras = False

    def request(self, send: Send, client: Exchange) -> Json:
        chat, window = send.body, send.profile.context_window
        self.body = BodyReader(lines=bool(chat.get("stream")))
        if isinstance(client, OllamaExchange):
            self._keeps_extras = True
            return posted(chat, window, client.own_fields, client.own_options)
        return posted(chat, window, {}, {})

    @staticmethod
    def _place_of_text(event: Json) -> object:
        try:
            piece = msgspec.convert(event, _Piece)
        except (msgspec.ValidationError, UnicodeEncodeError):
            return None
        thinks = bool(piece.message.thinking)
        return None if piece.done or (thinks and piece.message.content) else thinks

    @staticmethod
    def _joined(run: list[Json]) -> Json:
        key = "thinking" if run[0]["message"].get("thinking") else "content"
        return run[0] | {"message": {key: "".join([each["message"].get(key, "") for each in run])}}

    def chunk(self, event: Json) -> Reply | None:
        reply = self._reply(event, "delta", "chat.completion.chunk")
        self.body.done = "usage" in reply
        return reply

    def completion(self, reply: Json) -> Reply:
        if "message" not in reply:
            raise errors.from_json(reply)
        return self._reply(reply, "message", "chat.completion")

    def _reply(self, given: Json, holder: str, kind: str) -> Reply:
        event = checked_reply(given, _Event)
        said = event.message or _Message()
        message: Json = {"content": said.content or ""}
        if not self._head:
            self._head, message["role"] = _head(event, kind), "assistant"
        if said.thinking:
            message["reasoning"] = said.thinking
        if said.tool_calls:
            message["tool_calls"] = [self._call(each, holder) for each in said.tool_calls]
        entry: Json = {"index": 0, holder: message, "finish_reason": None}
        if event.logprobs:
            entry["logprobs"] = {"content": event.logprobs}
        reply = {**self._head, "choices": [entry]}
        if event.done:
            entry["finish_reason"] = event.done_reason or "stop"
            reply["usage"] = self._usage(event, given)
        elif holder == "message":
            entry["finish_reason"] = "error"  # the model stopped without ending its reply
        return cast(Reply, reply)

    def _call(self, call: _Call, holder: str) -> Json:
        given = call.function.arguments
        text = given if isinstance(given, str) else dumps({} if given is None else given).decode()
        function = {"name": call.function.name, "arguments": text}
        place = {"index": self._calls} if holder == "delta" else {}
        self._calls += 1
        return {**place, "id": call.id, "type": "function", "function": function}

    def _usage(self, event: _Event, given: Json) -> Json:
        usage: Json = {
            "prompt_tokens": event.prompt_eval_count,
            "completion_tokens": event.eval_count,
            "total_tokens": event.prompt_eval_count + event.eval_count,
        }
        if self._keeps_extras:
            usage[EXTRAS] = {k: v for k, v in given.items() if k not in _Event.__struct_fields__}
        return usage


def _head(event: _Event, kind: str) -> Json:
    head: Json = {"id": f"chatcmpl-{os.urandom(12).hex()}", "object": kind, "created": 0}
    with contextlib.suppress(ValueError):
        head["created"] = int(datetime.fromisoformat(event.created_at).timestamp())
    return head | {"model": event.model}
