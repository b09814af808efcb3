"""Whether call markup was copied from a user or tool message. A web page must not run commands.

- JSON escapes, HTML entities, quotes, whitespace and line prefixes (numbers, paths) are ignored.
- In a tool result the call's body is enough. In a user's message its opener must be there too,
  because users do spell out the call that they want.
- A call that the assistant has made before is no echo.
- Cost: nothing until a text call is found; then a pass over the messages that hold its name.
"""

import html
import re
from functools import cached_property

from toolmend.jsontext.spans import same_value
from toolmend.repair.dialects.templates import plain
from toolmend.wire import Json, text_of

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt]))?")
_IGNORED = " \t\r\u00a0\"'"
_MAX_PREFIX = 400
_LINE_PREFIX = re.compile(
    r"^[ \t]*(?:[>+#*-]+|//|(?:[\w./-]{1,200}[:-])?L?\d{1,9}(?:[\t:|→.)-]| \|?|$))", re.MULTILINE
)


class Echoes:
    def __init__(self, messages: list[Json]) -> None:
        self._messages = messages
        self._forms: dict[int, tuple[str, str, str]] = {}

    def found(self, name: str, opener: str, body: str) -> bool:
        lines = list(filter(None, _squeeze(_unescape(body)).split("\n")))
        whole, opener = "".join(lines), _squeeze(opener).replace("\n", "")
        word = re.split(r"[\W_]", name)[-1]  # no escape or line prefix can break this part up
        for position, (role, text) in enumerate(self._sources):
            if word not in text and "\\u00" not in text and "&#" not in text:
                continue
            if position not in self._forms:
                self._forms[position] = _forms(text)
            by_line, flat, unprefixed = self._forms[position]
            if role == "user" and opener not in flat and opener not in unprefixed:
                continue
            if whole in flat or whole in unprefixed or _ends_lines(lines, by_line):
                return True
        return False

    def made_before(self, name: str, arguments: str) -> bool:
        for message in self._messages:
            for call in message.get("tool_calls") or ():
                function = call.get("function") or {}
                try:
                    if function.get("name") == name and same_value(
                        function["arguments"], arguments
                    ):
                        return True
                except (ValueError, TypeError, KeyError, RecursionError):
                    continue  # a broken call in the history is not this one
        return False

    @cached_property
    def _sources(self) -> list[tuple[str, str]]:
        roles = {"user": "user", "tool": "tool", "function": "tool"}
        return [
            (roles[message["role"]], text_of(message.get("content")))
            for message in self._messages
            if message.get("role") in roles
        ]


def _unescape(text: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        if escape[1]:
            return chr(int(escape[1], 16))
        return {"n": "\n", "t": "\t"}.get(escape[2], "")

    halves = html.unescape(_ESCAPE.sub(meaning, text)).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "surrogatepass")


def _squeeze(text: str) -> str:
    for char in _IGNORED:
        text = text.replace(char, "")
    return plain(text)


def _forms(text: str) -> tuple[str, str, str]:
    """The text squeezed: with its line breaks, without them, and without line prefixes too."""
    text = _unescape(text)
    by_line = _squeeze(text)
    return (
        by_line,
        by_line.replace("\n", ""),
        _squeeze(_LINE_PREFIX.sub("", text)).replace("\n", ""),
    )


def _ends_lines(lines: list[str], source: str) -> bool:
    """Whether the source has these lines in a row, each behind a prefix of any kind."""
    if len(lines) < 2:
        return False
    first, *rest = [*(f"{line}\n" for line in lines[:-1]), lines[-1]]
    start = 0
    while (start := source.find(first, start)) >= 0:
        position = start = start + len(first)
        for line in rest:
            found = source.find(line, position, position + _MAX_PREFIX + len(line))
            if found < 0:
                break
            position = found + len(line)
        else:
            return True
    return False
