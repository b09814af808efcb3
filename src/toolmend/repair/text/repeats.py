"""Equal calls in a row, which are one call if there are too many to be meant.

Cost: one comparison for each neighbouring pair, and a decode only if their texts differ.
"""

from collections.abc import Sequence

from toolmend.jsontext.spans import same_value

MAX_EQUAL = 8
Written = tuple[str, str]  # a name, and the text of the arguments


def equal(first: Written, second: Written) -> bool:
    try:
        return first[0] == second[0] and same_value(first[1], second[1])
    except (ValueError, RecursionError):
        return False


def is_loop(calls: Sequence[Written]) -> bool:
    """Whether the calls end in more equal ones than can be meant."""
    latest = calls[-MAX_EQUAL - 1 :]
    return len(latest) > MAX_EQUAL and all(equal(latest[0], each) for each in latest[1:])


def equal_runs(calls: Sequence[Written]) -> list[range]:
    """The positions of the calls, grouped so that equal neighbours share a range."""
    starts = [at for at in range(len(calls)) if not at or not equal(calls[at - 1], calls[at])]
    return list(map(range, starts, [*starts[1:], len(calls)]))
