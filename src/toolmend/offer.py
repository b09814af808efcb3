"""What a client allowed in one request. The request side and the reply side both ask here.

- `tools` holds only those that `tool_choice` leaves, under the client's own names.
- A name that an upstream would refuse gets a safe one on the way out, and `own_name` is the one
  way back.
- Cost: one pass over the tools' names. The history is read only when something asks about it.
"""

import re
from collections.abc import Mapping
from functools import cached_property

from toolmend.wire import NO_HINTS, Hints, Json, short_hash

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_HASH_LENGTH = 8


class Offer:
    def __init__(
        self, request: Json, hints: Hints = NO_HINTS, renamed: Mapping[str, str] | None = None
    ) -> None:
        self.request, self.hints = request, hints
        self.model: str = request.get("model") or ""
        self.messages: list[Json] = request.get("messages") or []
        self.renamed = dict(renamed or ())  # each name that the upstream got, and the client's own
        self.declared = _by_name(request.get("tools"))  # whether they are allowed now or not
        mode, chosen = _read_choice(request.get("tool_choice"))
        self.tools = self.declared
        if chosen is not None:
            self.tools = {name: each for name, each in self.declared.items() if name in chosen}
        self.forces_call = mode == "required" and bool(request.get("tools"))

    @property
    def wants_json(self) -> bool:
        """Whether the answer itself is to be JSON, which must not be mistaken for a call."""
        wanted = self.request.get("response_format")
        return isinstance(wanted, dict) and wanted.get("type") in ("json_schema", "json_object")

    @property
    def allows_parallel_calls(self) -> bool:
        return self.request.get("parallel_tool_calls") is not False

    @cached_property
    def used_ids(self) -> list[str | None]:
        return [call.get("id") for each in self.messages for call in each.get("tool_calls") or ()]

    def sent_name(self, own: str, limit: int) -> str:
        """The name for an upstream that takes only short, plain ones."""
        safe = _UNSAFE.sub("_", own)
        safe = safe if safe[:1].isalpha() or safe[:1] == "_" else f"t{safe}"
        if safe == own and len(own) <= limit:
            return own
        # The end of a long name says what the tool does, and the hash keeps it unique.
        room = limit - _HASH_LENGTH - 1
        safe = safe if len(safe) <= room else safe[: room // 3] + safe[room // 3 - room :]
        sent = f"{safe}_{short_hash(own, _HASH_LENGTH)}"
        self.renamed[sent] = own
        return sent

    def own_name(self, written: str) -> str:
        return self.renamed.get(written, written)


def _by_name(tools: object) -> dict[str, Json]:
    functions = {}
    for tool in tools if isinstance(tools, list) else ():
        function = tool.get("function") if isinstance(tool, dict) else None
        if isinstance(function, dict) and isinstance(function.get("name"), str):
            functions[function["name"]] = function
    return functions


def _read_choice(choice: object) -> tuple[object, dict[str, Json] | None]:
    """The mode, and the only tools that may be called if that is not all of them."""
    if not isinstance(choice, dict):
        return choice, {} if choice == "none" else None
    if isinstance(allowed := choice.get("allowed_tools"), dict):
        return allowed.get("mode"), _by_name(allowed.get("tools"))
    return "required", _by_name([choice])
