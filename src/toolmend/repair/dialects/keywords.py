"""Call syntax: a name, then keyword arguments whose values are literals. Nothing is evaluated."""

import re
from dataclasses import dataclass
from functools import cached_property

from toolmend.jsontext.spans import join_members
from toolmend.repair.dialects.cursor import Cursor, Dialect, Mismatch, TextCall
from toolmend.repair.dialects.templates import Markers, markers

_COMMA = markers(",")


@dataclass(frozen=True, eq=False, kw_only=True)
class Keywords(Dialect):
    keyword: tuple[str, ...] = ("$word =",)
    commas: bool = True

    @cached_property
    def keywords(self) -> Markers[None]:
        return markers(*self.keyword)

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        name = opener["name"]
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
            arguments = join_members(self._members(cursor).items())
        cursor.sealed = False
        return [cursor.call(self, name, tool, arguments, opener.start())]

    def _members(self, cursor: Cursor) -> dict[str, str]:
        members: dict[str, str] = {}
        while not cursor.take(self.closers):
            key = cursor.expect(self.keywords, self.closers)["key"]
            if key in members:
                raise Mismatch
            members[key] = cursor.literal(python=True)
            if not cursor.take(_COMMA) and self.commas and not cursor.sees(self.closers):
                cursor.fail(self.closers)
        return members
