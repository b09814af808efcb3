"""A frame: markers around one call or several, in any grammar.

- A strong frame makes the calls in it strong. Frames nest, as a section does around its calls.
- The end of the reply may stand for the closer, unless the frame is a list.
"""

import re
from dataclasses import dataclass

from toolmend.repair.dialects.cursor import Cursor, Dialect, Enclosure, Mismatch, Place, TextCall
from toolmend.repair.dialects.templates import markers

_SEPARATORS = markers(",", ";")
_STRONG_SEPARATORS = markers(",", ";", "] $ahead</")  # a list that lost its opening bracket


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame(Dialect):
    holds: tuple[type[Dialect], ...] = (Dialect,)
    is_list: bool = False
    trims: bool = False  # raw values inside it lose their edge whitespace
    inline_values: bool = False  # its model puts no newlines around raw values

    def read(self, cursor: Cursor, opener: re.Match[str]) -> list[TextCall]:
        if self.exact and not cursor.tools.resolve(opener["name"]):
            raise Mismatch  # the message is addressed to someone who is no tool
        cursor.frames.append(
            Enclosure(self, opener[0], self.closers, self.trims, self.inline_values)
        )
        calls = self._next(cursor)
        while not cursor.take(self.closers):
            end = cursor.at
            cursor.take(_SEPARATORS if self.weak else _STRONG_SEPARATORS)
            if cursor.at > end and cursor.take(self.closers):
                break
            more = None if self._ends_unclosed(cursor) else self._further(cursor)
            if not more:
                cursor.at = end
                return calls
            calls += more
        cursor.sealed |= bool(not self.weak and self.close)
        return calls

    def _next(self, cursor: Cursor) -> list[TextCall]:
        if not cursor.peek():
            cursor.ran_out()
        cursor.skip_space()
        return cursor.calls(Place.FRAME, self.holds)

    def _ends_unclosed(self, cursor: Cursor) -> bool:
        if cursor.peek():
            cursor.skip_space()
            if cursor.frame_ends(cursor.at):
                return True
            opens = cursor.dialects.at(cursor.text, cursor.at, cursor.final)
            return not self.is_list and any(dialect is self for dialect, _ in opens)
        if self.is_list:
            cursor.ran_out()
        return True

    def _further(self, cursor: Cursor) -> list[TextCall] | None:
        """The next calls in the frame, or None if it is over without its closer."""
        start, attempt, sealed = cursor.at, cursor.attempt, cursor.sealed
        try:
            return self._next(cursor)
        except Mismatch:
            if cursor.attempt is not attempt or self.is_list:
                raise
        cursor.at = start
        if self.closers.cut_at(cursor.text, start) or cursor.is_token():
            return None
        is_prose = cursor.text[start - 1] == "\n" and cursor.text[start].isalpha()
        if self.close and not (sealed or is_prose):
            raise Mismatch  # what follows the body may have been meant as part of it
        return None
