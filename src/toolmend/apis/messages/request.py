"""A Messages request as a Chat Completions request.

- A tool that only Anthropic's servers can run is left out beside others. Alone, or chosen, it is
  refused, because the model would invent its results.
- Claude Code's billing line is removed: it varies, and would defeat the upstream's prefix cache.
- Cost: one pass over the blocks.
"""

from typing import Annotated, Any, Literal

import msgspec

from toolmend.apis.checks import ModelName, bad_field
from toolmend.apis.transcript import (
    Transcript,
    chat_request,
    function_tool,
    named_choice,
    text_part,
)
from toolmend.wire import Json, dumps

_BILLING = "x-anthropic-billing-header:"
_PLACEHOLDER_TOOL = "DeferredToolPlaceholder"
_CHOICES = {"auto": None, "any": "required", "none": "none"}
_EFFORT_BELOW = ((4096, "low"), (16384, "medium"))


class _Source(msgspec.Struct, gc=False):
    type: str
    media_type: str = ""
    data: str | None = None
    url: str | None = None
    content: "str | list[_Block] | None" = None


class _Block(msgspec.Struct, gc=False):
    type: str
    text: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: "str | list[_Block] | Json | None" = None
    is_error: bool | None = None
    thinking: str = ""
    data: str | None = None
    source: _Source | str | None = None
    title: str | None = None
    url: str | None = None
    tool_name: str = ""


class _Message(msgspec.Struct, gc=False):
    role: Literal["user", "assistant", "system"]
    content: str | list[_Block]


class _Tool(msgspec.Struct, gc=False):
    name: str
    type: str | None = None
    description: str | None = None
    input_schema: Json | None = None


class _Choice(msgspec.Struct):
    type: Literal["auto", "any", "none", "tool"]
    name: str = ""
    disable_parallel_tool_use: bool = False


class _Thinking(msgspec.Struct):
    type: str
    budget_tokens: int | None = None


class _Format(msgspec.Struct):
    schema: Json


class _Output(msgspec.Struct):
    effort: str | None = None
    format: _Format | None = None


class _Request(msgspec.Struct):
    model: ModelName
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    max_tokens: int | None = None
    system: str | list[_Block] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    thinking: _Thinking | None = None
    output_config: _Output | None = None
    output_format: _Format | None = None
    stop_sequences: list[str] | None = None
    mcp_servers: list[Json] | None = None
    stream: bool | None = None
    temperature: float | None = None
    top_p: float | None = None


def to_chat(body: Json, transcript: Transcript) -> Json:
    request = transcript.checked(body, _Request)
    if request.mcp_servers:
        problem = "these are reached only from Anthropic's own servers"
        transcript.cannot_say(bad_field("mcp_servers", problem))
    for part in _parts(request.system, None, transcript):
        text = part.get("text", "")
        transcript.say("system", text.partition("\n")[2] if text.startswith(_BILLING) else text)
    for position, message in enumerate(request.messages):
        if isinstance(message.content, str):
            transcript.say(message.role, message.content)
        else:
            _add_blocks(message.role, message.content, position, transcript)
    tools, choice = _tools(request, transcript), request.tool_choice
    wanted = (request.output_config and request.output_config.format) or request.output_format
    schema = {"name": "response", "schema": wanted.schema} if wanted else None
    optional = {
        "tools": tools or None,
        "tool_choice": choice and _tool_choice(choice, tools, transcript),
        "parallel_tool_calls": False if choice and choice.disable_parallel_tool_use else None,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "stop": request.stop_sequences or None,
        "reasoning_effort": _effort(request),
        "response_format": schema and {"type": "json_schema", "json_schema": schema},
    }
    return chat_request(request.model, transcript.messages(), request.stream, optional)


