"""A dialect's own tags inside a raw value, which has no escapes to tell them from the markup.

- Tags that pair up belong to the value, and so does one that a line of the value only mentions.
- Any other is damage: a marker was doubled, lost or misspelled, and the value took in the rest.
- Cost: one search of a value that has the name of one of the tags.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

_TAG_NAME = re.compile(r"</(?:[^<>]*[|｜‖:] ?)?([\w-]+)(?:\$suffix)?>")
_SPECIAL_TOKEN = re.compile(r"<\|\w+\|>")
_PREFIX = r"(?:[^<>\s]{1,16}?[|｜‖:] ?)?"
_SETS_OFF = " \t\"'`([|“‘"
_REACH = 80


class OwnTags:
    def __init__(self, closers: Iterable[str]) -> None:
        written = " ".join(closers)
        self._names = sorted(set(_TAG_NAME.findall(written)))
        names = "|".join(self._names) or "(?!)"
        self._tokens = set(_SPECIAL_TOKEN.findall(written))
        self._tags = re.compile(
            rf"[<◂](?P<closes>\\?/)?{_PREFIX}(?P<name>{names})(?![\w-])"
            r"(?P<rest>[^<>◂▸\n]{0,200}+[>▸]?)"
        )

    def openers(self, text: str, start: int, end: int) -> int:
        """How many elements open here and need a closer. A bare word may be a placeholder."""
        if all(text.find(name, start, end) < 0 for name in self._names):
            return 0
        tags = (tag for tag in self._tags.finditer(text, start, end) if not tag["closes"])
        return sum(
            tag["rest"].endswith((">", "▸"))
            and not tag["rest"].endswith("/>")
            and ("=" in tag["rest"] or "_" in tag["name"])
            for tag in tags
        )

    def damage(self, value: str, *, closed: bool = True) -> bool:
        """Without a closer of its own, a value may have ended at one that matches a mention."""
        if not any(each in value for each in (*self._names, *self._tokens)):
            return False
        unpaired: list[re.Match[str]] = []
        opened: dict[str, list[re.Match[str]]] = {}
        for tag in self._tags.finditer(value):
            stack = opened.setdefault(tag["name"], [])
            if tag["closes"] and stack:
                stack.pop()
            elif not tag["rest"].endswith("/>"):
                (unpaired if tag["closes"] else stack).append(tag)
        left_open = [tag for stack in opened.values() for tag in stack]
        if (left_open and not closed) or any(token in value for token in self._tokens):
            return True
        return not all(_is_mentioned(value, tag) for tag in (*unpaired, *left_open))


@lru_cache(256)
def own_tags(*closers: str) -> OwnTags:
    return OwnTags(closers)


def _is_mentioned(value: str, tag: re.Match[str]) -> bool:
    before = value[max(tag.start() - _REACH, 0) : tag.start()].rpartition("\n")[2].strip()
    after = value[tag.end() : tag.end() + _REACH].partition("\n")[0].strip()
    if not tag["rest"].endswith((">", "▸")):  # as in `text.find("<tool_call")`
        return bool(before and tag["rest"].strip()) and not after.startswith("<")
    if not (before and after) or before[-1] in ">▸" or after[0] in "<◂":
        return False
    previous = value[tag.start() - 1]
    return previous in _SETS_OFF or previous >= "\u3000" or after[0] in "\"'`\\("
