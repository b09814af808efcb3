"""What every layer shares: the inner form, which is Chat Completions, and what travels beside it.

The inner form is plain dicts, so fields that are not named here pass through. Each API checks a
request or reply as it comes in, and from there on the types hold.
Cost: one msgspec call each way.
"""

import json
from collections.abc import Mapping
from enum import Enum
from hashlib import blake2b
from typing import Any, Literal, NoReturn, TypedDict

import msgspec

Json = dict[str, Any]
ReasoningField = Literal["reasoning_content", "reasoning"]
REASONING_FIELDS: tuple[ReasoningField, ...] = ("reasoning_content", "reasoning")
OVERFLOW = "context_length_exceeded"
NOT_A_COMPLETION = "not_a_completion"
PARSER_FAILED = "tool_use_failed"


class Fragments(list[str]):
    """The arguments of several pieces of one call in a row, which were read together."""


class Function(TypedDict, total=False):
    name: str
    arguments: str


class ToolCall(TypedDict, total=False):
    """A call or, in a stream, a piece of one."""

    index: int
    id: str
    type: str
    function: Function
    custom: dict[str, str]
    extra_content: Json  # where Gemini signs it


class Message(TypedDict, total=False):
    """A message or, in a stream, the delta that adds to one."""

    role: str
    content: str | list[Json] | None
    tool_calls: list[ToolCall]
    tool_call_id: str
    name: str
    refusal: str | None
    reasoning_content: str | None
    reasoning: str | None
    reasoning_details: list[Json]
    native: list[Any]  # the upstream's own blocks, for a client of the same API


class Definition(TypedDict, total=False):
    name: str
    description: str
    parameters: Json


class Tool(TypedDict, total=False):
    type: str
    function: Definition


class Request(TypedDict, total=False):
    model: str
    messages: list[Message]
    tools: list[Tool] | None
    tool_choice: str | Json | None
    parallel_tool_calls: bool | None
    stream: bool | None
    n: int | None
    stop: str | list[str] | None
    max_tokens: int | None
    max_completion_tokens: int | None
    reasoning_effort: str | None
    response_format: Json | None


class Entry(TypedDict, total=False):
    """One choice of a completion, or its share of a chunk."""

    index: int
    message: Message
    delta: Message
    finish_reason: str | None
    logprobs: Json | None


class Reply(TypedDict, total=False):
    """A whole completion, or one chunk of a stream."""

    id: str
    object: str
    created: int
    model: str
    choices: list[Entry]
    usage: Json | None


_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def loads(data: bytes | str, *, allow_nan: bool = False) -> Any:
    """Decode JSON, or raise ValueError. `allow_nan` is for logprobs of -Infinity."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            # msgspec refuses a lone surrogate, which is what half an emoji looks like.
            return json.loads(data, parse_constant=None if allow_nan else _refuse_constant)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def _builtin(value: object) -> object:
    return loads(bytes(value)) if isinstance(value, msgspec.Raw) else msgspec.to_builtins(value)


def dumps(value: object) -> bytes:
    """Encode compact JSON on one line."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), default=_builtin).encode()


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return ""
    texts = (part.get("text") for part in content if isinstance(part, dict))
    return "\n".join(text for text in texts if isinstance(text, str))


def printable(text: str, keep: str = "") -> str:
    """The text with its control characters escaped, for a terminal or a log line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def short_hash(text: str, length: int) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=32).hexdigest()[:length]


class Ending(Enum):
    """How one choice of a reply ended. `turn/endings.py` alone judges it."""

    CLEAN = "clean"
    AT_LIMIT = "at limit"  # it is labelled clean, but used every token that it was allowed
    UNKNOWN = "unknown"  # nothing says that it was cut, or that it was not
    LENGTH = "length"
    FILTERED = "content_filter"
    FAILED = "error"


class Repair(msgspec.Struct, frozen=True):
    """One change to a reply or, when `applied` is false, one refusal to make it."""

    kind: str  # a fixed word such as "text" or "split"; it labels metrics
    detail: str  # one readable clause, never with an argument's value
    tool: str | None = None
    applied: bool = True

    def __str__(self) -> str:
        subject = f" {self.tool}" if self.tool else ""
        if self.kind == "ask_again":
            return self.detail  # it says how that ended
        verb = "repaired" if self.applied else "left alone"
        return f"{verb}{subject} ({self.kind}): {self.detail}"


class Hints(msgspec.Struct, frozen=True):
    """What an API knows about a request that its Chat Completions form cannot say."""

    translated: bool = False  # we wrote the Chat form, so what an upstream refuses is ours to fix
    review: bool = False  # a Guardian review: its text is a verdict, never a call
    whole_numbers: bool = False  # the client refuses 100.0 where it means 100
    object_arguments: bool = False  # the API cannot carry arguments that are not a JSON object
    chat_only: bool = False  # the driver can send it on no other API
    own_window: bool = False  # the request sets the size of the context window itself
    freeform: Mapping[str, str] = {}  # tools that take raw text, and the key that stands for it
    native: bool = False  # the upstream gets the client's own body, unless tools are emulated


NO_HINTS = Hints()


class ApiError(Exception):
    """A failure that each API reports in its own shape."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        retry_after: str | None = None,
        upstream: Json | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code  # OVERFLOW or PARSER_FAILED, in whatever words the upstream said so
        self.param = param
        self.retry_after = retry_after
        self.upstream = upstream  # the upstream's own error object, if it sent one
