"""One `key: value` line for each argument. Values are trimmed and typed by the schema.

Nothing defines a value of several lines, so the block ends at the first line that is not a key the
tool knows. Being weak, it is then no call unless it ends the reply.
"""

import re
from dataclasses import dataclass

from toolmend.jsontext.literals import as_literal
from toolmend.jsontext.spans import join_members
from toolmend.repair.calls.scalars import typed
from toolmend.repair.dialects.cursor import Cursor, Dialect, Mismatch, TextCall
from toolmend.repair.dialects.templates import markers

_KEY = markers("$word$blanks:")
_CLOSING_TAG = markers("</$name>")
_YAML_SYNTAX = tuple("|>&*!\"'")


@dataclass(frozen=True, eq=False, kw_only=True)
class Lines(Dialect):
    yaml: bool = False  # values may be quoted, and the tool's own tag closes the block

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        name = opener["name"]
        tool = cursor.tool(self, name)
        members: dict[str, str] = {}
        while tool and (line := cursor.sees(_KEY)) and tool.knows(key := line["key"]):
            end = cursor.text.find("\n", line.end())
            cursor.at = len(cursor.text) if end < 0 else end
            cursor.at_end()
            raw = cursor.text[line.end() : cursor.at].strip()
            if key in members or not raw or "<|" in raw or "<｜" in raw:
                raise Mismatch
            if self.yaml and raw.startswith(_YAML_SYNTAX):
                # Backslashes and block scalars mean things in YAML that this cursor does not know.
                if not (literal := as_literal(raw)) or (raw[0] == "'" and "\\" in raw):
                    raise Mismatch
                members[key] = literal
            else:
                members[key] = typed(raw, tool.schema.member(key))
        if self.yaml and (not members or cursor.expect(_CLOSING_TAG)["name"] != name):
            raise Mismatch
        cursor.sealed = False
        return [cursor.call(self, name, tool, join_members(members.items()), opener.start())]
