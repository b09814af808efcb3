"""How each model has done since the start, whatever the ring has dropped.

A client chooses the names, so only the first MAX_MODELS are told apart. The rest count as "".
"""

from collections import Counter, defaultdict

import msgspec

from toolmend.observe.outcomes import CLEAN
from toolmend.turn.report import Report

MAX_MODELS = 200
_NOT_FAULTS = {"ask_again", "request"}


class Score(msgspec.Struct):
    model: str
    outcomes: defaultdict[str, int] = msgspec.field(default_factory=lambda: defaultdict(int))
    kinds: Counter[str] = msgspec.field(default_factory=Counter)  # the requests that had each


class Tally:
    def __init__(self) -> None:
        self.scores: dict[str, Score] = {}

    def count(self, model: str, outcome: str, report: Report) -> None:
        if not (score := self.scores.get(model)):
            model = model if len(self.scores) < MAX_MODELS else ""
            score = self.scores.setdefault(model, Score(model))
        score.outcomes[outcome] += 1
        if outcome != CLEAN or report.notes:
            kinds = {step.kind for step in report.repairs} - _NOT_FAULTS
            score.kinds.update(kinds | {each.reason.name for each in report.doubts})
