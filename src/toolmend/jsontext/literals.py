"""The lenient reader: one JSON or Python literal in, JSON text out.

- It reads either quote, True, False, None, tuples, trailing commas, digit separators, raw control
  characters and the invalid escapes that `escapes` can read. Other text comes back as it is.
- It never closes a string, and closes a bracket only where the caller sees its frame end.
- Cost: one step per token, but a long container that is valid JSON is skipped in one. A literal
  that needs more than MAX_STEPS, or is nested past MAX_DEPTH, is malformed.
"""

import re
from collections.abc import Callable
from json import JSONDecodeError

from toolmend.jsontext.escapes import TwoReadings, unescape
from toolmend.jsontext.spans import end_of_value, join_elements, quote, skip_space
from toolmend.wire import loads

MAX_DEPTH = 64
MAX_STEPS = 20_000

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]{1,999})?(?:[eE][+-]?[0-9]{1,3})?")
_WORDS = {"true": "true", "false": "false", "null": "null"}
_WORDS |= {"True": "true", "False": "false", "None": "null"}
_BRACKETS = {"{": "}", "[": "]", "(": ")"}
_WORD = re.compile(r"[\w.+-]*")
_STRING_BODIES = {q: re.compile(rf"[^{q}\\]*+(?:\\.[^{q}\\]*+)*+", re.DOTALL) for q in "\"'"}
_STRING_BODIES |= {
    q * 3: re.compile(rf"[^{q}\\]*+(?:(?:\\.|{q}(?!{q}{q}))[^{q}\\]*+)*+", re.DOTALL) for q in "\"'"
}
_DIGIT_SEPARATOR = re.compile(r"(?<=[0-9])_(?=[0-9])")
_CONTROL_IN_WORD = re.compile(r"(?<!\\)\\[bfnrt][a-z]")
_SURPLUS_BRACE = re.compile(r"\}\s*+(?=,\s*+\{)")
_LONG_CONTAINER = 64
_MAX_SKIPS_FAILED = 4
_ESCAPES_PER_STEP = 4
_LAST_WORD = re.compile(r"[\w.+-]*+\s*+")


class Unfinished(ValueError):
    """The text ended inside the literal."""


class Malformed(ValueError):
    def __init__(self, position: int) -> None:
        super().__init__(f"not a literal at character {position}")
        self.position = position


class Ambiguous(Malformed):
    """A string that ends here has backslashes with two readings."""

    def __init__(self, position: int, key: str) -> None:
        super().__init__(position)
        self.key = key  # the nearest key before it, if there is one


def read_literal(
    text: str,
    start: int,
    *,
    python: bool = False,
    frame_ends: Callable[[int], bool] | None = None,
) -> tuple[str, int]:
    """The literal at `start` as JSON, and where it ends. `python` gives strings Python's rules."""
    reader = _Reader(text, start, python, frame_ends)
    value = reader.value(0)
    return value if reader.changed else text[start : reader.at].strip(), reader.at


def as_literal(text: str) -> str | None:
    """The whole text as JSON, if it is one literal."""
    try:
        value, end = read_literal(text + "\n", 0)
    except ValueError:
        return None
    return None if text[end:].strip() else value


def as_slipped_array(text: str) -> str | None:
    """The whole text as a JSON array, if only its last closers or a brace too many are wrong."""
    last = len(text.rstrip("]} \t\r\n"))
    if not text.lstrip().startswith("[") or not text[last:].strip():
        return None
    reader = _Reader(text + "]", 0, False, lambda at: at >= last)
    reader.skips_braces = True
    try:
        value = reader.value(0)
    except ValueError:
        return None
    return value if reader.at >= last else None


