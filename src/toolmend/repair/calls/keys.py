"""Put the members of an object under the keys that its schema declares.

- An alias is renamed if it means exactly one property, and no other key claims that.
- The keys of one item, written beside the array that should hold it, move into it.
- One value under a singular key becomes the plural's only item, and the other way round.
- Cost: the undeclared keys times the declared ones.
"""

from collections import Counter

from toolmend.jsontext import spans
from toolmend.repair.calls.aliases import same_spelling, singulars
from toolmend.repair.calls.schema import Schema, Shape
from toolmend.repair.calls.toolbox import Tool

Members = dict[str, str]
_MAX_UNDECLARED = 64


def placed(members: Members, shape: Shape, tool: Tool) -> tuple[Members, list[str]]:
    """The members under their declared keys, and what was changed."""
    changes: list[str] = []
    for step in (_renamed, _nested, _renumbered):
        undeclared = [key for key in members if key not in shape.properties]
        if shape.is_map or not 0 < len(undeclared) <= _MAX_UNDECLARED:
            break
        members = step(members, undeclared, shape, tool, changes)
    return members, changes


def _renamed(
    members: Members, undeclared: list[str], shape: Shape, tool: Tool, changes: list[str]
) -> Members:
    meanings = {
        key: [declared for declared in shape.properties if tool.pairs(key, declared)]
        for key in undeclared
    }
    claims = Counter(declared for each in meanings.values() for declared in each)
    result = {}
    for key, item in members.items():
        meant = meanings.get(key, [])
        # A key that spells one property is not also an alias of another.
        meant = [declared for declared in meant if same_spelling(key, declared)] or meant
        target = meant[0] if len(meant) == 1 else None
        if not target or _is_flag(item, shape.member(target)):
            result[key] = item
        elif target not in members and claims[target] == 1:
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


def _is_flag(item: str, target: Schema) -> bool:
    """Whether it switches something on, as in `regex: true`, where the property takes a value."""
    return item in ("true", "false") and "boolean" not in target.types


def _nested(
    members: Members, undeclared: list[str], shape: Shape, tool: Tool, changes: list[str]
) -> Members:
    homes = []
    for home in _absent(members, shape):
        schema = shape.member(home)
        is_array = "array" in schema.types
        inner = (schema.item(0) if is_array else schema).properties
        if all(any(key == each or tool.pairs(key, each) for each in inner) for key in undeclared):
            homes.append((home, is_array))
    if len(homes) != 1:
        return members
    [(home, is_array)] = homes
    item = spans.join_members((key, members[key]) for key in undeclared)
    changes.append(f"moved {', '.join(undeclared)} into {home}")
    kept = {key: text for key, text in members.items() if key in shape.properties}
    return kept | {home: f"[{item}]" if is_array else item}


def _renumbered(
    members: Members, undeclared: list[str], shape: Shape, tool: Tool, changes: list[str]
) -> Members:
    absent = _absent(members, shape)
    moves = [
        (key, target, text)
        for key in undeclared
        for target in absent
        if (text := _as_number_of(target, key, members[key], shape.member(target), tool))
    ]
    if len(moves) != 1:
        return members
    [(key, target, text)] = moves
    changes.append(f"renamed {key} to {target}")
    return {each: item for each, item in members.items() if each != key} | {target: text}


def _as_number_of(target: str, key: str, item: str, schema: Schema, tool: Tool) -> str | None:
    """The value as `target` takes it, if one of the two keys is the other's plural."""
    if "array" in schema.types:
        # A list under a singular key is one thing, such as a command's words, and not several.
        is_one = item[0] != "[" and item[:2] != '"[' and item not in ("true", "false", "null")
        named = any(tool.pairs(key, one) for one in singulars(target))
        return f"[{item}]" if is_one and named else None
    if item[0] == "[" and any(tool.pairs(one, target) for one in singulars(key)):
        items = list(spans.elements(item))
        return items[0] if len(items) == 1 and not _is_flag(items[0], schema) else None
    return None


def _absent(members: Members, shape: Shape) -> list[str]:
    """The properties that stray keys may be meant for, where the call could not run otherwise."""
    keys = shape.properties if shape.closed else dict.fromkeys(shape.required)
    return [key for key in keys if key not in members]
