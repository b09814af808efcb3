"""A mended reply as a response object, or as its events.

- Each item is announced, filled and finished, since Codex acts on finished items alone.
- Keep-alives are data events, because Codex does not count comments.
"""

from collections.abc import Mapping

from toolmend.apis import carry
from toolmend.apis.chat.client import ChatExchange
from toolmend.apis.responses.request import to_chat
from toolmend.apis.responses.tools import RAW_KEY, SEARCH, Origin
from toolmend.apis.translation import Translation
from toolmend.repair.calls.candidates import parse_object
from toolmend.wire import OVERFLOW, ApiError, Hints, Json, ToolCall

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
# For each kind of block: its item, the list that holds its part, and the names of its events.
_BLOCKS = {
    "text": ("msg", "content", "response.content_part", "response.output_text"),
    "reasoning": (
        "rs",
        "summary",
        "response.reasoning_summary_part",
        "response.reasoning_summary_text",
    ),
}


class ResponsesExchange(Translation):
    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        self.request, tools = to_chat(body)
        client = f"{headers.get('originator', '')} {headers.get('user-agent', '')}"
        is_codex = "codex" in client.lower() or "x-codex-turn-metadata" in headers
        self.hints = Hints(translated=True, whole_numbers=is_codex, freeform=tools.freeform)
        self._start_reply()
        self._origins = tools.origins
        self._items: list[Json] = []
        self._sequence = 0
        self._place: Json = {}  # where the open block is, as its events say it
        self._text_place: Json = {}
        self._delta_type = ""
        self._response = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": now,
            "model": body["model"],
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": [],
            "store": False,
        }

    def _event(self, kind: str, fields: Json) -> None:
        if self._streams:
            self._emit({"type": kind, "sequence_number": self._sequence, **fields})
            self._sequence += 1

    def _begin(self) -> None:
        self._event("response.created", {"response": self._response})
        self._event("response.in_progress", {"response": self._response})

    def _announce(self, prefix: str, item: Json) -> Json:
        index = len(self._items)
        item = {"id": f"{prefix}_{self._id}{index}", "status": "in_progress", **item}
        self._items.append(item)
        self._event("response.output_item.added", {"output_index": index, "item": item})
        return {"item_id": item["id"], "output_index": index}

    def _finish_item(self, fields: Json) -> None:
        item = self._items[-1]
        item |= {"status": "completed", **fields}
        self._event(
            "response.output_item.done", {"output_index": len(self._items) - 1, "item": item}
        )

    def _open_block(self, kind: str) -> None:
        prefix, holder, part_event, text_event = _BLOCKS[kind]
        item = {"type": "message", "role": "assistant"} if kind == "text" else {"type": "reasoning"}
        self._place = self._announce(prefix, {**item, holder: []}) | {f"{holder}_index": 0}
        self._event(f"{part_event}.added", {**self._place, "part": _part(kind, "")})
        self._delta_type = f"{text_event}.delta"
        self._text_place = {**self._place, "logprobs": []} if kind == "text" else self._place

    def _add(self, kind: str, text: str) -> None:
        sequence, self._sequence = self._sequence, self._sequence + 1
        self._emit(
            {
                "type": self._delta_type,
                "sequence_number": sequence,
                "delta": text,
                **self._text_place,
            }
        )

    def _close_block(self, kind: str, text: str) -> None:
        _, holder, part_event, text_event = _BLOCKS[kind]
        part = _part(kind, text)
        if self._streams:
            self._event(f"{text_event}.done", {**self._text_place, "text": text})
            self._event(f"{part_event}.done", {**self._place, "part": part})
        cut = self._finish.get("finish_reason") in _INCOMPLETE
        self._finish_item({holder: [part], "status": "incomplete" if cut else "completed"})

    def _call(self, call: ToolCall) -> None:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        origin = self._origins.get(name) or Origin("function", name, None)
        value = (parse_object(arguments) or {}) if origin.kind != "function" else {}
        if origin.kind == SEARCH and value:
            item = {"type": "tool_search_call", "execution": "client", "arguments": value}
            self._announce("tsc", {"call_id": call["id"], **item})
            return self._finish_item({})
        # A broken call to a custom tool stays a function call, which the client will not run.
        raw = (
            origin.kind == "custom" and list(value) == [RAW_KEY] and isinstance(value[RAW_KEY], str)
        )
        prefix, kind, field, text = (
            ("ctc", "custom_tool_call", "input", value[RAW_KEY])
            if raw
            else ("fc", "function_call", "arguments", arguments)
        )
        item = {"type": kind, "call_id": call["id"], "name": origin.name, field: ""}
        place = self._announce(
            prefix, item | {"namespace": origin.namespace} if origin.namespace else item
        )
        if self._streams:
            self._event(f"response.{kind}_{field}.delta", {**place, "delta": text})
            self._event(
                f"response.{kind}_{field}.done", {**place, "name": origin.name, field: text}
            )
        return self._finish_item({field: text})

    def _conclude(self) -> Json:
        if token := carry.packed(self._calls, self._details):
            self._announce("rs", {"type": "reasoning", "summary": []})
            self._finish_item({"encrypted_content": token})
        for call in self._calls:
            self._call(call)
        usage = self._counted()
        reason = _INCOMPLETE.get(self._finish.get("finish_reason") or "")
        status = "incomplete" if reason else "completed"
        response = self._response | {
            "status": status,
            "output": self._items,
            "incomplete_details": reason and {"reason": reason},
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.input + usage.output,
            },
        }
        self._event(f"response.{status}", {"response": response})
        return response

    def keep_alive(self) -> bytes:
        if self._begun:
            self._event("response.in_progress", {"response": self._response})
        self._ensure_begun()
        return self._flush()

    def fail(self, error: ApiError) -> bytes:
        self._ensure_begun()
        failure = {"code": _failure_code(error), "message": error.message}
        response = self._response | {"status": "failed", "error": failure}
        self._event("response.failed", {"response": response})
        return self._flush()

    def fails_in_stream(self, error: ApiError) -> bool:
        return error.code == OVERFLOW  # older Codex reads it only there

    refusal = staticmethod(ChatExchange.refusal)


def _part(kind: str, text: str) -> Json:
    if kind == "text":
        return {"type": "output_text", "text": text, "annotations": []}
    return {"type": "summary_text", "text": text}


def _failure_code(error: ApiError) -> str:
    """The code by which Codex decides to compact, wait, retry or stop."""
    if error.code in (OVERFLOW, "insufficient_quota"):
        return error.code
    if error.status == 429:
        return "rate_limit_exceeded"
    return "invalid_prompt" if error.status < 500 and error.status != 408 else "server_error"
