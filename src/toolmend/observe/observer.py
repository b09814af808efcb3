"""Everything that shows a finished request: the log, the metrics, the inspector and the record."""

import logging
from datetime import UTC, datetime
from time import time

from toolmend.observe.inspector.ring import Ring
from toolmend.observe.metrics import Metrics
from toolmend.observe.record import CANCELLED, CLEAN, ERROR, delivered, outcome_of, record_of, wrote
from toolmend.observe.recorder import Recorder
from toolmend.turn.turn import Turn
from toolmend.wire import dumps, printable

_MAX_LINES = 32
_log = logging.getLogger("toolmend")


class Observer:
    def __init__(self, recorder: Recorder | None) -> None:
        self.metrics, self.ring, self.recorder = Metrics(), Ring(), recorder

    def turn(self, api: str, provider: str, turn: Turn, seconds: float, added: float) -> None:
        model, mender, repairs = turn.request["model"], turn.first, turn.repairs
        outcome = outcome_of(turn) if turn.ended else CANCELLED
        self.metrics.count(api, model, outcome, repairs, mender.usage, added)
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
            if turn.error:
                # The upstream's own words may quote the prompt, so only the client gets them.
                why = "" if turn.error.upstream else f": {turn.error.message}"
                self._failed(model, provider, turn.error.status, why)
            got = delivered(mender)
            if turn.ended and (mender.repairs or turn.tries > 1):
                stamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds")
                record = dumps(record_of(turn, api, stamp))
                if self.recorder:
                    self.recorder.write(record)
        status = turn.error.status if turn.error else 200
        self.ring.add(
            (now, model, api, outcome, seconds, status, repairs), wrote(mender), got, record
        )

    def forwarded(self, model: str, provider: str, status: int, seconds: float) -> None:
        outcome = CANCELLED if not status else ERROR if status >= 300 else CLEAN
        self.metrics.count("responses", model, outcome, [], None, 0)
        if outcome == ERROR:
            self._failed(model, provider, status, "")
        self.ring.add((time(), model, "responses", outcome, seconds, status, []), [], None, None)

    def _failed(self, model: str, provider: str, status: int, why: str) -> None:
        self.metrics.upstream_errors[provider, str(status)] += 1
        fields = {"model": model, "provider": provider, "status": status}
        line = printable(f"{model}: failed with status {status}{why}")
        _log.warning("%s", line, extra={"fields": fields})
