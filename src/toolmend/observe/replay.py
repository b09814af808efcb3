"""Read a saved reply (records, a completion or a captured stream) and repair it again."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from toolmend.apis.chat.client import ChatExchange
from toolmend.apis.chat.upstream import ChatCodec, checked_chat
from toolmend.apis.checks import checked
from toolmend.jsontext.spans import skip_space
from toolmend.observe.record import VERSION, Answer, Failure, Record
from toolmend.observe.recording import record_of
from toolmend.offer import Offer
from toolmend.repair.calls.assembly import Draft
from toolmend.settings.config import Config
from toolmend.settings.profiles import Profile, profile_for
from toolmend.turn.reasons import doubt_about
from toolmend.turn.report import Report
from toolmend.turn.states import Emit, NeedData, Send
from toolmend.turn.turn import Turn, turn_for_reply
from toolmend.wire import ApiError, Hints, Json


class Replayed(NamedTuple):
    now: Record  # what this release makes of it
    saved: Record | None = None  # what the gateway made of it then
    would_ask: list[str] | None = None  # why the gateway would ask again, for a lone reply
    knows_tools: bool = True


class Unreadable(ValueError):
    """Part of the file is no saved reply. The message says which part, and why."""


def replay(text: str, request: Json | None, config: Config) -> Iterator[Replayed | Unreadable]:
    """Each reply in the text. A damaged line does not hide the others."""
    if not text.strip():
        yield Unreadable("the file is empty")
    elif first_event := re.search(r"^[ \t]*data:", text, re.MULTILINE):
        # A capture may begin with HTTP headers.
        yield _stream(text[first_event.start() :], request, config)
    else:
        for position, value in _documents(text):
            try:
                if isinstance(value, ValueError):
                    raise value
                yield _document(value, request, config)
            except (ValueError, ApiError) as error:
                yield Unreadable(f"line {text.count(chr(10), 0, position) + 1}: {error}")


def _documents(text: str) -> Iterator[tuple[int, object]]:
    decode, position = json.JSONDecoder().raw_decode, 0
    while (position := skip_space(text, position)) < len(text):
        try:
            value, end = decode(text, position)
        except (ValueError, RecursionError) as error:
            value, end = Unreadable(f"not valid JSON ({error})"), text.find("\n{", position)
        for each in value if isinstance(value, list) and value else [value]:
            yield position, each
        position = end if end > 0 else len(text)


def _document(value: object, request: Json | None, config: Config) -> Replayed:
    if not isinstance(value, dict):
        raise Unreadable("it is neither a record nor a completion")
    if "version" in value and "choices" not in value:
        if value["version"] not in range(1, VERSION + 1):
            raise Unreadable(
                f"the record has version {value['version']!r}; this release reads 1 to {VERSION}"
            )
        return _record(msgspec.convert(value, Record))
    completion = checked_chat(value.get("completion") or value.get("response") or value)
    if not any("message" in each for each in completion.get("choices") or ()):
        raise Unreadable("it is neither a record nor a completion with `choices[0].message`")
    given = request or checked_request(value.get("request") or value.get("tools") or [])
    turn = turn_for_reply(given, config, completion.get("model"), streams=False)
    turn.receive_whole(completion)
    return _lone(turn.report(), config)


def checked_request(value: object) -> Json:
    """A saved request, which may lack its model and messages, or be just its list of tools."""
    request = {"tools": value} if isinstance(value, list) else checked(value, Json)
    ChatExchange({"model": "-", "messages": [{"role": "user"}]} | request, {}, 0)
    return request


def _stream(text: str, request: Json | None, config: Config) -> Replayed | Unreadable:
    codec = ChatCodec()
    chunks, body = codec.feed(text.encode(errors="replace")) + codec.close(), codec.body
    if not chunks:
        why = body.error and body.error.message
        return Unreadable(why or "it is not a record, a completion or a Chat Completions stream")
    turn = turn_for_reply(request or {}, config, chunks[0].get("model"), streams=True)
    turn.receive(chunks)
    if not turn.report().delivery:  # A reply that repeats itself is over already.
        turn.end(body.error, done=body.done)
    return _lone(turn.report(), config)


def _lone(report: Report, config: Config) -> Replayed:
    asks = profile_for(report.offer.model, config).ask_again
    doubt = doubt_about(report.tries[0], []) if asks else None
    findings = doubt.findings if doubt else []
    return Replayed(
        record_of(report, config, _as_saved), None, findings, bool(report.offer.declared)
    )


def _record(saved: Record) -> Replayed:
    config, answers = Config(tools=saved.profile.tool_rules), [saved.reply, *saved.later]
    turn = _turn_for(saved, config)
    turn.assume_sent(saved.profile.token_limit)
    report = turn.report()
    # A turn that sends a refused request once more is at the same try, and gets the same answer.
    while _awaits_reply(turn) and (number := len(report.tries) - 1) < len(answers):
        _answer(turn, answers[number], answers[number + 1 :])
        if answers[number].unfinished:
            break
    if saved.version > 1:  # What was done about the request depended on the prompt.
        report.notes = saved.notes
    return Replayed(record_of(report, config, _as_saved), saved)


def _awaits_reply(turn: Turn) -> bool:
    while isinstance(event := turn.next_event(), Send | Emit):
        pass
    return isinstance(event, NeedData)


def _as_saved(error: ApiError) -> Failure:
    """The file is the user's own, so nothing is left out of what it says."""
    return Failure(error.status, error.message, error.code)


