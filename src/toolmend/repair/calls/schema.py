"""A tool's JSON Schema, as something to validate against and to walk.

- Sloppy spellings ("dict", "required": true, "nullable") are read as they were meant.
- Nothing is fetched, and patterns have a backtrack limit.
- A schema that still does not compile, or is past a limit, is opaque: it accepts any object and
  drives no repair.
- Cost: compiled once per distinct schema, in a bounded cache; parts compile when first used.
"""

import json
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import Any

import jsonschema_rs

from toolmend.jsontext.references import is_local, referent
from toolmend.wire import Json, dumps, loads

_MAX_DEPTH = 64
_MAX_SHAPES = 64
_MAX_EXPANSION = 10_000
_MAX_CACHED_BYTES = 64 * 1024
_ROOT = "#/$defs/tool"
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000)

_JSON_TYPES = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})
_TYPE_SPELLINGS = {name: name for name in _JSON_TYPES}
_TYPE_SPELLINGS |= {"dict": "object", "list": "array", "tuple": "array", "str": "string"}
_TYPE_SPELLINGS |= {"float": "number", "double": "number", "int": "integer", "bool": "boolean"}
_PYTHON_TYPES = {dict: "object", list: "array", str: "string", float: "number", int: "integer"}
_PYTHON_TYPES |= {bool: "boolean", type(None): "null"}

_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_COMBINERS = ("allOf", "anyOf", "oneOf")
_SUBSCHEMAS = {*_COMBINERS, "prefixItems", "items", "additionalProperties", "contains", "not"}
_SUBSCHEMAS |= {"if", "then", "else", "propertyNames", "unevaluatedProperties"}
_IGNORED = ("$id", "id", "$schema", "description", "title", "examples", "format", "nullable")


class Schema:
    """One place in a tool's schema."""

    def __init__(self, node: Any, root: "Schema | None" = None, *, opaque: bool = False) -> None:
        self.node = node
        self.opaque = opaque
        self._root: Schema = root or self
        self._children: dict[tuple[int, ...], Schema] = {}

    def fits(self, value: object) -> bool:
        try:
            return self._validator.is_valid(value)
        except UnicodeError:  # a lone surrogate, which the validator cannot take
            whole = json.dumps(value, ensure_ascii=False).encode(errors="replace")
            return self._validator.is_valid(loads(whole))

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        document = {"$defs": {"tool": self._root.node}, "allOf": [self.node]}
        return jsonschema_rs.Draft202012Validator(document, offline=True, pattern_options=_PATTERNS)

    @cached_property
    def shapes(self) -> list["Shape"]:
        """The alternatives that a value may take, with `$ref` and `allOf` worked in."""
        return [Shape(self, parts) for parts in self._alternatives(self.node, ())]

    @cached_property
    def types(self) -> frozenset[str]:
        return frozenset().union(*(shape.types for shape in self.shapes))

    @cached_property
    def properties(self) -> frozenset[str]:
        return frozenset().union(*(shape.properties for shape in self.shapes))

    def member(self, key: str) -> "Schema":
        """What may stand under `key`, in any alternative."""
        declaring = [shape for shape in self.shapes if key in shape.properties]
        return _either([shape.member(key) for shape in declaring or self._taking("object")])

    def item(self, position: int) -> "Schema":
        return _either([shape.item(position) for shape in self._taking("array")])

    def child(self, nodes: list[Any]) -> "Schema":
        """The place where all of `nodes`, which are parts of the root, apply."""
        if not nodes:
            return ANYTHING
        known, key = self._root._children, tuple(map(id, nodes))
        if key not in known:
            known[key] = Schema({"allOf": nodes}, self._root)
        return known[key]

    def _taking(self, kind: str) -> list["Shape"]:
        return [shape for shape in self.shapes if kind in shape.types]

    def _alternatives(self, node: Any, path: tuple[int, ...]) -> list[list[Json]]:
        if not isinstance(node, dict) or id(node) in path:
            return [[]] if node is not False else []
        path = (*path, id(node))
        required = [*node.get("allOf", ()), *_referent(node, self._root.node)]
        factors = [self._alternatives(part, path) for part in required]
        for choices in filter(None, (node.get("anyOf"), node.get("oneOf"))):
            factors.append([each for part in choices for each in self._alternatives(part, path)])
        combinations = islice(product(*factors), _MAX_SHAPES)
        return [[node, *(part for parts in each for part in parts)] for each in combinations]


