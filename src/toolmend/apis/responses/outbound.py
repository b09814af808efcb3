"""A prepared Chat Completions request as a Responses request.

- The upstream is asked to store nothing, so reasoning travels in its encrypted form.
- The API has no stop sequences, so they are left out.
- Cost: one pass over the messages.
"""

from toolmend.apis.blocks import function_of, object_at, objects_at, text_at, tools_and_choice
from toolmend.apis.checks import bad_field
from toolmend.prepare.roles import parts_of
from toolmend.settings.profiles import Profile, matches
from toolmend.turn.tries import token_limit_of
from toolmend.wire import Json, text_of

SIGNED_BY = "openai-responses-v1"  # the name that OpenRouter gives this form of reasoning
_LEAST_LIMIT = 16
_SAME_FIELDS = ("temperature", "top_p", "stream", "prompt_cache_key", "service_tier")
_NO_PARAMETERS = {"type": "object", "properties": {}}


def from_chat(body: Json, profile: Profile) -> Json:
    messages, request = body["messages"], {"model": body["model"], "store": False}
    if len(messages) > 1 and messages[0]["role"] == "system":
        request["instructions"], messages = text_of(messages[0].get("content")), messages[1:]
    request["input"] = [item for message in messages for item in items_of(message, profile)]
    request |= {key: body[key] for key in _SAME_FIELDS if body.get(key) is not None}
    if not matches("gpt-4*", body["model"]):  # These do not reason, and refuse to be asked for it.
        request["include"] = ["reasoning.encrypted_content"]
    if limit := token_limit_of(body):
        request["max_output_tokens"] = max(limit, _LEAST_LIMIT)
    if effort := body.get("reasoning_effort"):
        request["reasoning"] = {"effort": effort}
    if wanted := object_at(body, "response_format"):
        request["text"] = {
            "format": {"type": wanted.get("type"), **object_at(wanted, "json_schema")}
        }
    return request | _tools(body)


def _tools(body: Json) -> Json:
    functions, mode, name = tools_and_choice(body)
    if not functions:
        return {}
    # Unlike Chat Completions, this API takes a function to be strict unless it is told.
    defaults = {"type": "function", "strict": False, "parameters": _NO_PARAMETERS}
    fields: Json = {"tools": [defaults | each for each in functions]}
    if mode != "auto":
        fields["tool_choice"] = {"type": "function", "name": name} if name else mode
    if body.get("parallel_tool_calls") is False:
        fields["parallel_tool_calls"] = False
    return fields


def items_of(message: Json, profile: Profile | None = None) -> list[Json]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        output = content if isinstance(content, str) else _parts(content)
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}
        ]
    if role != "assistant":
        return [{"type": "message", "role": role, "content": _parts(content)}]
    items = _reasoning(message, profile)
    if text := text_of(content):
        said = {"type": "output_text", "text": text, "annotations": []}
        items.append({"type": "message", "role": role, "content": [said]})
    for call in message.get("tool_calls") or ():
        function = function_of(call, "messages")
        item = {"type": "function_call", "call_id": call["id"], "name": function["name"]}
        items.append(item | {"arguments": function["arguments"]})
    return items if items and items[-1]["type"] != "reasoning" else []


def _reasoning(message: Json, profile: Profile | None) -> list[Json]:
    items: list[Json] = [
        {"type": "reasoning", "summary": [], "encrypted_content": each["data"]}
        for each in objects_at(message, "reasoning_details")
        if each.get("format") == SIGNED_BY and each.get("data")
    ]
    text = text_at(message, "reasoning_content")
    if not items and text and profile and profile.reasoning_replay == "require":
        content = [{"type": "reasoning_text", "text": text}]
        return [{"type": "reasoning", "summary": [], "content": content}]
    return items


def _parts(content: object) -> list[Json]:
    parts: list[Json] = []
    for part in parts_of(content):
        kind = part.get("type")
        if kind == "text":
            parts.append({"type": "input_text", "text": text_at(part, kind)})
        elif kind == "image_url":
            image = object_at(part, kind)
            url, detail = image.get("url") or part.get(kind), image.get("detail") or "auto"
            parts.append({"type": "input_image", "image_url": url, "detail": detail})
        elif kind == "file":
            file = object_at(part, kind)
            if text_at(file, "file_data").startswith(("http:", "https:")):
                file = {"file_url": file["file_data"]}
            parts.append({**file, "type": "input_file"})
        else:
            raise bad_field("messages", f"a `{kind}` part has no Responses form")
    return parts
