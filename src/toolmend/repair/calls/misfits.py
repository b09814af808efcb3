"""Why arguments do not fit their schema, in words for the model.

The words name keys and quote the schema. They never quote a value, since they are also logged.
Cost: one validation for each value that is looked at, on the way down to the first few faults.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from toolmend.jsontext.spans import quote
from toolmend.repair.calls.parts import MAX_PARTS
from toolmend.repair.calls.schema import TYPE_NAMES, Schema, Shape
from toolmend.wire import Json

_MAX_FAULTS = 4
_MAX_DEPTH = 8
_MAX_LISTED = 24
_MAX_QUOTE = 400
_PLAIN_KEY = re.compile(r"[\w$@.\[\]-]{1,96}")
_BOUNDS = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf", "pattern"]
_BOUNDS += ["minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties"]


def named(key: str) -> str:
    """A key as it may be shown. A damaged one may hold a value."""
    return f"`{key}`" if _PLAIN_KEY.fullmatch(key) else "one argument"


def misfit(value: Json, schema: Schema) -> str:
    return "; ".join(islice(_faults(value, schema, "", 0), _MAX_FAULTS))


def _faults(value: Any, schema: Schema, path: str, depth: int) -> Iterator[str]:
    """At least one fault of a value that does not fit."""
    subject = named(path) if path else "the arguments"
    shapes = schema.taking(TYPE_NAMES[type(value)])
    if not schema.shapes:
        yield f"{subject} must be left out"
    elif all(shape.choices for shape in shapes) and any(each.choices for each in schema.shapes):
        choices = [quote(choice) for shape in schema.shapes for choice in shape.choices]
        yield f"{subject} must be one of {_listing(choices)}"
    elif not shapes:
        types = schema.types - {"integer"} if "number" in schema.types else schema.types
        yield f"{subject} must be of type {' or '.join(sorted(types))}"
    else:
        shape = max(shapes, key=lambda each: _likeness(value, each))
        inner = _inner_faults(value, shape, path, depth + 1) if depth < _MAX_DEPTH else iter(())
        bounds = [f"{key} {quote(each)}" for key in _BOUNDS for each in shape.given(key)]
        yield next(inner, f"{subject} must keep to {_listing(bounds) or 'the schema'}")
        yield from inner


def _likeness(value: Any, shape: Shape) -> int:
    """How likely it is that this alternative was meant. A matching tag counts for most."""
    if not isinstance(value, dict):
        return 0
    members = [(shape.member(key), value[key]) for key in shape.properties if key in value]
    tags = [item for schema, item in members if any(item in s.choices for s in schema.shapes)]
    return len(members) + _MAX_LISTED * len(tags)


def _inner_faults(value: Any, shape: Shape, path: str, depth: int) -> Iterator[str]:
    if isinstance(value, list):
        for position, item in enumerate(value[:MAX_PARTS]):
            if not shape.item(position).fits(item):
                yield from _faults(item, shape.item(position), f"{path}[{position}]", depth)
                return
    elif isinstance(value, dict):
        prefix = f"{path}." if path else ""
        missing = (key for key in dict.fromkeys(shape.required) if key not in value)
        yield from (f"{named(prefix + key)} is required, but missing" for key in missing)
        for key, item in islice(value.items(), MAX_PARTS):
            if key not in shape.properties and shape.closed and not shape.is_map:
                known = _listing([*shape.properties]) or "none"
                yield f"{named(prefix + key)} is not a parameter (the parameters are: {known})"
            elif not shape.member(key).fits(item):
                yield from _faults(item, shape.member(key), prefix + key, depth)


def _listing(words: list[str]) -> str:
    text = ", ".join(words[:_MAX_LISTED])
    is_whole = len(words) <= _MAX_LISTED and len(text) <= _MAX_QUOTE
    return text if is_whole else f"{text[:_MAX_QUOTE]} and more"
