"""A Messages upstream: its key, and its reply as Chat Completions."""

from toolmend.apis import errors
from toolmend.apis.blocks import BlockCodec, chat_usage, object_at, objects_at, text_at
from toolmend.apis.messages.outbound import SIGNED_BY, from_chat
from toolmend.apis.messages.passthrough import MessagesPassthrough
from toolmend.apis.messages.reply import ERROR_TYPES
from toolmend.apis.passthrough import Block, Kind
from toolmend.apis.translation import count_at
from toolmend.repair.calls.candidates import parse_object
from toolmend.turn.states import Send
from toolmend.wire import ApiError, Json, dumps

_STATUSES = {kind: status for status, kind in ERROR_TYPES.items()} | {"invalid_request_error": 400}
_KINDS = {"text": Kind.TEXT, "thinking": Kind.REASONING, "redacted_thinking": Kind.REASONING}
_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_FINISH_REASONS = {"tool_use": "tool_calls", "": "stop"}
_CLEAN_STOPS = ("tool_use", "end_turn", "stop_sequence", "pause_turn", "")


class MessagesCodec(BlockCodec):
    path = "messages"
    prompt_fields = ("system", "messages", "stop_sequences")

    def __init__(self) -> None:
        super().__init__()
        self._unclosed: dict[int, Block] = {}
        self._last: Json = {}  # what the message's deltas have said
        self._grown: dict[Block, Json] = {}  # what deltas have added to a block, its text aside

    @staticmethod
    def key_headers(key: str) -> dict[str, str]:
        """Some hosts read only `x-api-key`, and some only a bearer token, so others get both."""
        headers = {"anthropic-version": "2023-06-01"}
        if key and not key.startswith("sk-ant-oat"):
            headers["x-api-key"] = key
        if key and not key.startswith("sk-ant-api"):
            headers["Authorization"] = f"Bearer {key}"
        return headers

    def _translated(self, send: Send, asked: Json) -> Json:
        return from_chat(send.body, asked.get("reasoning_effort"), send.profile)

    def error_in(self, event: Json) -> ApiError | None:
        if "error" not in event and event.get("type") != "error":
            return None
        if status := _STATUSES.get(text_at(object_at(event, "error"), "type")):
            return errors.from_json(event, status)
        return super().error_in(event)

    @staticmethod
    def _place_of_text(event: Json) -> object:
        delta = event.get("delta")
        is_text = type(delta) is dict and delta.get("type") == "text_delta"
        is_delta = event.get("type") == "content_block_delta"
        return event.get("index") if is_text and is_delta else None

    @staticmethod
    def _joined(run: list[Json]) -> Json:
        text = "".join([text_at(each["delta"], "text") for each in run])
        return run[0] | {"delta": {"type": "text_delta", "text": text}}

    def _read(self, event: Json) -> None:
        index = count_at(event, "index")
        match event.get("type"):
            case "content_block_delta":
                self._grow(index, event)
            case "content_block_start":
                self._stop(index)
                self._start(index, object_at(event, "content_block"))
            case "content_block_stop":
                self._stop(index)
            case "message_start":
                self._begin(object_at(event, "message"))
            case "message_delta":
                self._note(event)
            case "message_stop":
                self.body.done = True
                if self._head.end is None and not self._unclosed:
                    self._finish()
            case "ping":
                pass
            case _:
                self._keep(self._head, event)

    def _read_whole(self, reply: Json) -> None:
        if not isinstance(reply.get("content"), list) and reply.get("type") != "message":
            raise errors.from_json(reply)
        self._begin(reply)
        for block in objects_at(reply, "content"):
            self._start(0, block)
            self._stop(0)
        ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
        self._last = {"delta": ending, "usage": object_at(reply, "usage")}
        self._finish()

    def _start(self, index: int, start: Json) -> None:
        kind, name, client = text_at(start, "type"), text_at(start, "name"), self._client
        if kind != "tool_use":
            block = self._open(_KINDS.get(kind, Kind.OTHER), start)
            self._add(block, text_at(start, kind) if kind in _KINDS else "")
        elif isinstance(client, MessagesPassthrough) and client.is_action(start):
            block = self._open(Kind.ACTION, start)
        else:
            block = self._open_call(start, text_at(start, "id"), name)
            if (given := start.get("input")) not in (None, {}):
                self._add(block, given if isinstance(given, str) else dumps(given).decode())
        self._unclosed[index] = block

    def _grow(self, index: int, event: Json) -> None:
        delta = object_at(event, "delta")
        kind = text_at(delta, "type")
        if index not in self._unclosed and kind in ("text_delta", "thinking_delta"):
            self._start(index, {"type": _GROWING[kind], _GROWING[kind]: ""})
        if not (block := self._unclosed.get(index)):
            if kind == "input_json_delta":
                raise ApiError(502, "the upstream sent arguments that belong to no open call")
            return
        if field := _GROWING.get(kind):
            self._add(block, text_at(delta, field))
            if block.kind in (Kind.TEXT, Kind.CALL):
                return
        elif kind == "citations_delta":
            earlier = objects_at(block.start, "citations")
            cited = self._grown.setdefault(block, {}).setdefault("citations", earlier)
            cited.append(delta.get("citation"))
        else:
            self._grown.setdefault(block, {}).update(delta, type=block.start.get("type"))
        self._keep(block, event)

    def _stop(self, index: int) -> None:
        if not (block := self._unclosed.pop(index, None)):
            return
        end, kind = block.start | self._grown.pop(block, {}), block.start.get("type")
        signed = None
        if kind in ("text", "thinking"):
            end[kind] = block.text
        elif block.kind is not Kind.CALL and block.parts:
            given = parse_object(block.text)
            end |= {} if given is None else {"input": given}
        if kind == "thinking" and end.get("signature"):
            signed = {"type": "reasoning.text", "text": end[kind], "signature": end["signature"]}
        elif kind == "redacted_thinking":
            signed = {"type": "reasoning.encrypted", "data": end.get("data")}
        self._close(block, end, signed and signed | {"format": SIGNED_BY})

    def _note(self, event: Json) -> None:
        before = self._last
        delta = object_at(before, "delta") | _given(object_at(event, "delta"), before)
        counts = object_at(before, "usage") | _given(object_at(event, "usage"), before)
        self._last = before | event | {"delta": delta, "usage": counts}
        if delta.get("stop_reason"):
            self._finish()

    def _finish(self) -> None:
        for index in list(self._unclosed):
            self._stop(index)
        last, start = self._last, self._head.start
        reason = text_at(object_at(last, "delta"), "stop_reason")
        # A call with no text has no arguments, unless the reply was cut before they began.
        for block in self._blocks if reason in _CLEAN_STOPS else self._blocks[:-1]:
            if block.kind is Kind.CALL and not block.parts:
                self._add(block, "{}")
        usage = object_at(start, "usage") | _given(object_at(last, "usage"), start)
        self._end(last, {"finish_reason": _FINISH_REASONS.get(reason, reason)}, _usage(usage))


def _given(fields: Json, earlier: Json) -> Json:
    """A null does not take back what an earlier event said."""
    return {key: value for key, value in fields.items() if value is not None or not earlier}


def _usage(usage: Json) -> Json | None:
    if not usage:
        return None
    cached = count_at(usage, "cache_read_input_tokens")
    fresh = count_at(usage, "input_tokens") + count_at(usage, "cache_creation_input_tokens")
    thinking = count_at(usage.get("output_tokens_details"), "thinking_tokens")
    return chat_usage(fresh + cached, count_at(usage, "output_tokens"), cached, thinking)
