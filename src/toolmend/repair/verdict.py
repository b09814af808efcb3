"""The decision at the end of a reply: which calls the client gets.

- A repair yields a call only if the reply ended cleanly and the budget holds.
- After a cut, only structured calls that came complete and valid go out.
- After an error or a content filter, none does.
"""

from enum import Enum, auto

import msgspec

from toolmend.repair.calls.candidates import (
    MAX_RECOVERED_CALLS,
    MAX_SPLIT_BYTES,
    Call,
    CallMender,
    Candidate,
    label,
)
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.choice import Choice, Findings
from toolmend.repair.text.echo import Echoes
from toolmend.wire import Ending, Repair

OVER_BUDGET = "the reply is over the budget for recovered calls"
_REASONS = {
    Ending.CLEAN: "the reply ends inside a call",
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


def settle(
    choices: list[Choice], endings: list[Ending], tools: Toolbox, *, split: bool
) -> list[Outcome]:
    """The outcome of each choice. They share one budget."""
    mender, echoes = CallMender(tools, split=split), Echoes(tools.offer.messages)
    tails = [choice.scanner.finish() if choice.scanner else ("", "") for choice in choices]
    found = [_find(choice, mender, echoes) for choice in choices]
    candidates = [each for findings in found for each in findings.candidates]
    over_budget = (
        sum(each.recovered for each in candidates) > MAX_RECOVERED_CALLS
        or sum(each.split_bytes for each in candidates) > MAX_SPLIT_BYTES
    )
    return [
        _decide(*each, over_budget=over_budget)
        for each in zip(choices, found, tails, endings, strict=True)
    ]


def _find(choice: Choice, mender: CallMender, echoes: Echoes) -> Findings:
    try:
        return choice.find_calls(mender, echoes)
    except Exception as error:
        drafts = [each for each in choice.drafts if not each.void]
        calls = [Call(each.name, "".join(each.fragments), each.id, each.fields) for each in drafts]
        refusal = Repair("fault", f"repair raised {type(error).__name__}", "the reply", False)
        candidates = [Candidate(call, [call]) for call in calls]
        return Findings(candidates, [refusal], structured=True, refused=True)


def _decide(
    choice: Choice, findings: Findings, tail: tuple[str, str], ending: Ending, *, over_budget: bool
) -> Outcome:
    candidates = findings.candidates
    outcome = Outcome(ending, repairs=list(findings.repairs), echoed=findings.echoed)
    if ending is Ending.AT_LIMIT and not all(each.valid for each in candidates):
        outcome.ending = ending = Ending.LENGTH
    ending = Ending.CLEAN if ending is Ending.AT_LIMIT else ending
    cut = any(each.cut for each in candidates)
    outcome.problems = [each for each in candidates if each.problem]
    outcome.sound = [call for each in candidates if not each.problem for call in each.calls]
    recovered = ending is Ending.CLEAN and not (cut or over_budget)
    for candidate in candidates:
        if recovered:
            outcome.calls += candidate.calls
            outcome.repairs += candidate.repairs
        elif candidate.valid and ending not in (Ending.FILTERED, Ending.FAILED):
            outcome.calls.append(candidate.written)
        else:
            # A call that no client could run may go on, so that the client can answer it.
            harmless = ending is Ending.CLEAN and (candidate.cut or not cut)
            if findings.structured and harmless and candidate.calls and candidate.written.arguments:
                outcome.calls.append(candidate.written)
            budget = over_budget and ending is Ending.CLEAN
            kind, reason = ("budget", OVER_BUDGET) if budget else ("ending", _REASONS[ending])
            refusal = Repair(kind, reason, label(candidate.written.name), applied=False)
            if refusal not in outcome.repairs[-1:]:
                outcome.repairs.append(refusal)
    outcome.over_budget = over_budget
    if findings.refused:
        outcome.verdict = Verdict.TEXT
    elif outcome.problems:
        outcome.verdict = Verdict.IN_DOUBT
    outcome.text = tail[0] + choice.held_text(findings.taken if recovered else set())
    outcome.prose = tail[0] + choice.held_text(findings.taken | findings.failed)
    outcome.reasoning = tail[1]
    return outcome
