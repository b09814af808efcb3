"""The record format. docs/observing.md describes the fields.

A record holds no prompt. What the prompt decided is kept instead, such as the markup it echoed.
Version 2 only adds fields, so a record of version 1 reads as one that has their defaults.
"""

from typing import Any

import msgspec

from toolmend.repair.calls.assembly import Draft
from toolmend.repair.calls.candidates import Call
from toolmend.settings.config import ToolRules
from toolmend.wire import Json, Repair

VERSION = 2


class Failure(msgspec.Struct, gc=False):
    status: int
    cause: str  # without a word of the prompt, or a key
    code: str | None = None
    is_upstreams: bool = False  # The words are the upstream's, and not the gateway's.


class Shown(msgspec.Struct, gc=False):
    """One choice, as the client was sent it."""

    content: str
    calls: list[Call]
    finish_reason: str | None


class Written(msgspec.Struct, gc=False):
    """One choice, as the upstream sent it."""

    content: str = ""
    reasoning: str = ""
    calls: list[Draft] = []
    finish_reason: str | None = None
    earlier_reasons: list[str] = []  # a stream may give several, and the worst counts


class Answer(msgspec.Struct, gc=False):
    """What one try got."""

    choices: list[Written]
    done: bool = True  # its stream said so
    failed: bool = False
    usage: Json | None = None
    error: Failure | None = None
    asked_since: list[str] = []  # what was wrong with the try before
    quoted: bool = False  # it comes from the error of the try before, not from a request
    unfinished: bool = False  # it was still coming when the client left or the record was made
    garbled: bool = False  # a call held a byte that is not UTF-8
    said_more: bool = False  # it held something else for the client, such as audio


class Setting(msgspec.Struct, gc=False, omit_defaults=True):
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
    stream: bool = False
    choices: int = 1
    may_be_empty: bool = False  # the client gave a stop sequence, or began the answer itself


class Record(msgspec.Struct, gc=False):
    version: int
    model: str
    reply: Answer
    later: list[Answer] = []
    standing: int = 0  # the try whose calls the client got
    time: str = ""
    api: str = ""
    outcome: str = ""
    tools: list[Json] = []
    tool_choice: Any = None
    profile: Setting = msgspec.field(default_factory=Setting)
    echoed: list[str] = []  # the markup in the reply that was found in the prompt
    discussed: list[str] = []  # the markup that may be a form of some in the user's last message
    misquoted: list[str] = []  # old text in the reply that differs from the file in the prompt
    reused_ids: list[str] = []
    notes: list[Repair] = []  # the steps that were about the request, which `repairs` begins with
    repairs: list[Repair] = []
    delivered: list[Shown] = []
    error: Failure | None = None  # what the client was sent after `delivered`, or in its place
