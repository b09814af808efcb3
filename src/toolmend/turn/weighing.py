"""Which try of a turn stands, and whether one more is worth making.

- A later try never costs the client a call that was sound.
- A reply that a parser's error quotes is weighed as a try of its own, which took no request.
"""

import re

from msgspec.structs import replace

from toolmend.jsontext.spans import same_value
from toolmend.repair.calls.candidates import Call, parse_object
from toolmend.repair.verdict import Verdict
from toolmend.turn.forms import as_chunk
from toolmend.turn.reasons import LEFT_OUT, PARSER, Doubt, doubt_about
from toolmend.turn.report import Report
from toolmend.turn.tries import Try
from toolmend.wire import Ending, Reply

_BUSY = (429, 503, 529)
_REST_OF_REPLY = re.compile(r"Failed to parse input at pos (\d{1,12}): ")


def weigh(report: Report) -> Doubt | None:
    """Let the last try stand if it may. Returns why the model should be asked once more."""
    latest = report.tries[-1]
    doubt = doubt_about(latest, [each.reason for each in report.doubts])
    latest.doubted = bool(doubt)
    if not report.doubts or _replaces(latest, report):
        report.standing = len(report.tries) - 1
    elif not doubt and any(o.calls and o.ending is Ending.CLEAN for o in latest.outcomes):
        return LEFT_OUT
    if doubt and doubt.reason is PARSER and (quoted := _quoted_by(latest)):
        report.doubts.append(doubt)
        if _replaces(quoted, report):
            report.tries.append(quoted)
            report.standing = len(report.tries) - 1
            return None
        report.doubts.pop()
    return doubt


def _quoted_by(failed: Try) -> Try | None:
    """The reply that a parser's error quotes, if all its calls can run."""
    if not (text := _quoted_text(failed)):
        return None
    quoted = Try(failed.tools, failed.profile, None)
    quoted.quoted = True
    whole: Reply = {"id": "chatcmpl-toolmend", "created": 0, "model": failed.tools.offer.model}
    whole["choices"] = [{"message": {"role": "assistant", "content": text}}]
    quoted.held += filter(None, [quoted.reply.feed(as_chunk(whole))])
    quoted.settle(None, done=True)
    return quoted if quoted.outcomes[0].calls and not doubt_about(quoted, []) else None


def _quoted_text(reply: Try) -> str | None:
    """The whole reply, if the error of the server's parser quotes all that was not sent."""
    fields = (reply.error and reply.error.upstream) or {}
    if isinstance(generation := fields.get("failed_generation"), str):
        return generation
    message, choice = str(fields.get("message")), reply.choice
    if not (rest := _REST_OF_REPLY.match(message)) or (choice and choice.drafts):
        return None
    # What comes before that position and was not sent may be the first calls of the batch.
    text, reasoning = ("".join(choice.text), "".join(choice.reasoning)) if choice else ("", "")
    unseen = int(rest[1]) - len((reasoning + text).encode(errors="replace"))
    return text + message[rest.end() :] if unseen <= 0 else None


def _replaces(later: Try, report: Report) -> bool:
    """Whether the later try takes the place of the one that stands."""
    standing, doubt = report.tries[report.standing], report.doubts[report.standing]
    if later.error:  # A client that would get nothing had better be told to come back.
        return later.error.status in _BUSY and standing.is_empty and not standing.error
    if len(later.outcomes) != 1 or later.is_empty:
        return False
    has_sound_calls = standing.outcomes and standing.outcomes[0].sound
    if (standing.error or standing.is_empty) and not has_sound_calls:
        return True  # the client had nothing
    outcome, before = later.outcomes[0], standing.outcomes[0]
    if (
        later.doubted
        or outcome.ending is not Ending.CLEAN
        or outcome.problems
        or outcome.over_budget
    ):
        return False
    if doubt.reason.once:
        return bool(outcome.calls) and _keeps(outcome.calls, _beyond_doubt(standing, doubt))
    if not outcome.calls:
        answers = doubt.reason.words_will_do(standing.prose.strip())
        return answers and not before.sound and outcome.verdict is Verdict.SURE
    # With only the sound calls, the batch would run without the step that failed.
    complete = len(outcome.calls) > len(before.sound) or not before.problems
    return complete and _keeps(outcome.calls, before.sound)


def _beyond_doubt(reply: Try, doubt: Doubt) -> list[Call]:
    outcome = reply.outcomes[0]
    alone = ((each, replace(outcome, calls=[each])) for each in outcome.calls)
    return [call for call, with_it in alone if not doubt.reason.seen(reply, with_it)]


def _keeps(calls: list[Call], sound: list[Call]) -> bool:
    """Whether the sound calls are among the calls, in their order."""
    remaining = iter(calls)
    return all(any(_same(call, each) for each in remaining) for call in sound)


def _same(first: Call, second: Call) -> bool:
    if first.name != second.name or first.arguments == second.arguments:
        return first.name == second.name
    are_json = all(parse_object(each.arguments) is not None for each in (first, second))
    return are_json and same_value(first.arguments, second.arguments)
