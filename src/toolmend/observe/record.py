"""The record format, and making a record of a turn. docs/records.md describes the fields."""

from typing import Any

import msgspec

from toolmend.repair.choice import Choice
from toolmend.repair.mender import ReplyMender
from toolmend.settings.config import ToolRules
from toolmend.turn.turn import Turn
from toolmend.wire import Json, Repair, text_of

VERSION = 1
CLEAN, REPAIRED, ASKED_AGAIN, LEFT_ALONE = "clean", "repaired", "asked again", "left alone"
ERROR, CANCELLED = "error", "cancelled"


class ShownCall(msgspec.Struct, gc=False):
    name: str
    arguments: str


class Shown(msgspec.Struct, gc=False):
    """One choice, as a person reads it."""

    content: str
    calls: list[ShownCall]
    finish_reason: str | None


class WrittenCall(msgspec.Struct):
    name: str
    fragments: list[str]  # of its arguments, as they were streamed
    id: str = ""
    void: bool = False  # its name changed without a new id


class Written(msgspec.Struct):
    """One choice, as the upstream sent it."""

    content: str = ""
    reasoning: str = ""
    calls: list[WrittenCall] = []
    finish_reason: str | None = None


class Reply(msgspec.Struct):
    choices: list[Written]
    done: bool = True
    failed: bool = False
    usage: Json | None = None


class Setting(msgspec.Struct):
    """The profile, and whatever else decided the repair."""

    split_calls: bool = False
    token_limit: int | None = None
    review: bool = False
    whole_numbers: bool = False
    freeform: dict[str, str] = {}
    renamed: dict[str, str] = {}
    tool_rules: dict[str, ToolRules] = {}


class Record(msgspec.Struct):
    version: int
    model: str
    reply: Reply
    time: str = ""
    api: str = ""
    outcome: str = ""
    tools: list[Json] = []
    tool_choice: Any = None
    profile: Setting = msgspec.field(default_factory=Setting)
    echoed: list[str] = []  # the markup in the reply that was found in a user or tool message
    repairs: list[Repair] = []
    delivered: list[Shown] = []


def outcome_of(turn: Turn) -> str:
    if turn.error:
        return ERROR
    if turn.tries > 1:
        return ASKED_AGAIN
    repairs = turn.first.repairs
    if not repairs:
        return CLEAN
    return REPAIRED if all(repair.applied for repair in repairs) else LEFT_ALONE


def shown(completion: Json) -> list[Shown]:
    return [
        Shown(
            text_of(entry["message"].get("content")),
            [
                ShownCall(call["function"]["name"], call["function"]["arguments"])
                for call in entry["message"].get("tool_calls") or ()
            ],
            entry.get("finish_reason"),
        )
        for entry in completion["choices"]
    ]


def wrote(mender: ReplyMender) -> list[Shown]:
    return [
        Shown("".join(choice.text), _drafts(choice), choice.finish_reason)
        for choice in mender.choices.values()
    ]


def _drafts(choice: Choice) -> list[ShownCall]:
    return [ShownCall(draft.name, "".join(draft.fragments)) for draft in choice.drafts]


def _written_calls(choice: Choice) -> list[WrittenCall]:
    return [WrittenCall(each.name, each.fragments, each.id, each.void) for each in choice.drafts]


def delivered(mender: ReplyMender) -> list[Shown]:
    return [
        Shown(
            "".join(mender.choices[index].sent) + outcome.text,
            [ShownCall(call.name, call.arguments) for call in outcome.calls],
            mender.finish_reason(index),
        )
        for index, outcome in mender.outcomes.items()
    ]


def record_of(turn: Turn, api: str, time: str) -> Record:
    mender, hints = turn.first, turn.hints
    choices = [
        Written(
            "".join(each.text), "".join(each.reasoning), _written_calls(each), each.finish_reason
        )
        for each in mender.choices.values()
    ]
    rules = {
        name: each for name, each in turn.config.tools.items() if name in mender.offer.declared
    }
    return Record(
        version=VERSION,
        time=time,
        api=api,
        model=turn.request["model"],
        outcome=outcome_of(turn),
        reply=Reply(choices, mender.done, mender.failed, turn.first_usage),
        tools=turn.request.get("tools") or [],
        tool_choice=turn.request.get("tool_choice"),
        profile=Setting(
            mender.split_calls,
            mender.token_limit,
            hints.review,
            hints.whole_numbers,
            dict(hints.freeform),
            dict(mender.offer.renamed),
            rules,
        ),
        echoed=mender.echoed,
        repairs=turn.repairs,
        delivered=delivered(mender),
    )
