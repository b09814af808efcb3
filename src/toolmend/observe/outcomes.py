"""The word for how a request ended, in the metrics, records and the inspector.

The first that applies counts, so a request is never called better than it was.
"""

from toolmend.turn.report import Report
from toolmend.wire import Ending, Repair

RUNNING = "running"
REFUSED = "refused"  # by the gateway itself
CANCELLED = "cancelled"
ERROR = "error"
CUT_OFF = "cut off"  # by the token limit or a filter
ASKED_AGAIN, ASKED_IN_VAIN = "asked again", "asked in vain"
LEFT_BROKEN = "left broken"
EMPTY = "empty"
LEFT_ALONE = "left alone"  # its markup is shown, not made
REPAIRED = "repaired"
CLEAN = "clean"

_CUTS = (Ending.LENGTH, Ending.FILTERED)
_ONLY_SHOWN = ("quoted", "echo")


def outcome_of(report: Report, repairs: list[Repair]) -> str:
    if not report.delivery:
        return CANCELLED
    if report.delivery.error:
        return ERROR
    standing = report.tries[report.standing]
    for each in standing.outcomes:
        if each.ending in _CUTS:
            return CUT_OFF
    if len(report.tries) > 1 and not report.tries[1].quoted:
        return ASKED_AGAIN if report.standing and not standing.doubted else ASKED_IN_VAIN
    if not repairs:
        return EMPTY if standing.is_empty else CLEAN
    steps = repairs[len(report.notes) :]
    refused = [each.kind for each in steps if not each.applied]
    if refused and not all(kind in _ONLY_SHOWN for kind in refused):
        return LEFT_BROKEN
    if standing.is_empty:
        return EMPTY
    return LEFT_ALONE if refused else REPAIRED if steps else CLEAN
