"""A Responses request as a Chat Completions request. Cost: one pass over its items."""

from typing import Any, Literal

import msgspec

from toolmend.apis.checks import ModelName, bad_field
from toolmend.apis.responses.tools import RAW_KEY, SEARCH, Tools, flat_name
from toolmend.apis.transcript import Transcript, chat_request, named_choice, text_part
from toolmend.prepare.roles import parts_of
from toolmend.wire import Json, dumps

_STORED = {
    "previous_response_id": "only the upstream's own Responses API can go on from that one",
    "conversation": "toolmend keeps no conversations, so use `previous_response_id` or `input`",
    "prompt": "toolmend has no stored prompts, so send the text in `instructions`",
    "background": "toolmend cannot answer in the background",
}
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
# Steps that OpenAI's servers took in an earlier turn. They have no Chat form and no result.
_SERVER_STEPS = ("web_search_call", "file_search_call", "image_generation_call")


class _Part(msgspec.Struct, gc=False):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_data: str | None = None
    filename: str | None = None
    encrypted_content: str | None = None


class _Item(msgspec.Struct, gc=False):
    type: str = "message"
    role: Literal["user", "assistant", "system", "developer"] | None = None
    content: str | list[_Part] | None = None
    summary: list[_Part] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: str = ""
    output: str | list[_Part] | None = None
    tools: list[Json] | None = None
    author: str | None = None


class _Reasoning(msgspec.Struct):
    effort: str | None = None


class _Format(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    name: str = "response"
    schema: Json | None = None
    strict: bool | None = None
    description: str | None = None


class _Text(msgspec.Struct):
    format: _Format | None = None


class _Choice(msgspec.Struct):
    type: str
    name: str = ""
    namespace: str | None = None
    mode: str = "auto"
    tools: "list[_Choice]" = []


class _Request(msgspec.Struct):
    model: ModelName
    input: str | list[_Item] = []
    instructions: str | None = None
    tools: list[Json] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Choice | None = None
    parallel_tool_calls: bool | None = None
    reasoning: _Reasoning | None = None
    text: _Text | None = None
    stream: bool | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None


def to_chat(body: Json, transcript: Transcript) -> tuple[Json, Tools]:
    for field in _STORED.keys() & body.keys():
        if body[field] and not transcript.lenient:
            raise bad_field(field, _STORED[field])
    request = transcript.checked(body, _Request)
    tools = Tools(transcript)
    tools.add(request.tools or [], "tools")
    if request.instructions:
        transcript.say("system", request.instructions)
    if isinstance(request.input, str):
        transcript.say("user", request.input)
    else:
        for position, item in enumerate(request.input):
            _add(item, position, transcript, tools)
    if not (messages := transcript.messages()):
        transcript.cannot_say(bad_field("input", "it holds no message"))
    if tools.left_out and not tools.offered:
        problem = f"{tools.left_out[0]} runs only on OpenAI's own servers"
        transcript.cannot_say(bad_field("tools", problem))
    optional = {
        "tool_choice": _tool_choice(request.tool_choice, tools, transcript),
        "tools": tools.offered or None,
        "parallel_tool_calls": False if request.parallel_tool_calls is False else None,
        "max_tokens": request.max_output_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "reasoning_effort": request.reasoning and request.reasoning.effort,
        "response_format": request.text and _response_format(request.text.format),
    }
    return chat_request(request.model, messages, request.stream, optional), tools


def _add(item: _Item, position: int, transcript: Transcript, tools: Tools) -> None:
    kind, call_id = item.type, item.call_id or ""
    if kind in _CALLS:
        name = SEARCH if kind == "tool_search_call" else flat_name(item.name or "", item.namespace)
        given = {RAW_KEY: item.input} if kind == "custom_tool_call" else item.arguments
        transcript.call(call_id, name, given if isinstance(given, str) else dumps(given).decode())
    elif kind in _OUTPUTS:
        # Codex puts this output straight after its call, before the turn's other calls.
        aborted = item.output == "aborted"
        output = _content(item.output, position, "output", transcript)
        transcript.result(call_id, output, ends_turn=not aborted)
    elif kind == "message" and item.role:
        transcript.say(item.role, _content(item.content, position, "content", transcript))
    elif kind == "message":
        transcript.cannot_say(bad_field(f"input[{position}].role", "this field is required"))
    elif kind == "agent_message":
        transcript.say("user", _agent_message(item, position, transcript))
    elif kind == "reasoning":
        parts = item.content if isinstance(item.content, list) and item.content else item.summary
        transcript.think("".join(part.text or "" for part in parts or ()), item.encrypted_content)
    elif kind in ("tool_search_output", "additional_tools"):
        names = tools.add(item.tools or [], f"input[{position}].tools")
        if kind == "tool_search_output":
            transcript.result(call_id, f"Tools now available: {', '.join(names) or 'none'}")
    elif kind not in _SERVER_STEPS:
        problem = f"`{kind}` has no Chat Completions form"
        transcript.cannot_say(bad_field(f"input[{position}].type", problem))


def _agent_message(item: _Item, position: int, transcript: Transcript) -> list[Json]:
    """Only OpenAI's servers encrypt, so the part that Codex calls encrypted is a model's text."""
    for part in item.content if isinstance(item.content, list) else ():
        part.text = part.encrypted_content if part.text is None else part.text
    content = parts_of(_content(item.content, position, "content", transcript))
    return (
        [text_part(f"Message from the agent {item.author}:"), *content] if item.author else content
    )


def _content(
    content: str | list[_Part] | None, position: int, field: str, transcript: Transcript
) -> str | list[Json]:
    if not isinstance(content, list):
        return content or ""
    if len(content) == 1 and content[0].text is not None:
        return content[0].text
    parts: list[Json] = []
    for number, part in enumerate(content):
        if (text := part.refusal if part.text is None else part.text) is not None:
            parts.append(text_part(text))
        elif part.image_url:
            detail = {"detail": part.detail} if part.detail in ("low", "high") else {}
            parts.append({"type": "image_url", "image_url": {"url": part.image_url, **detail}})
        elif part.file_data:
            file = {"filename": part.filename or "file", "file_data": part.file_data}
            parts.append({"type": "file", "file": file})
        else:
            problem = f"this `{part.type}` needs its text, image_url or file_data inline"
            transcript.cannot_say(bad_field(f"input[{position}].{field}[{number}]", problem))
    return parts


def _tool_choice(
    choice: str | _Choice | None, tools: Tools, transcript: Transcript
) -> str | Json | None:
    if not isinstance(choice, _Choice):
        return None if choice == "auto" else choice
    if choice.type == "allowed_tools":
        allowed = {flat_name(each.name or each.type, each.namespace) for each in choice.tools}
        tools.offered = [each for each in tools.offered if each["function"]["name"] in allowed]
        return _tool_choice(choice.mode, tools, transcript)
    name = flat_name(choice.name or choice.type, choice.namespace)
    if name not in tools.origins:
        problem = f"`{name}` is not a tool that the model can be offered"
        transcript.cannot_say(bad_field("tool_choice", problem))
        return "none"
    return named_choice(name)


def _response_format(wanted: _Format | None) -> Json | None:
    if not wanted or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "json_object"}
    fields = msgspec.structs.asdict(wanted)
    given = {key: value for key, value in fields.items() if value is not None and key != "type"}
    return {"type": "json_schema", "json_schema": given}
