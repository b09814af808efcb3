"""Read the calls that stand together at one place, and decide whether they are meant.

- A run that is quoted, or stands in mid-sentence, is text. So is a weak run that does not fit its
  tools or end the reply. It is skipped whole, so nothing inside it is taken for a call.
- A call that was surely meant but cannot be read is returned with its problem.
"""

import re
from dataclasses import dataclass, field

from toolmend.jsontext.spans import skip_space
from toolmend.repair.calls.arguments import conform
from toolmend.repair.dialects.cursor import Cursor, Cut, Mismatch, Place, TextCall
from toolmend.repair.dialects.templates import NeedMore, markers
from toolmend.repair.text.quoting import Quoting
from toolmend.wire import loads

CUT = "the reply ends inside the call"
MALFORMED = "its markup is malformed"

_BLANKS = re.compile(r"[ \t\r]*")
_BLOCK_GAP = re.compile(r"\n[ \t\r]*\n|\n(?: {4}|\t)")
_SEPARATORS = markers(";", ",")
# A call that is the subject of a sentence is being talked about.
_PREDICATE = re.compile(r" (?:is|are|was|would|will|means|tells|shows|represents) ")
_PREDICATE_LENGTH = 12
_SHORTEST_CUT_MARKER = 3


@dataclass
class Run:
    end: int
    calls: list[TextCall] = field(default_factory=list)
    refusal: str | None = None  # why what looks like a call to an offered tool is text


def read_run(cursor: Cursor, start: int, place: Place, quoting: Quoting) -> Run:
    cursor.at, cursor.attempt = start, None
    cursor.quoted = bool(quoting.inline or quoting.quoted_line)
    try:
        calls = cursor.calls(place)
        weak = calls[0].weak
        _close(cursor, calls)
        while more := _adjacent(cursor, weak):
            calls += more
            _close(cursor, calls)
    except (Cut, Mismatch) as failure:
        return _failed(cursor, start, quoting, cut=isinstance(failure, Cut))
    end = cursor.at
    if refusal := _refusal(cursor, calls, quoting):
        cursor.at = end
        if cursor.quoted or quoting.mid_sentence:
            _skip_tokens(cursor)
        return Run(cursor.at, refusal=refusal if any(call.tool for call in calls) else None)
    if not calls[-1].insists:
        calls[-1].insists = _ends_reply(cursor, end)
    for call in calls:
        call.written, start = cursor.text[start : call.end], call.end
    return Run(end, calls)


def _close(cursor: Cursor, calls: list[TextCall]) -> None:
    while cursor.take(cursor.known.stray_closers):
        pass
    calls[-1].end = cursor.at


def _skip_tokens(cursor: Cursor) -> None:
    while cursor.take(cursor.known.tokens):
        pass


def _adjacent(cursor: Cursor, weak: bool) -> list[TextCall]:
    """The next calls of the same strength, if nothing but a gap stands before them."""
    end, attempt = cursor.at, cursor.attempt
    if weak:
        cursor.take(_SEPARATORS)
    _skip_tokens(cursor)
    if cursor.peek():
        cursor.skip_space()
        if weak or not _BLOCK_GAP.search(cursor.text, end, cursor.at):
            try:
                calls = cursor.calls(Place.ANSWER if weak else Place.LINE)
                if calls[0].weak == weak:
                    return calls
            except Mismatch:
                pass
            except Cut:
                if weak:
                    raise
    cursor.at, cursor.attempt = end, attempt
    return []


def _refusal(cursor: Cursor, calls: list[TextCall], quoting: Quoting) -> str | None:
    end = cursor.at
    if cursor.quoted:
        return "it is quoted"
    if not calls[0].weak:
        return "it stands in mid-sentence" if _in_sentence(cursor, end, quoting) else None
    if quoting.in_data and (calls[0].opener or calls[0].body)[0] in "{[":
        return "it is part of other data"
    if not _ends_reply(cursor, end):
        return "it has no markers and does not end the reply"
    if not all(c.tool and conform(c.arguments, loads(c.arguments), c.tool) for c in calls):
        return "it has no markers and does not fit its tool"
    return None


def text_follows(cursor: Cursor, position: int) -> int | None:
    """Where prose follows on this line, if it does. A model's own markers are not prose."""
    text, known = cursor.text, cursor.known
    for _ in range(8):
        blanks = _BLANKS.match(text, position)
        position = cursor.at = blanks.end() if blanks else position
        if cursor.at_end() or text[position] == "\n":
            return None
        if cursor.sees(known.results) or cursor.sees(known.reasoning_ends):
            return None
        if not (token := cursor.sees(known.tokens)):
            return position
        position = token.end()
    return None


def _in_sentence(cursor: Cursor, end: int, quoting: Quoting) -> bool:
    position = text_follows(cursor, end)
    if position is None:
        return False
    if not cursor.final and len(cursor.text) - end < _PREDICATE_LENGTH:
        raise NeedMore
    return quoting.mid_sentence or bool(_PREDICATE.match(cursor.text, end))


def _ends_reply(cursor: Cursor, end: int) -> bool:
    cursor.at = end
    _skip_tokens(cursor)
    if not cursor.peek() or cursor.sees(cursor.known.results):
        return True
    position = skip_space(cursor.text, cursor.at)
    long_enough = len(cursor.text) - position >= _SHORTEST_CUT_MARKER
    return long_enough and cursor.known.results.cut_at(cursor.text, position)


def _failed(cursor: Cursor, start: int, quoting: Quoting, *, cut: bool) -> Run:
    attempt, reached = cursor.attempt, max(cursor.at, start + 1)
    if not attempt and not quoting.mid_sentence and _ends_in_opener(cursor, start, reached):
        attempt, cut = TextCall("", "", None, "{}", "", "", start, weak=False), True
    # "Write <tool_call>{ and go on" is a sentence about calls.
    in_prose = quoting.mid_sentence and cursor.text[start - 1].isspace()
    on_one_line = in_prose and "\n" not in cursor.text[start:reached]
    if cursor.quoted or not attempt or (not cut and (attempt.weak or on_one_line)):
        return Run(reached)
    end = len(cursor.text)
    if not cut and cursor.attempt_closers:
        closers = cursor.attempt_closers.scan(cursor.text, reached, cursor.final)
        end = next((closer.end() for _, closer in closers), end)
    elif not cursor.final:
        raise NeedMore
    if not cut and _in_sentence(cursor, end, quoting):
        return Run(end)
    attempt.problem = CUT if cut else MALFORMED
    attempt.written = attempt.body = cursor.text[start:end]
    attempt.opener = ""
    attempt.insists &= not in_prose
    return Run(end, [attempt])


def _ends_in_opener(cursor: Cursor, start: int, reached: int) -> bool:
    """Whether the reply ends partway through the openers of a strong call."""
    text, dialects = cursor.text, cursor.dialects
    if not cursor.final or len(text) - start < _SHORTEST_CUT_MARKER:
        return False
    rows = dialects.candidates(text, start)
    strong = [each for each, row in rows if not row.weak and row.place is Place.ANYWHERE]
    if not any(each.whole.match(text, start) for each in strong):
        return any(each.started.match(text, start) for each in strong)
    inner = skip_space(text, reached)
    return text.startswith("<", inner) and dialects.cut_at(text, inner)
