"""A Messages request's `cache_control`, for a Chat Completions upstream that reads it.

The marks are put on the prepared request, and a message's text stays as it would be without them.
Otherwise the prompt's beginning would change each time that the client moves a mark on.
Cost: one pass over the blocks, and a search of the messages for each of the last four marks.
"""

from toolmend.apis.blocks import objects_at, text_at
from toolmend.prepare.roles import parts_of
from toolmend.wire import Json, text_of

_MAX_MARKS = 4  # the API's own limit
_MARK = "cache_control"


def marked(prepared: Json, asked: Json) -> Json:
    body, messages = prepared.copy(), prepared["messages"].copy()
    if mark := asked.get(_MARK):
        body[_MARK] = mark
    tool_marks = [tool[_MARK] for tool in objects_at(asked, "tools") if tool.get(_MARK)]
    if tool_marks and (tools := body.get("tools")):
        body["tools"] = [*tools[:-1], tools[-1] | {_MARK: tool_marks[-1]}]
    if messages and messages[0]["role"] == "system":
        messages[0] = _marked_system(messages[0], objects_at(asked, "system"))
    blocks = [
        block for each in objects_at(asked, "messages") for block in objects_at(each, "content")
    ]
    last = len(messages)
    for block, mark in reversed([(b, mark) for b in blocks if (mark := _mark_of(b))][-_MAX_MARKS:]):
        if (position := _position(block, messages[:last])) is not None:
            *before, part = parts_of(messages[position]["content"])
            messages[position] = messages[position] | {"content": [*before, part | {_MARK: mark}]}
            last = position
    return body | {"messages": messages}


def _mark_of(block: Json) -> object:
    inner = (each.get(_MARK) for each in objects_at(block, "content"))
    return block.get(_MARK) or next(filter(None, inner), None)


def _marked_system(message: Json, blocks: list[Json]) -> Json:
    """The system prompt does not change, so it can be cut at each mark."""
    rest, parts = text_of(message["content"]), []
    for block in [each for each in blocks if each.get(_MARK)][-_MAX_MARKS:]:
        if (text := text_at(block, "text")) and text in rest:
            before, _, rest = rest.partition(text)
            parts.append({"type": "text", "text": before + text, _MARK: block[_MARK]})
    return message | {"content": [*parts, *parts_of(rest)]} if parts else message


def _position(block: Json, messages: list[Json]) -> int | None:
    """The message that the block became or, failing that, the last one that can bear a mark."""
    call_id = block.get("tool_use_id")
    text = text_at(block, "text") or text_of(block.get("content"))
    able = [at for at in reversed(range(len(messages))) if messages[at].get("content")]
    by_id = (at for at in able if call_id and messages[at].get("tool_call_id") == call_id)
    by_text = (at for at in able if text in text_of(messages[at]["content"]))
    found = next(by_id, None)
    return next(by_text, able[0] if able else None) if found is None else found
