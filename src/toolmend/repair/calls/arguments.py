"""Bring a JSON object to the offered schema.

- Wrappers are unwrapped, keys placed, types converted and required defaults filled.
- Each change needs exactly one reading. The result must validate, or the original stays.
- No key is dropped but an optional placeholder and a forbidden twin of a key that is present.
- Values that are not touched keep their text.
- Cost: one validation for a valid call. A repair passes over each level that needs it, and gives
  up after MAX_VALUES values.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from toolmend.jsontext import spans
from toolmend.jsontext.literals import MAX_DEPTH, as_literal
from toolmend.jsontext.spans import Members
from toolmend.repair.calls.aliases import fold, is_listed, singulars
from toolmend.repair.calls.keys import placed
from toolmend.repair.calls.parts import PLAIN, is_settled
from toolmend.repair.calls.scalars import as_integer, conversions, is_lone_item, is_placeholder
from toolmend.repair.calls.schema import Schema, Shape
from toolmend.repair.calls.toolbox import Tool
from toolmend.wire import Json, loads

NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "params", "action_input", "tool_input")
LABEL_KEYS = ("id", "type", "tool_call_id", "call_id")
MAX_VALUES = 10_000
_MAX_WRAPPERS = 3
_MAX_PASSES = 6  # over long arguments; short ones may take more
_SPARE_CHARACTERS = 1024 * 1024


class Reading(msgspec.Struct, frozen=True):
    text: str
    changes: tuple[str, ...] = ()
    aliased: bool = False  # some key was renamed or moved


class _TooMuchWork(Exception):
    pass


def conform(text: str, value: Json, tool: Tool, *, whole_numbers: bool = False) -> Reading | None:
    """The arguments as the tool takes them, or None if no reading of them fits."""
    fits = tool.schema.fits(value)
    if fits and needs_nothing(value, tool.schema):
        return Reading(text)
    reading = closest_reading(text, value, tool, text, fits=fits, whole_numbers=whole_numbers)
    if reading.changes and tool.schema.fits(loads(reading.text)):
        return reading
    return Reading(text) if fits else None


def needs_nothing(value: Json, schema: Schema) -> bool:
    """Whether arguments that fit are also best left as they are."""
    if value.keys() <= schema.properties:
        return PLAIN.issuperset(map(type, value.values())) or is_settled(value, schema)
    return schema.opaque


def closest_reading(
    text: str, value: Json, tool: Tool, source: str, *, fits: bool, whole_numbers: bool
) -> Reading:
    """The arguments with each repair that can be made, though they may still not fit.

    `source` is the text that the model wrote, before it was made JSON.
    """
    try:
        return _Conformer(tool, source, whole_numbers).arguments(text, value, fits)
    except _TooMuchWork:
        return Reading(text)


def loses_argument(envelope: dict[str, str], arguments: str, declared: frozenset[str]) -> bool:
    """Whether what passes for the envelope's id or type may be one of the tool's own arguments."""
    labels = [
        key
        for key in LABEL_KEYS
        if key in declared and envelope.get(key, '"function"') != '"function"'
    ]
    return bool(labels) and not set(labels) <= loads(arguments).keys()


def _around(text: str, changes: Sequence[str], *inner: Reading, aliased: bool = False) -> Reading:
    """A reading that has changes of its own, and those of the readings inside it."""
    every = dict.fromkeys([*changes, *(change for each in inner for change in each.changes)])
    return Reading(text, tuple(every), aliased or any(each.aliased for each in inner))


class _Conformer:
    def __init__(self, tool: Tool, source: str, whole_numbers: bool) -> None:
        self.tool, self.source, self.whole_numbers = tool, source, whole_numbers
        # Alternatives meet the same parts again; without this their cost would multiply.
        self.known: dict[tuple[str, Schema], Reading] = {}
        self.values_left = MAX_VALUES
        self.characters_left = _MAX_PASSES * len(source) + _SPARE_CHARACTERS

    def spend(self, values: int, characters: int) -> None:
        self.values_left -= values
        self.characters_left -= characters
        if self.values_left < 0 or self.characters_left < 0:
            raise _TooMuchWork

    def arguments(self, text: str, value: Json, fits: bool) -> Reading:
        self.spend(len(value), 0)
        schema, changes = self.tool.schema, list[str]()
        layers = _MAX_WRAPPERS if any(key in value for key in ARGUMENT_KEYS) else 0
        while len(changes) < layers and (inner := self.unwrapped(spans.members(text), fits)):
            text = inner
            changes.append("unwrapped the arguments")
        if len(schema.shapes) == 1:
            reading = self.object(text, schema.shapes[0], 0)
        else:
            reading = self.value(text, schema, 0)
        return _around(reading.text, changes, reading)

    def unwrapped(self, members: Members, fits: bool) -> str | None:
        schema = self.tool.schema
        wrappers = [m for m in members if m[0] in ARGUMENT_KEYS and m[0] not in schema.properties]
        if len(wrappers) != 1:
            return None
        others = [member for member in members if member != wrappers[0]]
        named = [loads(text) for key, text in others if key in NAME_KEYS]
        is_envelope = [fold(str(name)) for name in named] == [fold(self.tool.name)]
        if others and not (is_envelope and all(k in NAME_KEYS + LABEL_KEYS for k, _ in others)):
            return None
        inner: str | None = wrappers[0][1]
        if wrappers[0][1][0] == '"':
            inner = as_literal(loads(wrappers[0][1]))
        if not inner or inner[0] != "{" or loses_argument(dict(others), inner, schema.properties):
            return None
        meant = not fits or is_envelope
        meant = meant or (schema.lists_keys and any(map(self.tool.knows, loads(inner))))
        return inner if meant else None

    def value(self, text: str, schema: Schema, depth: int) -> Reading:
        self.spend(1, len(text))
        if depth > MAX_DEPTH:
            return Reading(text)
        if (text, schema) not in self.known:
            self.known[text, schema] = self.only_reading(text, schema, depth)
        return self.known[text, schema]

    def only_reading(self, text: str, schema: Schema, depth: int) -> Reading:
        value = loads(text)
        if schema.fits(value) and (type(value) in PLAIN or is_settled(value, schema)):
            return Reading(text)
        if isinstance(value, dict) and len(value) > self.values_left:
            raise _TooMuchWork
        fitting = [shape for shape in schema.shapes if shape.fits(value)]
        for way in (self.inside, self.converted, self.wrapped)[: 1 if fitting else 3]:
            readings = [
                reading
                for shape in fitting or schema.shapes
                for reading in way(text, value, shape, depth)
                if shape.fits(loads(reading.text))
            ]
            if readings:
                agree = all(spans.same_value(readings[0].text, each.text) for each in readings)
                return readings[0] if agree else Reading(text)
        return Reading(text)

    def inside(self, text: str, value: Any, shape: Shape, depth: int) -> list[Reading]:
        """The value in its own type, with its parts conformed."""
        if isinstance(value, dict) and "object" in shape.types:
            return [self.object(text, shape, depth)]
        if isinstance(value, list) and "array" in shape.types:
            items = [
                self.value(item, shape.item(position), depth + 1)
                for position, item in enumerate(spans.elements(text))
            ]
            if not any(item.changes for item in items):
                return [Reading(text)]
            return [_around(spans.join_elements(item.text for item in items), (), *items)]
        wants_integer = self.whole_numbers or "number" not in shape.types
        if isinstance(value, float) and wants_integer and as_integer(text) != text:
            return [Reading(as_integer(text), ("wrote a whole number without its fraction",))]
        return [Reading(text)]

    def converted(self, text: str, value: Any, shape: Shape, depth: int) -> list[Reading]:
        return [
            _around(reading.text, [change], reading)
            for other, change in conversions(text, value, shape, self.source)
            for reading in self.inside(other, loads(other), shape, depth)
        ]

    def wrapped(self, text: str, value: Any, shape: Shape, depth: int) -> list[Reading]:
        if "array" not in shape.types or not is_lone_item(value):
            return []
        item = self.value(text, shape.item(0), depth + 1)
        return [_around(f"[{item.text}]", ["wrapped a lone value in an array"], item)]

    def object(self, text: str, shape: Shape, depth: int) -> Reading:
        written = spans.members(text)
        members = dict(written)
        if len(members) < len(written):
            return Reading(text)  # A repeated key has two readings.
        members, changes = placed(members, shape, self.tool)
        aliased, inner = bool(changes), []
        for key, item in list(members.items()):
            schema = shape.member(key)
            reading = self.member(key, item, schema, depth + 1)
            if key not in shape.required and _stands_for_nothing(reading.text, schema):
                del members[key]
                changes.append("dropped a placeholder for an optional property")
            else:
                members[key] = reading.text
                inner.append(reading)
        if members.keys() <= shape.properties.keys():
            self.fill_defaults(members, shape, depth, changes)
        if not changes and not any(each.changes for each in inner):
            return Reading(text)
        return _around(spans.join_members(members.items()), changes, *inner, aliased=aliased)

    def member(self, key: str, text: str, schema: Schema, depth: int) -> Reading:
        """The value under this key, whose name may say what one of its items is."""
        reading = self.value(text, schema, depth)
        if reading.changes or text[0] not in '{"' or schema.types - {"null"} != {"array"}:
            return reading
        value = loads(text)
        if isinstance(value, dict) and len(value) == 1 and set(value) <= {key, *singulars(key)}:
            text = spans.join_members(("item", each) for _, each in spans.members(text))
        elif is_listed(key, "phrases") and isinstance(value, str) and value.strip()[:1] not in "[{":
            text = f'{{"item": {text}}}'
        else:
            return reading
        listed = self.value(text, schema, depth)
        return listed if listed.changes else reading

    def fill_defaults(
        self, members: dict[str, str], shape: Shape, depth: int, changes: list[str]
    ) -> None:
        configured = self.tool.rules.defaults if depth == 0 else {}
        for key in shape.required:
            if key in members:
                continue
            declared = [default for each in shape.member(key).shapes for default in each.defaults]
            # An empty default would send an empty message, or empty a file or a list.
            declared = [default for default in declared if default not in ("", [], {})]
            if defaults := [configured[key]] if key in configured else declared:
                members[key] = spans.quote(defaults[0])
                changes.append(f"filled {key} with its default")


def _stands_for_nothing(text: str, schema: Schema) -> bool:
    if len(text) > len('"undefined"'):
        return False
    value = loads(text)
    return is_placeholder(value, schema) and not schema.fits(value)