class _Reader:
    def __init__(
        self, text: str, start: int, python: bool, frame_ends: Callable[[int], bool] | None
    ) -> None:
        self.text, self.at = text, start
        self.python, self.frame_ends = python, frame_ends
        self.changed = False
        self.skips_braces = False
        self.steps = self.skips_failed = 0
        self.key = '""'
        self.stray = False  # some string has a stray escape
        self.path_key: str | None = None  # that of a string such as "out\new", which may be a path

    def peek(self) -> str:
        self.at = skip_space(self.text, self.at)
        if self.at == len(self.text):
            raise Unfinished
        return self.text[self.at]

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Malformed(self.at)

    def value(self, depth: int) -> str:
        self.spend(1)
        first = self.peek()
        if first in _BRACKETS:
            return self.container(first, depth + 1)
        if first in "\"'":
            return self.string(raw=False)
        if self.python and self.text.startswith(('r"', "r'"), self.at):
            self.at += 1
            return self.string(raw=True)
        match = _WORD.match(self.text, self.at)
        if not match or match.end() == len(self.text):
            raise Unfinished
        word = _DIGIT_SEPARATOR.sub("", match[0]) if depth or self.python else match[0]
        if word not in _WORDS and not NUMBER.fullmatch(word):
            raise Malformed(self.at)
        self.at = match.end()
        self.changed |= _WORDS.get(word, word) != match[0]
        return _WORDS.get(word, word)

    def container(self, opener: str, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise Malformed(self.at)
        start, skip_after = self.at, self.steps + _LONG_CONTAINER
        self.at += 1
        items: list[str] = []
        comma = False
        while (following := self.peek()) != _BRACKETS[opener]:
            if items and not comma:
                if not (self.frame_ends and self.frame_ends(self.at)):
                    raise Malformed(self.at)
                self.changed = True
                break
            items.append(self.member(following, depth) if opener == "{" else self.value(depth))
            if self.steps >= skip_after:
                if self.skip_valid(start):
                    return self.text[start : self.at]
                skip_after = MAX_STEPS
            if self.skips_braces and opener == "[" and self.peek() == "}":
                surplus = _SURPLUS_BRACE.match(self.text, self.at)
                self.at = surplus.end() if surplus else self.at
            comma = self.peek() == ","
            self.at += comma
        else:
            self.at += 1
        self.changed |= comma or opener == "("
        if opener == "{":
            return "{" + ", ".join(items) + "}"
        parenthesised = opener == "(" and len(items) == 1 and not comma
        return items[0] if parenthesised else join_elements(items)

    def skip_valid(self, start: int) -> bool:
        """Move past the container that starts there, if it is valid JSON."""
        if self.skips_failed == _MAX_SKIPS_FAILED:
            return False
        try:
            self.at = end_of_value(self.text, start)
        except (ValueError, RecursionError) as error:
            if isinstance(error, JSONDecodeError) and (
                error.msg.startswith("Unterminated") or _LAST_WORD.fullmatch(self.text, error.pos)
            ):
                raise Unfinished from None
            self.skips_failed += 1
            return False
        return True

    def member(self, first: str, depth: int) -> str:
        if first not in "\"'":
            raise Malformed(self.at)
        key = self.key = self.string(raw=False)
        if self.peek() != ":":
            raise Malformed(self.at)
        self.at += 1
        return f"{key}: {self.value(depth)}"

    def string(self, *, raw: bool) -> str:
        text, start = self.text, self.at
        mark = text[start]
        if self.python and text.startswith(mark * 3, start):
            mark *= 3
        body = _STRING_BODIES[mark].match(text, start + len(mark))
        if not body or not text.startswith(mark, body.end()):
            raise Unfinished
        self.at = body.end() + len(mark)
        as_json, written = mark == '"' and not self.python, text[start : self.at]
        if raw or not (as_json and _is_json(written)):
            self.changed = True
            self.spend(written.count("\\") // _ESCAPES_PER_STEP)
            try:
                value, stray = (body[0], False) if raw else unescape(body[0], python=not as_json)
            except TwoReadings:
                raise Ambiguous(self.at, loads(self.key)) from None
            self.stray |= stray
            written = quote(value)
        if " " not in written and _CONTROL_IN_WORD.search(written):
            self.path_key = self.key
        if self.stray and self.path_key:
            raise Ambiguous(self.at, loads(self.path_key))
        return written


def _is_json(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True
