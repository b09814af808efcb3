"""The lenient reader: one JSON or Python literal in, JSON text out.

- It reads either quote, True, False, None, tuples, trailing commas, raw control characters and
  invalid escapes. Text that needs none of this comes back as it is.
- It never closes a string, and closes a bracket only where the caller sees its frame end.
- Cost: one step per token. Nesting past MAX_DEPTH is malformed.
"""

import re
from collections.abc import Callable

from toolmend.jsontext.spans import join_elements, quote, skip_space
from toolmend.wire import loads

MAX_DEPTH = 64

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]{1,999})?(?:[eE][+-]?[0-9]{1,3})?")
_WORDS = {"true": "true", "false": "false", "null": "null"}
_WORDS |= {"True": "true", "False": "false", "None": "null"}
_BRACKETS = {"{": "}", "[": "]", "(": ")"}
_WORD = re.compile(r"[\w.+-]*")
_STRING_BODIES = {q: re.compile(rf"[^{q}\\]*(?:\\.[^{q}\\]*)*", re.DOTALL) for q in "\"'"}
_STRING_BODIES |= {
    q * 3: re.compile(rf"[^{q}\\]*(?:(?:\\.|{q}(?!{q}{q}))[^{q}\\]*)*", re.DOTALL) for q in "\"'"
}
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0\w|10)\w{4}|[0-7]{1,3}|.)", re.S)
_SHARED_ESCAPES = {'"': '"', "\\": "\\", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_JSON_ESCAPES = _SHARED_ESCAPES | {"/": "/"}
_PYTHON_ESCAPES = _SHARED_ESCAPES | {"'": "'", "a": "\a", "v": "\v", "\n": ""}
_DRIVE = re.compile(r"[A-Za-z]:\\")


class Unfinished(ValueError):
    """The text ended inside the literal."""


class Malformed(ValueError):
    def __init__(self, position: int) -> None:
        super().__init__(f"not a literal at character {position}")
        self.position = position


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


class _Reader:
    def __init__(
        self, text: str, start: int, python: bool, frame_ends: Callable[[int], bool] | None
    ) -> None:
        self.text, self.at = text, start
        self.python, self.frame_ends = python, frame_ends
        self.changed = False

    def peek(self) -> str:
        self.at = skip_space(self.text, self.at)
        if self.at == len(self.text):
            raise Unfinished
        return self.text[self.at]

    def value(self, depth: int) -> str:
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
        word = match[0]
        if word not in _WORDS and not NUMBER.fullmatch(word):
            raise Malformed(self.at)
        self.at = match.end()
        self.changed |= _WORDS.get(word, word) != word
        return _WORDS.get(word, word)

    def container(self, opener: str, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise Malformed(self.at)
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
            comma = self.peek() == ","
            self.at += comma
        else:
            self.at += 1
        self.changed |= comma or opener == "("
        if opener == "{":
            return "{" + ", ".join(items) + "}"
        parenthesised = opener == "(" and len(items) == 1 and not comma
        return items[0] if parenthesised else join_elements(items)

    def member(self, first: str, depth: int) -> str:
        if first not in "\"'":
            raise Malformed(self.at)
        key = self.string(raw=False)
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
        as_json = mark == '"' and not self.python
        if as_json:
            try:
                loads(text[start : self.at])
                return text[start : self.at]
            except ValueError:
                pass
        self.changed = True
        return quote(body[0] if raw else _unescape(body[0], python=not as_json))


def _unescape(body: str, *, python: bool) -> str:
    """Valid escapes keep their meaning, and an invalid one keeps its backslash."""
    table = _PYTHON_ESCAPES if python else _JSON_ESCAPES
    if not python and body.count("'") == body.count("\\'"):
        table = table | {"'": "'"}  # every apostrophe is escaped: a habit, not a backslash

    def meaning(escape: re.Match[str]) -> str:
        code = escape[0][1:]
        try:
            if len(code) > 1 and code[0] in ("uxU" if python else "u"):
                return chr(int(code[1:], 16))
            if python and code[0] in "01234567":
                return chr(int(code, 8))
        except ValueError:
            pass
        return table.get(code, escape[0])

    def is_broken(escape: re.Match[str]) -> bool:
        return meaning(escape) in (escape[0], "\a", "\v")  # no path holds a bell

    if _DRIVE.match(body) and any(map(is_broken, _ESCAPE.finditer(body))):
        return re.sub(r"""\\([\\"'])""", r"\1", body)  # a Windows path: \n is not a newline
    # The round trip joins the halves of an escaped surrogate pair.
    halves = _ESCAPE.sub(meaning, body).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "surrogatepass")
