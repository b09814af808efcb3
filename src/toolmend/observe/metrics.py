"""Counters for /metrics. They are plain dicts until a scrape, so a request pays almost nothing.

Every label is a fixed word or a provider's name, but for the model: only the first MAX_MODELS that
an upstream has answered for get their own.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from toolmend.observe.outcomes import CANCELLED, CLEAN, ERROR
from toolmend.turn.report import Report

MAX_MODELS = 50
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
_TOKENS = (("input", "prompt_tokens"), ("output", "completion_tokens"))
_Counts = defaultdict[tuple[str, ...], int]


class Metrics:
    def __init__(self) -> None:
        self.requests: _Counts = defaultdict(int)
        self.repairs: _Counts = defaultdict(int)
        self.refusals: _Counts = defaultdict(int)
        self.tokens: _Counts = defaultdict(int)
        self.upstream_errors: _Counts = defaultdict(int)
        self.in_flight = 0
        self._models: set[str] = set()
        self._latencies = [0] * (len(_BUCKETS) + 1)
        self._latency_sum = 0.0

    def count(
        self, api: str, model: str, outcome: str, added: float, report: Report | None
    ) -> None:
        answered = outcome not in (ERROR, CANCELLED)
        if model not in self._models:
            if answered and len(self._models) < MAX_MODELS and model.isprintable():
                self._models.add(model)
            else:
                model = "other"
        self.requests[api, model, outcome] += 1
        self._latencies[bisect_left(_BUCKETS, added)] += 1
        self._latency_sum += added
        if not report:
            return
        for each in report.tries:
            for direction, field in _TOKENS if (usage := each.reply.usage or {}) else ():
                if type(count := usage.get(field)) is int and 0 < count < 2**40:
                    self.tokens[model, direction] += count
        for step in report.repairs if outcome != CLEAN or report.notes else ():
            if not step.applied:
                self.refusals[model, step.kind] += 1
            elif answered:  # A change to a request that then failed has repaired nothing.
                self.repairs[model, step.kind] += 1

    def exposition(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self)

    def collect(self) -> Iterator[Any]:
        from prometheus_client import core

        for name, meaning, labels, counts in (
            ("requests", "Requests that were routed", ("api", "model", "outcome"), self.requests),
            ("repairs", "Changes made", ("model", "kind"), self.repairs),
            ("refusals", "Repairs that were refused", ("model", "kind"), self.refusals),
            ("tokens", "Tokens that upstreams reported", ("model", "direction"), self.tokens),
            ("upstream_errors", "Failed requests", ("provider", "status"), self.upstream_errors),
        ):
            family = core.CounterMetricFamily(f"toolmend_{name}", meaning, labels=labels)
            for values, count in counts.items():
                family.add_metric(values, count)
            yield family
        yield core.GaugeMetricFamily("toolmend_requests_in_flight", "Open requests", self.in_flight)
        yield core.HistogramMetricFamily(
            "toolmend_added_latency_seconds",
            "Time spent translating and repairing one request and its reply",
            buckets=list(
                zip([*map(str, _BUCKETS), "+Inf"], accumulate(self._latencies), strict=True)
            ),
            sum_value=self._latency_sum,
        )
