"""Values that were written in the wrong type, and what the schema says they are.

Every function takes and gives JSON text, so digits are never rounded. Cost: one pass.
"""

from collections.abc import Iterator
from decimal import Decimal

from toolmend.jsontext.literals import NUMBER, as_literal
from toolmend.jsontext.spans import quote
from toolmend.repair.calls.schema import ANYTHING, Schema, Shape

_MAX_DIGITS = 40
_NOTHING = ("null", "none", "undefined", "false")  # how models say that there is no list


def typed(raw: str, schema: Schema) -> str:
    """Untyped text as JSON: null where allowed, else a string where allowed, else a literal."""
    if raw.strip() == "null" and "null" in schema.types and schema is not ANYTHING:
        return "null"
    return quote(raw) if "string" in schema.types else as_literal(raw) or quote(raw)


def as_integer(number: str) -> str:
    """`100.0` as `100`, and any other number as it is."""
    if not NUMBER.fullmatch(number):
        return number
    value = Decimal(number)
    whole = value.adjusted() < _MAX_DIGITS and value == int(value)
    return str(int(value)) if whole else number


def conversions(text: str, value: object, shape: Shape) -> Iterator[tuple[str, str]]:
    """Each lossless reading of a scalar in another type, with what to call that change."""
    if isinstance(value, str):
        folded = value.casefold()
        for choice in shape.choices:
            if isinstance(choice, str) and choice.casefold() == folded:
                yield quote(choice), "matched an enum's letter case"
        literal = as_literal(folded if folded in ("true", "false") else value)
        if literal and literal[0] != '"':
            yield literal, "decoded a value held in a string"
    elif isinstance(value, int | float) and "string" in shape.types:
        yield quote(text), "wrote a scalar as a string"


def is_lone_item(value: object) -> bool:
    """Whether `[value]` is the only array that the value can stand for."""
    if isinstance(value, str):
        is_word = value.split() == [value] and "," not in value and value[0] not in "[{("
        return is_word and value.casefold() not in _NOTHING
    return not (value is None or value == {} or isinstance(value, list | bool))
