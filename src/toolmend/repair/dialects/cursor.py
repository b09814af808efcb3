"""The cursor that every grammar reads with, and what a dialect is.

A grammar reads straight through and never waits. If the text runs out, the cursor raises NeedMore
and the scanner tries again later, or raises Cut if the reply is over.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NoReturn, Protocol

from toolmend.jsontext.literals import Malformed, Unfinished, read_literal
from toolmend.jsontext.spans import skip_space
from toolmend.repair.calls.toolbox import Tool, Toolbox
from toolmend.repair.dialects.templates import MAX_STEPS, Markers, NeedMore, TooMuchMarkup, markers

MAX_TEXT_CALLS = 512
_MAX_NESTING = 5
_MORE_ARGUMENTS = markers(", $quote")
_SURPLUS_BRACE = markers("}")


class Place(IntEnum):
    """Where an opener counts. Each place includes those after it."""

    ANYWHERE = 0
    SENTENCE = 1  # at the start of a sentence
    LINE = 2  # at the start of a line
    ANSWER = 3  # as the first thing in the answer
    FRAME = 4  # only inside a frame


class Mismatch(Exception):
    """The text is not what the grammar asks for."""


class Cut(Exception):
    """The reply ended inside the call."""


@dataclass(slots=True)
class TextCall:
    dialect: str
    name: str
    tool: Tool | None
    arguments: str  # a JSON object
    opener: str  # the frame's opener, if the call has no markers of its own
    body: str
    end: int
    weak: bool
    written: str = ""  # its whole share of the reply, frames and gaps included
    problem: str | None = None  # set if the call could not be read
    insists: bool = True  # if it fails, it was surely meant as a call
    sealed: bool = True  # a closer ends it, so the text after it cannot be part of it
    arguments_read: bool = False

    @property
    def identity(self) -> tuple[str, str]:
        """What equal calls share. The written name may hold a counter."""
        return self.tool.name if self.tool else self.name, self.arguments


@dataclass(frozen=True, eq=False, kw_only=True)
class Dialect(ABC):
    """One way to write a call: a row of marker templates for one grammar."""

    name: str
    open: tuple[str, ...]
    close: tuple[str, ...] = ()
    weak: bool = False  # without a strong frame, it must fit its tool and end the reply
    place: Place = Place.ANYWHERE
    exact: bool = False  # only the very name of an offered tool marks it as a call
    everyday: bool = False  # ordinary XML has this tag too, so it does not prove a call

    def __post_init__(self) -> None:
        if isinstance(self.open, str) or isinstance(self.close, str):
            raise TypeError(f"{self.name}: `open` and `close` take tuples of templates")

    @cached_property
    def closers(self) -> Markers[None]:
        return markers(*self.close)

    @abstractmethod
    def read(self, cursor: "Cursor", opener: re.Match[str]) -> list[TextCall]:
        """Read on from the opener. Raise Mismatch if this is no call of this dialect."""


@dataclass(frozen=True)
class Enclosure:
    """A frame that is open around the cursor."""

    dialect: Dialect
    opener: str
    closers: Markers[None]
    trims: bool
    inline_values: bool


class Known(Protocol):
    dialects: Markers[Dialect]
    marks: Markers[Any]
    tokens: Markers[None]
    ends: Markers[None]
    results: Markers[None]
    reasoning_ends: Markers[None]
    stray_closers: Markers[None]


class Cursor:
    def __init__(self, text: str, final: bool, known: Known, tools: Toolbox, model: str) -> None:
        self.text, self.final = text, final
        self.known, self.dialects = known, known.dialects
        self.tools, self.model = tools, model
        self.at = 0
        self.frames: list[Enclosure] = []
        self.quoted = False  # it is being read only to be skipped
        self.can_wait = False  # a call here would be held anyway, so it need not be read yet
        self.sealed = False  # the last body ended with a closer of its own
        self.attempt: TextCall | None = None  # set once the text is surely meant as a call
        self.attempt_closers: Markers[None] | None = None
        self._steps = 0
        self._read: dict[int, TextCall] = {}  # the calls of this run, by where they start

    def step(self) -> None:
        """Count one tag, key or closer, so that a model stuck on one cannot hold up the others."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise TooMuchMarkup

    def begin(self, start: int) -> None:
        self.at, self.attempt, self._read = start, None, {}

    def undecided(self, start: int) -> list[TextCall]:
        """The calls of an unquoted run from `start` on, when the text ran out in it."""
        calls = [*self._read.values()] or ([self.attempt] if self.attempt else [])
        return [] if self.quoted else [each for each in calls if each.end > start]

    def marks_at(self, position: int) -> list[tuple[object, re.Match[str]]]:
        return self.known.marks.at(self.text, position, self.final)

    def calls(self, place: Place, kinds: tuple[type[Dialect], ...] = (Dialect,)) -> list[TextCall]:
        """Read whatever opens here, by the first dialect that can."""
        start, depth = self.at, len(self.frames)
        furthest, cut = start, False
        openers = self.dialects.at(self.text, start, self.final) if depth < _MAX_NESTING else []
        for dialect, opener in openers:
            if dialect.place <= place and isinstance(dialect, kinds):
                self.at = opener.end()
                try:
                    return dialect.read(self, opener)
                except Mismatch:
                    furthest = max(
                        furthest,
                        self.at if self.at > opener.end() or self.frames[depth:] else start,
                    )
                except Cut:
                    cut = True
                finally:
                    del self.frames[depth:]
        self.at = len(self.text) if cut else furthest
        raise Cut if cut else Mismatch

    @property
    def framed(self) -> bool:
        return any(not frame.dialect.weak for frame in self.frames)

    def tool(self, dialect: Dialect, name: str) -> Tool | None:
        """The tool that a call names. A weak call that names none is not a call."""
        tool = self.tools.get(name) if dialect.exact else self.tools.resolve(name)
        if not tool and (dialect.exact or (dialect.weak and not self.framed)):
            raise Mismatch
        return tool

    def commit(self, dialect: Dialect, name: str, closers: Markers[None] | None = None) -> None:
        """From here on, failing to read is a broken call rather than prose."""
        self.attempt = self._new_call(dialect, name, self.tools.resolve(name), "{}", self.at)
        closed = (frame.closers for frame in self.frames if frame.closers.rows)
        self.attempt_closers = next(closed, closers)
        if self.can_wait and self.attempt.insists and not self.attempt.weak:
            raise NeedMore

    def call(
        self, dialect: Dialect, name: str, tool: Tool | None, arguments: str, start: int
    ) -> TextCall:
        """The call that was read from `start` to here."""
        call = self._read[start] = self._new_call(dialect, name, tool, arguments, start)
        call.arguments_read = True
        if len(self._read) > MAX_TEXT_CALLS:
            raise TooMuchMarkup
        return call

    def _new_call(
        self, dialect: Dialect, name: str, tool: Tool | None, arguments: str, start: int
    ) -> TextCall:
        opener = self.frames[0].opener if dialect.weak and self.frames else ""
        body, weak = self.text[start : self.at], dialect.weak and not self.framed
        call = TextCall(dialect.name, name, tool, arguments, opener, body, self.at, weak)
        rows = [dialect, *(frame.dialect for frame in self.frames)]
        marked = any(not (row.weak or row.everyday) for row in rows)
        call.insists = bool(tool) or marked or (self.framed and '"arguments"' in body)
        return call

    def at_end(self) -> bool:
        if self.at < len(self.text):
            return False
        if not self.final:
            raise NeedMore
        return True

    def peek(self) -> str:
        """The next character that is not whitespace, without moving; "" at the end."""
        position = skip_space(self.text, self.at)
        if position == len(self.text) and not self.final:
            raise NeedMore
        return self.text[position : position + 1]

    def skip_space(self) -> None:
        self.at = skip_space(self.text, self.at)

    def sees(self, wanted: Markers[None]) -> re.Match[str] | None:
        """The marker that comes next after any whitespace, without moving."""
        return wanted.first(self.text, skip_space(self.text, self.at), self.final)

    def is_token(self) -> bool:
        """Whether what comes next is a model's own marker, and so no part of the call before it."""
        known = self.known
        return any(map(self.sees, (known.tokens, known.results, known.stray_closers)))

    def take(self, wanted: Markers[None]) -> re.Match[str] | None:
        match = self.sees(wanted)
        if match:
            self.at = match.end()
            self.step()
        return match

    def expect(self, wanted: Markers[None], *others: Markers[None]) -> re.Match[str]:
        """Take the marker, or fail. `others` are what else could have stood here."""
        return self.take(wanted) or self.fail(wanted, *others)

    def fail(self, *wanted: Markers[None]) -> NoReturn:
        position = skip_space(self.text, self.at)
        if not self.peek() or any(each.cut_at(self.text, position) for each in wanted):
            self.ran_out()
        raise Mismatch

    def ran_out(self) -> NoReturn:
        raise Cut if self.final else NeedMore

    def frame_ends(self, position: int, closers: Markers[None] | None = None) -> bool:
        """Whether the model itself closes a strong frame here."""
        found = self._strong_closer(position)
        return bool(found or (closers and closers.first(self.text, position, self.final)))

    def frame_closer(self) -> re.Match[str] | None:
        """The closer of a strong frame that comes next, without moving."""
        return self._strong_closer(skip_space(self.text, self.at))

    def _strong_closer(self, position: int) -> re.Match[str] | None:
        strong = (frame.closers for frame in self.frames if not frame.dialect.weak)
        return next(
            filter(None, (each.first(self.text, position, self.final) for each in strong)), None
        )

    def literal(self, *, python: bool = False, closers: Markers[None] | None = None) -> str:
        try:
            value, self.at = read_literal(
                self.text,
                self.at,
                python=python,
                frame_ends=lambda at: self.frame_ends(at, closers),
            )
        except Unfinished:
            self.ran_out()
        except Malformed as error:
            self.at = error.position
            raise Mismatch from None
        return value

    def end_of_json(self, closers: Markers[None] | None = None) -> None:
        """Drop surplus braces, and refuse an object that was closed before its last key."""
        in_braces = any(frame.opener.startswith("{") for frame in self.frames)
        if (self.framed or closers) and not in_braces:
            while self.take(_SURPLUS_BRACE):
                pass
        if self.sees(_MORE_ARGUMENTS):
            raise Mismatch


def unescaped(word: str) -> str:
    """A name or key without Markdown's escapes of its underscores."""
    return word.replace("\\_", "_")
