"""Tools for a server that ignores or refuses them: described in the prompt, and replayed as text.

The reply needs nothing special, since calls written as text are recovered anyway. Inside a result,
whatever could pass for a frame or a template's token gets a backslash, so it cannot break out.
"""

import re

from toolmend.offer import Offer
from toolmend.prepare.roles import parts_of, with_system_text
from toolmend.wire import Definition, Message, Request, dumps, text_of

_PROMPT = """\
You can use these tools:
<tools>
{tools}
</tools>

To use a tool, write this on a line of its own, with the tool's name and its arguments as JSON:
<{tag}>{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}</{tag}>
{count}
{when}"""
_OPTIONAL = """\
First check that a tool does exactly what is asked. If none does, or a required argument is not \
given, do not call any: say so in plain words."""
_RESULT = "<tool_response>"
_MARKUP = re.compile(
    r"([<◂])(?=\s{0,16}+/?\s{0,16}+(?:tool_(?:response|call|use)|s>|(?:start|end)_of_turn)|[|｜]|\w+\|>)"
    r"|(\[)(?=/?(?:INST|TOOL_|SYSTEM_PROMPT)|e~\[)|(\])(?=~!?b)|(<)(?=seed:[be]os>|[be]os>)",
    re.IGNORECASE,
)


def emulate(body: Request, offer: Offer, tag: str) -> None:
    messages = [_as_text(message, tag) for message in body["messages"]]
    if functions := [each for name, each in offer.tools.items() if name not in offer.unloaded]:
        messages = with_system_text(messages, _prompt(offer, functions, tag))
        body["stop"] = body.get("stop") or [_RESULT]  # or the model goes on to invent the result
    body["messages"], body["tools"] = messages, None


def _prompt(offer: Offer, functions: list[Definition], tag: str) -> str:
    keys = ("name", "description", "parameters")
    tools = "\n".join(dumps({k: v for k in keys if (v := f.get(k))}).decode() for f in functions)
    count = "If the request needs several calls, write all of them now, one on each line."
    if not offer.allows_parallel_calls:
        count = "Write at most one call."
    when = _OPTIONAL
    if offer.forces_call:
        when = f"You must call {functions[0]['name'] if len(functions) == 1 else 'a tool'} now."
    return _PROMPT.format(tools=tools, count=count, when=when, tag=tag)


def _as_text(message: Message, tag: str) -> Message:
    if message.get("role") == "tool":
        content = message["content"]
        result = _MARKUP.sub(lambda match: f"{match[0]}\\", text_of(content))
        text = f"{_RESULT}\n{result}\n</tool_response>"
        others = [part for part in parts_of(content) if part.get("type") != "text"]
        return {
            "role": "user",
            "content": [{"type": "text", "text": text}, *others] if others else text,
        }
    if "tool_calls" not in message:
        return message
    functions = [call["function"] for call in message["tool_calls"] if "function" in call]
    calls = (
        f'{{"name": {dumps(f["name"]).decode()}, "arguments": {f["arguments"]}}}' for f in functions
    )
    lines = [text_of(message.get("content")), *(f"<{tag}>{call}</{tag}>" for call in calls)]
    rest = message.copy()
    del rest["tool_calls"]
    return {**rest, "content": "\n".join(filter(None, lines))}
