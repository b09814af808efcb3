"""A mended reply as a message, or as its events."""

from collections.abc import Mapping

import msgspec

from toolmend.apis import carry
from toolmend.apis.messages.request import to_chat
from toolmend.apis.translation import Translation
from toolmend.wire import OVERFLOW, ApiError, Hints, Json, ToolCall, dumps

_HINTS = Hints(translated=True, object_arguments=True)
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
_ERROR_TYPES = {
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
        self.request, self.hints = to_chat(body), _HINTS
        self._start_reply()
        self._blocks: list[Json] = []
        self._message = {
            "id": f"msg_{self._id}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def _begin(self) -> None:
        self._emit({"type": "message_start", "message": self._message})

    def _start(self, block: Json) -> None:
        self._emit(
            {"type": "content_block_start", "index": len(self._blocks), "content_block": block}
        )

    def _delta(self, delta: Json) -> None:
        self._emit({"type": "content_block_delta", "index": len(self._blocks), "delta": delta})

    def _stop(self, block: Json) -> None:
        self._emit({"type": "content_block_stop", "index": len(self._blocks)})
        self._blocks.append(block)

    def _open_block(self, kind: str) -> None:
        self._start(_block(kind, ""))

    def _add(self, kind: str, text: str) -> None:
        if kind == "text":
            self._delta({"type": "text_delta", "text": text})
        else:
            self._delta({"type": "thinking_delta", "thinking": text})

    def _close_block(self, kind: str, text: str) -> None:
        self._stop(_block(kind, text))

    def _call(self, call: ToolCall) -> None:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        block = {"type": "tool_use", "id": call["id"], "name": name, "input": {}}
        self._start(block)
        self._delta({"type": "input_json_delta", "partial_json": arguments})
        self._stop(block | {"input": msgspec.Raw(arguments.encode(errors="backslashreplace"))})

    def _conclude(self) -> Json:
        if token := carry.packed(self._calls, self._details):
            block = {"type": "redacted_thinking", "data": token}
            self._start(block)
            self._stop(block)
        for call in self._calls:
            self._call(call)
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
        self._emit({"type": "message_delta", "delta": ending, "usage": usage})
        self._emit({"type": "message_stop"})
        return {**self._message, **ending, "content": self._blocks, "usage": usage}

    def keep_alive(self) -> bytes:
        self._ensure_begun()
        self._emit({"type": "ping"})
        return self._flush()

    def fail(self, error: ApiError) -> bytes:
        event = _error(error)
        if error.status > 500:
            event["error"]["type"] = "overloaded_error"  # the one that Claude Code retries as it is
        self._emit(event)
        return self._flush()

    @staticmethod
    def refusal(error: ApiError) -> tuple[int, bytes]:
        return error.status, dumps(_error(error))


def _block(kind: str, text: str) -> Json:
    if kind == "text":
        return {"type": "text", "text": text}
    return {"type": "thinking", "thinking": text, "signature": ""}


def _error(error: ApiError) -> Json:
    other = "api_error" if error.status >= 500 else "invalid_request_error"
    message = error.message
    if error.code == OVERFLOW and not message.startswith("prompt is too long"):
        message = f"prompt is too long: {message}"  # the words on which Claude Code compacts
    return {
        "type": "error",
        "error": {"type": _ERROR_TYPES.get(error.status, other), "message": message},
    }
