"""Notice that a conversation is going round in a circle, so that the model can be told.

A step is one message's calls with their results. The call is never blocked: polling looks the same.
Cost: a look at the last few messages, and more only if the last call has been made before.
"""

import re

from toolmend.repair.calls.candidates import parse_object
from toolmend.wire import Message, ToolCall, text_of

_TIMES = 3
_LONGEST_CYCLE = 4
_MAX_MESSAGES = 64
_REMINDER = "<system-reminder>"
# What a client adds to a result, and changes each time.
_CHANGING = re.compile(r"^(?:Chunk ID|Wall time): .*|\"duration_seconds\": ?[\d.]++", re.MULTILINE)
_NOTE = (
    "You have made the same tool calls, and got the same results, three times in a row. Unless you "
    "are waiting for something to change, they will not tell you more: try another way, or say "
    "what stands in your way."
)

_Step = tuple[list[object], list[str]]


def loop_note(messages: list[Message]) -> Message | None:
    recent = messages[-_MAX_MESSAGES:]
    calls = [each["tool_calls"][0] for each in recent if each.get("tool_calls")]
    last = _meaning(calls[-1]) if len(calls) >= _TIMES else None
    if not last or all(_meaning(each) != last for each in calls[-_LONGEST_CYCLE - 1 : -1]):
        return None
    steps = _last_steps(recent)
    for length in range(1, _LONGEST_CYCLE + 1):
        if steps and steps[: length * _TIMES] == steps[:length] * _TIMES:
            return {"role": "user", "content": f"{_REMINDER}\n{_NOTE}\n</system-reminder>"}
    return None


def _meaning(call: ToolCall) -> object:
    """A call without its id, the order of its keys or its spacing."""
    function = call.get("function") or {}
    arguments = function.get("arguments")
    return function.get("name"), (
        isinstance(arguments, str) and parse_object(arguments)
    ) or arguments


def _last_steps(messages: list[Message]) -> list[_Step]:
    """The steps since anyone last spoke to the model, last first."""
    steps: list[_Step] = []
    results: list[str] = []
    for message in reversed(messages):
        role, text = message.get("role"), text_of(message.get("content"))
        if role == "tool":
            results.append(_CHANGING.sub("", text.partition(_REMINDER)[0]).strip())
        elif calls := message.get("tool_calls"):
            steps.append(([*map(_meaning, calls)], sorted(results)))
            results = []
        elif role not in ("system", "developer") and not text.startswith(_REMINDER):
            break
    return steps
