"""Replay earlier turns as this model and host want them: ids, reasoning, signatures and keys.

Cost: nothing for a profile without such rules; otherwise a shallow copy of each message.
"""

import re
from functools import lru_cache

from toolmend.prepare.roles import simplest
from toolmend.settings.profiles import Profile
from toolmend.wire import REASONING_FIELDS, Json, short_hash, text_of

_ID_FORMS = {
    "short": (re.compile(r"[A-Za-z0-9_-]{1,40}"), 32),
    "nine": (re.compile(r"[A-Za-z0-9]{9}"), 9),
}
# What Google asks for in place of a signature that the client did not keep.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_NO_ATTACHMENT = {
    "type": "text",
    "text": "[An attachment was left out: this model reads only text.]",
}
_RULES = (
    *("reasoning_replay", "thought_signatures", "call_ids", "text_beside_calls", "name_results"),
    *("message_keys", "drop_message_keys", "attachments"),
)


@lru_cache(maxsize=256)
def _has_rules(profile: Profile) -> bool:
    plain = Profile()
    return any(getattr(profile, rule) != getattr(plain, rule) for rule in _RULES)


def adapted(messages: list[Json], profile: Profile) -> list[Json]:
    if not _has_rules(profile):
        return messages
    calls: dict[str, Json] = {}  # by the id that the client knows
    out = []
    for original in messages:
        message = original.copy()
        if message.get("role") == "assistant":
            _reasoning(message, profile)
            if message.get("tool_calls"):
                _calls(message, profile, calls)
        elif message.get("role") == "tool":
            call = calls[message["tool_call_id"]]
            message["tool_call_id"] = call["id"]
            if profile.name_results and "function" in call:
                message["name"] = call["function"]["name"]
        if not profile.attachments and isinstance(message.get("content"), list):
            parts = [p if p.get("type") == "text" else _NO_ATTACHMENT for p in message["content"]]
            message["content"] = simplest(parts)
        for key in list(message):
            if key in profile.drop_message_keys or key not in (profile.message_keys or message):
                del message[key]
        out.append(message)
    return out


def _reasoning(message: Json, profile: Profile) -> None:
    if profile.reasoning_replay == "require":
        given = (message.get(field) for field in REASONING_FIELDS)
        message["reasoning_content"] = next(filter(None, given), profile.reasoning_placeholder)
    elif profile.reasoning_replay == "strip":
        for field in ("reasoning_content", "reasoning_details"):
            message.pop(field, None)


def _calls(message: Json, profile: Profile, known: dict[str, Json]) -> None:
    calls = []
    for original in message["tool_calls"]:
        call = {**original, "id": _id(original, len(known), profile)}
        if profile.message_keys:
            call = {key: call[key] for key in ("id", "type", "function") if key in call}
        known[original["id"]] = call
        calls.append(call)
    signed = message.get("reasoning_details") or any("extra_content" in call for call in calls)
    if profile.thought_signatures and not signed:
        calls[0]["extra_content"] = _NO_SIGNATURE
    message["tool_calls"] = calls
    if profile.text_beside_calls is not None and not text_of(message.get("content")):
        message["content"] = profile.text_beside_calls


def _id(call: Json, position: int, profile: Profile) -> str:
    call_id: str = call["id"]
    if profile.call_ids == "kimi" and "function" in call:
        return f"functions.{call['function']['name']}:{position}"
    if profile.call_ids in _ID_FORMS:
        form, length = _ID_FORMS[profile.call_ids]
        return call_id if form.fullmatch(call_id) else short_hash(call_id, length)
    return call_id
