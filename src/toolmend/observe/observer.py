"""Everything that shows a request: the log, the metrics, the inspector and the record.

- The gateway calls `begin` and `end` for every request, and fills in the visit between them.
- Nothing of a request outlives `end` but bytes that hold no prompt.
"""

import logging
from collections.abc import Mapping
from itertools import count
from time import perf_counter

from msgspec.structs import replace

from toolmend.observe.inspector.board import Board, stamp
from toolmend.observe.metrics import Metrics
from toolmend.observe.outcomes import CANCELLED, CLEAN, ERROR, REFUSED
from toolmend.observe.record import Failure, Record
from toolmend.observe.recorder import Recorder
from toolmend.observe.recording import record_of
from toolmend.observe.visit import Visit
from toolmend.settings.config import Config
from toolmend.turn.report import Report
from toolmend.wire import dumps, printable

_MAX_LINES = 32
_BROWSERS_OWN = ("/inspector/", "/favicon.ico")  # The page shows these errors itself.
_log = logging.getLogger("toolmend")


class Observer:
    def __init__(self, config: Config, recorder: Recorder | None) -> None:
        self._config, self._numbers = config, count(1)
        self.metrics, self.board, self.recorder = Metrics(), Board(config), recorder

    def begin(self, api: str, method: str, path: str, headers: Mapping[str, str]) -> Visit:
        number = next(self._numbers)
        visit = Visit(number, api, method, path, headers, perf_counter())
        self.board.running[number] = visit
        return visit

    def end(self, visit: Visit) -> None:
        del self.board.running[visit.number]
        report, error = visit.report, visit.error
        try:
            if report and report.tries and not (error and error.status < 500):
                is_plain = not error and self.board.keep_if_plain(visit, report)
                outcome, model = CLEAN if is_plain else self._turn(visit, report), visit.model
                self.board.tally.count(model, outcome, report)
                self.metrics.count(visit.api, model, outcome, visit.added, report)
            elif error and not visit.path.startswith(_BROWSERS_OWN):
                self._without_turn(visit, visit.describe(error))
            elif visit.provider:
                self._without_turn(visit, None)
        except Exception:
            _log.exception("a fault in toolmend while observing %s", printable(visit.path))

    def _turn(self, visit: Visit, report: Report) -> str:
        """Show a turn of which there is something to tell. Returns its outcome."""
        record = record_of(report, self._config, visit.describe)
        if visit.error:  # The gateway failed, so what the turn made ready may not have gone out.
            record.error, record.outcome = visit.describe(visit.error), ERROR
            record.delivered = [] if report.delivery else record.delivered
        row, tools = (
            self.board.row(visit, record.outcome, record),
            report.offer.request.get("tools"),
        )
        self.board.keep(visit, row, record, tools)
        if record.repairs:
            self._log_steps(record)
            if self.recorder and report.delivery and len(record.repairs) > len(record.notes):
                self.recorder.write(dumps(replace(record, time=stamp(row.time), tools=tools or [])))
        if record.error:
            self._failed(visit, record.error)
        return record.outcome

    def _without_turn(self, visit: Visit, failure: Failure | None) -> None:
        """A request that passed through, or that ended before any was made of a model."""
        if not failure:
            outcome = CLEAN if 0 < visit.status < 300 else CANCELLED
        elif visit.status or (visit.provider and (failure.status >= 500 or failure.is_upstreams)):
            outcome = ERROR
        else:
            outcome = REFUSED
        row = self.board.row(visit, outcome, None)
        row.error = failure
        self.board.keep(visit, row, None, None)
        if failure and outcome == REFUSED:
            line = f"refused {row.route} with status {failure.status}: {failure.cause}"
            fields = {"route": row.route, "status": failure.status}
            _log.warning("%s", printable(line), extra={"fields": fields})
            return
        self.metrics.count(visit.api or "other", visit.model, outcome, visit.added, None)
        if failure:
            self._failed(visit, failure)

    def _log_steps(self, record: Record) -> None:
        for step in record.repairs[:_MAX_LINES]:
            fields = {"model": record.model, "api": record.api, "kind": step.kind}
            extra = {"fields": fields | {"applied": step.applied}}
            _log.info("%s", printable(f"{record.model}: {step}"), extra=extra)

    def _failed(self, visit: Visit, failure: Failure) -> None:
        self.metrics.upstream_errors[visit.provider, str(failure.status)] += 1
        fields = {"model": visit.model, "provider": visit.provider, "status": failure.status}
        # A log travels further than the page, so it gets none of an upstream's words but the code.
        why = failure.code if failure.is_upstreams else failure.cause
        line = f"{visit.model}: failed with status {failure.status}{f': {why}' if why else ''}"
        _log.warning("%s", printable(line), extra={"fields": fields})
