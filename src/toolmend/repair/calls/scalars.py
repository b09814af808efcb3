"""Values that were written in the wrong type, and what the schema says they are.

Every function takes and gives JSON text, so digits are never rounded. Cost: one pass.
"""

from collections.abc import Iterator
from decimal import Decimal

from toolmend.jsontext.literals import NUMBER, as_literal, as_slipped_array
from toolmend.jsontext.spans import join_elements, members, quote
from toolmend.repair.calls.schema import ANYTHING, TYPE_NAMES, Schema, Shape

_MAX_DIGITS = 40
_ABSENT = ("null", "none", "nil", "undefined")  # how models say that there is no value
_NOTHING = (*_ABSENT, "false")
_ITEM_TAGS = ("item", "items", "element", "elements")  # what is left of a list written as XML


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


def conversions(text: str, value: object, shape: Shape, source: str) -> Iterator[tuple[str, str]]:
    """Each lossless reading of a value in another type, with what to call that change."""
    if isinstance(value, str):
        yield from _of_string(text, value, shape)
    elif isinstance(value, dict):
        if (inner := _without_wrapper(text, value, shape)) is not None:
            yield inner, "took a list's items out of their wrapper"
    elif isinstance(value, int | float) and "string" in shape.types:
        # `True` and `1_000` have been respelled by now, and a string must keep what was written.
        spelled = text in source and not (isinstance(value, bool) and str(value) in source)
        if spelled or text in shape.choices:
            yield quote(text), "wrote a scalar as a string"


def _of_string(text: str, value: str, shape: Shape) -> Iterator[tuple[str, str]]:
    folded = value.casefold()
    for choice in shape.choices:
        if isinstance(choice, str) and choice.casefold() == folded:
            yield quote(choice), "matched an enum's letter case"
    literal = as_literal(folded if folded in ("true", "false") else value)
    if literal and literal[0] != '"':
        yield literal, "decoded a value held in a string"
    elif "array" in shape.types and (array := as_slipped_array(value)):
        yield array, "decoded an array held in a string, and matched its brackets"
    elif len(keys := list(shape.required or shape.properties)) == 1 and "object" in shape.types:
        is_text = value.strip()[:1] not in "[{" and folded not in _NOTHING
        if is_text and "string" in shape.member(keys[0]).types:
            yield f"{{{quote(keys[0])}: {text}}}", f"put a string under {keys[0]}"


def _without_wrapper(text: str, value: dict[str, object], shape: Shape) -> str | None:
    """What `{"item": …}` or `{"0": …, "1": …}` holds, unless the schema knows those keys."""
    is_array = "array" in shape.types
    item = shape.item(0)
    known = item.properties if is_array else shape.properties
    is_tagged = len(value) == 1 and next(iter(value)) in _ITEM_TAGS
    is_numbered = is_array and all(key == str(n) for n, key in enumerate(value))
    if not value or not (is_tagged or is_numbered) or any(key in known for key in value):
        return None
    texts = [each for _, each in members(text)]
    if len(texts) > len(value):
        return None  # A repeated key has lost some of its values.
    if is_numbered:
        return join_elements(texts)
    [inner], [held] = texts, value.values()
    is_row = item.types == {"array"} and bool(held) and item.fits(held)
    return f"[{inner}]" if is_array and (is_row or inner[0] != "[") else inner


def is_placeholder(value: object, schema: Schema) -> bool:
    """Whether a value that does not fit says only that there is none."""
    if value is None or (isinstance(value, str) and value.casefold() in _ABSENT):
        return value is None or "string" not in schema.types
    if value not in ("", [], {}) or "boolean" in schema.types:
        return False  # An empty tag may switch a flag on.
    # An empty value of the right type is meant: without `ids: []`, a call may act on everything.
    return all(shape.choices for shape in schema.taking(TYPE_NAMES[type(value)]))


def is_lone_item(value: object) -> bool:
    """Whether `[value]` is the only array that the value can stand for."""
    if isinstance(value, str):
        is_word = value.split() == [value] and "," not in value and value[0] not in "[{("
        return is_word and value.casefold() not in _NOTHING
    return not (value is None or value == {} or isinstance(value, list | bool))
