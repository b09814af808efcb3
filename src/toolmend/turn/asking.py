"""The question that follows a try, and whether the answer to it may take that try's place.

- The model sees its whole reply, and each question adds to the last, so no two prompts are alike.
- A later try never costs the client a call that was sound.
"""

import re

import msgspec

from toolmend.jsontext.spans import same_value
from toolmend.repair.calls.candidates import Call, parse_object
from toolmend.repair.verdict import Verdict
from toolmend.turn.reasons import PARSER, UNRUNNABLE, Doubt
from toolmend.turn.tries import Try
from toolmend.wire import Ending, Message

_REST_OF_REPLY = re.compile(r"Failed to parse input at pos (\d{1,12}): ")


class Question(msgspec.Struct):
    """How a request differs from the client's own."""

    added: list[Message] = []  # after the client's messages
    forced: str | None = None  # the tool that must be called, where the server can see to that
    bypass: bool = False  # tools are emulated, in a frame that the server's parser leaves alone


def question_after(reply: Try, doubts: list[Doubt], earlier: Question) -> Question:
    """`doubts` ends with the one about this reply."""
    reason, findings = doubts[-1]
    if sum(each.reason is PARSER for each in doubts) == 2 and reason is PARSER:
        return Question(bypass=True)  # with the failed replies in sight, it would copy their frame
    offer = reply.tools.offer
    problems = reply.outcomes[0].problems if reason is UNRUNNABLE else []
    lines = [f"Nothing has run: {'; '.join(findings)}.", reason.request]
    if any(not each.tool for each in problems):
        sent = {own: name for name, own in offer.renamed.items()}
        loaded = [sent.get(name, name) for name in offer.tools if name not in offer.unloaded]
        others = f" {offer.search_tool} can load others." if offer.search_tool else ""
        lines.insert(1, f"The tools that you can call: {', '.join(loaded) or 'none'}.{others}")
    added = earlier.added.copy()
    said, before = _as_written(reply), (added or offer.messages or [{}])[-1]
    if said.strip() or before.get("role") != "tool":  # many templates refuse two users in a row
        added.append({"role": "assistant", "content": said if said.strip() else "..."})
    added.append({"role": "user", "content": " ".join(lines)})
    # The client would get this call anyway, so pressing for it cannot add one that was not meant.
    lone = len(doubts) == 1 and len(problems) == 1 and len(reply.outcomes[0].calls) == 1
    forced = problems[0].tool if lone and _is_one_call(reply) else None
    return Question(added, forced, earlier.bypass)


def _is_one_call(reply: Try) -> bool:
    """Some servers let a model that is forced make only one call."""
    outcome = reply.outcomes[0]
    return not outcome.sound and not re.search(r"}\s{0,8}{", outcome.calls[0].arguments)


def _as_written(reply: Try) -> str:
    text = "".join(reply.choice.text) if reply.choice else ""
    drafts = reply.choice.drafts if reply.choice else []
    calls = [f"{each.name}({''.join(each.fragments)})" for each in drafts]
    return "\n".join(filter(None, [text, *calls]))


def quoted_reply(reply: Try) -> str | None:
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


def replaces(later: Try, standing: Try, doubt: Doubt, remains: Doubt | None) -> bool:
    """Whether the later try takes the place of the one about which there was this doubt."""
    if later.error or len(later.outcomes) != 1 or later.is_empty:
        return False
    has_sound_calls = standing.outcomes and standing.outcomes[0].sound
    if (standing.error or standing.is_empty) and not has_sound_calls:
        return True  # the client had nothing
    outcome, before = later.outcomes[0], standing.outcomes[0]
    if remains or outcome.ending is not Ending.CLEAN or outcome.problems or outcome.over_budget:
        return False
    if doubt.reason.once:
        return bool(outcome.calls) and _keeps(outcome.calls, _beyond_doubt(standing, doubt))
    if not outcome.calls:
        answers = doubt.reason.words_will_do or not standing.prose.strip()
        return answers and not before.sound and outcome.verdict is Verdict.SURE
    # With only the sound calls, the batch would run without the step that failed.
    complete = len(outcome.calls) > len(before.sound) or not before.problems
    return complete and _keeps(outcome.calls, before.sound)


def _beyond_doubt(reply: Try, doubt: Doubt) -> list[Call]:
    outcome = reply.outcomes[0]
    alone = ((each, msgspec.structs.replace(outcome, calls=[each])) for each in outcome.calls)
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
