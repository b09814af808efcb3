"""An element that names the tool, around an element for each argument. Values are raw text.

- A value's closer counts only where the next parameter, or the end of the call or of its frame,
  follows it.
- A whole call inside a value is part of it, and so is a closer that matches an opener in it.
- A missing closer is made up for by the next parameter, if the tool knows it and it starts a line,
  or by the row's `unclosed` markers at the very end. The end of the reply never ends a value.
- Cost: one pass over each value.
"""

import html
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Literal

from toolmend.jsontext.literals import as_literal
from toolmend.jsontext.spans import join_members, quote
from toolmend.repair.calls.scalars import typed
from toolmend.repair.calls.schema import ANYTHING
from toolmend.repair.calls.toolbox import Tool
from toolmend.repair.dialects.cursor import Cursor, Dialect, Mismatch, TextCall
from toolmend.repair.dialects.damage import own_tags
from toolmend.repair.dialects.templates import Markers, markers

_STRING_TYPES = ("true", "string", "str")
_ONLY_TAGS = re.compile(r"(?:\s|[<◂][^<>◂▸]{1,64}[>▸])*")
_CDATA = re.compile(r"\s*<!\[CDATA\[(.*)\]\]>\s*", re.DOTALL)
_CDATA_START = markers("<![CDATA[")
_CDATA_END = re.compile(r"\]\]>\s*</")
_FIRST_SIGN = re.compile(r"[`\n<◂]")
_LAST_TAG = re.compile(r"[<◂](?:\\?/([^<>◂▸\n]*+)[>▸]?)?\s*+\Z")


class _Sign(Enum):
    CLOSER = auto()
    PARAMETER = auto()
    CALL = auto()
    UNCLOSED = auto()


@dataclass(frozen=True, eq=False, kw_only=True)
class Elements(Dialect):
    parameter: tuple[str, ...]  # with $key and, if the dialect says the type, $type
    parameter_end: tuple[str, ...]
    empty: tuple[str, ...] = ()  # ends of an opener that need no closer
    unclosed: tuple[str, ...] = ()  # what may end the last value in place of its closer
    layout: Literal["verbatim", "own line", "cdata"] = "verbatim"
    verbatim_for: str | None = None  # part of the id of a model that writes values inline
    escaped_keys: bool = False

    @cached_property
    def parameters(self) -> Markers[None]:
        return markers(*self.parameter)

    @cached_property
    def parameter_starts(self) -> Markers[None]:
        starts = {each.partition("$")[0].partition("=")[0] for each in self.parameter}
        return markers(*filter(None, starts))

    @cached_property
    def signs(self) -> Markers[_Sign]:
        rows = {
            _Sign.CLOSER: self.parameter_end,
            _Sign.PARAMETER: self.parameter,
            _Sign.CALL: self.open,
            _Sign.UNCLOSED: self.unclosed,
        }
        return Markers((each, sign) for sign, row in rows.items() for each in row if each[0] != "$")

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        name = opener["name"]
        tool = cursor.tool(self, name)
        arguments = "{}"
        if not opener[0].endswith(self.empty):
            if cursor.framed or cursor.peek() == "{" or cursor.sees(self.parameters):
                cursor.commit(self, name, self.closers)
            arguments = self._json(cursor) if cursor.peek() == "{" else self._values(cursor, tool)
        cursor.sealed = True
        return [cursor.call(self, name, tool, arguments, opener.start())]

    def _json(self, cursor: Cursor) -> str:
        arguments = cursor.literal(closers=self.closers)
        cursor.end_of_json(self.closers)
        if not cursor.take(self.closers) and cursor.peek():
            cursor.skip_space()
            if not cursor.frame_ends(cursor.at) and not cursor.is_token():
                cursor.fail(self.closers)
        return arguments

    def _values(self, cursor: Cursor, tool: Tool | None) -> str:
        members: dict[str, str] = {}
        swallowed: set[str] = set()
        while not (cursor.take(self.closers) or (members and cursor.frame_closer())):
            parameter = cursor.expect(self.parameters, self.closers)
            key = html.unescape(parameter["key"]) if self.escaped_keys else parameter["key"]
            if key in members:
                raise Mismatch
            members[key] = ""
            raw = self._laid_out(cursor, _Value(self, cursor, tool, members, swallowed).read())
            kind = parameter.groupdict().get("type")
            if kind is None:
                members[key] = typed(raw, tool.schema.member(key) if tool else ANYTHING)
            else:
                members[key] = (kind not in _STRING_TYPES and as_literal(raw)) or quote(raw)
        if swallowed - members.keys():
            raise Mismatch  # part of a value, or an argument after a missing closer?
        return join_members(members.items())

    def own_lines(self, cursor: Cursor, raw: str) -> bool:
        """Whether a newline at either end of this value is layout."""
        if self.layout != "own line" or (self.verbatim_for or "\0") in cursor.model.lower():
            return False
        inline = any(frame.inline_values for frame in cursor.frames)
        return not inline or (raw.startswith(("\n", "\r\n")) and raw.endswith("\n"))

    def _laid_out(self, cursor: Cursor, raw: str) -> str:
        if any(frame.trims for frame in cursor.frames):
            return raw.strip()
        if self.layout == "cdata" and (cdata := _CDATA.fullmatch(raw)):
            return cdata[1].replace("]]]]><![CDATA[>", "]]>")
        if self.own_lines(cursor, raw):
            newline = "\r\n" if raw.startswith("\r\n") and raw.endswith("\r\n") else "\n"
            return raw.removeprefix(newline).removesuffix(newline)
        return raw


