"""What a repaired call must still meet: each value has one reading, and nothing is left over.

These hold for every route: structured, split and text. A call that is valid as it was sent is no
repair, and is not checked. Each answer is a clause for the model that names a key, never a value.
Cost: one bounded walk of the arguments.
"""

import re
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from toolmend.jsontext.literals import as_literal
from toolmend.repair.calls.aliases import is_listed, same_key, singulars
from toolmend.repair.calls.misfits import named
from toolmend.repair.calls.parts import parts
from toolmend.repair.calls.schema import Schema
from toolmend.wire import Json, dumps, loads

# What `C:\temp`, `\bword` and `\frac` decode to when their backslashes were not doubled.
_LOST_BACKSLASH = re.compile(r"[\x08\f][a-z]{3}|\t(?<=\b[C-Z]:\t)[a-z]{2}")
_LOST_IN_PATH = re.compile(r"[A-Za-z]:[\x08\f\n\r\t][a-z]{2}[^ ]*+")
_MAX_ARGV = 64 * 1024


class Route(NamedTuple):
    """What the call needs in order to run."""

    synonym: bool
    alias: bool
    split: bool


def doubt(value: Json, schema: Schema, route: Route) -> str | None:
    """Why arguments that fit their schema may not be what the model meant."""
    borrowed = route.synonym or route.alias
    for key, item, ignored in parts(value, schema):
        if route.synonym and schema.properties and key in value:
            ignored |= key not in schema.properties  # Another tool's key is not this one's data.
        if ignored and (borrowed or route.split):
            return f"{named(key)} is not a parameter of the tool, and would be ignored"
        if borrowed and type(item) in (int, float) and is_listed(key, "unitless"):
            return f"{named(key)} may be in another tool's unit; use this tool's own parameters"
        if isinstance(item, str):
            if _LOST_BACKSLASH.search(item) or _LOST_IN_PATH.fullmatch(item):
                return two_readings(key)
            if item.startswith("[") and _is_argv(key, item):
                return f"{named(key)} must be a command line, and not a list of words"
    return None


def two_readings(key: str) -> str:
    return f"the backslashes in {named(key)} have two readings; write each literal one as \\\\"


def _is_argv(key: str, text: str) -> bool:
    is_command = any(same_key(each, "command", "") for each in (key, *singulars(key)))
    literal = is_command and len(text) <= _MAX_ARGV and as_literal(text)
    return isinstance(literal, str) and {type(word) for word in loads(literal)} == {str}


def doubt_of_split(values: list[Json]) -> str | None:
    """Why objects that each fit the tool may not be one call each."""
    if not set.intersection(*map(set, values)):
        return "they share no key, so they may be parts of one call"
    leaves = [set(_leaves(value, ())) for value in values]
    if any(first <= second for first, second in permutations(leaves, 2)):
        return "one repeats another or is part of it, so it may be a draft"
    return None


def _leaves(value: Json, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], bytes]]:
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _leaves(item, (*path, key))
        else:
            yield (*path, key), dumps(item)
