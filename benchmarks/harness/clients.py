"""Sends a case's request as a client of each API would."""

import json
from collections.abc import Iterator

import aiohttp

from benchmarks.harness.cases import OPENING, Json
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.mocks.mock import Inexpressible
from benchmarks.harness.readers import Reply, read

PATHS = {api: mock.path for api, mock in MOCKS.items()}


def request_body(api: str, case: Json, ticket: str, stream: bool) -> Json:
    """The case's Chat Completions request, as a client of `api` would send it."""
    if api not in case.get("apis", PATHS):
        raise Inexpressible("a request that is for other APIs")
    extra = dict(case.get("request") or {})
    messages = [dict(m) for m in extra.pop("messages", None) or []]
    if not any(m["role"] == "user" for m in messages):
        messages.append(dict(OPENING))
    first = next(m for m in messages if m["role"] == "user")
    first["content"] = f"{ticket} {first['content']}"
    fields = WRITERS[api](messages, case.get("tools") or [], extra)
    return {"model": case["model"], "stream": stream, **fields}


def chat_fields(messages: list[Json], tools: list[Json], extra: Json) -> Json:
    return {"messages": messages, **({"tools": tools} if tools else {}), **extra}


def responses_fields(messages: list[Json], tools: list[Json], extra: Json) -> Json:
    body = {"store": False, "input": [item for m in messages for item in responses_items(m)]}
    if tools:
        body["tools"] = [{"type": "function", **tool["function"]} for tool in tools]
    body |= {key: extra[key] for key in ("tool_choice", "parallel_tool_calls") if key in extra}
    if isinstance(choice := extra.get("tool_choice"), dict):
        body["tool_choice"] = {"type": "function", "name": choice["function"]["name"]}
    return body


def messages_fields(messages: list[Json], tools: list[Json], extra: Json) -> Json:
    body: Json = {"max_tokens": 4096, "messages": [anthropic_turn(m) for m in messages]}
    if body["messages"][0]["role"] == "system":
        body["system"] = body["messages"].pop(0)["content"]
    if tools:
        body["tools"] = [
            {
                "name": function["name"],
                "description": function.get("description", ""),
                "input_schema": function.get("parameters") or {"type": "object"},
            }
            for function in (tool["function"] for tool in tools)
        ]
    if isinstance(choice := extra.get("tool_choice"), dict):
        body["tool_choice"] = {"type": "tool", "name": choice["function"]["name"]}
    elif choice:
        body["tool_choice"] = {"type": "any" if choice == "required" else choice}
    if extra.get("parallel_tool_calls") is False:
        body.setdefault("tool_choice", {"type": "auto"})["disable_parallel_tool_use"] = True
    return body


def ollama_fields(messages: list[Json], tools: list[Json], extra: Json) -> Json:
    if extra:
        raise Inexpressible("a request with a field that the API lacks")
    return chat_fields([ollama_turn(message) for message in messages], tools, {})


WRITERS = {
    "chat": chat_fields,
    "responses": responses_fields,
    "messages": messages_fields,
    "ollama": ollama_fields,
}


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


def ollama_turn(message: Json) -> Json:
    turn = {**message, "content": message.get("content") or ""}
    if calls := message.get("tool_calls"):
        turn["tool_calls"] = [
            {
                "id": c["id"],
                "function": {**c["function"], "arguments": json.loads(c["function"]["arguments"])},
            }
            for c in calls
        ]
    return turn


async def ask(
    http: aiohttp.ClientSession, base: str, api: str, body: Json, key: str = "sk-bench"
) -> Reply:
    headers = {"authorization": f"Bearer {key}", "anthropic-version": "2023-06-01"}
    try:
        async with http.post(base + PATHS[api], json=body, headers=headers) as response:
            raw = await response.text()
        if response.status != 200:
            return Reply(status=response.status, error=f"HTTP {response.status}: {raw[:300]}")
        return read(api, body["stream"], raw)
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        return Reply(status=0, error=f"{type(error).__name__}: {error}")
