"""A model server that answers each request with the case that was booked for its ticket."""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import AsyncIterator

from aiohttp import web

from benchmarks.harness.cases import OPENING, USAGE, Json, deltas, plain, whole
from benchmarks.harness.processes import free_port

TICKET = re.compile(r"\[ticket (\d+)\]")


class Upstream:
    """A Chat Completions server that answers each ticket with the reply booked for it."""

    def __init__(self, models: list[str]) -> None:
        self.models = models
        self.booked: list[tuple[Json, int]] = []
        self.seen: list[tuple[dict[str, str], Json]] = []
        self.asked: Counter[str] = Counter()  # requests for each ticket
        self.url = ""

    def book(self, case: Json, chunk: int) -> str:
        self.booked.append((case, chunk))
        return f"[ticket {len(self.booked) - 1}]"

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[Upstream]:
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_get("/v1/models", self._models)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        port = free_port()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        self.url = f"http://127.0.0.1:{port}/v1"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _models(self, _: web.Request) -> web.Response:
        data = [{"id": m, "object": "model", "created": 1, "owned_by": "mock"} for m in self.models]
        return web.json_response({"object": "list", "data": data})

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        raw = await request.text()
        body = json.loads(raw)
        self.seen.append((dict(request.headers), body))
        ticket = TICKET.search(raw)
        case, chunk = self.booked[int(ticket[1])] if ticket else (plain("ok"), 7)
        self.asked[ticket[0] if ticket else ""] += 1
        if "then" in case and moves_on(case, body):
            case = {"upstream": case["then"] if body.get("tools") else as_text(case["then"])}
        head = {"id": "chatcmpl-1", "created": 1, "model": body.get("model")}
        if "status" in case.get("upstream", ()):
            return failure(case["upstream"], head, body.get("stream", False))
        if not body.get("stream"):
            message = {"role": "assistant", "content": None, **whole(case)}
            choice = {"index": 0, "finish_reason": message.pop("finish_reason"), "message": message}
            return web.json_response(
                {**head, "object": "chat.completion", "choices": [choice], "usage": USAGE}
            )
        head["object"] = "chat.completion.chunk"
        choices = case.get("deltas") or deltas(whole(case), chunk)
        chunks = [{**head, "choices": [{"index": 0, "finish_reason": None, **c}]} for c in choices]
        chunks.append({**head, "choices": [], "usage": USAGE})
        return event_stream(chunks, "data: [DONE]\n\n")


def event_stream(events: list[Json], last: str = "") -> web.Response:
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + last
    return web.Response(text=text, content_type="text/event-stream")


def failure(reply: Json, head: Json, stream: bool) -> web.Response:
    """An error status or, if some delta came `before` it, an error inside the stream."""
    error = {"error": reply["error"]}
    if not (stream and "before" in reply):
        return web.json_response(error, status=reply["status"])
    delta = {"role": "assistant", **reply["before"]}
    choices = [{"index": 0, "delta": delta, "finish_reason": None}]
    return event_stream([{**head, "object": "chat.completion.chunk", "choices": choices}, error])


def moves_on(case: Json, body: Json) -> bool:
    """As at temperature 0, the reply changes only if the model hears more than the client said."""
    if case.get("then_if") == "no-tools":
        return not body.get("tools")
    told = size(body["messages"]) - size(case.get("request", {}).get("messages") or [OPENING])
    return told > 40  # more than the ticket


def size(messages: list[Json]) -> int:
    contents = [message.get("content") or "" for message in messages]
    parts = [part for each in contents if isinstance(each, list) for part in each]
    texts = [each for each in contents if isinstance(each, str)]
    return sum(map(len, texts)) + sum(len(part.get("text", "")) for part in parts)


def as_text(reply: Json) -> Json:
    """A server that was offered no tools parses no calls."""
    calls = [
        f'<tool_call>{{"name": "{call["name"]}", "arguments": {call["arguments"]}}}</tool_call>'
        for call in reply.get("tool_calls", ())
    ]
    return plain("\n".join(calls))["upstream"] if calls else reply
