"""Rule 6: bring a JSON object to the offered schema.

- Wrappers are unwrapped, aliases mapped, types converted and required defaults filled.
- Each change needs exactly one reading. The result must validate, or the original stays.
- No key is dropped but a null optional and a forbidden twin of a key that is present.
- Values that are not touched keep their text.
- Cost: one validation for a flat, valid call; otherwise a pass per level, to MAX_DEPTH.
"""

from collections import Counter
from typing import Any

import msgspec

from toolmend.jsontext import spans
from toolmend.jsontext.literals import MAX_DEPTH, as_literal
from toolmend.jsontext.spans import Members
from toolmend.repair.calls.aliases import fold, same_spelling
from toolmend.repair.calls.scalars import as_integer, conversions, is_lone_item
from toolmend.repair.calls.schema import Schema, Shape
from toolmend.repair.calls.toolbox import Tool
from toolmend.wire import Json, loads

NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "params", "action_input", "tool_input")
LABEL_KEYS = ("id", "type", "tool_call_id", "call_id")
_PLAIN = frozenset({str, int, bool, type(None)})


class Reading(msgspec.Struct, frozen=True):
    text: str
    changes: tuple[str, ...] = ()


def conform(text: str, value: Json, tool: Tool, *, whole_numbers: bool = False) -> Reading | None:
    """The arguments as the tool takes them, or None if no reading of them fits."""
    schema = tool.schema
    fits = schema.fits(value)
    declared = fits and value.keys() <= schema.properties
    if schema.opaque or (declared and _PLAIN.issuperset(map(type, value.values()))):
        return Reading(text)
    reading = _Conformer(tool, whole_numbers).arguments(text, fits)
    if reading.changes and schema.fits(loads(reading.text)):
        return reading
    return Reading(text) if fits else None


def loses_argument(envelope: dict[str, str], arguments: str, declared: frozenset[str]) -> bool:
    """Whether what passes for the envelope's id or type may be one of the tool's own arguments."""
    labels = [
        key
        for key in LABEL_KEYS
        if key in declared and envelope.get(key, '"function"') != '"function"'
    ]
    return bool(labels) and not set(labels) <= loads(arguments).keys()


class _Conformer:
    def __init__(self, tool: Tool, whole_numbers: bool) -> None:
        self.tool, self.whole_numbers = tool, whole_numbers
        # Alternatives meet the same parts again; without this their cost would multiply.
        self.known: dict[tuple[str, Schema], Reading] = {}

    def arguments(self, text: str, fits: bool) -> Reading:
        changes: tuple[str, ...] = ()
        while len(changes) < 3 and (inner := self.unwrapped(spans.members(text), fits)):
            text, changes = inner, (*changes, "unwrapped the arguments")
        reading = self.value(text, self.tool.schema, 0)
        return Reading(reading.text, changes + reading.changes)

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
        meant = not fits or is_envelope or any(map(self.tool.knows, loads(inner)))
        return inner if meant else None

    def value(self, text: str, schema: Schema, depth: int) -> Reading:
        if depth > MAX_DEPTH:
            return Reading(text)
        if (text, schema) not in self.known:
            self.known[text, schema] = self.only_reading(text, schema, depth)
        return self.known[text, schema]

    def only_reading(self, text: str, schema: Schema, depth: int) -> Reading:
        value = loads(text)
        if type(value) in _PLAIN and schema.fits(value):
            return Reading(text)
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
            changes = tuple(change for item in items for change in item.changes)
            joined = spans.join_elements(item.text for item in items) if changes else text
            return [Reading(joined, changes)]
        wants_integer = self.whole_numbers or "number" not in shape.types
        if isinstance(value, float) and wants_integer and as_integer(text) != text:
            return [Reading(as_integer(text), ("wrote a whole number without its fraction",))]
        return [Reading(text)]

    def converted(self, text: str, value: Any, shape: Shape, depth: int) -> list[Reading]:
        return [
            Reading(reading.text, (change, *reading.changes))
            for other, change in conversions(text, value, shape)
            for reading in self.inside(other, loads(other), shape, depth)
        ]

    def wrapped(self, text: str, value: Any, shape: Shape, depth: int) -> list[Reading]:
        if "array" not in shape.types or not is_lone_item(value):
            return []
        item = self.value(text, shape.item(0), depth + 1)
        return [Reading(f"[{item.text}]", ("wrapped a lone value in an array", *item.changes))]

    def object(self, text: str, shape: Shape, depth: int) -> Reading:
        written = spans.members(text)
        members = dict(written)
        if len(members) < len(written):
            return Reading(text)  # a repeated key has two readings
        changes: list[str] = []
        if not shape.is_map:
            members = self.renamed(members, shape, changes)
        for key, item in list(members.items()):
            schema = shape.member(key)
            if item == "null" and key not in shape.required and not schema.fits(None):
                del members[key]
                changes.append("dropped null for an optional property")
            else:
                inner = self.value(item, schema, depth + 1)
                members[key] = inner.text
                changes += inner.changes
        if members.keys() <= shape.properties.keys():
            self.fill_defaults(members, shape, depth, changes)
        return Reading(spans.join_members(members.items()) if changes else text, tuple(changes))

    def renamed(self, members: dict[str, str], shape: Shape, changes: list[str]) -> dict[str, str]:
        meanings = {
            key: [declared for declared in shape.properties if self.tool.pairs(key, declared)]
            for key in members
            if key not in shape.properties
        }
        claims = Counter(declared for each in meanings.values() for declared in each)
        result = {}
        for key, item in members.items():
            meant = meanings.get(key, [])
            # A key that spells one property is not also an alias of another.
            meant = [declared for declared in meant if same_spelling(key, declared)] or meant
            target = meant[0] if len(meant) == 1 else None
            if target and target not in members and claims[target] == 1:
                result[target] = item
                changes.append(f"renamed {key} to {target}")
            elif (
                target in members
                and shape.closed
                and (same_spelling(key, target) or spans.same_value(item, members[target]))
            ):
                changes.append(f"dropped {key} beside {target}")
            else:
                result[key] = item
        return result

    def fill_defaults(
        self, members: dict[str, str], shape: Shape, depth: int, changes: list[str]
    ) -> None:
        configured = self.tool.rules.defaults if depth == 0 else {}
        for key in shape.required:
            if key in members:
                continue
            declared = [default for each in shape.member(key).shapes for default in each.defaults]
            if defaults := [configured[key]] if key in configured else declared:
                members[key] = spans.quote(defaults[0])
                changes.append(f"filled {key} with its default")
