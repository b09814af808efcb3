"""Marker templates: how a row of the table spells its tokens, and how they are found in a stream.

In a template, a space stands for any run of whitespace or none, `<` and `>` also stand for `◂` and
`▸`, and `$word` is one of PLACEHOLDERS. What follows `$ahead` must be there but is not consumed.

A marker that more text could still change raises NeedMore, so chunking never changes a result.
Cost: a template is compiled only once its literal head has been seen.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")

PLACEHOLDERS = {
    "name": r"(?P<name>\w[\w.:/-]{0,127})(?![\w./-])",
    "callee": r"(?P<name>\w[\w.:/\\-]{0,127})",  # Markdown may have escaped its underscores
    "keyword": r"(?P<key>[\w-][\w.\\-]{0,127})",
    "server": r"(?P<server>[\w.-]{1,128})",
    "key": r"(?P<key>[^\s<>◂▸\"“”'=](?:[^\n<>◂▸\"“”=]{0,126}?[^\s<>◂▸\"“”'=])??)",
    "word": r"(?P<key>[\w-][\w.-]{0,127})",
    "type": r"(?P<type>\w{1,16})",
    "id": r"[\w-]{1,64}",
    "q": r"[\"'“”]?",
    "quote": r"[\"']",
    "suffix": r"(?::\w{1,32})?",
    "text": r"[^\s<◂]",
    "end": r"\s{0,8}(?![\s\S])",
    "capital": r"[A-Z]",
    "blanks": r"[ \t\r]{0,8}",
    "header": r"(?:(?!final)[\w /]|<\|channel\|>(?!<)|<\|constrain\|>(?!<)){0,64}",
}
_SPACE = r"\s{0,256}"
_KEY_LENGTH = 3
_WINDOW = 14
MAX_STEPS = 16384
_MAX_WINDOWS = 256
_PLACEHOLDER = re.compile(r"\$(ahead|" + "|".join(sorted(PLACEHOLDERS, key=len)[::-1]) + ")")
_LITERALS = {" ": _SPACE, "<": "[<◂]", ">": "[>▸]"}
# A piece of a pattern: a group's opening or a quantifier, which stay, or something that matches.
_PATTERN_PIECE = re.compile(
    r"(\(\?![^)]*\)|\(\?(?:P<\w+>|[:=])|[)|?])"
    r"|((?:\[(?:\\.|[^\]\\])+\]|\\.|[^{])(?:\{[1-9]\d*,\d+\})?)(\{0,\d+\})?"
    r"|\{\d+,\d+\}",
    re.DOTALL,
)


class NeedMore(Exception):
    """The text so far could go either way."""


class TooMuchMarkup(Exception):
    """The reply is past a limit on calls or tags, so the rest of it is not read."""


def pattern_of(template: str) -> str:
    parts = _PLACEHOLDER.split(template)
    pattern = ""
    for position, part in enumerate(parts):
        if position % 2 == 0:
            pattern += "".join(_LITERALS.get(char) or re.escape(char) for char in part)
        else:
            pattern += "(?=" if part == "ahead" else PLACEHOLDERS[part]
    return pattern + ")" * ("$ahead" in template)


def or_its_start(pattern: str) -> str:
    """A pattern that also matches wherever the text ends partway through this one."""

    def loosen(piece: re.Match[str]) -> str:
        return rf"(?:{piece[2]}|\Z)" if piece[2] and not piece[3] else piece[0]

    return _PATTERN_PIECE.sub(loosen, pattern)


def plain(text: str) -> str:
    return text.replace("◂", "<").replace("▸", ">")


class Template:
    def __init__(self, source: str) -> None:
        self.source = source
        self.consumed = source.replace("$ahead", "")
        self.head = plain(_PLACEHOLDER.split(self.consumed)[0].split(" ")[0])

    @cached_property
    def whole(self) -> re.Pattern[str]:
        return re.compile(pattern_of(self.source))

    @cached_property
    def started(self) -> re.Pattern[str]:
        """Matches text that ends inside the marker, or just as it does."""
        return re.compile(or_its_start(pattern_of(self.consumed)) + r"\Z")

    def beginnings(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each first character, with patterns for enough of what follows to rule out prose."""
        if len(self.head) >= _KEY_LENGTH:
            first, rest = self.head[0], tuple(map(pattern_of, self.head[1:4]))
        else:
            unnamed = re.sub(r"\(\?P<\w+>", "(?:", pattern_of(self.consumed[1:]))
            first, rest = self.consumed[0], (or_its_start(unnamed),)
        yield first, rest
        if first == "<":
            yield "◂", ()


