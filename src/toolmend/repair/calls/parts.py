"""Walk decoded arguments beside their schema.

Cost: outer values come first, and the walk stops after MAX_PARTS of them.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from toolmend.repair.calls.schema import Schema

MAX_PARTS = 2_000
PLAIN = frozenset({str, int, bool, type(None)})


def parts(value: object, schema: Schema) -> Iterator[tuple[str, Any, bool]]:
    """Each value inside this one: its nearest key, itself, and whether the tool would ignore it."""
    return islice(_breadth_first(value, schema), MAX_PARTS)


def _breadth_first(value: object, schema: Schema) -> Iterator[tuple[str, Any, bool]]:
    waiting = deque([("", value, schema)])
    while waiting:
        key, value, schema = waiting.popleft()
        if isinstance(value, dict):
            for name, item in value.items():
                yield name, item, schema.lists_keys and name not in schema.properties
                if type(item) not in PLAIN:
                    waiting.append((name, item, schema.member(name)))
        elif isinstance(value, list):
            for position, item in enumerate(value):
                yield key, item, False
                if type(item) not in PLAIN:
                    waiting.append((key, item, schema.item(position)))


def is_settled(value: object, schema: Schema) -> bool:
    """Whether a value that fits has nothing to gain from repair: no stray key, and no `1.0`."""
    if isinstance(value, float):
        return not value.is_integer()
    return not any(
        ignored or (type(item) is float and item.is_integer())
        for _, item, ignored in parts(value, schema)
    )
