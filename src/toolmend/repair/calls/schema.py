"""A tool's JSON Schema, as something to validate against and to walk.

- A schema that does not compile, or is past a limit, is opaque: it accepts any object and drives
  no repair.
- Cost: compiled once per distinct schema, in a cache that is bounded by the schemas' bytes.
"""

from functools import cached_property
from itertools import islice, product
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from toolmend.repair.calls.document import JSON_TYPES, Document
from toolmend.wire import Json, dumps, loads

_MAX_SHAPES = 64
_MAX_BYTES = 1024 * 1024  # of one schema, and of all that are cached
_ENTRY_BYTES = 1024  # the least that a cached schema counts for

TYPE_NAMES = {dict: "object", list: "array", str: "string", float: "number", int: "integer"}
TYPE_NAMES |= {bool: "boolean", type(None): "null"}


class Schema:
    """One place in a tool's schema, where all of `nodes` apply."""

    def __init__(self, nodes: list[Any], places: "_Places | None", *, opaque: bool = False) -> None:
        self.opaque = opaque
        self._nodes, self._places = nodes, places
        self._keys = [places.document.key_of(n) for n in nodes if places and isinstance(n, dict)]
        self._forbidden = False in nodes
        self._members: dict[str | None, Schema] = {}

    def fits(self, value: object) -> bool:
        if self._forbidden or not self._places:
            return not self._forbidden
        return self._places.document.accepts(dict.fromkeys(self._keys, value))

    @cached_property
    def shapes(self) -> list["Shape"]:
        """The alternatives that a value may take, with `$ref` and `allOf` worked in."""
        return [Shape(self, parts) for parts in _all_of([*map(_alternatives, self._nodes)])]

    @cached_property
    def types(self) -> frozenset[str]:
        return frozenset().union(*(shape.types for shape in self.shapes))

    @cached_property
    def properties(self) -> frozenset[str]:
        return frozenset().union(*(shape.properties for shape in self.shapes))

    @cached_property
    def lists_keys(self) -> bool:
        """Whether it names the keys that it knows, so that any other would be ignored."""
        return bool(self.properties) and not any(shape.is_map for shape in self.shapes)

    def member(self, key: str) -> "Schema":
        """What may stand under `key`, in any alternative."""
        known = key if key in self.properties else None
        if known not in self._members:
            shapes = [each for each in self.shapes if key in each.properties]
            members = [shape.member(key) for shape in shapes or self.taking("object")]
            self._members[known] = _either(members)
        return self._members[known]

    def item(self, position: int) -> "Schema":
        return _either([shape.item(position) for shape in self.taking("array")])

    def child(self, nodes: list[Any]) -> "Schema":
        """The place where all of `nodes`, which are parts of the same document, apply."""
        return self._places.at(nodes) if nodes and self._places else ANYTHING

    def taking(self, kind: str) -> list["Shape"]:
        return [shape for shape in self.shapes if kind in shape.types]


class _Either(Schema):
    def __init__(self, schemas: list[Schema]) -> None:
        super().__init__([], None)
        self._schemas = schemas
        self.shapes = [*islice((shape for each in schemas for shape in each.shapes), _MAX_SHAPES)]

    def fits(self, value: object) -> bool:
        return any(schema.fits(value) for schema in self._schemas)


class _Places:
    """The places of one document that have been visited."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._known: dict[tuple[int, ...], Schema] = {}

    def at(self, nodes: list[Any]) -> Schema:
        key = tuple(map(id, nodes))
        if key not in self._known:
            self._known[key] = Schema(nodes, self)
        return self._known[key]


class Shape:
    """One alternative of a schema: parts that all apply."""

    def __init__(self, owner: Schema, parts: list[Json]) -> None:
        self._owner, self._parts = owner, parts
        self.types = JSON_TYPES
        self.choices: list[Any] = []
        for part in parts:
            if "type" in part:
                named = frozenset(part["type"])
                self.types &= named | {"integer"} if "number" in named else named
            if choices := part.get("enum", [part["const"]] if "const" in part else []):
                self.choices = choices
                self.types &= {TYPE_NAMES[type(choice)] for choice in choices}
        self.properties = {key: None for part in parts for key in part.get("properties", ())}
        self.required = [key for part in parts for key in part.get("required", ())]
        extras = self.given("additionalProperties") + self.given("unevaluatedProperties")
        self.closed = any(extra is False for extra in extras)
        # Where further keys are expressly allowed, as in a set of headers, they are data.
        self.is_map = bool((extras and not self.closed) or self.given("patternProperties"))
        self.defaults = self.given("default")

    def given(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self._parts if keyword in part]

    def fits(self, value: object) -> bool:
        return self._owner.child(self._parts).fits(value)

    def member(self, key: str) -> Schema:
        if key in self.properties:
            return self._owner.child([p[key] for p in self.given("properties") if key in p])
        extras = self.given("additionalProperties")
        return self._owner.child([extra for extra in extras if isinstance(extra, dict)])

    def item(self, position: int) -> Schema:
        fixed = [items[position] for items in self.given("prefixItems") if position < len(items)]
        return self._owner.child(fixed or self.given("items"))


ANYTHING = Schema([], None)
_OPAQUE = Schema([], None, opaque=True)


def _alternatives(node: Any) -> list[list[Json]]:
    """Each set of nodes that apply together. The document has no loop that this could follow."""
    if not isinstance(node, dict):
        return [[]] if node is not False else []
    factors = [[[node]], *map(_alternatives, [*node.get("allOf", ()), node.get("$ref", True)])]
    for choices in filter(None, (node.get("anyOf"), node.get("oneOf"))):
        factors.append([each for part in choices for each in _alternatives(part)])
    return _all_of(factors)


def _all_of(factors: list[list[list[Json]]]) -> list[list[Json]]:
    combinations = islice(product(*factors), _MAX_SHAPES)
    return [[part for parts in each for part in parts] for each in combinations]


def _either(schemas: list[Schema]) -> Schema:
    if len(schemas) == 1:
        return schemas[0]
    return ANYTHING if not schemas or ANYTHING in schemas else _Either(schemas)


def schema_for(parameters: object) -> Schema:
    if not isinstance(parameters, dict):
        return ANYTHING
    source = dumps(parameters)
    return _compiled(source)[0] if len(source) <= _MAX_BYTES else _OPAQUE


@cached(LRUCache(_MAX_BYTES, getsizeof=lambda entry: entry[1]), key=bytes, lock=Lock())
def _compiled(source: bytes) -> tuple[Schema, int]:
    size = max(len(source), _ENTRY_BYTES)
    try:
        document = Document(loads(source))
    except ValueError:
        return _OPAQUE, size
    return _Places(document).at([document.root]), size
