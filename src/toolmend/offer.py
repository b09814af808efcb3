"""What a client allowed in one request. The request side and the reply side both ask here.

- `tools` holds only those that `tool_choice` leaves, under the client's own names.
- A name that an upstream would refuse gets a safe one on the way out, and `own_name` is the one
  way back.
- Cost: one pass over the tools' names. The history is read only when something asks about it.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import cast

from toolmend.wire import NO_HINTS, Definition, Hints, Json, Message, Request, short_hash, text_of

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_HASH_LENGTH = 8
_TOOL_SEARCH = "ToolSearch"
_DEFERRED = re.compile(r"deferred tools are [^\n]{0,400}:\n((?:[\w.-]{1,256}+(?:\n|\Z))++)")


class Offer:
    def __init__(
        self,
        request: Request | Json,
        hints: Hints = NO_HINTS,
        renamed: Mapping[str, str] | None = None,
        unloaded: list[str] | None = None,
    ) -> None:
        """A record has no prompt, so it gives `renamed` and `unloaded` as they were found."""
        self.request, self.hints = cast(Request, request), hints
        self.model: str = request.get("model") or ""
        self.messages: list[Message] = request.get("messages") or []
        self.renamed = dict(renamed or ())  # each name that the upstream got, and the client's own
        self.declared = _by_name(request.get("tools"))  # whether they are allowed now or not
        self.unloaded = unloaded or []  # tools that the client will run, but has only named
        if _TOOL_SEARCH in self.declared:
            self.unloaded += [n for n in _deferred(self.messages) if n not in self.declared]
            self.declared |= {name: {"name": name} for name in self.unloaded}
        self.misquoted: list[str] = []  # old text that was found to differ from the file shown
        self.discussed: set[str] = set()  # markup that may rework some of the user's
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

    @property
    def search_tool(self) -> str | None:
        """The tool with which the model can load others."""
        return next((name for name in (_TOOL_SEARCH, "tool_search") if name in self.tools), None)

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


def _by_name(tools: object) -> dict[str, Definition]:
    functions: dict[str, Definition] = {}
    for tool in tools if isinstance(tools, list) else ():
        function = tool.get("function") if isinstance(tool, dict) else None
        if isinstance(function, dict) and isinstance(function.get("name"), str):
            functions[function["name"]] = cast(Definition, function)
    return functions


def _deferred(messages: list[Message]) -> list[str]:
    """The tools that Claude Code lists in its prompt in place of offering them."""
    texts = (text_of(m.get("content")) for m in messages if m.get("role") in ("system", "user"))
    lists = (each for text in texts if _TOOL_SEARCH in text for each in _DEFERRED.findall(text))
    return [name for each in lists for name in each.split()]


def _read_choice(choice: object) -> tuple[object, dict[str, Definition] | None]:
    """The mode, and the only tools that may be called if that is not all of them."""
    if not isinstance(choice, dict):
        return choice, {} if choice == "none" else None
    if isinstance(allowed := choice.get("allowed_tools"), dict):
        return allowed.get("mode"), _by_name(allowed.get("tools"))
    return "required", _by_name([choice])
