"""The record format, and making a record of a turn. docs/observing.md describes the fields.

A record holds no prompt. What the prompt decided is kept instead, such as the markup it echoed.
Version 2 only adds fields, so a record of version 1 reads as one that has their defaults.
"""

from typing import Any

import msgspec

from toolmend.repair.calls.assembly import Draft
from toolmend.repair.calls.candidates import Call
from toolmend.repair.choice import Choice
from toolmend.settings.config import Config, ToolRules
from toolmend.turn.report import Report
from toolmend.turn.tries import Try
from toolmend.wire import Json, Repair, text_of

VERSION = 2
CLEAN, REPAIRED, LEFT_ALONE = "clean", "repaired", "left alone"
ASKED_AGAIN, ASKED_IN_VAIN = "asked again", "asked in vain"
ERROR, CANCELLED = "error", "cancelled"


class Shown(msgspec.Struct, gc=False):
    """One choice, as a person reads it."""

    content: str
    calls: list[Call]
    finish_reason: str | None


class Written(msgspec.Struct):
    """One choice, as the upstream sent it."""

    content: str = ""
    reasoning: str = ""
    calls: list[Draft] = []
    finish_reason: str | None = None


class Answer(msgspec.Struct):
    """What one try got."""

    choices: list[Written]
    done: bool = True
    failed: bool = False
    usage: Json | None = None
    status: int = 502  # if it failed
    code: str | None = None
    quoted: bool = False  # it comes from the error of the try before, not from a request


class Setting(msgspec.Struct):
    """The profile, and whatever else decided the repair."""

    split_calls: bool = False
    token_limit: int | None = None
    review: bool = False
    whole_numbers: bool = False
    freeform: dict[str, str] = {}
    renamed: dict[str, str] = {}
    tool_rules: dict[str, ToolRules] = {}
    ask_again: int = 0
    opens_in_reasoning: bool = False
    object_arguments: bool = False
    parallel_calls: bool = True
    wants_json: bool = False
    unloaded: list[str] = []


class Record(msgspec.Struct):
    version: int
    model: str
    reply: Answer
    later: list[Answer] = []
    time: str = ""
    api: str = ""
    outcome: str = ""
    tools: list[Json] = []
    tool_choice: Any = None
    profile: Setting = msgspec.field(default_factory=Setting)
    echoed: list[str] = []  # the markup in the reply that was found in the prompt
    misquoted: list[str] = []  # old text in the reply that differs from the file in the prompt
    reused_ids: list[str] = []
    repairs: list[Repair] = []
    delivered: list[Shown] = []


def outcome_of(report: Report, repairs: list[Repair]) -> str:
    if not report.delivery:
        return CANCELLED
    if report.delivery.error:
        return ERROR
    if asked := [each.applied for each in repairs if each.kind == "ask_again"]:
        return ASKED_AGAIN if any(asked) else ASKED_IN_VAIN
    if len(repairs) == len(report.notes):
        return CLEAN
    return REPAIRED if all(repair.applied for repair in repairs) else LEFT_ALONE


def shown(completion: Json) -> list[Shown]:
    return [
        Shown(
            text_of(entry["message"].get("content")),
            [Call(**call["function"]) for call in entry["message"].get("tool_calls") or ()],
            entry.get("finish_reason"),
        )
        for entry in completion["choices"]
    ]


def wrote(reply: Try) -> list[Shown]:
    return [
        Shown(
            "".join(choice.text),
            [Call(draft.name, "".join(draft.fragments)) for draft in choice.drafts],
            choice.finish_reason,
        )
        for choice in reply.reply.choices.values()
    ]


def delivered(report: Report) -> list[Shown]:
    if not (delivery := report.delivery):
        return []
    return [
        Shown(
            delivery.text(index),
            [Call(call.name, call.arguments) for call in parting.calls],
            parting.finish_reason,
        )
        for index, parting in delivery.partings.items()
    ]


def _written(choice: Choice) -> Written:
    text, reasoning = "".join(choice.text), "".join(choice.reasoning)
    return Written(text, reasoning, choice.drafts, choice.finish_reason)


def _answer(reply: Try) -> Answer:
    choices, error = [*map(_written, reply.reply.choices.values())], reply.error
    answer = Answer(choices, reply.done, bool(error), reply.reply.usage, quoted=reply.quoted)
    if error:
        answer.status, answer.code = error.status, error.code
    return answer


def record_of(report: Report, config: Config, api: str, time: str) -> Record:
    offer, hints, [first, *later] = report.offer, report.offer.hints, report.tries
    repairs = report.repairs
    choices = [choice for each in report.tries for choice in each.reply.choices.values()]
    ids = {draft.id for choice in choices for draft in choice.drafts}
    return Record(
        version=VERSION,
        time=time,
        api=api,
        model=offer.model,
        outcome=outcome_of(report, repairs),
        reply=_answer(first),
        later=[*map(_answer, later)],
        tools=[dict(tool) for tool in offer.request.get("tools") or ()],
        tool_choice=offer.request.get("tool_choice"),
        profile=Setting(
            first.profile.split_calls,
            first.token_limit,
            hints.review,
            hints.whole_numbers,
            dict(hints.freeform),
            offer.renamed,
            {name: each for name, each in config.tools.items() if name in offer.declared},
            first.profile.ask_again,
            first.opens_in_reasoning,
            hints.object_arguments,
            offer.allows_parallel_calls,
            offer.wants_json,
            offer.unloaded,
        ),
        echoed=[text for each in report.tries for one in each.outcomes for text in one.echoed],
        misquoted=offer.misquoted,
        reused_ids=[each for each in offer.used_ids if each and each in ids],
        repairs=repairs,
        delivered=delivered(report),
    )
