"""Read the calls that stand together at one place, and tell whether they must be held.

- A run that is quoted, or has its sentence going on around it, is text and streams on. It is
  skipped whole, so nothing inside it is taken for a call.
- An inline quote or an HTML block quotes a run only if it closes after it.
- A call that was surely meant but cannot be read is returned with its problem.
"""

import re
from typing import NamedTuple

from toolmend.jsontext.spans import skip_space
from toolmend.repair.dialects.cursor import Cursor, Cut, Mismatch, Place, TextCall
from toolmend.repair.dialects.templates import NeedMore, markers
from toolmend.repair.text.quoting import Quoting

CUT = "the reply ends inside the call"
MALFORMED = "its markup is malformed"
QUOTED = "it is quoted"
IN_SENTENCE = "it is part of a sentence"

FIRST_READ = 1024  # a call is not read before it is this long, or the reply is over

_BLANKS = re.compile(r"[ \t\r]*")
_BLOCK_GAP = re.compile(r"\n[ \t\r]*+\n|\n(?: {4}|\t)")
_SEPARATORS = markers(";", ",")
_TERMINATOR = markers(";$blanks$ahead\n", ";$end")
_SHORTEST_CUT_MARKER = 3


class Refusal(NamedTuple):
    """Call markup that went out as prose."""

    reason: str
    calls: list[TextCall]  # those of it that a later call might depend on
    lead: str = ""  # the prose just before it
    doubt: bool = False  # it was probably meant


class Run(NamedTuple):
    end: int
    calls: list[TextCall] = []  # noqa: RUF012
    refusal: Refusal | None = None


def read_run(cursor: Cursor, start: int, place: Place, quoting: Quoting, barred: str) -> Run:
    """`barred` says why no call can stand in this part of the reply, if none can."""
    cursor.quoted = bool(barred or quoting.inline or quoting.html or quoting.quoted_line)
    short = len(cursor.text) - start < FIRST_READ
    cursor.can_wait = short and not (cursor.final or cursor.quoted or quoting.mid_sentence)
    try:
        calls = _read(cursor, start, place)
        if cursor.quoted and not barred and not _quote_closes(cursor, start, quoting):
            cursor.quoted = False
            calls = _read(cursor, start, place)
    except (Cut, Mismatch) as failure:
        return _failed(cursor, start, place, quoting, cut=isinstance(failure, Cut))
    end = cursor.at
    if not (reason := barred or _why_text(cursor, calls, quoting)):
        return Run(end, calls)
    cursor.at = end
    if not barred and (cursor.quoted or quoting.mid_sentence):
        _skip_tokens(cursor)
    named = any(call.tool for call in calls)
    return Run(cursor.at, refusal=Refusal(reason, calls, quoting.recent) if named else None)


def share_out(calls: list[TextCall], text: str, start: int) -> list[TextCall]:
    """Give each call its share of the text from `start` on, frames and gaps included."""
    for call in calls:
        call.written, start = text[start : call.end], call.end
    return calls


def _read(cursor: Cursor, start: int, place: Place) -> list[TextCall]:
    cursor.begin(start)
    calls = cursor.calls(place)
    _close(cursor, calls)
    while more := _adjacent(cursor, calls[0].weak):
        calls += more
        _close(cursor, calls)
    if calls[0].weak and cursor.take(_TERMINATOR):
        calls[-1].end = cursor.at
    return calls


def _close(cursor: Cursor, calls: list[TextCall]) -> None:
    calls[-1].sealed = cursor.sealed
    while cursor.take(cursor.known.stray_closers):
        calls[-1].sealed = True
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


def _quote_closes(cursor: Cursor, start: int, quoting: Quoting) -> bool:
    """Whether the quoting that is open before the run has its end after it."""
    text = cursor.text
    if quoting.quoted_line or (quoting.inline and text[start - 1] in "`\"'“„«「『"):
        return True
    line_end = -1 if quoting.html else text.find("\n", cursor.at)
    closer = quoting.html or quoting.inline
    if text.find(closer, cursor.at, len(text) if line_end < 0 else line_end) >= 0:
        return True
    if line_end < 0 and not cursor.final:
        raise NeedMore
    return False


def _why_text(cursor: Cursor, calls: list[TextCall], quoting: Quoting) -> str | None:
    if cursor.quoted:
        return QUOTED
    if calls[0].weak and cursor.tools.offer.wants_json:
        return "it has no markers, and the client asked for JSON"
    if calls[0].weak and quoting.in_data and (calls[0].opener or calls[0].body)[0] in "{[":
        return "it is part of other data"
    return IN_SENTENCE if _in_sentence(cursor, cursor.at, quoting) else None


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
    position = text_follows(cursor, end) if quoting.mid_sentence else None
    return position is not None and not cursor.text[position].isupper()


def _failed(cursor: Cursor, start: int, place: Place, quoting: Quoting, *, cut: bool) -> Run:
    attempt, reached = cursor.attempt, max(cursor.at, start + 1)
    if not attempt and not quoting.mid_sentence and _ends_in_opener(cursor, start, reached):
        attempt, cut = TextCall("", "", None, "{}", "", "", start, weak=False), True
    # "Write <tool_call>{ and go on" is a sentence about calls.
    in_prose = quoting.mid_sentence and cursor.text[start - 1].isspace()
    on_one_line = in_prose and "\n" not in cursor.text[start:reached]
    if cursor.quoted or not attempt or (attempt.weak and cursor.tools.offer.wants_json):
        return Run(reached)
    attempt.problem = CUT if cut else MALFORMED
    if not cut and attempt.weak:
        refusal = Refusal(MALFORMED, [attempt], quoting.recent, doubt=place is Place.ANSWER)
        return Run(reached, refusal=refusal if attempt.tool else None)
    if not cut and on_one_line:
        return Run(reached)
    end = len(cursor.text)
    if not cut and cursor.attempt_closers:
        closers = cursor.attempt_closers.scan(cursor.text, reached, cursor.final)
        end = next((closer.end() for _, closer in closers), end)
    elif not cursor.final:
        raise NeedMore
    if not cut and _in_sentence(cursor, end, quoting):
        refusal = Refusal(IN_SENTENCE, [attempt], quoting.recent)
        return Run(end, refusal=refusal if attempt.tool else None)
    attempt.opener, attempt.body, attempt.end = "", cursor.text[start:end], end
    attempt.insists &= not in_prose or bool(attempt.tool and not cut)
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
