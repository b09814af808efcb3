"""The decision at the end of a reply: which calls the client gets.

- A repair must earn *sure*, by every row of CONDITIONS. Markup that is only shown is *text*.
  Anything else is *in doubt*, and goes out as it was written unless a later try replaces it.
- After a cut, only structured calls that came complete and valid go out. After an error or a
  content filter, none does.
- Every call that is held back is logged, with the first condition that it failed.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import msgspec

from toolmend.repair.calls.candidates import (
    MAX_RECOVERED_CALLS,
    MAX_SPLIT_BYTES,
    Call,
    Candidate,
    label,
)
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.choice import Choice
from toolmend.repair.text.batch import ECHO, Attempt, Batch, BatchBuilder
from toolmend.repair.text.layout import DRAFT, is_glued
from toolmend.repair.text.phrases import Cue
from toolmend.repair.text.traces import LAST_READ, Setting, traces
from toolmend.wire import Ending, Repair

OVER_BUDGET = "the reply is over the budget for recovered calls"
_UNCLEAN = {
    Ending.UNKNOWN: "the reply did not end cleanly",
    Ending.LENGTH: "the reply hit the token limit",
    Ending.FILTERED: "the reply was filtered",
    Ending.FAILED: "the reply failed",
}


class Verdict(Enum):
    SURE = auto()  # its calls, if it has any, are repaired and released
    TEXT = auto()  # its markup is shown and not made, so the model must not be asked
    IN_DOUBT = auto()


class Outcome(msgspec.Struct):
    """One choice, settled."""

    ending: Ending
    verdict: Verdict = Verdict.SURE
    calls: list[Call] = []  # what goes out unless a later try replaces it
    problems: list[Candidate] = []  # the calls that no client could run
    sound: list[Call] = []  # the calls that a later try must keep, whether or not they can go out
    text: str = ""  # the text that was held back, as it goes out beside `calls`
    prose: str = ""  # the same, without the markup that a later try's calls would replace
    reasoning: str = ""  # the reasoning that was held back
    repairs: list[Repair] = []
    echoed: list[str] = []  # the markup that was found in the prompt
    over_budget: bool = False


@dataclass
class _Reply:
    """What the conditions know of the reply around a call."""

    batch: Batch
    ending: Ending
    over_budget: bool
    cut: bool  # it ends inside a call
    gap: bool  # an earlier call does not go out


def _ended_cleanly(entry: Attempt, reply: _Reply) -> str | None:
    if reply.ending is not Ending.CLEAN:
        return _UNCLEAN[reply.ending]
    return (
        OVER_BUDGET if reply.over_budget else "the reply ends inside a call" if reply.cut else None
    )


def _tool_is_allowed(entry: Attempt, reply: _Reply) -> str | None:
    if not entry.markup or entry.markup[0].problem or entry.markup[0].tool:
        return None
    return "it does not name exactly one tool that the request allows"


def _stands_together(entry: Attempt, reply: _Reply) -> str | None:
    if not (group := entry.group):
        return None
    if len(reply.batch.groups) > 1:
        return "prose stands between the calls"
    if group.trailing and group.before.strip():
        return "it has prose on both sides"
    if group.trailing and group.calls[0].weak:
        return "it has no markers and does not end the reply"
    if group.after[:1] == " " and group.trailing[:1].islower() and group.after[1] != "\n":
        return "a sentence may go on after it"
    if group.introduced is Cue.UNCLEAR:
        return "the words before it may only show it"
    return entry.unsure


def _batch_is_whole(entry: Attempt, reply: _Reply) -> str | None:
    return "an earlier call of the reply did not go out" if reply.gap else None


def _has_one_reading(entry: Attempt, reply: _Reply) -> str | None:
    if not (group := entry.group):
        return None
    if entry.markup[-1] is group.calls[-1] and group.trailing:
        if is_glued(group):
            return "text is glued to its end, and may be part of a value"
        if any(
            each.setting is Setting.BARE and not each.is_lone_tag
            for each in traces(group.after[:LAST_READ])
        ):
            return "markup follows it that may be part of it"
    return entry.markup[0].problem


def _nothing_is_left_over(entry: Attempt, reply: _Reply) -> str | None:
    """`calls/` judges this. A structured call that fails it still goes out, as it came."""
    return entry.candidate.problem if entry.markup else None


class Condition(Enum):
    """The values label the log."""

    ENDING = "ending"
    TOOL = "name"
    PLACE = "place"
    BATCH = "batch"
    READING = "text"
    FIT = "arguments"


# Each gives the reason that a call fails it, or None.
CONDITIONS: dict[Condition, Callable[[Attempt, _Reply], str | None]] = {
    Condition.ENDING: _ended_cleanly,
    Condition.TOOL: _tool_is_allowed,
    Condition.PLACE: _stands_together,
    Condition.BATCH: _batch_is_whole,
    Condition.READING: _has_one_reading,
    Condition.FIT: _nothing_is_left_over,
}
_OF_THE_REPLY = {Condition.ENDING, Condition.BATCH}  # failing these says nothing of the call itself
_UNRUNNABLE = (Condition.TOOL, Condition.READING, Condition.FIT)
_SHOWN = ("quoted", "echo", "fault")  # the kinds of refusal that asking must not undo
Failures = dict[Condition, str]


def settle(
    choices: list[Choice], endings: list[Ending], tools: Toolbox, *, split: bool
) -> list[Outcome]:
    """The outcome of each choice. They share one budget."""
    builder = BatchBuilder(tools, split=split)
    tails = [choice.finish() for choice in choices]
    batches = [_read(choice, builder) for choice in choices]
    meant = [each.candidate for batch in batches for each in batch.entries if not each.shown]
    over_budget = (
        sum(each.recovered for each in meant) > MAX_RECOVERED_CALLS
        or sum(each.split_bytes for each in meant) > MAX_SPLIT_BYTES
    )
    return [
        _decide(*each, over_budget=over_budget)
        for each in zip(choices, batches, tails, endings, strict=True)
    ]


def _read(choice: Choice, builder: BatchBuilder) -> Batch:
    try:
        return builder.read(choice.drafts, choice.scanner, choice.reasoning)
    except Exception as error:
        logging.getLogger("toolmend").exception("a fault in toolmend or a plugin while repairing")
        drafts = [each for each in choice.drafts if not each.void]
        calls = [Call(each.name, "".join(each.fragments), each.id, each.fields) for each in drafts]
        refusal = Repair("fault", f"repair raised {type(error).__name__}", "the reply", False)
        return Batch([Attempt(Candidate(call, [call])) for call in calls], repairs=[refusal])


def _decide(
    choice: Choice, batch: Batch, tail: tuple[str, str], ending: Ending, *, over_budget: bool
) -> Outcome:
    if ending is Ending.CLEAN and not over_budget and len(batch.entries) == 1:
        only = batch.entries[0].candidate
        if only.valid and not (batch.repairs or only.repairs or only.problem):
            # The ordinary reply: one valid structured call meets every condition.
            calls = only.calls
            return Outcome(
                ending, calls=calls, sound=[*calls], text=tail[0], prose=tail[0], reasoning=tail[1]
            )
    meant = [each.candidate for each in batch.entries if not each.shown]
    if ending is Ending.AT_LIMIT and not all(each.valid for each in meant):
        ending = Ending.LENGTH
    outcome = Outcome(ending, repairs=batch.repairs, echoed=batch.echoed, over_budget=over_budget)
    ending = Ending.CLEAN if ending is Ending.AT_LIMIT else ending
    reply = _Reply(batch, ending, over_budget, any(each.cut for each in meant), batch.gap)
    doubt, taken, replaced = batch.stray, set(), set()
    for entry in batch.entries:
        candidate, markup = entry.candidate, set(map(id, entry.markup))
        if entry.shown:
            _log(outcome, "echo" if entry.shown == ECHO else "quoted", entry.shown, candidate)
            reply.gap |= entry.shown != DRAFT
            continue
        failures = {name: why for name, check in CONDITIONS.items() if (why := check(entry, reply))}
        if entry.markup:
            out = _release_text(outcome, entry, failures)
        else:
            out = _release_structured(outcome, candidate, failures, reply)
        outcome.calls += out
        if candidate.problem:
            outcome.problems.append(candidate)
        elif failures.keys() <= _OF_THE_REPLY:
            outcome.sound += candidate.calls
        doubt |= bool(candidate.problem or failures.keys() - {Condition.ENDING})
        # A structured call that goes out is answered by the client, so the model hears of it.
        reply.gap |= bool(failures.keys() - _OF_THE_REPLY) or not candidate.calls
        replaced |= markup
        taken |= markup if out else set()
    if doubt:
        outcome.verdict = Verdict.IN_DOUBT
    elif any(each.kind in _SHOWN for each in outcome.repairs) and (reply.gap or not outcome.calls):
        outcome.verdict = Verdict.TEXT
    outcome.text = tail[0] + choice.held_text(taken)
    outcome.prose = tail[0] + choice.held_text(replaced) if replaced != taken else outcome.text
    outcome.reasoning = tail[1]
    return outcome


def _release_text(outcome: Outcome, entry: Attempt, failures: Failures) -> list[Call]:
    candidate, call = entry.candidate, entry.markup[0]
    # The client can answer a call that surely names its tool and only misses the schema.
    exact = call.tool and call.tool.name == candidate.written.name and not call.weak
    goes_out = not failures or (exact and failures.keys() == {Condition.FIT})
    problem = next((failures[each] for each in _UNRUNNABLE if each in failures), None)
    calls = candidate.calls if goes_out else []
    if problem:
        candidate.problem = problem
        candidate.written = Call(candidate.written.name, call.written)
    if goes_out:
        outcome.repairs += candidate.repairs
    else:
        _log_failure(outcome, failures, candidate)
    return calls


def _release_structured(
    outcome: Outcome, candidate: Candidate, failures: Failures, reply: _Reply
) -> list[Call]:
    if not failures:
        outcome.repairs += candidate.repairs
        return candidate.calls
    if candidate.valid and not (reply.gap or reply.ending in (Ending.FILTERED, Ending.FAILED)):
        return [candidate.written]
    _log_failure(outcome, failures, candidate)
    # A call that no client could run may go on, so that the client can answer it.
    harmless = reply.ending is Ending.CLEAN and not reply.gap and (candidate.cut or not reply.cut)
    if harmless and candidate.calls and candidate.written.arguments:
        return [candidate.written]
    reply.gap = True
    return []


def _log_failure(outcome: Outcome, failures: Failures, candidate: Candidate) -> None:
    condition, reason = next(iter(failures.items()))
    _log(outcome, "budget" if reason == OVER_BUDGET else condition.value, reason, candidate)


def _log(outcome: Outcome, kind: str, reason: str, candidate: Candidate) -> None:
    refusal = Repair(kind, reason, label(candidate.written.name), applied=False)
    if refusal not in outcome.repairs[-1:]:
        outcome.repairs.append(refusal)
