"""What every mock does, and a Chat reply as the parts that the other APIs are made of."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from aiohttp import web

from benchmarks.harness.cases import Json


class Inexpressible(Exception):
    """The API has no way to say what the case says."""


class Mock(ABC):
    """`message` is a Chat message with its finish reason, and `choices` a Chat stream's."""

    path: str
    stream_type = "text/event-stream"
    streams_by_default = False

    def routes(self, models: list[str]) -> list[web.RouteDef]:
        """What the server says about itself."""
        data = [{"id": m, "object": "model", "created": 1, "owned_by": "mock"} for m in models]
        return [web.get("/v1/models", fixed({"object": "list", "data": data}))]

    def keeps_argument_text(self, stream: bool) -> bool:
        """False where arguments travel as an object, which has no spacing of its own."""
        return True

    @abstractmethod
    def conversation(self, body: Json) -> Any:
        """The parts of a request that the model reads, tools aside."""

    @abstractmethod
    def whole(self, model: str, message: Json) -> Json: ...

    @abstractmethod
    def stream(self, model: str, choices: list[Json], error: Json | None = None) -> list[bytes]:
        """The events. With `error`, the stream breaks off after `choices`."""

    def refusal(self, status: int, error: Json) -> Json:
        return {"error": error}


@dataclass
class Part:
    kind: Literal["reasoning", "text", "call"]
    pieces: list[str] = field(default_factory=list)
    id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def as_object(self) -> msgspec.Raw:
        """A call's arguments as they were written, so that no number is rounded here."""
        try:
            msgspec.json.decode(self.text, type=dict[str, msgspec.Raw])
        except ValueError:
            raise Inexpressible("arguments that are not an object") from None
        return msgspec.Raw(self.text.replace("\n", " ").replace("\r", " "))


def parts(choices: list[Json]) -> Iterator[Part]:
    """Reasoning, text and calls, one after another, each in the pieces that it came in."""
    reasoning, text, calls = Part("reasoning"), Part("text"), dict[int, Part]()
    for delta in (choice["delta"] for choice in choices):
        reasoning.pieces += filter(None, (delta.get("reasoning_content"), delta.get("reasoning")))
        text.pieces += filter(None, [delta.get("content")])
        for piece in delta.get("tool_calls") or ():
            index, function = piece.get("index"), piece.get("function") or {}
            if index is None or (index in calls and (piece.get("id") or function.get("name"))):
                raise Inexpressible("a fault in how Chat Completions frames a call")
            opened = Part("call", [], piece.get("id") or "", function.get("name") or "")
            call, arguments = calls.setdefault(index, opened), function.get("arguments")
            if arguments not in (None, ""):
                call.pieces.append(arguments if type(arguments) is str else json.dumps(arguments))
    yield from (part for part in (reasoning, text) if part.pieces)
    yield from calls.values()


def ending(choices: list[Json], names: dict[str | None, Any]) -> Any:
    """The API's name for the finish reason."""
    finish = choices[-1].get("finish_reason")
    if finish not in names:
        raise Inexpressible("a finish reason that the API lacks")
    return names[finish]


def message_alone(error: Json) -> str:
    if "failed_generation" in error:
        raise Inexpressible("an error with a field for the model's output")
    return error["message"]


def encoded(value: Json) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Only an escape can say half of a surrogate pair.
        return json.dumps(value).encode()


def named_event(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encoded(event))


def fixed(body: Json):
    async def answer(_: web.Request) -> web.Response:
        return web.json_response(body)

    return answer
