"""The case sets, and a case's reply as one message or as a stream. See cases/README.md."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
SETS = {path.stem: path for path in sorted((Path(__file__).parents[2] / "cases").glob("*.jsonl"))}
OUTSIDE = Path(__file__).parents[1] / "outside_cases.py"
USAGE = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
OPENING = {"role": "user", "content": "Go on with the task."}


def load(name: str) -> list[Json]:
    """The cases of a set or of a file. The set "outside" is installed when it is asked for."""
    if name == "outside":
        data = subprocess.check_output(["uv", "run", "--quiet", "--script", OUTSIDE])
    else:
        data = Path(SETS.get(name, name)).read_bytes()
    return [json.loads(line) for line in data.splitlines() if line]


def plain(text: str) -> Json:
    return {"upstream": {"content": text, "finish_reason": "stop"}}


def whole(case: Json) -> Json:
    """The reply as one message. A stream's faults are folded into it as they are."""
    message = case.get("upstream") or folded(case["deltas"])
    calls = [
        {
            **({"id": call["id"]} if "id" in call else {}),
            "type": "function",
            "function": {key: call[key] for key in ("name", "arguments") if key in call},
        }
        for call in message.get("tool_calls") or []
    ]
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return {**rest, "tool_calls": calls} if calls else rest


def folded(choices: list[Json]) -> Json:
    calls: dict[Any, dict[str, str]] = {}
    for choice in choices:
        for piece in choice["delta"].get("tool_calls") or []:
            call = calls.setdefault(piece.get("index"), {"id": "", "name": "", "arguments": ""})
            call["id"] = call["id"] or piece.get("id") or ""
            for key, part in (piece.get("function") or {}).items():
                call[key] += json.dumps(part) if isinstance(part, dict) else part or ""
    finish = choices[-1].get("finish_reason") or "stop"
    return {"tool_calls": list(calls.values()), "finish_reason": finish}


def deltas(message: Json, size: int = sys.maxsize) -> Iterator[Json]:
    def pieces(text: Any) -> list[Any]:
        if not isinstance(text, str):
            return [] if text is None else [text]
        return [text[at : at + size] for at in range(0, len(text), size)]

    yield {"delta": {"role": "assistant"}}
    for key in ("reasoning_content", "reasoning", "content"):
        yield from ({"delta": {key: piece}} for piece in pieces(message.get(key)))
    for index, call in enumerate(message.get("tool_calls", [])):
        function = {"name": call["function"].get("name"), "arguments": ""}
        yield {"delta": {"tool_calls": [{**call, "index": index, "function": function}]}}
        for piece in pieces(call["function"].get("arguments")):
            yield {"delta": {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}}
    yield {"delta": {}, "finish_reason": message["finish_reason"]}