def _turn_for(record: Record, config: Config) -> Turn:
    setting = record.profile
    # The prompt was not kept, so what was found in it stands in for it.
    calls = [{"id": each, "function": {"name": "-"}} for each in record.reused_ids]
    messages: list[Json] = [{"role": "assistant", "tool_calls": calls}, {"role": "user"}]
    messages += [{"role": "tool", "content": markup} for markup in record.echoed]
    request = {
        "model": record.model,
        "messages": messages,
        "tools": record.tools,
        "tool_choice": record.tool_choice,
        "max_tokens": setting.token_limit,
        "stream": setting.stream,
        "n": setting.choices,
        "stop": ["-"] * setting.may_be_empty,
        "parallel_tool_calls": setting.parallel_calls,
        "response_format": {"type": "json_object" if setting.wants_json else "text"},
    }
    hints = Hints(
        review=setting.review,
        whole_numbers=setting.whole_numbers,
        object_arguments=setting.object_arguments,
        freeform=setting.freeform,
    )
    offer = Offer(checked_request(request), hints, setting.renamed, setting.unloaded)
    offer.misquoted += record.misquoted
    offer.discussed.update(record.discussed)
    profile = Profile(
        split_calls=setting.split_calls,
        ask_again=setting.ask_again,
        opens_in_reasoning=setting.opens_in_reasoning,
    )
    return Turn(offer, config, profile)


def _answer(turn: Turn, answer: Answer, later: list[Answer]) -> None:
    entries: list[Json] = []
    for index, choice in enumerate(answer.choices):
        delta = {
            "reasoning_content": choice.reasoning,
            "content": choice.content,
            "tool_calls": [p for n, call in enumerate(choice.calls) for p in _pieces(n, call)],
            "refusal": "-" * answer.said_more,
        }
        entries.append({"index": index, "delta": delta})
        reasons = [*choice.earlier_reasons, choice.finish_reason]
        entries += [{"index": index, "finish_reason": each} for each in reasons]
    current = turn.report().tries[-1]
    turn.receive([checked_chat({"choices": entries, "usage": answer.usage})])
    if answer.unfinished or current.outcomes or current.error:
        return
    failure = answer.error or Failure(502, "the upstream failed")
    error = ApiError(failure.status, failure.cause, code=failure.code)
    if later and later[0].quoted and later[0].choices:
        error.upstream = {"failed_generation": later[0].choices[0].content}
    failed = answer.failed and not answer.garbled
    turn.end(error if failed else None, done=answer.done, garbled=answer.garbled)


def _pieces(index: int, call: Draft) -> list[Json]:
    """Deltas that assemble into the call. A void one gets the end of its name too late."""
    name, late = (call.name[:-1], call.name[-1:]) if call.void else (call.name, "")
    kind, key = (
        ("custom", "input") if call.fields.get("type") == "custom" else ("function", "arguments")
    )
    parts = [{"name": name}, *({key: each} for each in call.fragments), {"name": late}]
    return [{"index": index, "id": call.id, kind: part} for part in parts]
