"""A tool's whole JSON Schema, tidied and compiled once for all of its parts.

- Sloppy spellings ("dict", "required": true, "nullable") are read as they were meant.
- Nothing is fetched, and patterns have a backtrack limit.
- Cost: time and memory are linear in the schema. References may not multiply it past a limit.
"""

import json
from typing import Any

import jsonschema_rs

from toolmend.jsontext.references import referent
from toolmend.wire import Json, loads

_MAX_DEPTH = 64
_MAX_EXPANSION = 10_000
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000)

JSON_TYPES = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})
_TYPE_SPELLINGS = {name: name for name in JSON_TYPES}
_TYPE_SPELLINGS |= {"dict": "object", "list": "array", "tuple": "array", "str": "string"}
_TYPE_SPELLINGS |= {"float": "number", "double": "number", "int": "integer", "bool": "boolean"}

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")
_COMBINERS = ("allOf", "anyOf", "oneOf")
_SUBSCHEMAS = {*_COMBINERS, "prefixItems", "items", "additionalProperties", "contains", "not"}
_SUBSCHEMAS |= {"if", "then", "else", "propertyNames", "unevaluatedProperties", "unevaluatedItems"}
_IGNORED = {"$id", "id", "$schema", "description", "title", "examples", "format", "nullable"}
_IGNORED |= {"$defs", "definitions"}  # A definition is read when something refers to it.


class Document:
    """Raises ValueError if the schema cannot be used. In its nodes, `$ref` holds the node meant."""

    def __init__(self, written: Json) -> None:
        self._nodes: list[Json] = []
        self._tidied: dict[int, Json] = {}
        try:
            self.root = self._tidy(written, 0)
            for node in self._nodes:  # The list grows as references reach further nodes.
                if "$ref" in node:
                    node["$ref"] = self._tidy(referent(node["$ref"], written), 0)
            sizes: dict[int, int] = {}
            if any(_expansion(node, sizes) > _MAX_EXPANSION for node in self._nodes):
                raise ValueError("its references multiply")
            # Each node is a property of one object, so one validator can check any of them.
            self._keys = {id(node): str(number) for number, node in enumerate(self._nodes)}
            self._validator = jsonschema_rs.Draft202012Validator(
                {"properties": {self._keys[id(node)]: self._linked(node) for node in self._nodes}},
                offline=True,
                pattern_options=_PATTERNS,
            )
        except (TypeError, LookupError, RecursionError, jsonschema_rs.ReferencingError) as error:
            raise ValueError("the schema cannot be read") from error
        del self._tidied

    def key_of(self, node: Json) -> str:
        return self._keys[id(node)]

    def accepts(self, values: Json) -> bool:
        """Whether each value fits the node whose key it stands under."""
        try:
            return self._validator.is_valid(values)
        except UnicodeError:  # The validator cannot take a lone surrogate.
            whole = json.dumps(values, ensure_ascii=False).encode(errors="replace")
            return self._validator.is_valid(loads(whole))

    def _tidy(self, node: Any, depth: int) -> Any:
        """The schema in the 2020-12 draft."""
        if depth > _MAX_DEPTH:
            raise ValueError("the schema is nested too deeply")
        if isinstance(node, list):
            return [self._tidy(each, depth + 1) for each in node]
        if isinstance(node, bool):
            return node
        if not isinstance(node, dict):
            raise ValueError("a part of it is no schema")
        if id(node) not in self._tidied:
            tidy = {key: value for key, value in node.items() if _applies(key, value)}
            for key, value in tidy.items():
                if key in _SUBSCHEMAS:
                    tidy[key] = self._tidy(value, depth + 1)
                elif key in _SCHEMA_MAPS:
                    tidy[key] = {k: self._tidy(v, depth + 1) for k, v in dict(value or {}).items()}
            _respell(tidy, nullable=node.get("nullable") is True)
            self._tidied[id(node)] = tidy
            self._nodes.append(tidy)
        return self._tidied[id(node)]

    def _linked(self, node: Json) -> Json:
        """The node with a reference in place of each schema inside it."""
        linked = node.copy()
        for key, value in node.items():
            if key in _SUBSCHEMAS:
                linked[key] = self._link(value)
            elif key in _SCHEMA_MAPS:
                linked[key] = {name: self._link(each) for name, each in value.items()}
        if "$ref" in node:
            linked["allOf"] = [*linked.get("allOf", ()), self._link(linked.pop("$ref"))]
        return linked

    def _link(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._link(each) for each in node]
        if isinstance(node, bool) or node.keys() <= {"type"}:
            return node
        return {"$ref": f"#/properties/{self.key_of(node)}"}


def _expansion(node: Any, sizes: dict[int, int]) -> int:
    """How many schemas apply to one value. A few references can make that astronomical."""
    if not isinstance(node, dict):
        return 1
    if id(node) not in sizes:
        sizes[id(node)] = _MAX_EXPANSION  # A node that is met again below refers to itself.
        parts = [part for keyword in _COMBINERS for part in node.get(keyword, ())]
        parts += [node[key] for key in ("not", "if", "then", "else", "$ref") if key in node]
        sizes[id(node)] = 1 + sum(_expansion(part, sizes) for part in parts)
    return sizes[id(node)]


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
