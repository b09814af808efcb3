"""Provider fields that must come back with a turn, such as Gemini's thought signatures.

They travel with the client's history, in the opaque field that each API has for reasoning.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode

import msgspec

from toolmend.wire import Json, ToolCall, dumps

_PREFIX = "toolmend1:"
_CALL_FIELDS = frozenset({"id", "type", "function", "index"})


class _Carried(msgspec.Struct):
    calls: dict[str, Json] = {}
    details: list[Json] = []


def packed(calls: list[ToolCall], details: list[Json]) -> str | None:
    fields = {
        call["id"]: {key: value for key, value in call.items() if key not in _CALL_FIELDS}
        for call in calls
        if not _CALL_FIELDS.issuperset(call)
    }
    signed = details and any(each.get("signature") or each.get("data") for each in details)
    if not fields and not signed:
        return None
    carried = _Carried(fields, _merged(details) if signed else [])
    return _PREFIX + urlsafe_b64encode(dumps(carried)).decode()


def restore(message: Json, token: str | None) -> None:
    """Put the fields back on an assistant message. Another vendor's token is ignored."""
    if not token or not token.startswith(_PREFIX):
        return
    try:
        carried = msgspec.json.decode(urlsafe_b64decode(token[len(_PREFIX) :]), type=_Carried)
    except (ValueError, msgspec.DecodeError):
        return
    if carried.details:
        message["reasoning_details"] = carried.details
    for call in message.get("tool_calls", ()):
        for key, value in carried.calls.get(call["id"], {}).items():
            call.setdefault(key, value)


def _merged(details: list[Json]) -> list[Json]:
    """A stream sends each block of reasoning in fragments."""
    blocks: list[Json] = []
    texts: list[list[str]] = []
    for each in details:
        same = blocks and all(blocks[-1].get(key) == each.get(key) for key in ("type", "index"))
        # A signature ends its block. Two tries of a turn may give their blocks the same index.
        signature = blocks[-1].get("signature") if same else None
        is_next = signature and (
            each.get("text") or each.get("signature") not in (None, "", signature)
        )
        if not same or is_next or "data" in each:
            blocks.append({})
            texts.append([])
        blocks[-1] |= {key: value for key, value in each.items() if value is not None}
        texts[-1].append(str(each.get("text") or each.get("summary") or ""))
    for block, parts in zip(blocks, texts, strict=True):
        for key in block.keys() & {"text", "summary"}:
            block[key] = "".join(parts)
    return blocks
