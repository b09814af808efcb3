"""Recent requests, kept as encoded bytes so that the bound is exact. It holds no prompt or key."""

from collections import deque
from itertools import islice

from toolmend.observe.record import Shown
from toolmend.wire import Json, Repair, dumps, loads

MAX_BYTES = 4 * 1024 * 1024
MAX_ENTRIES = 1000
_MAX_ENTRY_BYTES = MAX_BYTES // 4
_SUMMARY = ("time", "model", "api", "outcome", "seconds", "status", "repairs")

Summary = tuple[float, str, str, str, float, int, list[Repair]]


class Ring:
    def __init__(self) -> None:
        self._entries: deque[tuple[bytes, bytes, bytes]] = deque()
        self._first_id = 1
        self._size = 0

    def add(
        self, summary: Summary, wrote: list[Shown], got: list[Shown] | None, record: bytes | None
    ) -> None:
        head, sides, record = dumps(summary), dumps((wrote, got)), record or b""
        if len(head) + len(sides) + len(record) > _MAX_ENTRY_BYTES:
            head, record = dumps((*summary[:-1], summary[-1][:64])), b""
            sides = sides if len(sides) < _MAX_ENTRY_BYTES else b"[null,null]"
        self._entries.append((head, sides, record))
        self._size += len(head) + len(sides) + len(record)
        while self._size > MAX_BYTES or len(self._entries) > MAX_ENTRIES:
            head, sides, record = self._entries.popleft()
            self._size -= len(head) + len(sides) + len(record)
            self._first_id += 1

    def since(self, last_seen: int) -> Json:
        skipped = min(max(last_seen + 1 - self._first_id, 0), len(self._entries))
        entries = enumerate(islice(self._entries, skipped, None), self._first_id + skipped)
        requests = [_summary(number, entry[0]) for number, entry in entries]
        last = self._first_id + len(self._entries) - 1
        return {"first": self._first_id, "last": last, "requests": requests}

    def detail(self, number: int) -> Json | None:
        if not (entry := self._entry(number)):
            return None
        wrote, got = loads(entry[1])
        sides = {"wrote": wrote, "got": wrote if got is None else got, "has_record": bool(entry[2])}
        return _summary(number, entry[0]) | sides

    def record(self, number: int) -> bytes | None:
        entry = self._entry(number)
        return entry[2] if entry else None

    def _entry(self, number: int) -> tuple[bytes, bytes, bytes] | None:
        position = number - self._first_id
        return self._entries[position] if 0 <= position < len(self._entries) else None


def _summary(number: int, head: bytes) -> Json:
    return {"id": number, **dict(zip(_SUMMARY, loads(head), strict=True))}
