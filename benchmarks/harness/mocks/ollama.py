"""Ollama's own API, after the `ollama` package. A call comes whole, with an object as arguments."""

from aiohttp import web

from benchmarks.harness.cases import USAGE, Json, deltas
from benchmarks.harness.mocks.mock import Mock, Part, encoded, ending, fixed, message_alone, parts

_DONE_REASONS = {"stop": "stop", "tool_calls": "stop", "length": "length", None: None}
_KEYS = {"reasoning": "thinking", "text": "content"}
_TIME = "2026-01-01T00:00:00.000000000Z"
_SHOWN = {
    "capabilities": ["completion", "tools", "thinking"],
    "details": {"format": "gguf", "family": "llama"},
    "model_info": {"general.architecture": "llama", "llama.context_length": 131_072},
}


class OllamaMock(Mock):
    path = "/api/chat"
    stream_type = "application/x-ndjson"
    streams_by_default = True

    def routes(self, models: list[str]) -> list[web.RouteDef]:
        return [
            *super().routes(models),
            web.get("/api/version", fixed({"version": "0.24.0"})),
            web.get("/api/tags", fixed({"models": [{"name": m, "model": m} for m in models]})),
            web.get("/api/ps", fixed({"models": []})),
            web.post("/api/show", fixed(_SHOWN)),
        ]

    def keeps_argument_text(self, stream: bool) -> bool:
        return False

    def conversation(self, body: Json) -> list[Json]:
        return body["messages"]

    def whole(self, model: str, message: Json) -> Json:
        choices, said = list(deltas(message)), {}
        for part in parts(choices):
            if part.kind == "call":
                calls = said.setdefault("tool_calls", [])
                calls.append(_call(part, len(calls)))
            else:
                said[_KEYS[part.kind]] = part.text
        return _line(model, said) | _done(choices)

    def stream(self, model: str, choices: list[Json], error: Json | None = None) -> list[bytes]:
        found = list(parts(choices))
        said = [{_KEYS[p.kind]: piece} for p in found if p.kind != "call" for piece in p.pieces]
        calls = [part for part in found if part.kind == "call"]
        said += [{"tool_calls": [_call(part, index)]} for index, part in enumerate(calls)]
        last = self.refusal(500, error) if error else _line(model, {}) | _done(choices)
        return [encoded(line) + b"\n" for line in (*(_line(model, each) for each in said), last)]

    def refusal(self, status: int, error: Json) -> Json:
        return {"error": message_alone(error)}


def _line(model: str, said: Json) -> Json:
    message = {"role": "assistant", "content": "", **said}
    return {"model": model, "created_at": _TIME, "message": message, "done": False}


def _done(choices: list[Json]) -> Json:
    reason = ending(choices, _DONE_REASONS)
    counts = {"prompt_eval_count": USAGE["prompt_tokens"], "eval_count": USAGE["completion_tokens"]}
    return {"done": True, **({"done_reason": reason} if reason else {}), **counts}


def _call(part: Part, index: int) -> Json:
    function = {"index": index, "name": part.name, "arguments": part.as_object()}
    return {**({"id": part.id} if part.id else {}), "function": function}
