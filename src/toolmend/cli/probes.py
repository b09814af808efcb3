"""The requests that `doctor` sends, and how it judges their replies."""

from typing import NamedTuple

from toolmend.apis.transcript import function_tool
from toolmend.repair.calls.candidates import parse_object
from toolmend.wire import Json, Message, text_of

_AWKWARD = 'if a < b && c:\n\tprint("naïve \\d")'
_TOOLS = [
    function_tool(
        name,
        description,
        {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]},
    )
    for name, description, key in (
        ("get_weather", "Get the current weather in one city.", "city"),
        ("save_note", "Save a note.", "text"),
    )
]
_WEATHER = {"role": "user", "content": "What is the weather in Paris? Use the tool."}
_CALL = {"name": "get_weather", "arguments": '{"city": "Paris"}'}


class Probe(NamedTuple):
    title: str
    messages: list[Json]
    calls: list[tuple[str, str, str]]  # a tool, a key, and what its value must hold
    says: str = ""
    stream: bool = False

    def request(self, model: str) -> Json:
        request = {"model": model, "messages": self.messages, "tools": _TOOLS, "max_tokens": 4096}
        return request | {"stream": self.stream, "temperature": 0}

    def fault(self, message: Message) -> str | None:
        """What is wrong with the reply, as a client would find it."""
        functions = [call.get("function") or {} for call in message.get("tool_calls") or ()]
        if self.calls and not functions:
            return "no call"
        made = [(each.get("name"), parse_object(str(each.get("arguments")))) for each in functions]
        if any(arguments is None for _, arguments in made):
            return "arguments are not JSON"
        if len(made) != len(self.calls):
            return f"{len(made)} calls, not {len(self.calls)}"
        for tool, key, value in self.calls:
            if not any(
                name == tool and value in str((given or {}).get(key)) for name, given in made
            ):
                return "wrong tool or arguments"
        return None if self.says in text_of(message.get("content")) else "the result was not used"


_PARIS = ("get_weather", "city", "Paris")
PROBES = (
    Probe("one call", [_WEATHER], [_PARIS]),
    Probe(
        "parallel calls",
        [{"role": "user", "content": "Get the weather in Paris and in Tokyo, both at once."}],
        [_PARIS, ("get_weather", "city", "Tokyo")],
    ),
    Probe("streaming", [_WEATHER], [_PARIS], stream=True),
    Probe(
        "a second turn",
        [
            _WEATHER,
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"id": "call_1", "type": "function", "function": _CALL}],
            },
            {"role": "tool", "tool_call_id": "call_1", "content": "17 degrees and clear"},
        ],
        [],
        says="17",
    ),
    Probe(
        "awkward strings",
        [{"role": "user", "content": f"Save exactly this text as a note:\n{_AWKWARD}"}],
        [("save_note", "text", _AWKWARD)],
    ),
)
