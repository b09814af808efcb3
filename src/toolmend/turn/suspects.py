"""Values that are valid, but are probably not what the model meant. None is ever changed here.

Each row has a sign that is looked for in the argument text first, so most calls are not decoded.
Cost: a few searches of the text. Old text is looked for from the last message back, up to a limit.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from toolmend.offer import Offer
from toolmend.repair.calls.aliases import fold
from toolmend.repair.calls.candidates import Call, label, parse_object
from toolmend.wire import dumps, text_of

_COMMANDS = ("command", "commands", "cmd", "commandline", "shellcommand", "script")
_OLD_TEXTS = ("old", "oldstr", "oldstring", "oldtext", "oldcontent")
_FILE_TEXTS = (
    *("content", "contents", "filetext", "filecontent", "text", "code", "patch", "patchtext"),
    *(each.replace("old", "new") for each in _OLD_TEXTS),
)
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#39|#34|#x27);")
_STRING = re.compile(r""""[^"]*+"|(?<!\w)'[^']*+'|`[^`]*+`""")
_OWN_TAGS = ("parameter", "arg_value", "arg_key", "invoke", "function", "tool_call", "think")
_LAST_TAG = re.compile(r"</([^<>\s]{0,16}?(?:" + "|".join(_OWN_TAGS) + r")s?)>\s{0,8}(?:\Z|<)")
_EDGE_TOKEN = re.compile(r"\A<[|｜][^<>\s]{1,32}>|<[|｜][^<>\s]{1,32}>\s{0,8}\Z")
_LINE_NUMBER = re.compile(r"^ {0,8}\d{1,9}(?:[\t→]|[:|] ?)", re.MULTILINE)
_MAX_SEARCHED = 1024 * 1024
_MAX_VALUES = 256


def _is_escaped_for_html(value: str, offer: Offer) -> bool:
    """A command that works on entities has some of the plain characters too."""
    plain = _ENTITY.sub("", value)
    return plain != value and not any(char in plain for char in '&<>"')


def _has_escaped_lines(value: str, offer: Offer) -> bool:
    return "\n" not in value and _STRING.sub("", value).count("\\n") > 1


def _has_leaked_tag(value: str, offer: Offer) -> bool:
    """A value that is nothing but a tag was not damaged by it: someone is searching for it."""
    if closer := _LAST_TAG.search(value):
        before = value[: closer.start()]
        return bool(before.strip()) and f"<{closer[1]}" not in before
    rest = _EDGE_TOKEN.sub("", value)
    return rest != value and bool(rest.strip()) and "\n" not in rest.strip()


def _is_misquoted(value: str, offer: Offer) -> bool:
    if value not in offer.misquoted and _differs_in_whitespace(value, offer):
        offer.misquoted.append(value)
    return value in offer.misquoted


def _differs_in_whitespace(value: str, offer: Offer) -> bool:
    """Whether the last message that holds these words has other whitespace between them."""
    value, words, room = value.replace("\r", ""), value.split(), _MAX_SEARCHED
    longest, as_argument = max(words, key=len, default=""), dumps(value)[1:-1].decode()
    for message in reversed(offer.messages) if words else ():
        functions = [call.get("function") or {} for call in message.get("tool_calls") or ()]
        if any(as_argument in str(each.get("arguments")) for each in functions):
            return False  # it wrote that text itself, or has tried this very edit
        text = text_of(message.get("content")) if message.get("role") == "tool" else ""
        if (room := room - len(text)) < 0:
            break
        if longest in text:
            plain = text.replace("\r", "")
            shown = _LINE_NUMBER.sub("", plain)
            if value in plain or value in shown:
                return False
            if "".join(words) in "".join(shown.split()):
                return True
    return False


class _Suspicion(NamedTuple):
    signs: tuple[str, ...]  # a server may write < and & as escapes
    keys: tuple[str, ...] | None  # None stands for any key
    applies: Callable[[str, Offer], bool]
    finding: str


_SUSPICIONS = (
    _Suspicion(
        ("&", "\\u0026"),
        _COMMANDS,
        _is_escaped_for_html,
        "has HTML entities in place of characters",
    ),
    _Suspicion(
        ("\\\\n",), _FILE_TEXTS, _has_escaped_lines, "has a backslash and n for each line break"
    ),
    _Suspicion(
        ("</", "<|", "<｜", "\\u003c"),
        None,
        _has_leaked_tag,
        "holds a tag of the call format itself",
    ),
    _Suspicion(
        ('"old',),
        _OLD_TEXTS,
        _is_misquoted,
        "differs from the file as it was last shown, in its spaces, tabs or line breaks",
    ),
)


def suspicion(call: Call, offer: Offer) -> str | None:
    """What looks wrong with the call, in words for the model."""
    text = call.arguments
    rows = [row for row in _SUSPICIONS for sign in row.signs if sign in text]
    if not rows or len(text) > _MAX_SEARCHED:
        return None
    for key, value in _strings(parse_object(text)):
        for row in rows:
            if (not row.keys or fold(key) in row.keys) and row.applies(value, offer):
                return f"`{key if label(key) == key else 'a value'}` {row.finding}"
    return None


def _strings(arguments: object) -> Iterator[tuple[str, str]]:
    """The first strings in the arguments, each with the nearest key above it."""
    pending = [("", arguments)]
    for key, value in islice(pending, _MAX_VALUES):
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            pending += islice(value.items(), _MAX_VALUES)
        elif isinstance(value, list):
            pending += [(key, each) for each in value[:_MAX_VALUES]]