class _Value:
    """The search for the end of one raw value."""

    def __init__(
        self,
        row: Elements,
        cursor: Cursor,
        tool: Tool | None,
        seen: dict[str, str],
        swallowed: set[str],
    ) -> None:
        self.row, self.cursor, self.tool = row, cursor, tool
        self.seen, self.swallowed = seen, swallowed
        self.start = self.checked = cursor.at  # what is in CDATA is not checked for damage
        self.pairs = 0  # elements inside the value, any of which may have taken its closer
        self.unpaired = 0  # lines of the value that open a parameter which nothing closes

    def read(self) -> str:
        """The value. The cursor is left before the next parameter or the call's closer."""
        cursor, depth, passed = self.cursor, 0, 0
        self._refuse_end_of_inline_code()
        self.checked = counted = self._past_cdata()
        opened = 0
        for sign, match in self.row.signs.scan(cursor.text, counted, cursor.final):
            cursor.at = match.end()
            cursor.step()
            if sign is _Sign.CLOSER and match.start() >= counted:
                inside = own_tags(*self.row.parameter_end)
                opened += 0 if depth else inside.openers(cursor.text, counted, match.start())
                counted = match.end()
                if opened and not depth:
                    opened, self.unpaired = opened - 1, max(self.unpaired - 1, 0)
                    self.pairs += 1
                    continue
            if sign is _Sign.CALL:
                depth += bool(cursor.sees(self.row.parameters))
            elif sign is _Sign.CLOSER and (
                closer := cursor.sees(self.row.closers) or cursor.frame_closer()
            ):
                if depth == 0 and not self._goes_on(closer.end()):
                    return self._until(match.start(), match.end())
                depth, passed = max(depth - 1, 0), closer.end()
            elif depth or match.start() < passed:
                continue
            elif sign is _Sign.CLOSER:
                if cursor.sees(self.row.parameters):
                    return self._until(match.start(), match.end())
                self._pass_closer()
            elif (sign is _Sign.PARAMETER and self._is_next_parameter(match)) or (
                sign is _Sign.UNCLOSED and self._is_last_word(match)
            ):
                return self._without_closer(match.start())
        cursor.ran_out()

    def _refuse_end_of_inline_code(self) -> None:
        """A mention of the openers alone must not swallow the rest of the reply."""
        first = self.cursor.quoted and _FIRST_SIGN.search(self.cursor.text, self.start)
        if first and first[0] == "`":
            raise Mismatch

    def _pass_closer(self) -> None:
        """A closer that is part of the value, unless a parameter that we cannot read follows."""
        self.unpaired = max(self.unpaired - 1, 0)
        if self.cursor.sees(self.row.parameter_starts):
            raise Mismatch

    def _without_closer(self, end: int) -> str:
        raw = self._until(end, end)
        last_tag = _LAST_TAG.search(raw[-80:])
        if self.pairs or (last_tag and not (last_tag[1] and f"<{last_tag[1]}" in raw)):
            raise Mismatch  # the closer was cut or misspelled, or the value ends in a stray tag?
        if raw.endswith(("\n\n", "\n\r\n")):
            raise Mismatch  # the closer's line is empty, or the value ends in a newline?
        # With no closer to mark it off, the last newline is the gap between elements.
        return raw if self.row.own_lines(self.cursor, raw) else raw.removesuffix("\n")

    def _until(self, end: int, resume: int) -> str:
        raw, closer = self.cursor.text[self.start : end], self.cursor.text[end:resume]
        self.cursor.at = resume
        if self.unpaired:
            raise Mismatch  # an unknown argument after a missing closer, or a line of the value?
        if "\\/" in closer and "\\/" in raw:
            raise Mismatch  # the model escapes slashes, or the value has a backslash?
        if "<" in raw or "◂" in raw:
            row, frames = self.row, self.cursor.frames
            around = (each for frame in frames for each in frame.dialect.close)
            tags = own_tags(*row.close, *row.parameter_end, *row.parameter, *around)
            if tags.damage(self.cursor.text[self.checked : end], closed=bool(closer)):
                raise Mismatch
        return raw

    def _past_cdata(self) -> int:
        cursor = self.cursor
        if self.row.layout != "cdata" or not cursor.sees(_CDATA_START):
            return self.start
        end = _CDATA_END.search(cursor.text, self.start)
        if not end:
            cursor.ran_out()
        before, _, last = cursor.text[self.start : end.start()].rpartition("<![CDATA[")
        if before.endswith(">") and not last.startswith(">"):
            raise Mismatch  # this section's end was damaged, and that one ends a later value?
        return end.start()

    def _is_next_parameter(self, match: re.Match[str]) -> bool:
        key, starts_line = match["key"], self.cursor.text[match.start() - 1] == "\n"
        if key in self.seen or not self.tool:
            return False
        if not self.tool.knows(key):
            self.unpaired += starts_line
            return False
        if not starts_line:
            self.swallowed.add(key)
        return starts_line

    def _is_last_word(self, match: re.Match[str]) -> bool:
        """Whether only the end of the reply, or another call, follows these closers."""
        cursor = self.cursor
        if cursor.text[match.start() - 1] == " ":
            return False  # a mention
        for frame in reversed(cursor.frames):
            cursor.take(frame.closers)
        if cursor.peek() and not cursor.is_token():
            cursor.skip_space()
            if all(row.weak for row, _ in cursor.dialects.at(cursor.text, cursor.at, cursor.final)):
                return False
        return not self._goes_on(match.end(), closed=False)

    def _goes_on(self, position: int, *, closed: bool = True) -> bool:
        """Whether a later closer has no opener, which shows that this one is inside the value."""
        cursor = self.cursor
        if cursor.quoted or not self.tool:
            return False
        for sign, match in self.row.signs.scan(cursor.text, position, cursor.final):
            cursor.at = match.end()
            cursor.step()
            if sign is _Sign.PARAMETER:
                return False
            if sign is _Sign.CLOSER and (
                cursor.sees(self.row.closers)
                or cursor.sees(self.row.parameters)
                or cursor.frame_closer()
            ):
                stutter = closed and _ONLY_TAGS.fullmatch(cursor.text, position, match.start())
                return not stutter
        return False
