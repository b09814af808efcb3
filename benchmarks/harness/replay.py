"""Replays cases through a gateway. A case gets its worst grade over every API and chunk size."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import aiohttp

from benchmarks.harness import processes
from benchmarks.harness.cases import Json
from benchmarks.harness.clients import PATHS, ask, request_body
from benchmarks.harness.grading import GRADES, judge
from benchmarks.harness.upstream import Upstream

WHOLE = 0
CHUNKS = (WHOLE, 1, 13)


class Result(NamedTuple):
    case: Json
    grade: str
    why: str

    def __str__(self) -> str:
        return f"{self.grade:8}{self.case['id']} {self.why}"


async def replay(
    cases: list[Json],
    gateway: str | None = "toolmend",
    apis: Sequence[str] = tuple(PATHS),
    chunks: Sequence[int] = CHUNKS,
) -> list[Result]:
    """Without a gateway, the clients talk to the upstream itself."""
    slots = asyncio.Semaphore(8)
    async with contextlib.AsyncExitStack() as stack:
        upstream = Upstream(sorted({case["model"] for case in cases}))
        await stack.enter_async_context(upstream.serving())
        base = upstream.url.removesuffix("/v1")
        if gateway:  # It starts in a thread, since it may ask the upstream for its models.
            starting = processes.gateway(gateway, upstream.url)
            base = (await asyncio.to_thread(stack.enter_context, starting)).url
        fresh = aiohttp.TCPConnector(force_close=True)  # Some peers drop idle connections.
        http = aiohttp.ClientSession(connector=fresh, timeout=aiohttp.ClientTimeout(total=30))
        await stack.enter_async_context(http)

        async def attempt(case: Json, api: str, chunk: int) -> Result:
            ticket = upstream.book(case, chunk or 7)
            async with slots:
                reply = await ask(http, base, api, request_body(api, case, ticket, chunk != WHOLE))
            grade, why = judge(case, reply, upstream.asked[ticket])
            return Result(case, grade, f"[{api}, chunk {chunk or 'whole'}] {why}")

        async def worst(case: Json) -> Result:
            results = [
                await attempt(case, api, chunk)
                for api in case.get("apis") or apis
                for chunk in ([1] if "deltas" in case else chunks)
            ]
            return max(results, key=lambda result: GRADES.index(result.grade))

        return await asyncio.gather(*map(worst, cases))
