"""Elements that are named after the arguments, and nest: children make an object, `<item>`s a list.

A leaf is raw text, and its closer counts only where another tag follows it.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from toolmend.jsontext.literals import MAX_DEPTH
from toolmend.jsontext.spans import Members, join_elements, join_members
from toolmend.repair.calls.scalars import typed
from toolmend.repair.calls.schema import ANYTHING, Schema
from toolmend.repair.dialects.cursor import Cursor, Dialect, Mismatch, TextCall
from toolmend.repair.dialects.damage import own_tags
from toolmend.repair.dialects.templates import Markers, markers


@dataclass(frozen=True, eq=False, kw_only=True)
class Tags(Dialect):
    prefix: str = ""  # a token before every tag; without one, only the schema tells tags from text
    element: str | None = None  # the call's own tag, if it is not the tool's name

    @cached_property
    def opening(self) -> Markers[None]:
        return markers(f"{self.prefix}<$word>")

    @cached_property
    def closing(self) -> Markers[None]:
        return markers(f"{self.prefix}</$word>")

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        name = opener["name"]
        tool = cursor.tool(self, name)
        if self.prefix:
            cursor.commit(self, name, self.closers)
        first = cursor.sees(self.opening)
        if not self.prefix and tool and first and not tool.knows(first["key"]):
            raise Mismatch
        members = self._children(cursor, self.element or name, tool.schema if tool else ANYTHING, 0)
        unknown = tool and not self.prefix and not all(tool.knows(key) for key, _ in members)
        if unknown or len(dict(members)) < len(members):
            raise Mismatch
        cursor.sealed = True
        return [cursor.call(self, name, tool, join_members(members), opener.start())]

    def _children(self, cursor: Cursor, parent: str, schema: Schema, depth: int) -> Members:
        members: Members = []
        while not (closer := cursor.take(self.closing)):
            key = cursor.expect(self.opening, self.closing)["key"]
            is_item = key == "item" and depth and key not in schema.properties
            inner = schema.item(len(members)) if is_item else schema.member(key)
            members.append(
                (key, self._value(cursor, key, parent, inner, depth + 1, schema.properties))
            )
        if closer["key"] != parent:
            raise Mismatch
        return members

    def _value(
        self,
        cursor: Cursor,
        key: str,
        parent: str,
        schema: Schema,
        depth: int,
        siblings: frozenset[str],
    ) -> str:
        if depth > MAX_DEPTH:
            raise Mismatch
        if (self.prefix or "string" not in schema.types) and cursor.sees(self.opening):
            members = self._children(cursor, key, schema, depth)
            if all(child == "item" for child, _ in members) and "item" not in schema.properties:
                return join_elements(text for _, text in members)
            if len(dict(members)) < len(members):
                raise Mismatch
            return join_members(members)
        raw = self._leaf(cursor, key, parent, siblings)
        if not raw.strip() and "string" not in schema.types and schema.types & {"array", "object"}:
            return "[]" if "array" in schema.types else "{}"
        return typed(raw if self.prefix else raw.removeprefix("\n").removesuffix("\n"), schema)

    def _leaf(self, cursor: Cursor, key: str, parent: str, siblings: frozenset[str]) -> str:
        start, depth = cursor.at, 0
        opener, closer = f"{self.prefix}<{key}>", f"{self.prefix}</{key}>"
        position = start
        while (end := cursor.text.find(closer, position)) >= 0:
            depth += cursor.text.count(opener, position, end)
            position = cursor.at = end + len(closer)
            cursor.step()
            if depth:
                depth -= 1
            elif cursor.sees(self.opening) or (
                (after := cursor.sees(self.closing)) and after["key"] == parent
            ):
                raw = cursor.text[start:end]
                if self._is_damaged(raw, key, parent, siblings):
                    raise Mismatch
                return raw
        cursor.ran_out()

    def _is_damaged(self, raw: str, key: str, parent: str, siblings: frozenset[str]) -> bool:
        if self.prefix and self.prefix[:-1] in raw:
            return True
        names = [key] if self.prefix else sorted({key, parent, *siblings})
        return "<" in raw and own_tags(*(f"</{name}>" for name in names)).damage(raw)
