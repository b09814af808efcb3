"""The requests of the cost benchmark, and the mock upstream that answers them.

python -m benchmarks.cost_workloads API PORT
"""

import asyncio
import contextlib
import json
import re
import sys
import time
from itertools import pairwise

from aiohttp import web

from benchmarks.harness.cases import Json
from benchmarks.harness.clients import request_body
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.mocks.mock import Mock, encoded
from benchmarks.harness.upstream import serving

# Turns of history, and tools. `damaged` is `agent` with the call written as text.
SHAPES = {"agent": (40, 20), "damaged": (40, 20), "small": (0, 1), "paced": (0, 1)}
MODEL, TOOL = "bench-model", "tool_00"
SLOT = "@" * 12  # Each request has a nonce in its place, so that no cache can help.
CHUNKS, GAP_S = 500, 0.005
CODE = 'def area(r):\n\treturn f"{r} → {3.14 * r**2}"  # naïve if r < 0\n'
FIELDS = {"path": "string", "content": "string", "line": "integer"}
PROPERTIES = {key: {"type": t, "description": f"The {key} to use."} for key, t in FIELDS.items()}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["path", "content"]}


def request_template(api: str, workload: str) -> bytes:
    turns, count = SHAPES[workload]
    messages: list[Json] = [{"role": "user", "content": CODE * 7}]
    for turn in range(turns):
        arguments = encoded({"path": f"src/m{turn}.py", "content": CODE}).decode()
        call = {"id": f"call_{turn}", "type": "function"}
        call["function"] = {"name": TOOL, "arguments": arguments}
        result = {"role": "tool", "tool_call_id": call["id"], "content": f"{SLOT} {CODE * 59}"}
        messages += [{"role": "assistant", "content": None, "tool_calls": [call]}, result]
    about = "Write text to a file in the workspace. " * (16 if turns else 1)
    functions = [
        {"name": f"tool_{n:02}", "description": about, "parameters": SCHEMA} for n in range(count)
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    case = {"model": MODEL, "tools": tools, "request": {"messages": messages}}
    return encoded(request_body(api, case, f"bench:{workload}:{SLOT}", workload != "small"))


def answer(workload: str, nonce: str) -> tuple[list[str], Json]:
    """The pieces of text and the arguments that the mock sends and the client expects."""
    words = [" the", " file", " is", " naïve", ",", " so", " `a < b`", " holds", "."]
    pieces, lines = (8, 1) if workload == "small" else (400, 8)
    text = [f"Echo {nonce}"] + [words[i % len(words)] for i in range(pieces - 1)]
    return text, {"path": f"{nonce}.py", "content": CODE * lines, "line": 7}


def reply_templates(mock: Mock, workload: str) -> tuple[bytes, list[bytes]]:
    """The mock's reply as one body, and as the events of a stream."""
    text, arguments = answer(workload, SLOT)
    written = encoded(arguments).decode()
    call = {"id": "call_new", "type": "function", "function": {"name": TOOL, "arguments": written}}
    message = {"content": "".join(text), "tool_calls": [call], "finish_reason": "tool_calls"}
    if workload == "damaged":
        values = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
        written = f"\n<tool_call>\n<function={TOOL}>\n{values}</function>\n</tool_call>"
    first = written.index(SLOT) + len(SLOT)  # The nonce must stay in one piece.
    cuts = [first + (len(written) - first) * i // 99 for i in range(100)]
    pieces = [written[start:end] for start, end in pairwise([0, *cuts])]
    deltas: list[Json] = [{"role": "assistant", "content": ""}, *({"content": t} for t in text)]
    if workload == "damaged":
        deltas += [{"content": piece} for piece in pieces]
    else:
        calls = [{**call, "function": {"name": TOOL, "arguments": ""}}]
        calls += [{"function": {"arguments": piece}} for piece in pieces]
        deltas += [{"tool_calls": [{"index": 0, **each}]} for each in calls]
    last = {"delta": {}, "finish_reason": "stop" if workload == "damaged" else "tool_calls"}
    choices = [*({"delta": delta} for delta in deltas), last]
    return encoded(mock.whole(MODEL, message)), mock.stream(MODEL, choices)


async def serve(mock: Mock, port: int) -> None:
    replies = {workload: reply_templates(mock, workload) for workload in SHAPES}
    slot = SLOT.encode()

    async def reply(request: web.Request) -> web.StreamResponse:
        raw = await request.read()
        body, mark = json.loads(raw), re.search(rb"bench:([a-z]+):(\w{12})", raw)
        if not mark or body.get("model") != MODEL:
            raise web.HTTPBadRequest(text="mock: the prompt or the model name was lost")
        workload, nonce = mark[1].decode(), mark[2]
        (turns, tools), (whole, events) = SHAPES[workload], replies[workload]
        if raw.count(nonce) <= turns or len(body.get("tools", ())) < tools:
            raise web.HTTPBadRequest(text="mock: history or tools were lost")
        if not body.get("stream", mock.streams_by_default):
            return web.Response(body=whole.replace(slot, nonce), content_type="application/json")
        response = web.StreamResponse(headers={"content-type": mock.stream_type})
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            if workload == "paced":
                start = time.monotonic()
                for number, event in enumerate(events, 1):
                    await response.write(event.replace(slot, nonce))
                    await asyncio.sleep(max(GAP_S / 2, start + number * GAP_S - time.monotonic()))
            elif request.transport:  # It is one write, with an HTTP chunk for each event.
                if "transfer-encoding" in response.headers:
                    events = [b"%x\r\n%b\r\n" % (len(event), event) for event in events]
                request.transport.write(b"".join(events).replace(slot, nonce))
        return response

    async with serving(mock, [MODEL], reply, port):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(MOCKS[sys.argv[1]], int(sys.argv[2])))