class Shape:
    """One alternative of a schema: parts that all apply."""

    def __init__(self, owner: Schema, parts: list[Json]) -> None:
        self._owner, self._parts = owner, parts
        self.types = _JSON_TYPES
        self.choices: list[Any] = []
        for part in parts:
            if "type" in part:
                named = frozenset(part["type"])
                self.types &= named | {"integer"} if "number" in named else named
            if choices := part.get("enum", [part["const"]] if "const" in part else []):
                self.choices = choices
                self.types &= {_PYTHON_TYPES[type(choice)] for choice in choices}
        self.properties = {key: None for part in parts for key in part.get("properties", ())}
        self.required = [key for part in parts for key in part.get("required", ())]
        extras = self._given("additionalProperties") + self._given("unevaluatedProperties")
        self.closed = any(extra is False for extra in extras)
        # In a map, such as a set of headers, an undeclared key is data.
        self.is_map = any(isinstance(extra, dict) and extra for extra in extras)
        self.is_map |= bool(self._given("patternProperties"))
        self.defaults = self._given("default")

    def _given(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self._parts if keyword in part]

    def fits(self, value: object) -> bool:
        return self._owner.child(self._parts).fits(value)

    def member(self, key: str) -> Schema:
        if key in self.properties:
            return self._owner.child([p[key] for p in self._given("properties") if key in p])
        extras = self._given("additionalProperties")
        return self._owner.child([extra for extra in extras if isinstance(extra, dict)])

    def item(self, position: int) -> Schema:
        fixed = [items[position] for items in self._given("prefixItems") if position < len(items)]
        return self._owner.child(fixed or self._given("items"))


ANYTHING = Schema(True)
_OPAQUE = Schema(True, opaque=True)


def _either(schemas: list[Schema]) -> Schema:
    if len(schemas) == 1:
        return schemas[0]
    if not schemas or ANYTHING in schemas:
        return ANYTHING
    return Schema({"anyOf": [schema.node for schema in schemas]}, schemas[0]._root)


def schema_for(parameters: object) -> Schema:
    if not isinstance(parameters, dict):
        return ANYTHING
    source = dumps(parameters)
    return _compile(source) if len(source) <= _MAX_CACHED_BYTES else _compile_large(source)


def _build(source: bytes) -> Schema:
    nodes: list[Json] = []
    try:
        schema = Schema(_tidy(loads(source), 0, nodes))
        sizes: dict[int, int] = {}
        if any(_expansion(node, schema.node, sizes) > _MAX_EXPANSION for node in nodes):
            return _OPAQUE
        schema.fits({})
    except (ValueError, TypeError, LookupError, RecursionError, jsonschema_rs.ReferencingError):
        return _OPAQUE
    return schema


_compile = lru_cache(maxsize=512)(_build)
_compile_large = lru_cache(maxsize=4)(_build)


def _referent(node: Json, root: Any) -> list[Any]:
    """What the node's `$ref` points to, if it has one."""
    return [referent(node["$ref"], {"$defs": {"tool": root}})] if "$ref" in node else []


def _expansion(node: Any, root: Any, sizes: dict[int, int]) -> int:
    """How many schemas apply to one value. A few references can make that astronomical."""
    if not isinstance(node, dict):
        return 1
    if id(node) not in sizes:
        sizes[id(node)] = _MAX_EXPANSION  # met again on the way down, it refers to itself
        parts = [part for keyword in _COMBINERS for part in node.get(keyword, ())]
        parts += [node[keyword] for keyword in ("not", "if", "then", "else") if keyword in node]
        parts += _referent(node, root)
        sizes[id(node)] = 1 + sum(_expansion(part, root, sizes) for part in parts)
    return sizes[id(node)]


def _tidy(node: Any, depth: int, nodes: list[Json]) -> Any:
    """The schema in the 2020-12 draft, with its references made to start at `_ROOT`."""
    if depth > _MAX_DEPTH:
        raise ValueError("the schema is nested too deeply")
    if isinstance(node, list):
        return [_tidy(each, depth + 1, nodes) for each in node]
    if not isinstance(node, dict):
        return node
    tidy = {key: value for key, value in node.items() if _applies(key, value)}
    for key, value in tidy.items():
        if key in _SUBSCHEMAS:
            tidy[key] = _tidy(value, depth + 1, nodes)
        elif key in _SCHEMA_MAPS:
            tidy[key] = {k: _tidy(v, depth + 1, nodes) for k, v in dict(value or {}).items()}
    _respell(tidy, nullable=node.get("nullable") is True)
    nodes.append(tidy)
    return tidy


def _applies(keyword: str, value: object) -> bool:
    """One keyword that cannot be used must not cost the whole schema."""
    if keyword == "pattern":
        try:
            jsonschema_rs.Draft202012Validator({keyword: value}, pattern_options=_PATTERNS)
        except ValueError:
            return False
    return keyword not in _IGNORED and (value is not None or keyword in ("const", "default"))


def _respell(node: Json, *, nullable: bool) -> None:
    named = node.pop("type", [])
    types = [
        _TYPE_SPELLINGS.get(str(t).lower()) for t in (named if isinstance(named, list) else [named])
    ]
    if types and None not in types:
        node["type"] = list(dict.fromkeys([*types, "null"] if nullable else types))
    if not isinstance(node.get("required", []), list):
        del node["required"]
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    if "$ref" in node:
        reference = str(node["$ref"])
        node["$ref"] = _ROOT + reference[1:] if is_local(reference) else reference
