"""A Responses server, after `openai.types.responses`."""

from collections.abc import Iterator

from benchmarks.harness.cases import USAGE, Json, deltas
from benchmarks.harness.mocks.mock import Mock, Part, ending, named_event, parts

_CUT_BY = {"length": "max_output_tokens", "content_filter": "content_filter"}
_CUT_BY |= dict.fromkeys(("stop", "tool_calls", None))
_USAGE = {
    "input_tokens": USAGE["prompt_tokens"],
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": USAGE["completion_tokens"],
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": USAGE["total_tokens"],
}


class ResponsesMock(Mock):
    path = "/v1/responses"

    def conversation(self, body: Json) -> list:
        items = [body["input"]] if isinstance(body["input"], str) else body["input"]
        said = [item for item in items if isinstance(item, str) or item.get("type") != "reasoning"]
        return [body.get("instructions"), said]

    def whole(self, model: str, message: Json) -> Json:
        return _finished(model, list(deltas(message)))

    def stream(self, model: str, choices: list[Json], error: Json | None = None) -> list[bytes]:
        events = [{"type": k, "response": _response(model)} for k in ("created", "in_progress")]
        if error:
            for index, part in enumerate(parts(choices)):
                events += _opening(part, index, _item(part, index, "in_progress"))
            failure = {"code": "server_error", "message": error["message"]}
            last = _response(model, status="failed", error=failure)
        else:
            last = _finished(model, choices)
            for index, (part, item) in enumerate(zip(parts(choices), last["output"], strict=True)):
                events += [*_opening(part, index, item), *_closing(part, index, item)]
        events.append({"type": last["status"], "response": last})
        return [
            named_event({**event, "type": f"response.{event['type']}", "sequence_number": number})
            for number, event in enumerate(events)
        ]


def _response(model: str, **fields) -> Json:
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": model}
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    state = {"status": "in_progress", "error": None, "incomplete_details": None, "output": []}
    return head | settings | state | fields


def _finished(model: str, choices: list[Json]) -> Json:
    output = [_item(part, index, "completed") for index, part in enumerate(parts(choices))]
    response = _response(model, status="completed", output=output, usage=_USAGE)
    if reason := ending(choices, _CUT_BY):
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        for item in output[-1:]:
            item["status"] = "incomplete"
    return response


def _item(part: Part, index: int, status: str) -> Json:
    if part.kind == "call":
        call = {"call_id": part.id, "name": part.name, "arguments": part.text}
        return {"type": "function_call", "id": f"fc_{index}", "status": status, **call}
    if part.kind == "text":
        content = [{"type": "output_text", "text": part.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{index}", "role": "assistant"}
    else:
        content = [{"type": "reasoning_text", "text": part.text}]
        item = {"type": "reasoning", "id": f"rs_{index}", "summary": []}
    return {**item, "status": status, "content": content}


def _opening(part: Part, index: int, item: Json) -> Iterator[Json]:
    empty = {"arguments": ""} if part.kind == "call" else {"content": []}
    added = {**item, **empty, "status": "in_progress"}
    yield {"type": "output_item.added", "output_index": index, "item": added}
    name, place = _stream_of(index, item)
    if part.kind != "call":
        yield {"type": "content_part.added", **place, "part": {**item["content"][0], "text": ""}}
    extra = {"logprobs": []} if part.kind == "text" else {}
    yield from ({"type": f"{name}.delta", **place, "delta": p, **extra} for p in part.pieces)


def _closing(part: Part, index: int, item: Json) -> Iterator[Json]:
    name, place = _stream_of(index, item)
    if part.kind == "call":
        yield {"type": f"{name}.done", **place, "arguments": part.text}
    else:
        extra = {"logprobs": []} if part.kind == "text" else {}
        yield {"type": f"{name}.done", **place, "text": part.text, **extra}
        yield {"type": "content_part.done", **place, "part": item["content"][0]}
    yield {"type": "output_item.done", "output_index": index, "item": item}


def _stream_of(index: int, item: Json) -> tuple[str, Json]:
    """The name of an item's delta events, and the fields that say where they belong."""
    place = {"item_id": item["id"], "output_index": index}
    if item["type"] == "function_call":
        return "function_call_arguments", place
    return item["content"][0]["type"], {**place, "content_index": 0}
