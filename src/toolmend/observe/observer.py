"""Everything that shows a finished request: the log, the metrics, the inspector and the record."""

import logging
from datetime import UTC, datetime
from time import perf_counter, time

from toolmend.observe.inspector.ring import Ring
from toolmend.observe.metrics import Metrics
from toolmend.observe.record import CANCELLED, CLEAN, ERROR, delivered, outcome_of, record_of, wrote
from toolmend.observe.recorder import Recorder
from toolmend.observe.visit import Visit
from toolmend.settings.config import Config
from toolmend.turn.report import Report
from toolmend.wire import dumps, printable

_MAX_LINES = 32
_LOGGED = ("review_refused", "model_not_found")
_log = logging.getLogger("toolmend")


class Observer:
    def __init__(self, config: Config, recorder: Recorder | None) -> None:
        self._config = config
        self.metrics, self.ring, self.recorder = Metrics(), Ring(), recorder

    def begin(self, api: str, method: str, path: str) -> Visit:
        return Visit(api, method, path, perf_counter())

    def end(self, visit: Visit) -> None:
        seconds = perf_counter() - visit.began
        if visit.report:
            self._turn(visit.api, visit.provider, visit.report, seconds, visit.added)
        elif visit.status and not visit.error:
            self.forwarded(visit.model, visit.provider, visit.status, seconds)
        elif visit.api and visit.error and visit.error.code in _LOGGED:
            _log.warning("%s", printable(visit.error.message))

    def _turn(self, api: str, provider: str, report: Report, seconds: float, added: float) -> None:
        model, repairs = report.offer.model, report.repairs
        outcome, error = outcome_of(report, repairs), report.delivery and report.delivery.error
        usages = [each.reply.usage for each in report.tries]
        self.metrics.count(api, model, outcome, repairs, usages, added)
        now, got, record = time(), None, None
        if outcome != CLEAN or repairs:
            for repair in repairs[:_MAX_LINES]:
                fields = {
                    "model": model,
                    "api": api,
                    "kind": repair.kind,
                    "applied": repair.applied,
                }
                _log.info("%s", printable(f"{model}: {repair}"), extra={"fields": fields})
            if error:
                # The upstream's own words may quote the prompt, so only the client gets them.
                self._failed(model, provider, error.status, "" if error.upstream else f": {error}")
            got = delivered(report)
            if report.delivery and len(repairs) > len(report.notes):
                stamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds")
                record = dumps(record_of(report, self._config, api, stamp))
                if self.recorder:
                    self.recorder.write(record)
        summary = (now, model, api, outcome, seconds, error.status if error else 200, repairs)
        self.ring.add(summary, wrote(report.tries[0]) if report.tries else [], got, record)

    def forwarded(self, model: str, provider: str, status: int, seconds: float) -> None:
        outcome = CANCELLED if not status else ERROR if status >= 300 else CLEAN
        self.metrics.count("responses", model, outcome, [], [], 0)
        if outcome == ERROR:
            self._failed(model, provider, status, "")
        self.ring.add((time(), model, "responses", outcome, seconds, status, []), [], None, None)

    def _failed(self, model: str, provider: str, status: int, why: str) -> None:
        self.metrics.upstream_errors[provider, str(status)] += 1
        fields = {"model": model, "provider": provider, "status": status}
        line = printable(f"{model}: failed with status {status}{why}")
        _log.warning("%s", line, extra={"fields": fields})
