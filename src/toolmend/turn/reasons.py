"""Why a model is asked again. Each reason is a row, and the first that is seen counts.

- No row is tried after a token limit, a filter, a review, markup that is only shown, or an error
  other than a parser's.
- A finding names tools and keys, never a value, because it is logged as well as told to the model.
- Cost: a reply of valid calls or a real answer passes each row in a look or two.
"""

from collections.abc import Callable
from typing import NamedTuple

from toolmend.repair.calls.candidates import Call, label
from toolmend.repair.verdict import Outcome, Verdict
from toolmend.turn.announcements import announces_a_call
from toolmend.turn.suspects import suspicion
from toolmend.turn.tries import Try
from toolmend.wire import PARSER_FAILED, Ending

_MAX_FINDINGS = 8
_BRIEF = 200  # characters: an announcement and little else
_NO_CALL = "If you meant no call, or no tool is made for this, answer in plain words instead."
_AGAIN = "Make every call of that reply again, in order, each complete and well formed."


def _is_blank(prose: str) -> bool:
    return not prose


def _dangles(prose: str) -> bool:
    """After a long answer, more words would only say that no call was meant."""
    return len(prose) <= _BRIEF or prose.endswith((":", "："))


class Reason(NamedTuple):
    name: str
    seen: Callable[[Try, Outcome], list[str]]  # its findings, if it applies
    request: str  # what the model is asked to do about them
    # Given this try's prose: whether a later try may stand although it makes no call.
    words_will_do: Callable[[str], bool] = _is_blank
    once: bool = False  # the calls are valid, so whatever the model then writes is what it meant


def _dropped_call(reply: Try, outcome: Outcome) -> list[str]:
    claims_calls = reply.choice and reply.choice.finish_reason == "tool_calls"
    has_calls = outcome.calls or outcome.problems or outcome.verdict is not Verdict.SURE
    dropped = reply.error or (claims_calls and not has_calls and not reply.reply.said_more)
    return ["the server could not parse the tool call"] if dropped else []


def _problems(reply: Try, outcome: Outcome) -> list[str]:
    return [f"{_call(each.written)} cannot run: {each.problem}" for each in outcome.problems]


def _doubt(reply: Try, outcome: Outcome) -> list[str]:
    in_doubt = outcome.verdict is Verdict.IN_DOUBT
    return ["it is not clear that the call markup in the reply was meant as a call"] * in_doubt


def _not_forced(reply: Try, outcome: Outcome) -> list[str]:
    lacks_call = reply.tools.offer.forces_call and not outcome.calls and not reply.reply.said_more
    return ["a tool call is required, and the reply has none"] * lacks_call


def _unloaded(reply: Try, outcome: Outcome) -> list[str]:
    """Without a tool's schema, the values of a call that was written as text have no types."""
    offer = reply.tools.offer
    if not offer.unloaded or (reply.choice and reply.choice.drafts):
        return []
    return [
        f'{call.name} is not loaded yet: {offer.search_tool} with the query "select:{call.name}" '
        "loads it"
        for call in outcome.calls
        if call.name in offer.unloaded
    ]


def _suspect(reply: Try, outcome: Outcome) -> list[str]:
    offer = reply.tools.offer
    return [f"in {_call(each)}, {why}" for each in outcome.calls if (why := suspicion(each, offer))]


def _nothing(reply: Try, outcome: Outcome) -> list[str]:
    if outcome.calls or not reply.is_empty:
        return []
    # A client's stop sequence, or an answer that it began itself, may rightly leave nothing.
    offer = reply.tools.offer
    prefilled = offer.messages and offer.messages[-1].get("role") == "assistant"
    return [] if prefilled or offer.request.get("stop") else ["the reply was empty"]


def _announced(reply: Try, outcome: Outcome) -> list[str]:
    offer = reply.tools.offer
    if outcome.calls or not offer.tools or offer.wants_json or reply.reply.said_more:
        return []
    return ["the reply announced a step, and ended without a call"] * announces_a_call(reply.prose)


PARSER = Reason(
    "parser",
    _dropped_call,
    f"Keep exactly to the format for tool calls. {_AGAIN} {_NO_CALL}",
    words_will_do=lambda _: True,
)
UNRUNNABLE = Reason("unrunnable", _problems, f"{_AGAIN} {_NO_CALL}")
REASONS = (
    PARSER,
    UNRUNNABLE,
    Reason(
        "in doubt",
        _doubt,
        "If you meant to make the call, make it now, with nothing after it, and leave out any "
        f"call that depends on a result you have not been given. {_NO_CALL}",
    ),
    Reason("required", _not_forced, "Answer with a tool call."),
    Reason("not loaded", _unloaded, f"Load it first. {_NO_CALL}", once=True),
    Reason(
        "suspect",
        _suspect,
        f"Correct that if it is a mistake, and leave it as it is if it is meant. {_AGAIN}",
        once=True,
    ),
    Reason(
        "empty",
        _nothing,
        "Go on now: give your answer in plain words, or make a tool call if one is needed.",
        words_will_do=lambda _: True,
    ),
    Reason(
        "announced",
        _announced,
        f"If that step needs a tool, make the call now. {_NO_CALL}",
        words_will_do=_dangles,
    ),
)
_NO_OUTCOME = Outcome(Ending.FAILED)


class Doubt(NamedTuple):
    """A reason that was seen in one try."""

    reason: Reason
    findings: list[str]


# No single try shows this one: the calls of a later try could not take the place of the first's.
LEFT_OUT = Doubt(
    Reason(
        "left out", lambda *_: [], "Make all its calls, in order, and change only the faulty ones."
    ),
    ["a call of the earlier reply was left out or changed"],
)


def doubt_about(reply: Try, asked: list[Reason]) -> Doubt | None:
    """Why the model should be asked again after this try, if it should."""
    offer = reply.tools.offer
    if offer.hints.review or len(reply.outcomes) > 1 or (offer.request.get("n") or 1) > 1:
        return None
    outcome = reply.outcomes[0] if reply.outcomes else _NO_OUTCOME
    if reply.error:
        if reply.error.code != PARSER_FAILED or not offer.tools:
            return None
    elif (
        outcome.ending is not Ending.CLEAN
        or outcome.over_budget
        or (outcome.verdict is Verdict.TEXT and not outcome.calls)
    ):
        return None
    for reason in REASONS:
        if (findings := reason.seen(reply, outcome)) and not (reason.once and reason in asked):
            return Doubt(reason, findings[:_MAX_FINDINGS])
    return None


def _call(call: Call) -> str:
    name = label(call.name)
    return f"the call to {name}" if name == call.name else name
