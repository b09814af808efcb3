"""Replies that a later request may name, by `previous_response_id` or an `item_reference`.

- Items form a tree in memory, so turns that begin alike share their beginning, however they came.
- An item is used whenever one after it is, so the oldest is always the end of a conversation.
- Each owner, which is a provider and the key that it was sent, sees only its own.
- Cost: one encoding of each item for a reply that is kept, and one decoding for each that is named.
"""

from collections import OrderedDict
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from toolmend.settings.config import MEGABYTE
from toolmend.wire import ApiError, Json, dumps, loads

MAX_BYTES, MAX_ITEMS = 128 * MEGABYTE, 100_000
_MAX_ID = 256
_REFERENCE_FIELDS = frozenset({"id", "type"})
_REWRITTEN = ("message", "reasoning", "function_call", "custom_tool_call", "tool_search_call")
Owner = tuple[str, str]


class Keeper(Enum):
    """Who keeps a conversation's replies."""

    GATEWAY = auto()
    UPSTREAM = auto()  # but for those that repair has changed, of which it has the wrong form


class Recalled(NamedTuple):
    body: Json  # with the items in place of their names
    previous: object  # the response that the client named
    keeper: Keeper
    keep: Callable[[Json], None] | None  # takes the response, unless the client forbade that


class _Node:
    """An item. A root holds the upstream's own response that its conversation goes on from."""

    __slots__ = ("data", "parent")

    def __init__(self, parent: "_Node | Owner", data: bytes) -> None:
        self.parent, self.data = parent, data


class Store:
    def __init__(
        self, max_request: int, max_bytes: int = MAX_BYTES, max_items: int = MAX_ITEMS
    ) -> None:
        self._max_request, self._max_bytes, self._max_items = max_request, max_bytes, max_items
        self._children: dict[tuple[_Node | Owner, bytes], _Node] = {}
        self._by_age: OrderedDict[_Node, None] = OrderedDict()
        self._named: OrderedDict[tuple[Owner, str, str], _Node] = OrderedDict()
        self._bytes = 0

    def recall(self, body: Json, owner: Owner, keeper: Keeper) -> Recalled:
        """Raises the API's own error for a name that nobody can know."""
        previous, items = body.get("previous_response_id"), body.get("input")
        has_short = type(items) is list and any(
            type(i) is dict and len(i) < 3 and "id" in i for i in items
        )
        if previous or has_short:
            body = self._expanded(body, owner, keeper)
        keep = None if body.get("store") is False else partial(self._keep, owner, body)
        return Recalled(body, previous, keeper, keep)

    def _expanded(self, body: Json, owner: Owner, keeper: Keeper) -> Json:
        body, previous = body.copy(), body.get("previous_response_id")
        entries: list[object] = []
        if node := self._find(owner, "response", previous):
            root, *nodes = _path(node)
            self._named.move_to_end((owner, "response", str(previous)))
            entries += nodes
            del body["previous_response_id"]
            if upstreams := loads(root.data):
                body["previous_response_id"] = upstreams
        elif previous and keeper is Keeper.GATEWAY:
            message = f"Previous response with id '{str(previous)[:_MAX_ID]}' not found."
            code, param = "previous_response_not_found", "previous_response_id"
            raise ApiError(400, message, code=code, param=param)
        given = _items(body)
        for item in given:
            node = self._referent(item, owner, keeper) if _is_reference(item) else None
            entries.append(node or item)
        if sum(len(each.data) for each in entries if isinstance(each, _Node)) > self._max_request:
            raise ApiError(413, "The stored items that this names are over server.max_request_mb.")
        if entries != given and isinstance(body.get("input") or [], str | list):
            items = (_replayed(e, keeper) if isinstance(e, _Node) else [e] for e in entries)
            body["input"] = [item for each in items for item in each]
        return body

    def _referent(self, reference: Json, owner: Owner, keeper: Keeper) -> _Node | None:
        node = self._find(owner, "item", reference["id"])
        if not node and keeper is Keeper.GATEWAY:
            message = f"Item with id '{str(reference['id'])[:_MAX_ID]}' not found."
            raise ApiError(404, message, param="input")
        return node

    def _find(self, owner: Owner, kind: str, name: object) -> _Node | None:
        node = self._named.get((owner, kind, name)) if isinstance(name, str) else None
        return node if node in self._by_age else None

    def _keep(self, owner: Owner, body: Json, response: Json) -> None:
        node = self._child(owner, dumps(body.get("previous_response_id")))
        for item in _items(body):
            node = self._child(node, dumps(item))
        for item in response["output"]:
            node = self._child(node, dumps(item))
            self._name(owner, "item", item.get("id"), node)
        self._name(owner, "response", response["id"], node)
        for each in reversed(_path(node)):
            self._by_age[each] = None
            self._by_age.move_to_end(each)
        while self._bytes > self._max_bytes or len(self._by_age) > self._max_items:
            oldest, _ = self._by_age.popitem(last=False)
            del self._children[oldest.parent, oldest.data]
            self._bytes -= len(oldest.data)
            oldest.parent, oldest.data = ("", ""), b""  # A name may still point to it.

    def _child(self, parent: _Node | Owner, data: bytes) -> _Node:
        if not (node := self._children.get((parent, data))):
            node = self._children[parent, data] = _Node(parent, data)
            self._bytes += len(data)
        return node

    def _name(self, owner: Owner, kind: str, name: object, node: _Node) -> None:
        if isinstance(name, str) and len(name) <= _MAX_ID:
            self._named[owner, kind, name] = node
            self._named.move_to_end((owner, kind, name))
            if len(self._named) > self._max_items:
                self._named.popitem(last=False)


def _path(last: _Node) -> list[_Node]:
    """The root, and then each item up to this one."""
    path = [last]
    while isinstance(parent := path[-1].parent, _Node):
        path.append(parent)
    return path[::-1]


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    return given if isinstance(given, list) else []


def _is_reference(item: object) -> bool:
    return (
        isinstance(item, dict)
        and "id" in item
        and _REFERENCE_FIELDS.issuperset(item)
        and item.get("type") in (None, "item_reference")
    )


def _replayed(node: _Node, keeper: Keeper) -> list[object]:
    """An upstream that stores would take an id for its own form of the item, from before repair."""
    item = loads(node.data)
    if keeper is Keeper.UPSTREAM and isinstance(item, dict) and item.get("type") in _REWRITTEN:
        item.pop("id", None)
        if item["type"] == "reasoning" and not (
            item.get("encrypted_content") or item.get("content")
        ):
            return []
    return [item]
