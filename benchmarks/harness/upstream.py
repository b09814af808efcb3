"""A model server that answers each request with the case that was booked for its ticket."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from benchmarks.harness.cases import OPENING, Json, deltas, plain, whole
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.mocks.mock import Mock, encoded

TICKET = re.compile(r"\[ticket (\d+)\]")


@contextlib.asynccontextmanager
async def serving(mock: Mock, models: list[str], handler, port: int = 0) -> AsyncIterator[str]:
    """Serve a mock's routes on loopback. Yields the base URL, which ends in /v1."""
    app = web.Application(client_max_size=1 << 28)
    app.add_routes([web.post(mock.path, handler), *mock.routes(models)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


class Upstream:
    def __init__(self, models: list[str], api: str = "chat") -> None:
        self.models, self.mock = models, MOCKS[api]
        self.booked: list[tuple[Json, int]] = []
        self.seen: list[tuple[dict[str, str], Json]] = []
        self.asked: Counter[str] = Counter()  # It counts the requests for each ticket.
        self.url = ""

    def book(self, case: Json, chunk: int) -> str:
        self.booked.append((case, chunk))
        return f"[ticket {len(self.booked) - 1}]"

    def check(self, case: Json, stream: bool) -> None:
        """Raise Inexpressible unless this API can give every reply of the case."""
        for each in (case, *([{"upstream": case["then"]}] if "then" in case else [])):
            self._reply(each, case["model"], stream, 1000)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator["Upstream"]:
        async with serving(self.mock, self.models, self._answer) as self.url:
            yield self

    async def _answer(self, request: web.Request) -> web.Response:
        raw = await request.text()
        body = json.loads(raw)
        self.seen.append((dict(request.headers), body))
        ticket = TICKET.search(raw)
        case, chunk = self.booked[int(ticket[1])] if ticket else (plain("ok"), 7)
        self.asked[ticket[0] if ticket else ""] += 1
        if "then" in case and self._moves_on(case, body):
            case = {"upstream": case["then"] if body.get("tools") else as_text(case["then"])}
        stream = body.get("stream", self.mock.streams_by_default)
        return self._reply(case, body.get("model"), stream, chunk)

    def _reply(self, case: Json, model: str, stream: bool, chunk: int) -> web.Response:
        mock, reply = self.mock, case.get("upstream", {})
        if stream and "before" in reply:
            before = [{"delta": {"role": "assistant", **reply["before"]}}]
            events = mock.stream(model, before, reply["error"])
        elif "status" in reply:
            status = reply["status"]
            return web.json_response(mock.refusal(status, reply["error"]), status=status)
        elif stream:
            events = mock.stream(model, case.get("deltas") or list(deltas(whole(case), chunk)))
        else:
            body = encoded(mock.whole(model, whole(case)))
            return web.Response(body=body, content_type="application/json")
        return web.Response(body=b"".join(events), content_type=mock.stream_type)

    def _moves_on(self, case: Json, body: Json) -> bool:
        """As at temperature 0, a reply changes only if the model hears more than was said."""
        if case.get("then_if") == "no-tools":
            return not body.get("tools")
        said = case.get("request", {}).get("messages") or [OPENING]
        return size(self.mock.conversation(body)) - size(said) > 40  # That is more than the ticket.


def size(said: Any) -> int:
    """The length of the prose and tool results in any API's messages."""
    if isinstance(said, dict):
        return sum(size(said.get(key)) for key in ("content", "text", "output"))
    return sum(map(size, said)) if isinstance(said, list) else len(said or "")


def as_text(reply: Json) -> Json:
    """A server that was offered no tools parses no calls."""
    calls = [
        f'<tool_call>{{"name": "{call["name"]}", "arguments": {call["arguments"]}}}</tool_call>'
        for call in reply.get("tool_calls", ())
    ]
    return plain("\n".join(calls))["upstream"] if calls else reply