def _add_blocks(role: str, blocks: list[_Block], position: int, transcript: Transcript) -> None:
    said: list[Json] = []
    for block in blocks:
        kind = block.type
        if kind == "text" and block.text is not None:
            said.append(text_part(block.text))
        elif kind == "tool_use":
            transcript.call(block.id, block.name, dumps(block.input).decode())
        elif kind == "tool_result":
            transcript.result(block.tool_use_id, _result(block, position, transcript))
        elif kind in ("thinking", "redacted_thinking"):
            transcript.think(block.thinking, block.data)
        else:
            said += _parts([block], position, transcript)
    if len(said) == 1 and "text" in said[0]:
        transcript.say(role, said[0]["text"])
    elif said:
        transcript.say(role, said)


def _result(block: _Block, position: int, transcript: Transcript) -> str | list[Json]:
    if isinstance(block.content, str) and not block.is_error:
        return block.content
    parts = _parts(block.content, position, transcript)
    return [text_part("Error:"), *parts] if block.is_error else parts


def _parts(
    content: str | list[_Block] | Json | None, position: int | None, transcript: Transcript
) -> list[Json]:
    """`position` is that of the message, or None for the system prompt."""
    if not isinstance(content, list):
        text = dumps(content).decode() if isinstance(content, dict) else content
        return [text_part(text)] if text else []
    parts = []
    for block in content:
        if block.type == "text" and block.text is not None:
            parts.append(text_part(block.text))
        elif block.type in ("image", "document") and isinstance(block.source, _Source):
            parts += _attachment(block, block.source, position, transcript)
        elif block.type == "tool_reference":
            parts.append(text_part(f"The tool {block.tool_name} is now available."))
        elif block.type.endswith("_result"):  # what a server tool found in an earlier turn
            labels = (block.title, block.url, block.source)
            parts += [text_part(each) for each in labels if isinstance(each, str)]
            parts += _parts(block.content, position, transcript)
        elif block.type != "server_tool_use":
            problem = f"a `{block.type}` block like this has no Chat Completions form"
            transcript.cannot_say(bad_field(_where(position), problem))
    return parts


def _attachment(
    block: _Block, source: _Source, position: int | None, transcript: Transcript
) -> list[Json]:
    if source.type in ("text", "content"):
        title = [text_part(block.title)] if block.title else []
        return title + _parts(source.data or source.content, position, transcript)
    url = f"data:{source.media_type};base64,{source.data}" if source.data else source.url
    if not url:
        problem = f"the {block.type} needs its data or a URL; toolmend stores no files"
        transcript.cannot_say(bad_field(_where(position), problem))
        return []
    if block.type == "image":
        return [{"type": "image_url", "image_url": {"url": url}}]
    return [{"type": "file", "file": {"filename": block.title or "document.pdf", "file_data": url}}]


def _where(position: int | None) -> str:
    return "system" if position is None else f"messages[{position}].content"


def _tools(request: _Request, transcript: Transcript) -> list[Json]:
    tools = [tool for tool in request.tools or () if tool.name != _PLACEHOLDER_TOOL]
    own = [tool for tool in tools if tool.type in (None, "custom")]
    if tools and not own:
        problem = (
            f"{tools[0].name} ({tools[0].type}) is defined or run only by Anthropic's own servers"
        )
        transcript.cannot_say(bad_field("tools", problem))
    return [function_tool(tool.name, tool.description, tool.input_schema) for tool in own]


def _tool_choice(choice: _Choice, tools: list[Json], transcript: Transcript) -> str | Json | None:
    if choice.type != "tool":
        return _CHOICES[choice.type]
    if all(tool["function"]["name"] != choice.name for tool in tools):
        problem = f"`{choice.name}` is not a tool that the model can be offered"
        transcript.cannot_say(bad_field("tool_choice", problem))
        return "none"
    return named_choice(choice.name)


def _effort(request: _Request) -> str | None:
    thinking = request.thinking
    if thinking and thinking.type == "disabled":
        return "none"
    if request.output_config and request.output_config.effort:
        return request.output_config.effort
    if thinking and (budget := thinking.budget_tokens):
        return next((effort for below, effort in _EFFORT_BELOW if budget < below), "high")
    return None
