"""A header that holds the tool's name, then the arguments as one object."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from toolmend.repair.calls.syntax import as_object
from toolmend.repair.calls.toolbox import Tool
from toolmend.repair.dialects.cursor import Cursor, Dialect, Mismatch, TextCall
from toolmend.repair.dialects.templates import markers
from toolmend.wire import loads

_GLUED_OBJECT = markers("{")


@dataclass(frozen=True, eq=False, kw_only=True)
class Header(Dialect):
    # Reads the object at the cursor if it is not written as JSON.
    notation: Callable[[Cursor, Tool | None], str] | None = None

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        server = opener.groupdict().get("server")
        name = f"{server}__{opener['name']}" if server else opener["name"]
        tool = cursor.tool(self, name)
        strong_closers = None if self.weak or not self.close else self.closers
        if strong_closers and cursor.sees(strong_closers):
            arguments = "{}"
        else:
            if cursor.peek() not in ("{", '"', "(" if self.notation else "{"):
                cursor.fail(self.closers)
            cursor.commit(self, name, strong_closers)
            cursor.skip_space()
            if self.notation:
                arguments = self.notation(cursor, tool)
            else:
                arguments = _object(cursor.literal(closers=strong_closers))
        call = cursor.call(self, name, tool, arguments, opener.start())
        cursor.end_of_json(strong_closers)
        cursor.sealed = bool(cursor.take(self.closers))
        if not cursor.sealed and cursor.peek():
            cursor.skip_space()
            over = cursor.frame_ends(cursor.at) or cursor.is_token()
            over = over or self.closers.cut_at(cursor.text, cursor.at)
            if cursor.sees(_GLUED_OBJECT) or (self.close and not over):
                raise Mismatch
            cursor.at = call.end
        return [call]


def _object(literal: str) -> str:
    """The object that a literal is, or holds in a string."""
    try:
        return literal if literal[0] == "{" else as_object(loads(literal))
    except ValueError:
        raise Mismatch from None
