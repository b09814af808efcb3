"""Whether a call was copied from the prompt. A web page must not run commands.

- A source echoes a call where it has the call's name in call markup, of any dialect, with all of
  its values near. Escapes, entities, highlighting, quotes, spacing and line prefixes are ignored.
- A name in plain words is no markup: users and tools do spell out the call that they want.
- The sources are user and tool messages, attached files and earlier arguments. System text and
  tool descriptions count only if the reply has prose, since a bare call may follow their example.
- A call that the assistant has made before is no echo.
- Cost: nothing until a text call is found. Then one search of the prompt for each name, and one
  pass over the sources that have it. Past _MAX_STEPS comparisons, it raises Undecided.
"""

import base64
import html
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

from toolmend.offer import Offer
from toolmend.repair.dialects.cursor import TextCall
from toolmend.repair.text.repeats import equal
from toolmend.repair.text.traces import ENVELOPE, MARKER
from toolmend.wire import Function, Json, loads, text_of

_MAX_STEPS = 20_000
_FEW_MENTIONS = 64
_MAX_LINES = 6  # of a value, at either end
_MAX_VALUES = 32
_MAX_DECODED = 50_000  # escapes and entities in one source, beyond the common ones
_NEAR = 160
_LINE_PREFIX = 400

_HIDES_LETTERS = re.compile(r"\\(?:u00[2-7]|_)")
_CODE_POINT = re.compile(r"\\u[0-9a-fA-F]{4}(?:\\{1,8}+u[dD][c-fC-F][0-9a-fA-F]{2})?")
_ENTITY = re.compile(r"&#?\w{1,8}+;")
_HIGHLIGHT = re.compile(r"</?(?:span|b|i|em|strong|mark|font|code|a)\b[^<>]{0,200}+>")
_LINE_BREAK = re.compile(r"<br ?/?>")
_COLOUR = re.compile(r"\x1b\[[\d;]{0,16}+m")
_SPELLINGS = (
    *(("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">"), ("&quot;", ""), ("◂", "<"), ("▸", ">")),
    *(("\u00a0", ""), ("“", ""), ("”", "")),
)
_IGNORED = b" \t\r\"'\\"
_MARKED = re.compile(MARKER.encode())
_ENVELOPE = re.compile(f"{ENVELOPE}:".encode())
_DEFINITION = re.compile(rb"properties:\{|description:")
_AFTER_NAME = rb"[>,<({\[:}\n\xe2]|json|commentary|index="
_AFTER_VALUE = b"\n<,})]"


class Undecided(Exception):
    """The prompt has too much call markup to compare."""


class Origin(Enum):
    USER = auto()
    RESULT = auto()  # a tool's result, an attached file, or an earlier call's arguments
    SYSTEM = auto()


_ORIGINS = {"user": Origin.USER, "system": Origin.SYSTEM, "developer": Origin.SYSTEM}
_ORIGINS |= {"tool": Origin.RESULT, "function": Origin.RESULT}
Site = tuple[Origin, bytes, int]  # a source, squeezed, and where a name stands in it as in markup


class Echoes:
    def __init__(self, offer: Offer) -> None:
        self._offer, self._steps = offer, 0
        self._squeezed: dict[int, bytes] = {}
        self._has_markup: dict[bytes, bool] = {}
        self._by_name: dict[str, list[tuple[Origin, bytes]]] = {}
        self._sites: dict[tuple[str, bytes, bytes, bool], list[Site]] = {}

    def found(self, call: TextCall, *, has_prose: bool) -> bool:
        sites = [each for each in self._marked(call) if has_prose or each[0] is not Origin.SYSTEM]
        if not sites:
            return False
        values = [call.body] if call.problem else list(_leaves(loads(call.arguments)))
        lines = [_outer_lines(value) for value in values[:_MAX_VALUES]]
        body = _squeeze(call.body)
        reach = _NEAR + 2 * len(body)
        reach += _LINE_PREFIX * min(call.body.count("\n") + call.arguments.count("\\n"), 4096)
        for _, source, position in sites:
            self._step(1 + reach // 4096)
            window = source[max(position - reach, 0) : position + reach] + b"\n"
            if body in window or all(_has_value(window, each) for each in lines):
                return not self._made_before(call)
        return False

    def discussed(self, call: TextCall) -> bool:
        """Whether the user has just written markup for this tool, which the call may rework."""
        messages = self._offer.messages
        if not messages or messages[-1].get("role") != "user":
            return False
        sites, last = self._marked(call), self._squeezed.get(len(self._sources) - 1)
        return any(source is last for _, source, _ in sites)

    def _marked(self, call: TextCall) -> list[Site]:
        """Where the prompt has the call's name in markup."""
        written = call.opener + call.body[: 2 * _NEAR]
        word = call.name if call.name in call.body else call.name.rpartition("__")[2]
        if not word or not (holders := self._holders(word)):
            return []
        name = _squeeze(word)
        head, _, rest = _squeeze(written).partition(name)
        key = (word, head, rest[:1], call.weak)
        if key not in self._sites:
            spelled = re.compile(
                b"%s(?=%s|%s)" % (re.escape(name), _AFTER_NAME, re.escape(rest[:1] or b">"))
            )
            after = rest[:1] if call.weak else b""
            self._sites[key] = [
                (origin, source, hit.start())
                for origin, source in holders
                if self._may_mark(source, name, head, after)
                for hit in spelled.finditer(source)
                if self._step(1) and _is_marked(origin, source, hit, head, after)
            ]
        return self._sites[key]

    def _may_mark(self, source: bytes, name: bytes, head: bytes, after: bytes) -> bool:
        """A file that uses a tool's name on every line is cleared in one look."""
        if source.count(name) <= _FEW_MENTIONS:
            return True
        *above, beside = head.split(b"\n")
        if (head or after) and all(each in source for each in (*above, beside + name + after)):
            return True
        if source not in self._has_markup:
            self._has_markup[source] = bool(_MARKED.search(source) or _ENVELOPE.search(source))
        return self._has_markup[source]

    def _holders(self, name: str) -> list[tuple[Origin, bytes]]:
        """The sources that may have the name, squeezed."""
        if name not in self._by_name:
            self._by_name[name], disguised = [], self._disguised
            for number, (origin, text) in enumerate(self._sources):
                if name in text or number in disguised:
                    if number not in self._squeezed:
                        self._squeezed[number] = _squeeze(text)
                    self._by_name[name].append((origin, self._squeezed[number]))
        return self._by_name[name]

    @cached_property
    def _disguised(self) -> set[int]:
        """The sources in which an escape may stand for a letter of a name."""
        return {
            number
            for number, (_, text) in enumerate(self._sources)
            if ("&" in text and "&#" in text) or ("\\" in text and _HIDES_LETTERS.search(text))
        }

    def _step(self, count: int) -> bool:
        self._steps += count
        if self._steps > _MAX_STEPS:
            raise Undecided
        return True

    def _made_before(self, call: TextCall) -> bool:
        if call.problem or not call.tool:
            return False
        for function in self._functions:
            arguments = function.get("arguments")
            if function.get("name") == call.tool.name and isinstance(arguments, str):
                self._step(1 + len(arguments) // 1024)
                if equal(("", arguments), ("", call.arguments)):
                    return True
        return False

    @cached_property
    def _functions(self) -> list[Function]:
        messages = self._offer.messages
        return [call.get("function") or {} for m in messages for call in m.get("tool_calls") or ()]

    @cached_property
    def _sources(self) -> list[tuple[Origin, str]]:
        about = (each.get("description") for each in self._offer.declared.values())
        arguments = (each.get("arguments") for each in self._functions)
        sources = [
            (origin, "\n\n".join([each for each in texts if type(each) is str]))
            for origin, texts in ((Origin.SYSTEM, about), (Origin.RESULT, arguments))
        ]
        for message in self._offer.messages:
            if origin := _ORIGINS.get(message.get("role") or ""):
                content = message.get("content")
                if isinstance(content, list):
                    sources += [(Origin.RESULT, text) for text in _attachments(content)]
                sources.append((origin, content if type(content) is str else text_of(content)))
        return sources


def _attachments(parts: list[Json]) -> Iterator[str]:
    for part in parts:
        file = part.get("file") if isinstance(part, dict) else None
        if isinstance(file, dict) and isinstance(data := file.get("file_data"), str):
            try:
                yield base64.b64decode(data.rpartition(",")[2]).decode(errors="ignore")
            except ValueError:
                yield data


def _is_marked(
    origin: Origin, source: bytes, name: re.Match[bytes], head: bytes, after: bytes
) -> bool:
    """`head` and `after` are what stands on either side of the name in the call itself."""
    start, end = name.span()
    before = source[max(start - _NEAR, 0) : start]
    if _DEFINITION.search(source, end, end + 48) and not _ENVELOPE.search(source, end, end + 12):
        return False
    if source.find(b"type:object,properties", end, end + 48) >= 0:
        return False
    *above, beside = head.split(b"\n")
    if before.endswith(beside) and source.startswith(after, end) and (head or after):
        far = source[max(start - _LINE_PREFIX * len(above), 0) : start]
        if all(line in far for line in above):
            return True
    if _MARKED.search(before[-80:]) or _MARKED.search(source, end, end + 24):
        return True
    in_envelope = before.endswith(b":") and _ENVELOPE.search(source, start - len(before), end + 48)
    return bool(in_envelope) and (origin is not Origin.USER or bool(after))


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    elif isinstance(value, str) or type(value) is int:
        yield str(value)


def _outer_lines(value: str) -> list[bytes]:
    lines = list(filter(None, _squeeze(value).split(b"\n")))
    return lines if len(lines) <= 2 * _MAX_LINES else lines[:_MAX_LINES] + lines[-_MAX_LINES:]


def _has_value(window: bytes, lines: list[bytes]) -> bool:
    """The last line must end there too, so that `ls` is not found in `ls -la`."""
    if not lines:
        return True
    ends = lines[-1] in window and any(lines[-1] + bytes([end]) in window for end in _AFTER_VALUE)
    return ends and all(line in window for line in lines[:-1])


def _code_point(escape: re.Match[str]) -> str:
    halves = "".join(chr(int(each[:4], 16)) for each in escape[0].split("u")[1:])
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _squeeze(text: str) -> bytes:
    """The text without all that differs between two spellings of it. Line breaks stay."""
    if "\\u" in text:
        text = _CODE_POINT.sub(_code_point, text, _MAX_DECODED)
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "</" in text or "<br" in text:
        text = _HIGHLIGHT.sub("", _LINE_BREAK.sub("\n", text, _MAX_DECODED), _MAX_DECODED)
    for spelling, meaning in _SPELLINGS:
        text = text.replace(spelling, meaning) if spelling[0] in text else text
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text, _MAX_DECODED)
    data = text.encode(errors="replace")
    if b"\\" in data:
        data = data.replace(b"\\n", b"\n").replace(b"\\t", b"").replace(b"\\r", b"")
    return data.translate(None, _IGNORED).replace(b"{{", b"{").replace(b"}}", b"}")
