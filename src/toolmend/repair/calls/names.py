"""Rule 5: which offered tool a name that was not offered stands for.

- It may differ from exactly one by case, separators, whitespace, a leaked token, a counter or
  being doubled; by a namespace that is added or dropped, never swapped; or be a listed synonym.
- There is no edit distance.
- Cost: one pass over the offered names.
"""

import re
from collections.abc import Collection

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


def closest(written: str, offered: Collection[str], *, allow_synonym: bool = True) -> str | None:
    if len(written) > _MAX_LENGTH:
        return None
    name = _NOISE.sub("", written).strip()
    if name in offered:
        return name
    folded = fold(name)
    if not folded:
        return None
    matches = {tool for tool in offered if fold(tool) == folded}
    matches = matches or {tool for tool in offered if tool and not name.replace(tool, "")}
    if not matches:
        tails = _tails(name)
        matches = {tool for tool in offered if fold(tool) in tails or folded in _tails(tool)}
        if allow_synonym:
            others = synonyms(name.removeprefix("functions."))
            matches |= {tool for tool in offered if fold(tool) in others}
    return matches.pop() if len(matches) == 1 else None


def _tails(name: str) -> set[str]:
    """What is left of the name after each of its namespaces."""
    return {fold(name[end.end() :]) for end in _NAMESPACE_END.finditer(name)}
