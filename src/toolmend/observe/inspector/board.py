"""What the page is told: the running requests, the finished ones, and each one's record.

- An id begins with a word that is new at each start, so none can name another run's request.
- Refusals have a ring of their own, so a client without the key cannot push out anything else.
- A running request is read only when the page asks.
"""

import os
from datetime import UTC, datetime
from itertools import chain
from time import perf_counter, time

import msgspec

from toolmend.observe.inspector.plain import Plain, plain_of
from toolmend.observe.inspector.ring import Kept, Ring
from toolmend.observe.inspector.rows import Row
from toolmend.observe.inspector.tally import Tally
from toolmend.observe.outcomes import REFUSED, RUNNING
from toolmend.observe.record import Record
from toolmend.observe.recording import record_of
from toolmend.observe.visit import Visit
from toolmend.settings.config import Config
from toolmend.turn.report import Report
from toolmend.wire import Json, dumps, loads

MAX_REQUESTS, MAX_BYTES = 1000, 3 * 1024 * 1024
MAX_REFUSALS, _MAX_REFUSED_BYTES = 100, 256 * 1024
_MAX_PATH = 200


class Board:
    def __init__(self, config: Config) -> None:
        self.run = os.urandom(4).hex()
        self.running: dict[int, Visit] = {}
        self.tally = Tally()
        self._config, self._finished = config, 0
        self._requests = Ring(MAX_REQUESTS, MAX_BYTES)
        self._refusals = Ring(MAX_REFUSALS, _MAX_REFUSED_BYTES)

    def row(self, visit: Visit, outcome: str, record: Record | None) -> Row:
        seconds, route = perf_counter() - visit.began, f"{visit.method} {visit.path[:_MAX_PATH]}"
        row = Row(
            self._id(visit),
            time() - seconds,
            seconds,
            visit.api,
            route,
            visit.provider,
            visit.model,
            outcome,
        )
        if record:
            record.api, row.error = visit.api, record.error
            row.summarise(record)
        return row

    def keep(self, visit: Visit, row: Row, record: Record | None, tools: object) -> None:
        ring = self._refusals if row.outcome == REFUSED else self._requests
        data, listed = dumps(record) if record else b"", dumps(tools) if tools else b""
        if not ring.fits(data, listed):
            data = listed = b""
        self._finished += 1
        ring.add(self._finished, visit.number, dumps(row), data, listed)

    def keep_if_plain(self, visit: Visit, report: Report) -> bool:
        seconds = perf_counter() - visit.began
        if not (plain := plain_of(visit, report, self._config, time(), seconds)):
            return False
        tools = report.offer.request.get("tools")
        data, listed = dumps(plain), dumps(tools) if tools else b""
        if not self._requests.fits(data, listed):
            return False
        self._finished += 1
        self._requests.add(self._finished, visit.number, b"", data, listed)
        return True

    def listing(self, run: str, after: int) -> Json:
        """The rows that have finished since the page was given this `run` and `last`."""
        after = after if run == self.run else 0
        kept = [*self._requests, *self._refusals]
        fresh = sorted((each for each in kept if each.serial > after), key=lambda e: e.serial)
        return {
            "run": self.run,
            "last": self._finished,
            "requests": [msgspec.Raw(self._read(each)[0]) for each in fresh],
            "held": [*map(self._id, kept)] if fresh else None,
            "running": [self._live_row(each) for each in self.running.values() if _is_shown(each)],
            "dropped": self._requests.dropped + self._refusals.dropped,
        }

    def detail(self, wanted: str) -> Json | None:
        """The row, and the record without its tools."""
        if kept := self._kept(wanted):
            row, record = self._read(kept)
            return {"row": msgspec.Raw(row), "record": msgspec.Raw(record or b"null")}
        if visit := self._visit(wanted):
            return {"row": self._live_row(visit), "record": self._live_record(visit)}
        return None

    def download(self, wanted: str) -> bytes | None:
        if (kept := self._kept(wanted)) and kept.record:
            tools = msgspec.Raw(kept.tools.data if kept.tools else b"[]")
            row, record = map(loads, self._read(kept))
            return dumps(record | {"time": stamp(row["time"]), "tools": tools})
        if (visit := self._visit(wanted)) and visit.report and (live := self._live_record(visit)):
            live.time = stamp(self._live_row(visit).time)
            live.tools = [dict(tool) for tool in visit.report.offer.request.get("tools") or ()]
            return dumps(live)
        return None

    def _id(self, request: Kept | Visit) -> str:
        return f"{self.run}-{request.number}"

    def _read(self, kept: Kept) -> tuple[bytes, bytes]:
        if kept.row:
            return kept.row, kept.record
        row, record = msgspec.convert(loads(kept.record), Plain).expanded(self._id(kept))
        return dumps(row), dumps(record)

    def _kept(self, wanted: str) -> Kept | None:
        kept = chain(self._requests, self._refusals)
        return next((each for each in kept if self._id(each) == wanted), None)

    def _visit(self, wanted: str) -> Visit | None:
        shown = filter(_is_shown, self.running.values())
        return next((each for each in shown if self._id(each) == wanted), None)

    def _live_row(self, visit: Visit) -> Row:
        row = self.row(visit, RUNNING, None)
        row.phase, row.pieces = visit.phase, visit.pieces
        row.tries = len(visit.report.tries) if visit.report else 0
        return row

    def _live_record(self, visit: Visit) -> Record | None:
        if not visit.report or not visit.report.tries:
            return None
        record = record_of(visit.report, self._config, visit.describe)
        record.api, record.outcome = visit.api, RUNNING
        return record


def _is_shown(visit: Visit) -> bool:
    return bool(visit.api or visit.provider)


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
