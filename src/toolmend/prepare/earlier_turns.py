"""Replay earlier turns as this model and host want them: ids, reasoning, signatures and keys.

Cost: nothing for a profile without such rules; otherwise a shallow copy of each message.
"""

import re
from operator import attrgetter
from typing import cast

from toolmend.prepare.roles import parts_of, simplest
from toolmend.settings.profiles import Profile
from toolmend.wire import Json, Message, ToolCall, short_hash, text_of

_ID_FORMS = {
    "short": (re.compile(r"[A-Za-z0-9_-]{1,40}"), 32),
    "nine": (re.compile(r"[A-Za-z0-9]{9}"), 9),
}
# What Google asks for in place of a signature that the client did not keep.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_NO_ATTACHMENT = {
    "type": "text",
    "text": "[An attachment was left out: this model cannot read it.]",
}
_rules_of = attrgetter(
    *("reasoning_replay", "thought_signatures", "call_ids", "text_beside_calls", "name_results"),
    *("message_keys", "drop_message_keys", "attachments", "drop_parts"),
)
_NO_RULES = _rules_of(Profile())


def adapted(messages: list[Message], profile: Profile) -> list[Message]:
    if _rules_of(profile) == _NO_RULES:
        return messages
    calls: dict[str, ToolCall] = {}  # by the id that the client knows
    kept, dropped = profile.message_keys, profile.drop_message_keys
    drops_parts = profile.drop_parts or not profile.attachments
    out = []
    for original in messages:
        message = original.copy()
        if drops_parts and isinstance(content := message.get("content"), list):
            parts = [part if _is_read(part, profile) else _NO_ATTACHMENT for part in content]
            if parts != content or not profile.attachments:
                message["content"] = simplest(parts)
        if message["role"] == "assistant":
            if message.get("tool_calls"):
                _calls(message, profile, calls)
            _reasoning(message, profile)
        elif message["role"] == "tool":
            call = calls[message["tool_call_id"]]
            message["tool_call_id"] = call["id"]
            if profile.name_results and "function" in call:
                message["name"] = call["function"]["name"]
        if kept or dropped:
            for key in [key for key in message if key in dropped or (kept and key not in kept)]:
                del cast(Json, message)[key]
        out.append(message)
    return out


def _is_read(part: Json, profile: Profile) -> bool:
    kind = part.get("type")
    return kind in ("text", "thinking") or (profile.attachments and kind not in profile.drop_parts)


def _reasoning(message: Message, profile: Profile) -> None:
    form, content = profile.reasoning_replay, message.get("content")
    thought = message.get("reasoning_content") or message.get("reasoning")
    if form == "require":
        message["reasoning_content"] = thought or profile.reasoning_placeholder
    # The other APIs have a place of their own for reasoning, which their codecs fill.
    if form in ("keep", "require") or (form != "strip" and profile.api != "chat"):
        return
    if form == "tags" and message.get("reasoning_details"):
        return
    message.pop("reasoning_content", None)
    message.pop("reasoning", None)
    message.pop("reasoning_details", None)
    if not thought:
        return
    if form == "reasoning":
        message["reasoning"] = thought
    elif form == "chunks" and all(part.get("type") != "thinking" for part in parts_of(content)):
        chunk = {"type": "thinking", "thinking": parts_of(thought)}
        message["content"] = [chunk, *parts_of(content)]
    elif form == "tags" and not text_of(content).lstrip().startswith("<think>"):
        message["content"] = simplest(
            [*parts_of(f"<think>\n{thought}\n</think>"), *parts_of(content)]
        )


def _calls(message: Message, profile: Profile, known: dict[str, ToolCall]) -> None:
    calls = []
    for original in message["tool_calls"]:
        call: ToolCall = {**original, "id": _id(original, len(known), profile)}
        if profile.message_keys:
            call = cast(
                ToolCall, {k: v for k, v in call.items() if k in ("id", "type", "function")}
            )
        known[original["id"]] = call
        calls.append(call)
    signed = message.get("reasoning_details") or any("extra_content" in call for call in calls)
    if profile.thought_signatures and not signed:
        calls[0]["extra_content"] = _NO_SIGNATURE
    message["tool_calls"] = calls
    if profile.text_beside_calls is not None and not text_of(message.get("content")):
        message["content"] = profile.text_beside_calls


def _id(call: ToolCall, position: int, profile: Profile) -> str:
    call_id = call["id"]
    if profile.call_ids == "kimi" and "function" in call:
        return f"functions.{call['function']['name']}:{position}"
    if profile.call_ids in _ID_FORMS:
        form, length = _ID_FORMS[profile.call_ids]
        return call_id if form.fullmatch(call_id) else short_hash(call_id, length)
    return call_id
