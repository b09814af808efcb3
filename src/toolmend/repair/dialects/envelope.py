"""A JSON object that holds the tool's name and its arguments.

- Weak, it has a name key, an arguments key, and at most an id and a type besides.
- In a strong frame the arguments may be absent, stand beside the name, or stand under it.
- A tool's definition is never a call.
"""

import re
from dataclasses import dataclass

from toolmend.jsontext import spans
from toolmend.repair.calls.arguments import ARGUMENT_KEYS, LABEL_KEYS, NAME_KEYS, loses_argument
from toolmend.repair.calls.syntax import as_object
from toolmend.repair.dialects.cursor import Cursor, Dialect, Mismatch, TextCall, unescaped
from toolmend.repair.dialects.templates import markers
from toolmend.wire import loads

_KEY = markers("$quote$key$quote :")
_COMMA = markers(",")
_CALL_TYPES = ("function", "tool_use", "tool_call", "function_call", "tool")
_LABELS = (*LABEL_KEYS, "index")


@dataclass(frozen=True, eq=False, kw_only=True)
class Envelope(Dialect):
    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        start = opener.start()
        self._look_ahead(cursor, start)
        cursor.at = start
        members = spans.members(cursor.literal())
        name, arguments = self._parts(cursor, dict(members), len(members))
        tool = cursor.tool(self, name)
        call = cursor.call(self, name, tool, arguments, start)
        cursor.end_of_json()
        cursor.sealed = False
        return [call]

    def _look_ahead(self, cursor: Cursor, start: int) -> None:
        """Give up on ordinary JSON at its first telling key, so that it can stream."""
        cursor.at, name = start + 1, ""
        if cursor.framed:
            cursor.commit(self, name)
        for _ in range(len(_LABELS)):
            key = cursor.expect(_KEY)["key"]
            if key in ARGUMENT_KEYS or (key == "function" and cursor.peek() == "{"):
                if name and not cursor.framed:
                    cursor.commit(self, name)
                return None
            if key not in NAME_KEYS + _LABELS or cursor.peek() in ("{", "["):
                if cursor.framed:
                    return None
                raise Mismatch
            value = loads(cursor.literal())
            if key in NAME_KEYS:
                name = unescaped(str(value))
                cursor.tool(self, name)
                if cursor.framed:
                    return cursor.commit(self, name)
            elif key == "type" and value not in _CALL_TYPES and not cursor.framed:
                raise Mismatch
            cursor.expect(_COMMA)

    def _parts(self, cursor: Cursor, members: dict[str, str], count: int) -> tuple[str, str]:
        """The name, and the text of the arguments."""
        if len(members) < count:
            raise Mismatch  # a repeated key has two readings
        own = {key: text for key, text in members.items() if key not in _LABELS}
        if list(own) == ["function"] and own["function"][0] == "{":
            inner = spans.members(own["function"])
            return self._parts(cursor, dict(inner), len(inner))
        named = [key for key in NAME_KEYS if own.get(key, "").startswith('"')]
        name_key = min(
            named, key=lambda key: not cursor.tools.resolve(loads(own[key])), default=None
        )
        if name_key is None:
            if cursor.framed and count == 1:
                [(name, arguments)] = members.items()
                return name, _object(arguments)
            raise Mismatch
        name = loads(members.pop(name_key))
        del own[name_key]
        if "\\_" in name and not any("\\_" in text for text in own.values()):
            name = unescaped(name)  # No value may share the escape.
        tool = cursor.tools.resolve(name)
        declared = tool.schema.properties if tool else frozenset()
        key = next(iter(own)) if len(own) == 1 else ""
        if key in ARGUMENT_KEYS and (key not in declared or own[key][0] == "{"):
            arguments = _object(own[key])
            if ("properties" not in declared and _is_schema(arguments)) or loses_argument(
                members, arguments, declared
            ):
                raise Mismatch
            return name, arguments
        beside = {key: text for key, text in members.items() if key in own or key in declared}
        if not cursor.framed or (tool and not all(map(tool.knows, beside))):
            raise Mismatch
        return name, spans.join_members(beside.items())


def _object(text: str) -> str:
    try:
        return text if text[0] == "{" else as_object(text if text != "null" else "")
    except ValueError:
        raise Mismatch from None


def _is_schema(arguments: str) -> bool:
    if '"properties"' not in arguments:
        return False
    value = loads(arguments)
    return value.get("type") == "object" and isinstance(value.get("properties"), dict)
