"""What the client gets when a turn is over.

- The reply is the first try's. If a later try stands, its calls take the place of the first's
  markup, and its text is added only where the first left the client without an answer.
- Each call leaves in one piece, with an id that the conversation has not used.
- The prompt tokens are one try's, since clients read them as the size of the conversation.
"""

from typing import cast

import msgspec

from toolmend.offer import Offer
from toolmend.repair.calls.candidates import Call, label, parse_object
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.turn.forms import as_completion, extended
from toolmend.turn.tries import Try
from toolmend.wire import (
    ApiError,
    Ending,
    Entry,
    Json,
    Message,
    Repair,
    Reply,
    ToolCall,
    dumps,
    short_hash,
)

_WHOLE_ENDINGS = (Ending.CLEAN, Ending.AT_LIMIT, Ending.UNKNOWN)


class Parting(msgspec.Struct):
    """The rest of one choice."""

    deltas: list[Message]
    calls: list[Call]
    finish_reason: str | None  # None after an error


class Delivery:
    def __init__(self, first: Try, standing: Try) -> None:
        self.error: ApiError | None = standing.error
        self.repairs: list[Repair] = []
        self._base = base = first if first.reply.choices else standing
        self._usage = _usage(first.reply.usage, standing.reply.usage)
        self.partings: dict[int, Parting] = {}
        for (index, choice), outcome in zip(
            standing.reply.choices.items(), standing.outcomes, strict=True
        ):
            deltas = _deltas(choice.reasoning_field, outcome.reasoning, outcome.text)
            if standing is not base:
                deltas, index = _spliced(base, standing, deltas), next(iter(base.reply.choices))
            calls = outcome.calls and self._ready(outcome.calls, base.tools, index)
            reason: str | None = outcome.ending.value
            if self.error:
                reason = None
            elif outcome.ending in _WHOLE_ENDINGS:
                # A call in the API from before tools passes through, with its finish reason.
                legacy = choice.finish_reason == "function_call"
                reason = "tool_calls" if calls else "function_call" if legacy else "stop"
            self.partings[index] = Parting(deltas, calls, reason)

    def _ready(self, calls: list[Call], tools: Toolbox, choice: int) -> list[Call]:
        if tools.offer.hints.object_arguments:
            calls = self._as_objects(calls, tools)
        self._give_ids(calls, tools.offer, choice)
        return calls

    def _as_objects(self, calls: list[Call], tools: Toolbox) -> list[Call]:
        """Clients complete partial JSON, so broken arguments are wrapped to make the call fail."""
        out = []
        for call in calls:
            if parse_object(call.arguments) is None:
                wrapped, tool = {"INVALID_JSON": call.arguments}, tools.resolve(call.name)
                if tool and tool.schema.fits(wrapped):
                    detail = "withheld it and the calls after it: the client would have run it"
                    self.repairs.append(Repair("syntax", detail, label(call.name), applied=False))
                    break
                call = Call(call.name, dumps(wrapped).decode(), call.id, call.fields)
            out.append(call)
        return out

    def _give_ids(self, calls: list[Call], offer: Offer, choice: int) -> None:
        used = set(offer.used_ids)
        for position, call in enumerate(calls):
            if not call.id or call.id in used:
                if call.id:
                    detail = "replaced an id that was already used"
                    self.repairs.append(Repair("assembly", detail, label(call.name)))
                seed = repr((offer.used_ids, choice, position, call.name, call.arguments))
                call.id = "call_" + short_hash(seed, 24)
            used.add(call.id)

    def text(self, index: int) -> str:
        """All the text of a choice, what was streamed included."""
        rest = (delta.get("content") for delta in self.partings[index].deltas)
        sent = self._base.reply.choices[index].sent
        return "".join([*sent, *(each for each in rest if isinstance(each, str))])

    def chunks(self) -> list[Reply]:
        """All that the client has not been sent yet."""
        reply = self._base.reply
        head = reply.envelope.copy()
        head.pop("usage", None)
        chunks = self._base.held.copy()
        for index, parting in self.partings.items():
            calls: list[Message] = [
                {"tool_calls": [{"index": position, **_as_json(call)}]}
                for position, call in enumerate(parting.calls)
            ]
            entries: list[Entry] = [
                {"index": index, "delta": delta, "finish_reason": None}
                for delta in parting.deltas + calls
            ]
            if parting.finish_reason:
                last = {"index": index, "delta": {}, "finish_reason": parting.finish_reason}
                entries.append(cast(Entry, reply.choices[index].fields | last))
            chunks += [{**head, "choices": [entry]} for entry in entries]
        if reply.trailer:
            chunks.append({**reply.trailer, "usage": self._usage})
        elif self._usage and chunks and self._usage is not reply.usage_sent:
            chunks[-1] = {**chunks[-1], "usage": self._usage}
        return chunks

    def completion(self) -> Reply:
        reply = self._base.reply
        if not reply.messages:
            return as_completion(self.chunks()) if reply.choices else reply.envelope
        entries: list[Entry] = []
        for entry, passed, parting in zip(
            reply.envelope["choices"], reply.messages, self.partings.values(), strict=True
        ):
            if any("reasoning_details" in each for each in parting.deltas):
                passed = {**passed, "reasoning_details": []}  # they sign calls that were replaced
            message = extended(passed, parting.deltas)
            if parting.calls:
                message["tool_calls"] = [_as_json(call) for call in parting.calls]
                if message.get("content") != (entry.get("message") or {}).get("content"):
                    message["content"] = message.get("content") or None
            reason = parting.finish_reason or Ending.FAILED.value
            entries.append({**entry, "message": message, "finish_reason": reason})
        mended: Reply = {**reply.envelope, "choices": entries}
        if self._usage:
            mended["usage"] = self._usage
        return mended


def _deltas(reasoning_field: str, reasoning: str, text: str) -> list[Message]:
    fields = ((reasoning_field, reasoning), ("content", text))
    return [cast(Message, {field: value}) for field, value in fields if value]


def _spliced(first: Try, later: Try, rest: list[Message]) -> list[Message]:
    """The end of the first try without its markup, and then the later try."""
    [choice], [outcome] = first.reply.choices.values(), first.outcomes
    deltas = _deltas(choice.reasoning_field, outcome.reasoning, outcome.prose)
    needs_text = not first.prose.strip() or not later.outcomes[0].calls
    left_out = ("role",) if needs_text else ("role", "content")
    gaps = {"content": bool(first.prose.strip()), choice.reasoning_field: bool(choice.reasoning)}
    for delta in later.deltas + rest:
        kept = {
            key: f"\n\n{value}" if gaps.pop(key, False) else value
            for key, value in delta.items()
            if value and key not in left_out
        }
        deltas += [cast(Message, kept)] if kept else []
    return deltas


def _usage(first: Json | None, standing: Json | None) -> Json | None:
    if first is standing or not (first and standing):
        return first or standing
    usage = first | {key: value for key, value in standing.items() if key.startswith("completion")}
    counts = [usage.get("prompt_tokens"), usage.get("completion_tokens")]
    return usage | {"total_tokens": sum(each for each in counts if isinstance(each, int))}


def _as_json(call: Call) -> ToolCall:
    if call.fields.get("type") == "custom":
        custom = {"name": call.name, "input": call.arguments}
        return cast(ToolCall, {"id": call.id, **call.fields, "custom": custom})
    function = {"name": call.name, "arguments": call.arguments}
    return cast(ToolCall, {"id": call.id, "type": "function", "function": function, **call.fields})
