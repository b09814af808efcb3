"""A request to `/api/chat`, in Chat Completions form.

- Calls and results need no ids here. A result answers the call with its id, or else the first
  waiting call of its tool, or else the first waiting call.
- Cost: one pass over the messages, and one encode for each call.
"""

from collections import defaultdict, deque
from typing import Annotated, Any, Literal

import msgspec

from toolmend.apis.checks import ModelName, checked
from toolmend.apis.ollama.fields import SHARED_FIELDS, SHARED_OPTIONS, picked
from toolmend.wire import Json, dumps

# How each kind of image starts, in base64. Ollama sends no media type.
_IMAGE_STARTS = {"iVBOR": "png", "R0lGOD": "gif", "UklGR": "webp"}


class _Function(msgspec.Struct, gc=False):
    name: str = ""
    arguments: Json | None = None


class _Call(msgspec.Struct, gc=False):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct, gc=False):
    role: str
    content: str | None = None
    thinking: str | None = None
    images: list[str] | None = None
    tool_calls: list[_Call] | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None


class _Definition(msgspec.Struct, gc=False):
    name: str
    description: str | None = None
    parameters: Json | None = None


class _Tool(msgspec.Struct, gc=False):
    function: _Definition


class _Request(msgspec.Struct, gc=False):
    model: ModelName
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    tools: list[_Tool] | None = None
    stream: bool | None = None
    think: bool | str | None = None
    format: Literal["json", ""] | dict[str, Any] | None = None
    options: Json | None = None


def translated(body: Json) -> tuple[Json, Json]:
    """The request, and those of its options that the Chat form does not hold."""
    given = checked(body, _Request)
    request: Json = {"model": given.model, "messages": _messages(given.messages)}
    if given.stream is not False:
        request |= {"stream": True, "stream_options": {"include_usage": True}}
    if given.tools:
        request["tools"] = [_tool(each.function) for each in given.tools]
    if given.think is not None:
        efforts: dict[object, str] = {True: "medium", False: "none"}
        request["reasoning_effort"] = efforts.get(given.think, given.think)
    if given.format == "json":
        request["response_format"] = {"type": "json_object"}
    elif given.format:
        schema = {"name": "answer", "schema": given.format}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    rest = {}
    for name, value in (given.options or {}).items():
        # A limit below one means that there is none.
        if name in SHARED_OPTIONS and (name != "num_predict" or (type(value) is int and value > 0)):
            request[SHARED_OPTIONS[name]] = value
        else:
            rest[name] = value
    return _without_nulls(request | picked(body, SHARED_FIELDS)), _without_nulls(rest)


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _tool(given: _Definition) -> Json:
    parameters = {"type": "object", "properties": {}} | _without_nulls(given.parameters or {})
    function = {"name": given.name, "description": given.description, "parameters": parameters}
    return {"type": "function", "function": _without_nulls(function)}


def _messages(given: list[_Message]) -> list[Json]:
    messages: list[Json] = []
    waiting = _Waiting([])
    for position, each in enumerate(given):
        message: Json = {"role": each.role.lower(), "content": _content(each)}
        if each.thinking:
            message["reasoning_content"] = each.thinking
        if each.tool_calls:
            calls = [_call(call, f"call_{position}_{i}") for i, call in enumerate(each.tool_calls)]
            message["tool_calls"], waiting = calls, _Waiting(calls)
        elif message["role"] == "tool":
            message["tool_call_id"] = waiting.answered_by(each)
        messages.append(message)
    return messages


def _content(message: _Message) -> str | list[Json]:
    if not message.images:
        return message.content or ""
    parts: list[Json] = [{"type": "text", "text": message.content}] if message.content else []
    for data in message.images:
        kind = next((k for start, k in _IMAGE_STARTS.items() if data.startswith(start)), "jpeg")
        url = f"data:image/{kind};base64,{data}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts


def _call(call: _Call, spare_id: str) -> Json:
    arguments = dumps(call.function.arguments or {}).decode()
    function = {"name": call.function.name, "arguments": arguments}
    return {"id": call.id or spare_id, "type": "function", "function": function}


class _Waiting:
    """The calls of the latest turn that have no result yet."""

    def __init__(self, calls: list[Json]) -> None:
        self._unanswered = dict(enumerate(calls))
        self._queues: defaultdict[object, deque[int]] = defaultdict(deque)
        for position, call in enumerate(calls):
            for key in (("id", call["id"]), ("tool", call["function"]["name"]), "any"):
                self._queues[key].append(position)

    def answered_by(self, result: _Message) -> str:
        for key in (("id", result.tool_call_id), ("tool", result.tool_name), "any"):
            queue = self._queues[key]
            while queue:
                if call := self._unanswered.pop(queue.popleft(), None):
                    return str(call["id"])
        return result.tool_call_id or ""
