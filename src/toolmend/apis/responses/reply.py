"""A mended reply as a response object, or as its events.

- Each item is announced, filled and finished, since Codex acts on finished items alone.
- Keep-alives are data events, because Codex does not count comments.
"""

from collections.abc import Mapping

from toolmend.apis.chat.client import ChatExchange
from toolmend.apis.responses.request import to_chat
from toolmend.apis.responses.store import Recalled
from toolmend.apis.responses.tools import RAW_KEY, SEARCH, Origin, flat_name
from toolmend.apis.transcript import Transcript
from toolmend.apis.translation import Translation
from toolmend.repair.calls.candidates import parse_object
from toolmend.wire import OVERFLOW, ApiError, Hints, Json, ToolCall, dumps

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
_DELTA = b'event: %b\ndata: {"type":"%b","sequence_number":%%d,"delta":%%b,%b\n\n'


class ResponsesExchange(Translation):
    _recalled: Recalled | None = None

    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        self._translate(body, headers, now, Transcript())

    def _translate(
        self, body: Json, headers: Mapping[str, str], now: int, transcript: Transcript
    ) -> None:
        self.request, tools = to_chat(body, transcript)
        client = f"{headers.get('originator', '')} {headers.get('user-agent', '')}"
        is_codex = "codex" in client.lower() or "x-codex-turn-metadata" in headers
        self.hints = Hints(translated=True, whole_numbers=is_codex, freeform=tools.freeform)
        self._start_reply()
        self._origins = tools.origins
        self._sequence = 0
        self._place: Json = {}  # where the open block is, as its events say it
        self._text_place: Json = {}
        self._template = b""  # of a delta of the open block
        self._response: Json = {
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

    def go_on_from(self, recalled: Recalled) -> None:
        """Take what the store made of the request."""
        self._recalled = recalled
        self._response |= {"store": bool(recalled.keep), "previous_response_id": recalled.previous}

    def _event(self, kind: str, fields: Json) -> None:
        if self._streams:
            self._emit({"type": kind, "sequence_number": self._sequence, **fields})
            self._sequence += 1

    def _begin(self) -> None:
        self._event("response.created", {"response": self._response})
        self._event("response.in_progress", {"response": self._response})

    def _announce(self, block: Json) -> int:
        self._ensure_begun()
        index = len(self._output)
        self._output.append(block)
        self._event("response.output_item.added", {"output_index": index, "item": block})
        return index

    def _complete(self, index: int, block: Json) -> None:
        self._output[index] = block
        self._event("response.output_item.done", {"output_index": index, "item": block})

    def _new_item(self, prefix: str, fields: Json) -> Json:
        """Announce an item of our own making. Returns its place, as its events say it."""
        item = {"id": f"{prefix}_{self._id}{len(self._output)}", **fields, "status": "in_progress"}
        return {"item_id": item["id"], "output_index": self._announce(item)}

    def _open_block(self, kind: str) -> None:
        prefix, holder, part_event, text_event = _BLOCKS[kind]
        message = {"type": "message", "role": "assistant", **self._given}
        item = message if kind == "text" else {"type": "reasoning"}
        self._place = self._new_item(prefix, {**item, holder: []}) | {f"{holder}_index": 0}
        self._index = self._place["output_index"]
        self._event(f"{part_event}.added", {**self._place, "part": _part(kind, "")})
        self._text_place = {**self._place, "logprobs": []} if kind == "text" else self._place
        name, place = f"{text_event}.delta".encode(), dumps(self._text_place)[1:]
        self._template = _DELTA % (name, name, place.replace(b"%", b"%%"))

    def _delta(self, text: str) -> bytes:
        self._sequence += 1
        return self._template % (self._sequence - 1, dumps(text))

    def _close_block(self, kind: str, text: str) -> None:
        _, holder, part_event, text_event = _BLOCKS[kind]
        part, item = _part(kind, text), self._output[self._index]
        if kind == "text" and item is self._given:  # The upstream's own finished item says it.
            parts = item.get(holder)
            part = parts[0] if isinstance(parts, list) and len(parts) == 1 else part
        else:
            cut = self._finish.get("finish_reason") in _INCOMPLETE
            item = item | {holder: [part], "status": "incomplete" if cut else "completed"}
        if self._streams:
            self._event(f"{text_event}.done", {**self._text_place, "text": text})
            self._event(f"{part_event}.done", {**self._place, "part": part})
        self._complete(self._index, item)

    def _call(self, call: ToolCall, given: Json) -> None:
        prefix, field, item = self._call_item(call, given)
        given = given if given.get("type") == item["type"] else {}
        kept = {key: value for key, value in given.items() if key != "namespace" or not value}
        item, is_text = kept | item, isinstance(item[field], str)
        place = self._new_item(prefix, item | {field: ""} if is_text else item)
        if self._streams and is_text:
            events = f"response.{item['type']}_{field}"
            self._event(f"{events}.delta", {**place, "delta": item[field]})
            self._event(f"{events}.done", {**place, "name": item["name"], field: item[field]})
        if not given or given.get("status") == "in_progress":
            item |= {"id": place["item_id"], "status": "completed"}
        self._complete(place["output_index"], item)

    def _call_item(self, call: ToolCall, given: Json) -> tuple[str, str, Json]:
        """The start of the item's id, the field that holds its arguments, and the item."""
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        origin = self._origins.get(name) or _origin_of(given, name)
        value = (parse_object(arguments) or {}) if origin.kind != "function" else {}
        item: Json = {"call_id": call["id"]}
        if origin.kind == SEARCH and value:
            search = {"type": "tool_search_call", "execution": "client", "arguments": value}
            return "tsc", "arguments", search | item
        item |= {"name": origin.name} | (
            {"namespace": origin.namespace} if origin.namespace else {}
        )
        # A broken call to a custom tool stays a function call, which the client will not run.
        if origin.kind == "custom" and list(value) == [RAW_KEY] and isinstance(value[RAW_KEY], str):
            return "ctc", "input", {"type": "custom_tool_call", **item, "input": value[RAW_KEY]}
        return "fc", "arguments", {"type": "function_call", **item, "arguments": arguments}

    def _carry(self, token: str) -> None:
        index = self._new_item("rs", {"type": "reasoning", "summary": []})["output_index"]
        finished = {"status": "completed", "encrypted_content": token}
        self._complete(index, self._output[index] | finished)

    def _conclude(self) -> Json:
        response = self._last_response()
        if (
            (recalled := self._recalled)
            and recalled.keep
            and self._needs_keeping(recalled, response)
        ):
            recalled.keep(response)
        status = "incomplete" if response["status"] == "incomplete" else "completed"
        self._event(f"response.{status}", {"response": response})
        return response

    def _needs_keeping(self, recalled: Recalled, response: Json) -> bool:
        return True

    def _last_response(self) -> Json:
        usage = self._counted()
        reason = _INCOMPLETE.get(self._finish.get("finish_reason") or "")
        status = "incomplete" if reason else "completed"
        return self._response | {
            "status": status,
            "output": self._output,
            "incomplete_details": reason and {"reason": reason},
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.input + usage.output,
            },
        }

    def keep_alive(self) -> bytes:
        if self._begun:
            self._event("response.in_progress", {"response": self._response})
        self._ensure_begun()
        return self._flush()

    def fail(self, error: ApiError) -> bytes:
        self._ensure_begun()
        failure = {"code": self._failure_code(error), "message": error.message}
        response = self._response | {"status": "failed", "error": failure}
        self._event("response.failed", {"response": response})
        return self._flush()

    def fails_in_stream(self, error: ApiError) -> bool:
        return error.code == OVERFLOW  # older Codex reads it only there

    def _failure_code(self, error: ApiError) -> str:
        """The code by which Codex decides to compact, wait, retry or stop."""
        if error.code in (OVERFLOW, "insufficient_quota"):
            return error.code
        if error.status == 429:
            return "rate_limit_exceeded"
        return "invalid_prompt" if error.status < 500 and error.status != 408 else "server_error"

    refusal = staticmethod(ChatExchange.refusal)


def _part(kind: str, text: str) -> Json:
    if kind == "text":
        return {"type": "output_text", "text": text, "annotations": []}
    return {"type": "summary_text", "text": text}


def _origin_of(given: Json, name: str) -> Origin:
    """For a tool that the request does not show, such as one of a stored prompt."""
    own, namespace = str(given.get("name")), str(given.get("namespace") or "")
    if not given or flat_name(own, namespace) != name:
        return Origin("function", name, None)
    return Origin(
        "custom" if given.get("type") == "custom_tool_call" else "function", own, namespace
    )
