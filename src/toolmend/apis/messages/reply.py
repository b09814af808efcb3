"""A mended reply as a message, or as its events."""

from collections.abc import Mapping

import msgspec

from toolmend.apis.messages.cache_marks import marked
from toolmend.apis.messages.request import to_chat
from toolmend.apis.transcript import Transcript
from toolmend.apis.translation import Translation
from toolmend.wire import OVERFLOW, ApiError, Hints, Json, ToolCall, dumps

_HINTS = Hints(translated=True, object_arguments=True)
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
_DELTA = (
    b"event: content_block_delta\ndata: "
    b'{"type":"content_block_delta","index":%d,"delta":{"type":"%b_delta","%b":%%b}}\n\n'
)
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class MessagesExchange(Translation):
    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        self.request, self.hints = to_chat(body, Transcript()), _HINTS
        self.body = body
        self._start_reply()

    def with_cache_marks(self, prepared: Json) -> Json:
        return marked(prepared, self.body)

    def _start_reply(self) -> None:
        super()._start_reply()
        self._template = b""  # of a delta of the open block
        self._message: Json = {
            "id": f"msg_{self._id}",
            "type": "message",
            "role": "assistant",
            "model": self.request["model"],
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def _begin(self) -> None:
        self._emit({"type": "message_start", "message": self._message})

    def _announce(self, block: Json) -> int:
        self._ensure_begun()
        index = len(self._output)
        self._output.append(block)
        self._emit({"type": "content_block_start", "index": index, "content_block": block})
        return index

    def _complete(self, index: int, block: Json) -> None:
        self._output[index] = block
        self._emit({"type": "content_block_stop", "index": index})

    def _open_block(self, kind: str) -> None:
        self._index = self._announce(self._block(kind, ""))
        field = b"text" if kind == "text" else b"thinking"
        self._template = _DELTA % (self._index, field, field)

    def _delta(self, text: str) -> bytes:
        return self._template % dumps(text)

    def _close_block(self, kind: str, text: str) -> None:
        self._complete(self._index, self._block(kind, text))

    def _block(self, kind: str, text: str) -> Json:
        if kind == "text":
            return {"type": "text", **self._given, "text": text}
        return {"type": "thinking", "thinking": text, "signature": ""}

    def _call(self, call: ToolCall, given: Json) -> None:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        block = {"type": "tool_use", **given, "id": call["id"], "name": name, "input": {}}
        index, delta = (
            self._announce(block),
            {"type": "input_json_delta", "partial_json": arguments},
        )
        self._emit({"type": "content_block_delta", "index": index, "delta": delta})
        written = msgspec.Raw(arguments.encode(errors="backslashreplace"))
        self._complete(index, block | {"input": written})

    def _carry(self, token: str) -> None:
        block = {"type": "redacted_thinking", "data": token}
        self._complete(self._announce(block), block)

    def _conclude(self) -> Json:
        last = self._last_event()
        self._emit(last)
        self._emit({"type": "message_stop"})
        if self._streams:
            return {}
        others = {key: value for key, value in last.items() if key not in ("type", "delta")}
        usage = (self._message.get("usage") or {}) | last["usage"]
        return {**self._message, **others, **last["delta"], "content": self._output, "usage": usage}

    def _last_event(self) -> Json:
        reason = _STOP_REASONS.get(self._finish.get("finish_reason") or "")
        ending: Json = {
            "stop_reason": reason or ("tool_use" if self._calls else "end_turn"),
            "stop_sequence": None,
        }
        # vLLM and SGLang say which sequence stopped the reply.
        matched = self._finish.get("stop_reason") or self._finish.get("matched_stop")
        if ending["stop_reason"] == "end_turn" and matched in self.request.get("stop", ()):
            ending = {"stop_reason": "stop_sequence", "stop_sequence": matched}
        counted = self._counted()
        usage = {
            "input_tokens": max(counted.input - counted.cached, 0),
            "cache_read_input_tokens": counted.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": counted.output,
        }
        return {"type": "message_delta", "delta": ending, "usage": usage}

    def keep_alive(self) -> bytes:
        self._ensure_begun()
        self._emit({"type": "ping"})
        return self._flush()

    def fail(self, error: ApiError) -> bytes:
        self._emit(self._error_event(error))
        return self._flush()

    def _error_event(self, error: ApiError) -> Json:
        event = _error(error)
        if error.status > 500:
            event["error"]["type"] = "overloaded_error"  # the one that Claude Code retries as it is
        return event

    @staticmethod
    def refusal(error: ApiError) -> tuple[int, bytes]:
        return error.status, dumps(_error(error))


def _error(error: ApiError) -> Json:
    other = "api_error" if error.status >= 500 else "invalid_request_error"
    message = error.message
    if error.code == OVERFLOW and not message.startswith("prompt is too long"):
        message = f"prompt is too long: {message}"  # the words on which Claude Code compacts
    return {
        "type": "error",
        "error": {"type": ERROR_TYPES.get(error.status, other), "message": message},
    }
