"""Which keys and tool names mean the same: by spelling style, or by the rows of `aliases.toml`.

Cost: the table is read once, when the first call needs it.
"""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

from toolmend.wire import Json

_SEPARATORS = str.maketrans("", "", "_-. \t\r\n")


def fold(word: str) -> str:
    """The word without its letter case and separators."""
    return word.translate(_SEPARATORS).casefold()


def same_spelling(first: str, second: str) -> bool:
    """Whether two keys are one word written two ways, such as `newString` and `new_str`."""
    return fold(first).replace("string", "str") == fold(second).replace("string", "str")


def same_key(first: str, second: str, tool: str) -> bool:
    pair = {fold(first), fold(second)}
    rows = _key_rows(fold(tool) if fold(tool) in _tools() else "")
    return same_spelling(first, second) or any(pair <= row for row in rows)


def singulars(key: str) -> list[str]:
    """What one item may be called, if the key is an English plural."""
    endings = (("ies", "y"), ("es", ""), ("s", ""))
    return [key.removesuffix(many) + one for many, one in endings if key.endswith(many)]


def is_listed(key: str, kind: Literal["unitless", "phrases"]) -> bool:
    return fold(key) in _listed(kind)


@cache
def _listed(kind: str) -> frozenset[str]:
    return frozenset(map(fold, _table()[kind]))


def synonyms(tool: str) -> frozenset[str]:
    """The folded names that other clients give this tool."""
    return frozenset(map(fold, _tools().get(fold(tool), {}).get("names", ())))


@cache
def _table() -> Json:
    return tomllib.loads(Path(__file__).with_name("aliases.toml").read_text("utf-8"))


@cache
def _tools() -> dict[str, Json]:
    return {fold(name): entry for entry in _table()["tools"] for name in entry["names"]}


@cache
def _key_rows(tool: str) -> list[frozenset[str]]:
    rows = _table()["keys"] + _tools().get(tool, {}).get("keys", [])
    return [frozenset(map(fold, row)) for row in rows]
