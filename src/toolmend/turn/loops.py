"""Notice that a conversation is going round in a circle, so that the model can be told.

A step is one message's calls with their results. The call is never blocked: polling looks the same.
Cost: a look at the last few messages, and more only if the last call has been made before.
"""

import re

from toolmend.wire import Message, text_of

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
    first_calls = [
        each["tool_calls"][0].get("function") for each in recent if each.get("tool_calls")
    ]
    if not first_calls or first_calls.count(first_calls[-1]) < _TIMES:
        return None
    steps = _last_steps(recent)
    for length in range(1, _LONGEST_CYCLE + 1):
        if steps and steps[: length * _TIMES] == steps[:length] * _TIMES:
            return {"role": "user", "content": f"{_REMINDER}\n{_NOTE}\n</system-reminder>"}
    return None


def _last_steps(messages: list[Message]) -> list[_Step]:
    """The steps since anyone last spoke to the model, last first."""
    steps: list[_Step] = []
    results: list[str] = []
    for message in reversed(messages):
        role, text = message.get("role"), text_of(message.get("content"))
        if role == "tool":
            results.append(_CHANGING.sub("", text.partition(_REMINDER)[0]).strip())
        elif calls := message.get("tool_calls"):
            steps.append(([call.get("function") for call in calls], sorted(results)))
            results = []
        elif role not in ("system", "developer") and not text.startswith(_REMINDER):
            break
    return steps
