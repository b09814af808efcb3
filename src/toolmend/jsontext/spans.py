"""Cut valid JSON into the exact text of its parts, so that what is not repaired is not rewritten.

Cost: one pass of the standard decoder over the text.
"""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from toolmend.wire import dumps, loads

_SPACE = re.compile(r"[ \t\r\n]*")
_GAP = re.compile(r"[ \t\r\n,:]*")
# Only the extent of a value is wanted, so numbers are not converted.
_extent = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=loads).raw_decode

Members = list[tuple[str, str]]


def skip_space(text: str, position: int) -> int:
    return _skip(_SPACE, text, position)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def elements(container: str) -> Iterator[str]:
    """The text of each item of a valid array, or of each key and value of a valid object."""
    position = skip_space(container, 0) + 1
    while container[position := _skip(_GAP, container, position)] not in "]}":
        end = end_of_value(container, position)
        yield container[position:end]
        position = end


def members(valid_object: str) -> Members:
    """Each key with the text of its value, in order and with repeats."""
    parts = elements(valid_object)
    return [(loads(key), value) for key, value in zip(parts, parts, strict=True)]


def end_of_value(text: str, start: int) -> int:
    """Where the valid value that starts here ends. Raises ValueError or RecursionError."""
    return _extent(text, start)[1]


def leading_objects(text: str, limit: int) -> tuple[list[str], str]:
    """The valid objects that the text starts with, up to the limit, and whatever follows them."""
    found: list[str] = []
    position = skip_space(text, 0)
    while text.startswith("{", position) and len(found) < limit:
        try:
            end = end_of_value(text, position)
        except (ValueError, RecursionError):
            break
        found.append(text[position:end])
        position = skip_space(text, end)
    return found, text[position:]


def quote(value: object) -> str:
    return dumps(value).decode()


def join_members(pairs: Iterable[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{quote(key)}: {value}" for key, value in pairs) + "}"


def join_elements(items: Iterable[str]) -> str:
    return "[" + ", ".join(items) + "]"


def same_value(first: str, second: str) -> bool:
    """Whether two valid texts mean the same: 1.0 is 1, but true is not."""
    return first == second or bool(_exact(first) == _exact(second))


def _exact(text: str) -> object:
    return json.loads(text, parse_int=_number, parse_float=_number)


def _number(text: str) -> tuple[Decimal | str]:
    try:
        return (Decimal(text),)
    except ArithmeticError:  # an exponent too long for Decimal
        return (text,)