class Markers(Generic[T]):
    """Templates, each with what it stands for, in order of preference."""

    def __init__(self, rows: Iterable[tuple[str, T]]) -> None:
        self.rows = [(Template(source), meaning) for source, meaning in rows]
        self._candidates_for = lru_cache(_MAX_WINDOWS)(self._agreeing)

    def at(self, text: str, position: int, final: bool) -> list[tuple[T, re.Match[str]]]:
        """Every marker that starts here."""
        found = []
        for template, meaning in self.candidates(text, position):
            if not final and template.started.match(text, position):
                raise NeedMore
            if match := template.whole.match(text, position):
                found.append((meaning, match))
        return found

    def first(self, text: str, position: int, final: bool) -> re.Match[str] | None:
        found = None
        if final and position >= len(text):
            return None
        for template, _ in self._candidates_for(text[position : position + _WINDOW]):
            if not final and template.started.match(text, position):
                raise NeedMore
            found = found or template.whole.match(text, position)
        return found

    def cut_at(self, text: str, position: int) -> bool:
        """Whether the text ends inside a marker that starts here."""
        return any(
            each.started.match(text, position) for each, _ in self.candidates(text, position)
        )

    def scan(self, text: str, position: int, final: bool) -> Iterator[tuple[T, re.Match[str]]]:
        """Every marker from here on, in order. Raises NeedMore at the end of unfinished text."""
        for count, hit in enumerate(self.trigger.finditer(text, position)):
            if count > MAX_STEPS:
                raise TooMuchMarkup
            yield from self.at(text, hit.start(), final)
        if not final:
            raise NeedMore

    @cached_property
    def trigger(self) -> re.Pattern[str]:
        """Finds each place where a marker may start, and few others."""
        return re.compile(trigger_for(template for template, _ in self.rows))

    def candidates(self, text: str, position: int) -> list[tuple[Template, T]]:
        return self._candidates_for(text[position : position + _WINDOW])

    def _agreeing(self, window: str) -> list[tuple[Template, T]]:
        """The rows whose literal head agrees with this text, narrowed from those of its start."""
        narrows = len(window) > _KEY_LENGTH
        rows, start = (
            self._candidates_for(window[:_KEY_LENGTH]) if narrows else self.rows,
            plain(window),
        )
        return [
            row for row in rows if start.startswith(row[0].head) or row[0].head.startswith(start)
        ]


def markers(*templates: str) -> Markers[None]:
    return Markers((template, None) for template in templates)


def trigger_for(templates: Iterable[Template]) -> str:
    """A pattern for the first character of any of the templates, grouped for a fast search."""
    rests: dict[str, list[tuple[str, ...]]] = {}
    for template in templates:
        for first, rest in template.beginnings():
            rests.setdefault(first, []).append(rest)
    branches = (f"{re.escape(first)}(?={_tree(each)})" for first, each in rests.items())
    return "|".join(branches) or "(?!)"


def _tree(rows: list[tuple[str, ...]]) -> str:
    """A pattern for any of the rows, or for a start of one that ends the text."""
    if () in rows:
        return ""
    firsts = dict.fromkeys(row[0] for row in rows)
    branches = (first + _tree([row[1:] for row in rows if row[0] == first]) for first in firsts)
    return rf"(?:{'|'.join(branches)}|\Z)"
