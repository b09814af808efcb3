"""Replies of a Messages or Responses upstream, whole or as that API's events."""

import json

from tests.support.replies import pieces
from tests.support.upstream import Raw

TOKENS = {"input_tokens": 20, "output_tokens": 10}


def message(*content, stop_reason=None, **fields):
    calls = any(block["type"] == "tool_use" for block in content)
    return {
        "id": "msg_up",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": list(content),
        "stop_reason": stop_reason or ("tool_use" if calls else "end_turn"),
        "stop_sequence": None,
        "usage": TOKENS,
        **fields,
    }


def response(*output, **fields):
    details = {
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "id": "resp_up",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "output": list(output),
        "error": None,
        "incomplete_details": None,
        "usage": {**TOKENS, **details, "total_tokens": 30},
        **fields,
    }


def said(text, item_id="msg_1", **fields):
    part = {"type": "output_text", "text": text, "annotations": [], **fields}
    item = {"type": "message", "id": item_id, "role": "assistant", "status": "completed"}
    return item | {"content": [part]}


def called(name, arguments, n=1):
    item = {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "status": "completed"}
    return item | {"name": name, "arguments": arguments}


def reply_of(api, text="", calls=(), thought="", **fields):
    """The same reply in either API. `calls` holds pairs of a name and argument text."""
    if api == "responses":
        summary = [{"type": "summary_text", "text": thought}]
        thinking = {"type": "reasoning", "id": "rs_1", "summary": summary}
        items = [thinking | {"encrypted_content": "SEAL"}] * bool(thought) + [said(text)] * bool(
            text
        )
        return response(*items, *(called(*c, n) for n, c in enumerate(calls, 1)), **fields)
    blocks = [{"type": "thinking", "thinking": thought, "signature": "SEAL"}] * bool(thought)
    blocks += [{"type": "text", "text": text}] * bool(text)
    for n, (name, arguments) in enumerate(calls, 1):
        use = {"type": "tool_use", "id": f"call_{n}", "name": name}
        blocks.append(use | {"input": json.loads(arguments)})
    return message(*blocks, **fields)


def events(reply, size=7):
    return list((_items if "output" in reply else _blocks)(reply, (size,)))


def _blocks(reply, sizes):
    usage = reply["usage"]
    start = reply | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(reply["content"]):
        kind, start = block["type"], block
        deltas = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
        if kind in ("text", "thinking"):
            start = {"type": kind, kind: ""}
            deltas += [{"type": f"{kind}_delta", kind: each} for each in pieces(block[kind], sizes)]
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            start, written = block | {"input": {}}, pieces(json.dumps(block["input"]), sizes)
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in written]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: reply[key] for key in ("stop_reason", "stop_sequence")}
    yield {
        "type": "message_delta",
        "delta": ending,
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _items(reply, sizes):
    yield {"type": "response.created", "response": reply | {"status": "in_progress", "output": []}}
    for index, item in enumerate(reply["output"]):
        place = {"item_id": item.get("id"), "output_index": index}
        empty = {
            key: type(item[key])() for key in ("content", "summary", "arguments") if key in item
        }
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        for holder, parts, texts in (
            ("content", "content_part", "output_text"),
            ("summary", "reasoning_summary_part", "reasoning_summary_text"),
        ):
            for number, part in enumerate(item.get(holder, ())):
                at = place | {f"{holder}_index": number}
                yield {"type": f"response.{parts}.added", **at, "part": part | {"text": ""}}
                for each in pieces(part.get("text"), sizes):
                    yield {"type": f"response.{texts}.delta", **at, "delta": each}
                yield {"type": f"response.{parts}.done", **at, "part": part}
        for each in pieces(item["arguments"] if item["type"] == "function_call" else "", sizes):
            yield {"type": "response.function_call_arguments.delta", **place, "delta": each}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{reply['status']}", "response": reply}


def stream_of(listed):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in listed).encode()


def served(reply, size=7, headers=None):
    """What `Upstream.says` takes. The reply may be a function of the request."""

    def answer(body):
        whole = reply(body) if callable(reply) else reply
        data = stream_of(events(whole, size)) if body.get("stream") else json.dumps(whole).encode()
        return Raw([data], headers=headers)

    return answer
