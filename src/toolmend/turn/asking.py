"""The question that follows a try.

The model sees its whole reply, and each question adds to the last, so no two prompts are alike.
"""

import re

import msgspec

from toolmend.turn.reasons import PARSER, UNRUNNABLE, Doubt
from toolmend.turn.tries import Try
from toolmend.wire import Message

_GLUED_OBJECTS = re.compile(r"}\s{0,8}{")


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
    if any(each.tool for each in problems):
        lines.insert(1, "Do not make up a value that only the user can give.")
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
    return not outcome.sound and not _GLUED_OBJECTS.search(outcome.calls[0].arguments)


def _as_written(reply: Try) -> str:
    text = "".join(reply.choice.text) if reply.choice else ""
    drafts = reply.choice.drafts if reply.choice else []
    calls = [f"{each.name}({''.join(each.fragments)})" for each in drafts]
    return "\n".join(filter(None, [text, *calls]))
