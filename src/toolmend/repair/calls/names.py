"""Which offered tool a name that was not offered stands for.

- It may differ from exactly one by case, separators, whitespace, a leaked token, a counter or
  being doubled; by a namespace that is added or dropped, never swapped; or be a listed synonym.
- An MCP server's name is never dropped, but `mcp__server__tool` is also spelled `server_tool`.
- There is no edit distance.
- Cost: one pass over the offered names, and then a few look-ups for each name.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from toolmend.repair.calls.aliases import fold, synonyms
from toolmend.repair.calls.syntax import LEAKED_TOKEN

_MAX_LENGTH = 512
_NOISE = re.compile(
    rf"""
      <\|(?:channel|constrain)\|>\s*(?:commentary|analysis|final|json)*(?:\s+json)?
    | {LEAKED_TOKEN}
    | "(?:\s++\w++="[^"]*+"?+)++$    # the rest of an invoke tag
    | [:\#]\d+\s*$              # a call counter
    """,
    re.VERBOSE,
)
_NAMESPACE_END = re.compile(r"[.:/]|__")
_MCP = re.compile(r"(?<![a-z0-9])mcp(?:[.:/]|_{1,2})", re.IGNORECASE)


class Match(NamedTuple):
    name: str
    is_synonym: bool = False  # it is another client's word, so the arguments may be in its terms


class Names:
    def __init__(self, offered: Collection[str]) -> None:
        self._offered = offered
        self._by_spelling: defaultdict[str, set[str]] = defaultdict(set)
        self._by_tail: defaultdict[str, set[str]] = defaultdict(set)
        for tool in offered:
            self._by_spelling[fold(tool)].add(tool)
            for end in _NAMESPACE_END.finditer(tool[:_MAX_LENGTH]):
                self._by_tail[fold(tool[end.end() :])].add(tool)

    def closest(self, written: str) -> Match | None:
        if len(written) > _MAX_LENGTH:
            return None
        name = _NOISE.sub("", written).strip()
        if name in self._offered:
            return Match(name)
        if not fold(name):
            return None
        matches = self._spelled(name) or self._undoubled(name)
        others: set[str] = set()
        if not matches:
            matches = self._by_tail.get(fold(name), set()) | self._without_namespace(name)
            others = others.union(*map(self._spelled, synonyms(name.removeprefix("functions."))))
        found = matches | others
        return Match(found.pop(), is_synonym=not matches) if len(found) == 1 else None

    def _spelled(self, name: str) -> set[str]:
        return self._by_spelling.get(fold(name), set())

    def _undoubled(self, name: str) -> set[str]:
        once = name[: (name + name).index(name, 1)]
        return {once} if once in self._offered else set()

    def _without_namespace(self, name: str) -> set[str]:
        mcp = _MCP.search(name)
        ends = _NAMESPACE_END.finditer(name, 0, mcp.start() if mcp else len(name))
        found = {tool for end in ends for tool in self._spelled(name[end.end() :])}
        if mcp and _NAMESPACE_END.search(name, mcp.end()):
            # `mcp__read__file` is not the client's own `read_file`.
            found |= {tool for tool in self._spelled(name[mcp.end() :]) if not synonyms(tool)}
        return found
