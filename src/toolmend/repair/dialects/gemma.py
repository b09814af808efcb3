"""Gemma's object notation: bare keys, and strings as raw text between two delimiter tokens.

When a server strips the delimiters, a bare value takes its type from the schema. It is read only
if the next key is one that the tool knows, since a comma inside it would have two readings.
"""

import re

from toolmend.jsontext.literals import MAX_DEPTH, as_literal
from toolmend.jsontext.spans import join_elements, join_members, quote
from toolmend.repair.calls.scalars import typed
from toolmend.repair.calls.schema import ANYTHING, Schema
from toolmend.repair.calls.toolbox import Tool
from toolmend.repair.dialects.cursor import Cursor, Mismatch
from toolmend.repair.dialects.templates import markers, plain
from toolmend.wire import loads

_DELIMITERS = ('<|"|>', "<escape>", "<ctrl46>")
_DELIMITER = markers(*_DELIMITERS)
_STRING_ENDS = {mark: re.compile(re.escape(mark) + r"(?=\s*[,:}\])])") for mark in _DELIMITERS}
_VALUE_ENDS = {mark: re.compile(re.escape(mark) + r"(?=\s*[,}\])])") for mark in _DELIMITERS}
_DAMAGED_DELIMITER = re.compile(r'<\|"|"\|>|, ?\w{1,64}: ?<(?:esc|ctrl)')
_BARE_KEY = re.compile(r"[^:=,{}\[\]()<\n]{0,128}")
_BARE_VALUES = {closer: re.compile(rf"[^,{{}}\{closer}]*") for closer in "}])"}
_CLOSERS = {"{": "}", "[": "]", "(": ")"}


def gemma_object(cursor: Cursor, tool: Tool | None) -> str:
    if cursor.peek() not in ("{", "("):
        raise Mismatch
    return _Notation(cursor, tool).container(tool.schema if tool else ANYTHING, 0)


class _Notation:
    def __init__(self, cursor: Cursor, tool: Tool | None) -> None:
        self.cursor, self.tool = cursor, tool
        self.bare_string = False  # the last value was a string without delimiters

    def peek(self) -> str:
        self.cursor.skip_space()
        return self.cursor.peek() or self.cursor.ran_out()

    def container(self, schema: Schema, depth: int) -> str:
        cursor = self.cursor
        if depth > MAX_DEPTH:
            raise Mismatch
        closer = _CLOSERS[self.peek()]
        cursor.at += 1
        items: list[str] = []
        members: dict[str, str] = {}
        self.bare_string = False
        while self.peek() != closer:
            cursor.step()
            if closer == "]":
                items.append(self.value(schema.item(len(items)), closer, depth))
            else:
                key = self.key()
                known = key in schema.properties or (self.tool and self.tool.knows(key))
                if key in members or (self.bare_string and not known and schema.properties):
                    raise Mismatch
                members[key] = self.value(schema.member(key), closer, depth)
            if self.peek() not in (",", closer):
                raise Mismatch
            cursor.at += self.peek() == ","
        cursor.at += 1
        return join_elements(items) if closer == "]" else join_members(members.items())

    def key(self) -> str:
        cursor = self.cursor
        if delimiter := cursor.take(_DELIMITER):
            key = self.raw(plain(delimiter[0]), _STRING_ENDS)
        elif self.peek() in "\"'":
            key = loads(cursor.literal())
        else:
            key = self.run(_BARE_KEY).strip()
        if not key or self.peek() not in ":=":
            raise Mismatch
        cursor.at += 1
        return key

    def value(self, schema: Schema, closer: str, depth: int) -> str:
        cursor = self.cursor
        self.bare_string = False
        start, first = cursor.at, self.peek()
        if delimiter := cursor.take(_DELIMITER):
            return quote(self.raw(plain(delimiter[0]), _VALUE_ENDS))
        if first in "{[":
            return self.container(schema, depth + 1)
        if first in "\"'":
            return cursor.literal()
        bare = self.run(_BARE_VALUES[closer]).rstrip()
        if not bare or any(sign in bare for sign in (*_DELIMITERS, "<|", "|>", "<ctrl")):
            raise Mismatch
        literal = as_literal(bare)
        if literal != bare and "string" in schema.types and schema is not ANYTHING:
            literal = None  # `True` is Python's word, and must not come out as "true"
        # In its own frame a string has delimiters, so a bare literal is what it looks like.
        value = (
            literal if literal and (cursor.framed or schema is ANYTHING) else typed(bare, schema)
        )
        self.bare_string = value[0] == '"'
        if (
            self.bare_string
            and cursor.text[start : cursor.at].removeprefix(" ").removesuffix(" ") != bare
        ):
            raise Mismatch  # is its edge whitespace layout, or part of it?
        return value

    def raw(self, delimiter: str, ends: dict[str, re.Pattern[str]]) -> str:
        cursor = self.cursor
        found = ends[delimiter].search(cursor.text, cursor.at) or cursor.ran_out()
        text, cursor.at = cursor.text[cursor.at : found.start()], found.end()
        if delimiter in text or _DAMAGED_DELIMITER.search(text):
            raise Mismatch  # a delimiter or a comma is missing, or it stands for a quote
        return text

    def run(self, pattern: re.Pattern[str]) -> str:
        cursor = self.cursor
        found = pattern.match(cursor.text, cursor.at)
        if not found or found.end() == len(cursor.text):
            cursor.ran_out()
        cursor.at = found.end()
        return found[0]
