"""What a client of each API ends up with, once it has read a whole reply or a stream."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from benchmarks.harness.cases import Json


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: Any = ""  # JSON text, or the parsed value where the API carries an object


@dataclass
class Reply:
    """What a client ends up with, in Chat Completions terms."""

    status: int = 200
    text: str = ""
    reasoning: str | None = None  # It is read from Chat Completions and Ollama only.
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    error: str | None = None
    muddled: bool = False  # clients would disagree on how to assemble the stream
    prompt_tokens: int = 0  # clients take this for the size of the conversation


def read_chat(events: list[Json]) -> Reply:
    """Fold chunks as the OpenAI SDK does: by index, with every string appended."""
    reply, reasoning = Reply(), ""
    calls: dict[int, Call] = {}
    for event in events:
        if event.get("error"):
            reply.error = str(event["error"])
        reply.prompt_tokens = (event.get("usage") or {}).get("prompt_tokens") or reply.prompt_tokens
        for choice in event.get("choices") or []:
            part = choice.get("message") or choice.get("delta") or {}
            reply.text += str(part.get("content") or "")  # Unknown parts pass on as a list.
            reasoning += part.get("reasoning_content") or part.get("reasoning") or ""
            reply.finish = choice.get("finish_reason") or reply.finish
            for place, piece in enumerate(part.get("tool_calls") or []):
                call = calls.setdefault(place if "message" in choice else piece["index"], Call())
                function = piece.get("function") or {}
                reply.muddled |= bool(call.name and function.get("name"))
                call.id = call.id or piece.get("id") or ""
                call.name += function.get("name") or ""
                call.arguments += function.get("arguments") or ""
    reply.calls, reply.reasoning = list(calls.values()), reasoning
    reply.muddled |= list(calls) != list(range(len(calls)))
    return reply


def read_responses(events: list[Json]) -> Reply:
    """Take each finished item as it arrives, as Codex does."""
    reply, final = Reply(), events[-1].get("response", events[-1])
    done = [e["item"] for e in events if e.get("type") == "response.output_item.done"]
    for item in done or final.get("output") or []:
        if item["type"] == "message":
            reply.text += "".join(part.get("text") or "" for part in item["content"] or [])
        elif item["type"] == "function_call":
            reply.calls.append(Call(item["call_id"], item["name"], item["arguments"]))
    shown = "".join(e["delta"] for e in events if e.get("type") == "response.output_text.delta")
    reply.muddled = len(events) > 1 and shown != reply.text
    reply.prompt_tokens = (final.get("usage") or {}).get("input_tokens") or 0
    if final.get("status") == "completed":
        reply.finish = "tool_calls" if reply.calls else "stop"
    elif final.get("status") == "incomplete":
        filtered = (final.get("incomplete_details") or {}).get("reason") == "content_filter"
        reply.finish = "content_filter" if filtered else "length"
    else:
        reply.error = f"the response ended as {final.get('status')}: {final.get('error')}"
    return reply


def read_messages(events: list[Json]) -> Reply:
    reply, stop = Reply(), ""
    blocks: dict[int, Json] = {}
    for event in events:
        reply.prompt_tokens = (event.get("usage") or {}).get("input_tokens") or reply.prompt_tokens
        if event["type"] == "message":
            blocks, stop = dict(enumerate(event["content"])), event["stop_reason"]
        elif event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            block = blocks[event["index"]]
            for key in ("text", "partial_json"):
                block[key] = block.get(key, "") + event["delta"].get(key, "")
        elif event["type"] == "message_delta":
            stop = event["delta"].get("stop_reason") or stop
        elif event["type"] == "error":
            reply.error = str(event["error"])
    for block in blocks.values():
        if block["type"] == "text":
            reply.text += block["text"]
        elif block["type"] == "tool_use":
            arguments = block.get("partial_json") or block["input"]
            reply.calls.append(Call(block["id"], block["name"], arguments))
    finishes = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
    reply.finish = stop and finishes.get(stop, "stop")
    return reply


def read_ollama(events: list[Json]) -> Reply:
    reply = Reply(reasoning="")
    for event in events:
        reply.error = event.get("error") or reply.error
        message = event.get("message") or {}
        reply.text += message.get("content") or ""
        reply.reasoning += message.get("thinking") or ""
        for call in message.get("tool_calls") or []:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            reply.muddled |= not isinstance(arguments, dict)
            reply.calls.append(Call(call.get("id", ""), name, arguments))
        if event.get("done"):
            reason = event.get("done_reason")
            reply.finish = "tool_calls" if reason == "stop" and reply.calls else reason
            reply.prompt_tokens = event.get("prompt_eval_count") or 0
    return reply


READERS = {
    "chat": read_chat,
    "responses": read_responses,
    "messages": read_messages,
    "ollama": read_ollama,
}


def read(api: str, stream: bool, body: str) -> Reply:
    event = r"^(.+)" if api == "ollama" else r"^data: ?(\{.*)"
    data = re.findall(event, body, re.MULTILINE) if stream else [body]
    return READERS[api]([json.loads(text, parse_float=Decimal) for text in data])
