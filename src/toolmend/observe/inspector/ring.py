"""Finished requests, the oldest of which make room for the newest. It holds no prompt or key.

- Everything is kept encoded, so the bound is exact.
- An agent sends the same tools with every request, so equal lists are stored once.
- Cost: comparing the tools with the lists of that length.
"""

from collections import deque
from collections.abc import Iterator

import msgspec


class _Tools(msgspec.Struct, gc=False, eq=False):
    data: bytes
    users: int = 0


class Kept(msgspec.Struct, gc=False):
    serial: int  # its place among all the requests that have finished
    number: int  # its visit's
    row: bytes  # empty if `record` is in the plain form, which holds the row too
    record: bytes  # without its tools; empty if there was no turn, or it is too large
    tools: _Tools | None = None


class Ring:
    def __init__(self, max_entries: int, max_bytes: int) -> None:
        self.dropped = 0
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._entries: deque[Kept] = deque()
        self._tools: dict[int, list[_Tools]] = {}  # by length, which is quicker than a hash
        self._size = 0

    def __iter__(self) -> Iterator[Kept]:
        return iter(self._entries)

    def fits(self, record: bytes, tools: bytes) -> bool:
        """One request must not push out most of the others."""
        return len(record) + len(tools) <= self._max_bytes // 4

    def add(self, serial: int, number: int, row: bytes, record: bytes, tools: bytes) -> None:
        kept = Kept(serial, number, row, record, self._share(tools) if tools else None)
        self._entries.append(kept)
        self._size += len(kept.row) + len(kept.record)
        while self._size > self._max_bytes or len(self._entries) > self._max_entries:
            self._drop(self._entries.popleft())

    def _share(self, data: bytes) -> _Tools:
        alike = self._tools.setdefault(len(data), [])
        for tools in alike:
            if tools.data == data:
                break
        else:
            alike.append(tools := _Tools(data))
            self._size += len(data)
        tools.users += 1
        return tools

    def _drop(self, kept: Kept) -> None:
        self.dropped += 1
        self._size -= len(kept.row) + len(kept.record)
        if tools := kept.tools:
            tools.users -= 1
            if not tools.users:
                length = len(tools.data)
                self._size -= length
                self._tools[length].remove(tools)
                if not self._tools[length]:
                    del self._tools[length]
