"""A Messages server, after `anthropic.types`. Only in a stream can arguments be any text."""

from collections.abc import Iterator

from benchmarks.harness.cases import USAGE, Json, deltas
from benchmarks.harness.mocks.mock import Mock, Part, ending, message_alone, named_event, parts

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
    None: None,
}
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}
_SIGNATURE = "c2lnbmVk"


class MessagesMock(Mock):
    path = "/v1/messages"

    def keeps_argument_text(self, stream: bool) -> bool:
        return stream

    def conversation(self, body: Json) -> list:
        return [body.get("system"), body["messages"]]

    def whole(self, model: str, message: Json) -> Json:
        choices = list(deltas(message))
        content = [_block(part, filled=True) for part in parts(choices)]
        stop_reason = ending(choices, _STOP_REASONS)
        return _message(model, content, stop_reason, USAGE["completion_tokens"])

    def stream(self, model: str, choices: list[Json], error: Json | None = None) -> list[bytes]:
        events = [{"type": "message_start", "message": _message(model, [], None, 1)}]
        events.append({"type": "ping"})
        for index, part in enumerate(parts(choices)):
            events += _block_events(part, index, closed=not error)
        if error:
            events.append(self.refusal(500, error))
        else:
            delta = {"stop_reason": ending(choices, _STOP_REASONS), "stop_sequence": None}
            usage = {"output_tokens": USAGE["completion_tokens"]}
            events.append({"type": "message_delta", "delta": delta, "usage": usage})
            events.append({"type": "message_stop"})
        return [named_event(event) for event in events]

    def refusal(self, status: int, error: Json) -> Json:
        kind = "invalid_request_error" if status < 500 else "api_error"
        return {"type": "error", "error": {"type": kind, "message": message_alone(error)}}


def _message(model: str, content: list[Json], stop_reason: str | None, tokens: int) -> Json:
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    usage = {"input_tokens": USAGE["prompt_tokens"], "output_tokens": tokens}
    stop = {"stop_reason": stop_reason, "stop_sequence": None}
    return {**head, "content": content, **stop, "usage": usage}


def _block(part: Part, *, filled: bool) -> Json:
    if part.kind == "call":
        arguments = part.as_object() if filled else {}
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    text, signature = (part.text, _SIGNATURE) if filled else ("", "")
    if part.kind == "text":
        return {"type": "text", "text": text}
    return {"type": "thinking", "thinking": text, "signature": signature}


def _block_events(part: Part, index: int, *, closed: bool) -> Iterator[Json]:
    block = _block(part, filled=False)
    yield {"type": "content_block_start", "index": index, "content_block": block}
    kind, key = _DELTAS[part.kind]
    changes = [{"type": kind, key: piece} for piece in part.pieces]
    if closed and part.kind == "reasoning":
        changes.append({"type": "signature_delta", "signature": _SIGNATURE})
    yield from ({"type": "content_block_delta", "index": index, "delta": c} for c in changes)
    if closed:
        yield {"type": "content_block_stop", "index": index}
