"""A Responses upstream: its reply as Chat Completions.

- An event names its item by id or by position, since servers leave out one or the other.
- A finished item has the last word on its text and arguments, and may come without any delta.
"""

from toolmend.apis import errors
from toolmend.apis.blocks import BlockCodec, chat_usage, object_at, objects_at, text_at
from toolmend.apis.passthrough import Block, Kind
from toolmend.apis.responses.outbound import SIGNED_BY, from_chat
from toolmend.apis.responses.tools import RAW_KEY, SEARCH, flat_name
from toolmend.apis.translation import count_at
from toolmend.turn.states import Send
from toolmend.wire import ApiError, Json, dumps

_KINDS = {"message": Kind.TEXT, "reasoning": Kind.REASONING}
# Each delta that repair reads, and the item that it adds to.
_DELTAS = {
    "response.output_text.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
_BEGINNINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS = ("response.completed", "response.incomplete", "response.done")
_STATUSES = {"rate_limit_exceeded": 429, "insufficient_quota": 429, "invalid_prompt": 400}
_FINISH_REASONS = {"content_filter": "content_filter", "cancelled": "cancelled", "failed": "error"}


class ResponsesCodec(BlockCodec):
    path = "responses"
    prompt_fields = ("instructions", "input")

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[str | int, Block] = {}  # by id, and by position
        self._actions: dict[str, Block] = {}
        self._has_text = False

    def _translated(self, send: Send, asked: Json) -> Json:
        return from_chat(send.body, send.profile)

    def error_in(self, event: Json) -> ApiError | None:
        response = object_at(event, "response")
        if event.get("type") == "response.failed" or response.get("error"):
            event = {"error": response.get("error") or "the upstream's response failed"}
        elif not super().error_in(event):
            return None
        code = text_at(object_at(event, "error") or event, "code")
        return errors.from_json(event, _STATUSES.get(code))

    @staticmethod
    def _place_of_text(event: Json) -> object:
        is_text = event.get("type") == "response.output_text.delta"
        return (event.get("item_id"), event.get("output_index")) if is_text else None

    @staticmethod
    def _joined(run: list[Json]) -> Json:
        return run[0] | {"delta": "".join([text_at(each, "delta") for each in run])}

    def _read(self, event: Json) -> None:
        kind = text_at(event, "type")
        if item_type := _DELTAS.get(kind):
            self._grow(item_type, event)
        elif kind == "response.output_item.added":
            self._start(object_at(event, "item"), event.get("output_index"))
        elif kind == "response.output_item.done":
            self._stop(object_at(event, "item"), event.get("output_index"))
        elif kind in _BEGINNINGS:
            self._begin_with(object_at(event, "response"))
        elif kind in _ENDINGS:
            cut = {"status": "incomplete"} if kind == "response.incomplete" else {}
            self._finish(object_at(event, "response") | cut)
            self.body.done = True
        elif "item_id" not in event and "output_index" not in event:
            self._keep(self._head, event)
        elif (block := self._find(event)) and not _is_rewritten(block, event):
            if kind == "response.function_call_arguments.done":
                self._catch_up(block, text_at(event, "arguments"))
            elif kind == "response.reasoning_summary_part.added" and block.parts:
                self._add(block, "\n\n")
            self._keep(block, event)

    def _read_whole(self, reply: Json) -> None:
        if not isinstance(reply.get("output"), list) and reply.get("object") != "response":
            raise errors.from_json(reply)
        self._finish(reply)

    def _begin_with(self, response: Json) -> None:
        self._begin(response, count_at(response, "created_at"))

    def _find(self, event: Json) -> Block | None:
        position = event.get("output_index")
        block = self._known.get(text_at(event, "item_id"))
        return block or (self._known.get(position) if isinstance(position, int) else None)

    def _start(self, item: Json, position: object) -> Block:
        kind, call_id = text_at(item, "type"), text_at(item, "call_id")
        if kind in ("function_call", "custom_tool_call"):
            name = flat_name(text_at(item, "name"), text_at(item, "namespace"))
            block = self._open_call(item, call_id, name)
        elif kind == "tool_search_call" and item.get("execution") == "client":
            block = self._open_call(item, call_id, SEARCH)
        else:
            is_result = kind.endswith("_output")
            acts = call_id and not is_result and item.get("execution") != "server"
            block = self._open(_KINDS.get(kind, Kind.ACTION if acts else Kind.OTHER), item)
            if acts:
                self._actions[call_id] = block
            elif is_result and (done := self._actions.pop(call_id, None)):
                done.kind = Kind.OTHER  # The server ran it, so it need not be held.
        if item_id := text_at(item, "id"):
            self._known[item_id] = block
        if isinstance(position, int):
            self._known[position] = block
        return block

    def _grow(self, item_type: str, event: Json) -> None:
        block = self._find(event)
        if not block and self._blocks and self._blocks[-1].end is None:
            block = self._blocks[-1]
        if not block or block.start.get("type") != item_type or block.end is not None:
            if item_type == "function_call":
                return  # Its finished item has the arguments.
            named = {"id": event["item_id"]} if "item_id" in event else {}
            block = self._start({"type": item_type, **named}, event.get("output_index"))
        self._say(block, text_at(event, "delta"))
        if block.kind is Kind.REASONING:
            self._keep(block, event)

    def _say(self, block: Block, text: str) -> None:
        """A client of another API gets one text, so a gap parts the messages."""
        if text and not block.parts and block.kind is Kind.TEXT and not self._client:
            if self._has_text:
                self._deltas.append({"content": "\n\n"})
            self._has_text = True
        self._add(block, text)

    def _stop(self, item: Json, position: object) -> None:
        block = self._known.get(text_at(item, "id"))
        if not block or _is_another(block, item):
            block = self._known.get(position) if isinstance(position, int) else None
            block = block or (self._blocks[-1] if self._blocks else None)
            if not block or block.end is not None or _is_another(block, item):
                block = self._start(item, position)
        if block.end is not None:
            return
        kind, signed = item.get("type"), None
        if kind == "message":
            parts = objects_at(item, "content")
            self._catch_up(block, "".join(text_at(part, "text") for part in parts))
            if refusal := "".join(text_at(part, "refusal") for part in parts):
                self._deltas.append({"refusal": refusal})
        elif kind == "reasoning":
            parts = objects_at(item, "content") or objects_at(item, "summary")
            if not block.parts:
                self._add(block, "\n\n".join(text_at(part, "text") for part in parts))
            if data := text_at(item, "encrypted_content"):
                signed = {"type": "reasoning.encrypted", "data": data, "format": SIGNED_BY}
        elif block.kind is Kind.CALL:
            self._name_late(block, item)
            is_raw = kind == "custom_tool_call"
            given = {RAW_KEY: item.get("input")} if is_raw else item.get("arguments")
            self._catch_up(block, given if isinstance(given, str) else _as_text(given))
        self._close(block, item, signed)

    def _name_late(self, block: Block, item: Json) -> None:
        call = self._calls[block.call_index][1]
        name = flat_name(text_at(item, "name"), text_at(item, "namespace"))
        if name and name != call["function"]["name"]:
            self._deltas.append(
                {"tool_calls": [{"index": block.call_index, "function": {"name": name}}]}
            )

    def _catch_up(self, block: Block, whole: str) -> None:
        """Arguments that contradict their deltas are added to them, so that repair sees both."""
        so_far = block.text
        if whole.startswith(so_far):
            self._say(block, whole[len(so_far) :])
        elif block.kind is Kind.CALL and whole and whole != block.parts[-1]:
            self._add(block, whole)

    def _finish(self, response: Json) -> None:
        self._begin_with(response)
        output, streamed = objects_at(response, "output"), len(self._blocks)
        for position, item in enumerate(output):
            block = self._known.get(text_at(item, "id"))
            if (block and block.end is None) or (position >= streamed and not (streamed and block)):
                self._stop(item, position)
        status = text_at(response, "status")
        reason = text_at(object_at(response, "incomplete_details"), "reason")
        finish = _FINISH_REASONS.get(reason) or _FINISH_REASONS.get(status)
        statuses = [status, *((block.end or {}).get("status") for block, _ in self._calls)]
        if not finish and "incomplete" in statuses:
            finish = "length"
        usage = object_at(response, "usage")
        counts = (
            count_at(usage, "input_tokens"),
            count_at(usage, "output_tokens"),
            count_at(usage.get("input_tokens_details"), "cached_tokens"),
            count_at(usage.get("output_tokens_details"), "reasoning_tokens"),
        )
        ending = {"finish_reason": finish or ("tool_calls" if self._calls else "stop")}
        self._end(response, ending, chat_usage(*counts) if usage else None)


def _as_text(arguments: object) -> str:
    return "" if arguments is None else dumps(arguments).decode()


def _is_another(block: Block, item: Json) -> bool:
    """Some servers give every call the same id or position."""
    call_id = text_at(item, "call_id")
    differs = bool(call_id and block.call_id and call_id != block.call_id)
    return differs or block.start.get("type") != item.get("type")


def _is_rewritten(block: Block, event: Json) -> bool:
    """Whether this event repeats a message's text, which repair may change."""
    is_text = object_at(event, "part").get("type") == "output_text"
    return block.kind is Kind.TEXT and (is_text or event.get("type") == "response.output_text.done")
