"""Sends a case's request as a client of each API would."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

import aiohttp

from benchmarks.harness.cases import OPENING, Json
from benchmarks.harness.readers import READERS, Reply

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def request_body(api: str, case: Json, ticket: str, stream: bool) -> Json:
    """The case's Chat Completions request, as a client of `api` would send it."""
    extra = dict(case.get("request") or {})
    messages = [dict(m) for m in extra.pop("messages", None) or []]
    if not any(m["role"] == "user" for m in messages):
        messages.append(dict(OPENING))
    first = next(m for m in messages if m["role"] == "user")
    first["content"] = f"{ticket} {first['content']}"
    body = {"model": case["model"], "stream": stream}
    functions = [tool["function"] for tool in case.get("tools") or []]
    if api == "chat":
        tools = {"tools": case["tools"]} if functions else {}
        return {**body, "messages": messages, **tools, **extra}
    choice = extra.get("tool_choice")
    forced = choice["function"]["name"] if isinstance(choice, dict) else None
    if api == "responses":
        body |= {"store": False, "input": [i for m in messages for i in responses_items(m)]}
        if functions:
            body["tools"] = [{"type": "function", **function} for function in functions]
        if choice:
            body["tool_choice"] = {"type": "function", "name": forced} if forced else choice
        if "parallel_tool_calls" in extra:
            body["parallel_tool_calls"] = extra["parallel_tool_calls"]
        return body
    body |= {"max_tokens": 4096, "messages": [anthropic_turn(m) for m in messages]}
    if body["messages"][0]["role"] == "system":
        body["system"] = body["messages"].pop(0)["content"]
    if functions:
        body["tools"] = [
            {
                "name": function["name"],
                "description": function.get("description", ""),
                "input_schema": function.get("parameters") or {"type": "object"},
            }
            for function in functions
        ]
    if forced:
        body["tool_choice"] = {"type": "tool", "name": forced}
    elif choice:
        body["tool_choice"] = {"type": "any" if choice == "required" else choice}
    if extra.get("parallel_tool_calls") is False:
        body.setdefault("tool_choice", {"type": "auto"})["disable_parallel_tool_use"] = True
    return body


def responses_items(message: Json) -> Iterator[Json]:
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        yield {"type": "function_call_output", "call_id": call_id, "output": message["content"]}
    elif message.get("content"):
        yield {"type": "message", "role": message["role"], "content": message["content"]}
    for call in message.get("tool_calls") or []:
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def anthropic_turn(message: Json) -> Json:
    if message["role"] == "tool":
        result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    blocks = [{"type": "text", "text": message["content"]}] if message.get("content") else []
    for call in message.get("tool_calls") or []:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return {"role": message["role"], "content": blocks}


async def ask(
    http: aiohttp.ClientSession, base: str, api: str, body: Json, key: str = "sk-bench"
) -> Reply:
    headers = {"authorization": f"Bearer {key}", "anthropic-version": "2023-06-01"}
    try:
        async with http.post(base + PATHS[api], json=body, headers=headers) as response:
            raw = await response.text()
        if response.status != 200:
            return Reply(status=response.status, error=f"HTTP {response.status}: {raw[:300]}")
        data = re.findall(r"^data: ?(\{.*)", raw, re.MULTILINE) if body["stream"] else [raw]
        return READERS[api]([json.loads(text, parse_float=Decimal) for text in data])
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        return Reply(status=0, error=f"{type(error).__name__}: {error}")
