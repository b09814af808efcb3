"""Put roles in an order that the model's chat template accepts.

- `developer` is sent as `system`.
- With `single_system`, the leading system messages become one. A later one becomes user text where
  it stands, because moving it to the front would change the prefix. Users in a row are joined.
"""

from itertools import groupby

from toolmend.settings.profiles import Profile
from toolmend.wire import Json, Message, text_of

_BRIDGE = "Noted."
_SYSTEM_ROLES = ("system", "developer")


def arranged(messages: list[Message], profile: Profile, *, single_system: bool) -> list[Message]:
    out: list[Message] = []
    leading, joins, previous = True, False, ""
    for message in messages:
        role = message["role"]
        if role not in _SYSTEM_ROLES:
            leading = False
        elif single_system and not leading:
            note = f"<system-reminder>\n{text_of(message.get('content'))}\n</system-reminder>"
            message, role = {"role": "user", "content": note}, "user"
        elif role == "developer":
            message, role = {**message, "role": "system"}, "system"
        if role == "assistant" and profile.drop_empty_turns and _is_empty(message):
            continue
        if role in ("user", "system"):
            joins |= previous == role
            if profile.alternate_roles and previous == "tool":
                out.append({"role": "assistant", "content": _BRIDGE})
        out.append(message)
        previous = role
    return _joined(out) if joins and (single_system or profile.alternate_roles) else out


def _is_empty(message: Message) -> bool:
    return not message.get("tool_calls") and not text_of(message.get("content")).strip()


def _joined(messages: list[Message]) -> list[Message]:
    out: list[Message] = []
    for role, run in groupby(messages, key=lambda message: message.get("role")):
        group = list(run)
        if len(group) == 1 or role not in ("user", "system"):
            out += group
            continue
        parts = [part for message in group for part in parts_of(message.get("content"))]
        out.append({**group[0], "content": simplest(parts)})
    return out


def parts_of(content: object) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def simplest(parts: list[Json]) -> str | list[Json]:
    """One string if the parts are plain text, since every template takes that."""
    if all(part.get("type") == "text" and len(part) == 2 for part in parts):
        return "\n\n".join(text_of([part]) for part in parts)
    return parts


def with_system_text(messages: list[Message], text: str) -> list[Message]:
    """The messages with one more system message after the leading ones."""
    roles = (message.get("role") for message in messages)
    count = next((n for n, role in enumerate(roles) if role not in _SYSTEM_ROLES), len(messages))
    return _joined([*messages[:count], {"role": "system", "content": text}]) + messages[count:]
