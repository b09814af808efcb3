"""A prepared Chat Completions request as a Messages request.

- Tool results and the user's words after them share one message, as the API requires.
- Claude reads only reasoning that it signed. Other models get theirs back unsigned too.
- Cost: one pass. The arguments of earlier calls are not decoded again.
"""

import re
from base64 import b64decode
from typing import cast

import msgspec

from toolmend.apis.blocks import function_of, object_at, objects_at, text_at, tools_and_choice
from toolmend.apis.checks import bad_field
from toolmend.prepare.roles import arranged, parts_of
from toolmend.settings.profiles import Profile, matches
from toolmend.turn.tries import token_limit_of
from toolmend.wire import REASONING_FIELDS, Json, short_hash

SIGNED_BY = "anthropic-claude-v1"  # the name that OpenRouter gives this form of reasoning
_DEFAULT_LIMIT, _SMALL_LIMIT = 32_000, 4096
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
_MAX_BUDGET = 32_000
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
# Later models choose their own budget, and are told an effort.
_TAKES_BUDGET = re.compile(r"claude-(?:3|\w+-4(?:[-.][015])?(?:-\d{8}|$|[@:]))", re.IGNORECASE)
_MODES = {"required": "any", "none": "none"}
_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII)
_DATA_URL = re.compile(r"data:([^;,]{0,200})[^,]{0,200};base64,")
_JSON_ONLY = "Give your final answer as one JSON object."


def from_chat(body: Json, effort: object, profile: Profile) -> Json:
    is_claude = matches("*claude*", body["model"])
    system: list[Json] = []
    turns: list[Json] = []
    for message in arranged(body["messages"], profile, single_system=True):
        blocks = _blocks(cast(Json, message), is_claude=is_claude)
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] == "system":
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    request: Json = {"model": body["model"], "messages": turns, "max_tokens": _limit(body, profile)}
    request |= _tools(body)
    is_refused = effort in profile.refused_values.get("reasoning_effort", ())
    if isinstance(effort, str) and not (is_refused or "reasoning_effort" in profile.drop_fields):
        request |= _thinking(effort, request, body, is_claude=is_claude)
    wanted = object_at(body, "response_format")
    if schema := object_at(wanted, "json_schema").get("schema"):
        output = request.setdefault("output_config", {})
        output["format"] = {"type": "json_schema", "schema": schema}
    elif wanted.get("type") in ("json_object", "json_schema"):
        system.append({"type": "text", "text": _JSON_ONLY})
    stop = body.get("stop")
    optional = {
        "system": system or None,
        "stop_sequences": [stop] if isinstance(stop, str) else stop or None,
        "stream": body.get("stream"),
        "cache_control": body.get("cache_control"),
    }
    # Claude takes no sampling settings while it thinks, and never both of these.
    if not (is_claude and is_thinking(request)):
        optional["temperature"] = body.get("temperature")
        optional["top_p"] = None if is_claude and "temperature" in body else body.get("top_p")
    return request | {key: value for key, value in optional.items() if value is not None}


def is_thinking(request: Json) -> bool:
    return object_at(request, "thinking").get("type") not in (None, "disabled")


def _limit(body: Json, profile: Profile) -> int:
    """The API has no default, and the limit must leave the prompt its room."""
    if "max_tokens" in profile.drop_fields or profile.refused_limits:
        return token_limit_of(body) or _SMALL_LIMIT
    share = profile.context_window // 4 if profile.context_window else _DEFAULT_LIMIT
    return token_limit_of(body) or min(profile.max_output_tokens or share, share, _DEFAULT_LIMIT)


def _tools(body: Json) -> Json:
    functions, mode, name = tools_and_choice(body)
    if not functions:
        return {}
    tools = [
        {
            "name": each["name"],
            "description": each.get("description") or "",
            "input_schema": {"type": "object", **object_at(each, "parameters")},
        }
        for each in functions
    ]
    choice: Json = {"type": "tool", "name": name} if name else {"type": _MODES.get(mode, "auto")}
    if body.get("parallel_tool_calls") is False and mode != "none":
        choice["disable_parallel_tool_use"] = True
    return {"tools": tools} | ({} if choice == {"type": "auto"} else {"tool_choice": choice})


