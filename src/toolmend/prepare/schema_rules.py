"""Rewrite a tool's schema for an upstream that refuses part of JSON Schema. One function a rule.

Cost: one pass over each distinct schema, in a cache bounded by bytes. A schema that is too deep, or
that references would make too large, is sent as it came.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from toolmend.jsontext.references import is_local, referent
from toolmend.settings.profiles import Profile
from toolmend.wire import Json, dumps, loads

OPEN_KEYWORDS = ("format", "pattern")  # a server may take some of their values, and not others
_MAX_DEPTH = 64
_MAX_NODES = 20_000
_CACHED_BYTES = 4 * 1024 * 1024
_ENTRY_BYTES = 256
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_COMBINERS = ("anyOf", "oneOf", "allOf")
_CHILDREN = (*_COMBINERS, "items", "prefixItems", "additionalProperties", "not")
_TYPE_HINTS = {"properties": "object", "items": "array", "minimum": "number", "maximum": "number"}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}


class Rules(NamedTuple):
    names: frozenset[str]
    dropped: frozenset[str]  # keywords
    refused: frozenset[tuple[str, str]]  # keywords that are dropped only with this value


def rules_of(profile: Profile) -> Rules | None:
    refused = ((key, each) for key in OPEN_KEYWORDS for each in profile.refused_values.get(key, ()))
    rules = Rules(
        frozenset(profile.schema_rules), frozenset(profile.drop_schema_keywords), frozenset(refused)
    )
    return rules if any(rules) else None


def adapted(parameters: object, rules: Rules) -> Any:
    source = dumps(parameters or {"type": "object", "properties": {}})
    return _sized(source, rules)[0]


@cached(LRUCache(_CACHED_BYTES, getsizeof=lambda entry: entry[1]), lock=Lock())
def _sized(source: bytes, rules: Rules) -> tuple[Any, int]:
    schema = _rewrite(source, rules)
    return schema, _ENTRY_BYTES + len(source) + len(dumps(schema))


def _rewrite(source: bytes, rules: Rules) -> Any:
    root = loads(source)
    try:
        schema = _Walk(root, rules).node(root, ())
        return _object_root(schema) if "object_root" in rules.names else schema
    except (OverflowError, AttributeError, TypeError, LookupError, ValueError):
        return loads(source)


class _Walk:
    def __init__(self, root: Json, rules: Rules) -> None:
        self.root, self.count = root, 0
        self.dropped, self.refused = rules.dropped, rules.refused
        self.inlines = "inline_refs" in rules.names
        self.rules = [rule for name, rule in _RULES.items() if name in rules.names]

    def node(self, node: Any, path: tuple[str, ...]) -> Any:
        self.count += 1
        if self.count > _MAX_NODES or len(path) > _MAX_DEPTH:
            raise OverflowError
        if isinstance(node, list):
            return [self.node(each, (*path, "")) for each in node]
        if not isinstance(node, dict):
            return node
        if self.inlines and is_local(node.get("$ref")):
            return self.inlined(node, path)
        out = {}
        for key, value in node.items():
            if key in self.dropped or (self.inlines and key in _MAPS[2:]):
                continue
            if isinstance(value, str) and (key, value) in self.refused:
                continue
            if key in _MAPS:
                value = {name: self.node(each, (*path, "")) for name, each in value.items()}
            out[key] = self.node(value, (*path, "")) if key in _CHILDREN else value
        for rule in self.rules:
            rule(out)
        return out

    def inlined(self, node: Json, path: tuple[str, ...]) -> Any:
        reference = node["$ref"]
        target = referent(reference, self.root)
        target = {} if target is True else target
        if reference in path:
            target = {"type": target.get("type", "object")}  # recursion stops at one level
        beside = {key: value for key, value in node.items() if key != "$ref"}
        return self.node(target | beside, (*path, reference))


def _object_root(schema: Json) -> Json:
    """One object in place of alternatives: every property, required only if all require it."""
    root = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "enum", "not")}
    properties, required = dict(root.get("properties", {})), list(root.get("required", []))
    for keyword in _COMBINERS:
        branches = [
            referent(each["$ref"], schema) if "$ref" in each else each
            for each in schema.get(keyword, [])
        ]
        for branch in branches:
            if branch is schema:
                raise ValueError("the schema is one of its own alternatives")
            for name, member in branch.get("properties", {}).items():
                known = properties.get(name, member)
                properties[name] = member if known == member else {"anyOf": [known, member]}
        needed = [branch.get("required", []) for branch in branches]
        holds = any if keyword == "allOf" else all
        required += [name for name in properties if needed and holds(name in n for n in needed)]
    root |= {"type": "object", "properties": properties}
    return root | {"required": list(dict.fromkeys(required))} if required else root


def _array_items(node: Json) -> None:
    if "array" in node.get("type", ()):
        node.setdefault("items", {})


def _declared_required(node: Json) -> None:
    if "required" in node:
        named = node["required"] if isinstance(node["required"], list) else []
        node["required"] = [name for name in named if name in node.get("properties", ())]


def _const_as_enum(node: Json) -> None:
    if "const" in node:
        node["enum"] = [node.pop("const")]


def _explicit_types(node: Json) -> None:
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if "anyOf" in node and "type" in node:
        kind = node.pop("type")
        node["anyOf"] = [{"type": kind, **branch} for branch in node["anyOf"]]
    for member in node.get("properties", {}).values():
        if isinstance(member, dict) and not member.keys() & {"type", "$ref", *_COMBINERS}:
            hinted = (kind for key, kind in _TYPE_HINTS.items() if key in member)
            sample = (member.get("enum") or [member.get("const", member.get("default"))])[0]
            member["type"] = next(hinted, _TYPES.get(type(sample), "string"))
    if node.get("type") == "object":
        node.setdefault("required", [])


def _no_booleans(node: Json) -> None:
    """`true` allows anything, as `{}` does. What `false` forbids is left unmentioned."""
    for key in node.keys() & {*_MAPS, *_COMBINERS, "items", "prefixItems"}:
        value = node[key]
        if key in _MAPS:
            node[key] = {k: {} if v is True else v for k, v in value.items() if v is not False}
        elif isinstance(value, list):
            node[key] = [{} if each is True else each for each in value if each is not False]
        elif isinstance(value, bool):
            node[key] = {}


def _no_null_defaults(node: Json) -> None:
    if node.get("default", True) is None:
        del node["default"]


def _anchored_patterns(node: Json) -> None:
    """Any other is dropped, since anchoring it would change its meaning."""
    pattern = node.get("pattern")
    if isinstance(pattern, str) and not (pattern.startswith("^") and pattern.endswith("$")):
        del node["pattern"]


def _portable_patterns(node: Json) -> None:
    """A grammar compiler takes few patterns."""
    _anchored_patterns(node)
    pattern = node.get("pattern")
    if isinstance(pattern, str) and (
        "(?" in pattern or any(f"\\{c}" in pattern for c in "sSwWdDb")
    ):
        del node["pattern"]


def _nullable_optionals(node: Json) -> None:
    """The host checks the model's output. Argument repair takes these nulls out again."""
    for name, member in node.get("properties", {}).items():
        if name not in node.get("required", ()):
            node["properties"][name] = {"anyOf": [member, {"type": "null"}]}


_RULES: dict[str, Callable[[Json], None]] = {
    "no_booleans": _no_booleans,
    "no_null_defaults": _no_null_defaults,
    "const_as_enum": _const_as_enum,
    "array_items": _array_items,
    "declared_required": _declared_required,
    "explicit_types": _explicit_types,
    "anchored_patterns": _anchored_patterns,
    "portable_patterns": _portable_patterns,
    "nullable_optionals": _nullable_optionals,
}
