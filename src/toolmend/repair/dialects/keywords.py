"""Call syntax: a name, then keyword arguments whose values are literals. Nothing is evaluated."""

import re
from dataclasses import dataclass
from functools import cached_property

from toolmend.jsontext.spans import join_members
from toolmend.repair.dialects.cursor import (
    Cursor,
    Cut,
    Dialect,
    Mismatch,
    Place,
    TextCall,
    unescaped,
)
from toolmend.repair.dialects.templates import Markers, markers
from toolmend.wire import loads

_COMMA = markers(",")


@dataclass(frozen=True, eq=False, kw_only=True)
class Keywords(Dialect):
    keyword: tuple[str, ...] = ("$keyword =",)
    commas: bool = True

    @cached_property
    def keywords(self) -> Markers[None]:
        return markers(*self.keyword)

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        name = unescaped(opener["name"])
        if not cursor.tools.has(name):
            name = name.removesuffix(".call")  # how Llama calls its built-in tools
        tool = cursor.tool(self, name)
        if cursor.peek() == "{":
            cursor.commit(self, name)
            arguments = cursor.literal()
            cursor.expect(self.closers)
        else:
            if cursor.sees(self.keywords):
                cursor.commit(self, name)
            arguments = join_members(self._members(cursor, escapes="\\" in opener["name"]).items())
        cursor.sealed = False
        return [cursor.call(self, name, tool, arguments, opener.start())]

    def _members(self, cursor: Cursor, *, escapes: bool) -> dict[str, str]:
        members: dict[str, str] = {}
        while not cursor.take(self.closers):
            written = cursor.expect(self.keywords, self.closers)["key"]
            key, escapes = unescaped(written), escapes or "\\" in written
            if key in members:
                raise Mismatch
            members[key] = cursor.literal(python=True)
            if not cursor.take(_COMMA) and self.commas and not cursor.sees(self.closers):
                cursor.fail(self.closers)
        if escapes and any("\\_" in value for value in members.values()):
            raise Mismatch  # Markdown's escape, or a backslash of the value?
        return members


@dataclass(frozen=True, eq=False, kw_only=True)
class InString(Dialect):
    """A call in call syntax that is itself written as a string."""

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        cursor.tool(self, opener["name"])
        cursor.at = opener.start()
        inner = Cursor(loads(cursor.literal()), True, cursor.known, cursor.tools, cursor.model)
        try:
            [call] = inner.calls(Place.ANSWER, (Keywords,))
        except Cut:
            raise Mismatch from None
        if inner.peek():
            raise Mismatch
        return [cursor.call(self, call.name, call.tool, call.arguments, opener.start())]
