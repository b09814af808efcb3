"""Read a saved reply (records, a completion or a captured stream) and repair it again."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from toolmend.jsontext.spans import skip_space
from toolmend.observe.record import VERSION, Record, WrittenCall
from toolmend.offer import Offer
from toolmend.repair.mender import ReplyMender, mender_for
from toolmend.replies.reader import BodyReader
from toolmend.settings.config import Config
from toolmend.wire import ApiError, Hints, Json

_MISSHAPEN = (AttributeError, TypeError, LookupError)


class Replayed(NamedTuple):
    mender: ReplyMender
    record: Record | None = None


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
            except (ValueError, *_MISSHAPEN) as error:
                line = text.count("\n", 0, position) + 1
                why = error if isinstance(error, ValueError) else "it is not shaped like a reply"
                yield Unreadable(f"line {line}: {why}")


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
        if value["version"] != VERSION:
            raise Unreadable(
                f"the record has version {value['version']!r}; this release reads {VERSION}"
            )
        return _record(msgspec.convert(value, Record))
    completion = value.get("completion") or value.get("response") or value
    if not completion.get("choices") or "message" not in completion["choices"][0]:
        raise Unreadable("it is neither a record nor a completion with `choices[0].message`")
    given = request or value.get("request") or {"tools": value.get("tools")}
    mender = mender_for(given, config, completion.get("model"))
    if len(mender.offer.declared) < sum("function" in each for each in given.get("tools") or ()):
        raise Unreadable("a tool of the request has no name of its own")
    mender.take_whole(completion)
    mender.settle(done=True)
    return Replayed(mender)


def _stream(text: str, request: Json | None, config: Config) -> Replayed | Unreadable:
    reader = BodyReader()
    chunks = reader.feed(text.encode(errors="replace")) + reader.close()
    if not chunks:
        why = reader.error.message if isinstance(reader.error, ApiError) else None
        return Unreadable(why or "it is not a record, a completion or a Chat Completions stream")
    mender = mender_for(request or {}, config, chunks[0].get("model"))
    try:
        for chunk in chunks:
            mender.feed(chunk)
    except (ValueError, *_MISSHAPEN):
        return Unreadable("its events are not shaped like Chat Completions chunks")
    mender.failed = bool(reader.error or mender.failure(done=reader.done))
    mender.settle(done=reader.done)
    return Replayed(mender)


def _record(record: Record) -> Replayed:
    setting, reply = record.profile, record.reply
    # The prompt was not kept, so the markup that was found in it stands in for it.
    messages = [{"role": "tool", "content": markup} for markup in record.echoed]
    request = {"model": record.model, "messages": messages, "tools": record.tools}
    hints = Hints(
        review=setting.review, whole_numbers=setting.whole_numbers, freeform=setting.freeform
    )
    mender = ReplyMender(
        Offer(request | {"tool_choice": record.tool_choice}, hints, setting.renamed),
        Config(tools=setting.tool_rules),
        split_calls=setting.split_calls,
        token_limit=setting.token_limit,
    )
    for index, choice in enumerate(reply.choices):
        pieces = [
            piece for number, call in enumerate(choice.calls) for piece in _pieces(number, call)
        ]
        delta = {
            "reasoning_content": choice.reasoning,
            "content": choice.content,
            "tool_calls": pieces,
        }
        entries: list[Json] = [{"index": index, "delta": delta}]
        entries.append({"index": index, "finish_reason": choice.finish_reason})
        mender.feed({"choices": entries, "usage": reply.usage})
    mender.failed = reply.failed
    mender.settle(done=reply.done)
    return Replayed(mender, record)


def _pieces(index: int, call: WrittenCall) -> list[Json]:
    """Deltas that assemble into the call. A void one gets the end of its name too late."""
    name, late = (call.name[:-1], call.name[-1:]) if call.void else (call.name, "")
    functions = [{"name": name}, *({"arguments": each} for each in call.fragments), {"name": late}]
    return [{"index": index, "id": call.id, "function": function} for function in functions]