def _thinking(effort: str, request: Json, body: Json, *, is_claude: bool) -> Json:
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    if object_at(request, "tool_choice").get("type") in ("any", "tool"):
        return {}  # The API refuses to force a call from a model that thinks.
    if is_claude and not _TAKES_BUDGET.search(body["model"]):
        level = effort if effort in _EFFORTS else "low"
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
    if object_at(body, "thinking").get("type") == "adaptive":
        return {"thinking": {"type": "adaptive"}}
    budget = min(_BUDGETS.get(effort, _MAX_BUDGET), request["max_tokens"] // 2)
    if budget < _BUDGETS["minimal"] or (is_claude and _lost_its_thinking(request["messages"])):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _lost_its_thinking(turns: list[Json]) -> bool:
    """Whether the run of calls that is under way does not begin with a signed thought."""
    opening = None
    for turn in turns:
        first = turn["content"][0]["type"]
        if turn["role"] == "assistant":
            opening = opening or first
        elif first != "tool_result":
            opening = None
    return opening not in (None, "thinking", "redacted_thinking")


def _blocks(message: Json, *, is_claude: bool) -> list[Json]:
    content = message.get("content")
    if message["role"] == "tool":
        said = content if isinstance(content, str) else _content(content)
        return [
            {"type": "tool_result", "tool_use_id": _id(message["tool_call_id"]), "content": said}
        ]
    if message["role"] != "assistant":
        return _content(content)
    blocks = _thoughts(message, is_claude=is_claude) + _content(content)
    for call in message.get("tool_calls") or ():
        function = function_of(call, "messages")
        arguments = msgspec.Raw(function["arguments"].encode(errors="backslashreplace"))
        use = {"type": "tool_use", "id": _id(call["id"]), "name": function["name"]}
        blocks.append(use | {"input": arguments})
    return blocks


def _thoughts(message: Json, *, is_claude: bool) -> list[Json]:
    signed = [
        {"type": "redacted_thinking", "data": each["data"]}
        if each.get("data")
        else {"type": "thinking", "thinking": text_at(each, "text"), "signature": each["signature"]}
        for each in objects_at(message, "reasoning_details")
        if each.get("format") == SIGNED_BY and (each.get("data") or each.get("signature"))
    ]
    if signed or is_claude:
        return signed
    text = next(filter(None, (text_at(message, field) for field in REASONING_FIELDS)), "")
    return [{"type": "thinking", "thinking": text, "signature": ""}] if text.strip() else []


def _content(content: object) -> list[Json]:
    blocks = []
    for part in parts_of(content):
        kind, file = part.get("type"), object_at(part, "file")
        if kind in ("text", "refusal"):
            if not (text := text_at(part, kind)) or text.isspace():
                continue  # The API refuses a blank block.
            block: Json = {"type": "text", "text": text}
        elif kind == "image_url":
            url = text_at(object_at(part, kind), "url") or text_at(part, kind)
            block = {"type": "image", "source": _source(url)}
        elif data := text_at(file, "file_data"):
            block = {"type": "document", "source": _source(data), "title": file.get("filename")}
        else:
            raise bad_field("messages", f"a `{kind}` part like this has no Messages form")
        mark = part.get("cache_control")
        blocks.append(block | {"cache_control": mark} if mark else block)
    return blocks


def _source(url: str) -> Json:
    if url.startswith(("http:", "https:")):
        return {"type": "url", "url": url}
    found = _DATA_URL.match(url)
    media_type, data = (found[1], url[found.end() :]) if found else ("application/pdf", url)
    if not media_type.startswith("text/"):
        return {"type": "base64", "media_type": media_type, "data": data}
    try:
        text = b64decode(data).decode(errors="replace")
    except ValueError:
        raise bad_field("messages", "a file's data is not base64") from None
    return {"type": "text", "media_type": "text/plain", "data": text}


def _id(call_id: str) -> str:
    return call_id if _PLAIN_ID.fullmatch(call_id) else f"call_{short_hash(call_id, 24)}"
