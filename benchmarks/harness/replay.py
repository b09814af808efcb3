"""Replays cases through a gateway. A case gets its worst grade over every API and chunk size."""

import asyncio
import contextlib
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import aiohttp

from benchmarks.harness import processes
from benchmarks.harness.cases import Json
from benchmarks.harness.clients import ask, request_body
from benchmarks.harness.grading import GRADES, judge
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.mocks.mock import Inexpressible
from benchmarks.harness.upstream import Upstream

WHOLE = 0
APIS = tuple(MOCKS)
CHUNKS = (WHOLE, 1, 13)


class Result(NamedTuple):
    case: Json
    grade: str  # It is one of GRADES, or "skipped" if no chosen API can express the case.
    why: str
    skips: tuple[str, ...] = ()  # There is a reason for each attempt that was left out.

    def __str__(self) -> str:
        return f"{self.grade:8}{self.case['id']} {self.why}"


async def replay(
    cases: list[Json],
    gateway: str | None = "toolmend",
    apis: Sequence[str] = APIS,
    chunks: Sequence[int] = CHUNKS,
    upstream_api: str = "chat",
) -> list[Result]:
    """Without a gateway, the clients talk to the upstream itself."""
    slots = asyncio.Semaphore(8)
    async with contextlib.AsyncExitStack() as stack:
        upstream = Upstream(sorted({case["model"] for case in cases}), upstream_api)
        await stack.enter_async_context(upstream.serving())
        base = upstream.url.removesuffix("/v1")
        if gateway:  # It starts in a thread, since it may ask the upstream for its models.
            starting = processes.gateway(gateway, upstream.url, upstream_api)
            base = (await asyncio.to_thread(stack.enter_context, starting)).url
        fresh = aiohttp.TCPConnector(force_close=True)  # Some peers drop idle connections.
        http = aiohttp.ClientSession(connector=fresh, timeout=aiohttp.ClientTimeout(total=30))
        await stack.enter_async_context(http)

        async def attempt(case: Json, api: str, chunk: int) -> Result:
            stream, ticket = chunk != WHOLE, upstream.book(case, chunk or 7)
            if upstream_api not in case.get("upstream_apis", APIS):
                raise Inexpressible("a reply that means something else from this server")
            upstream.check(case, stream)
            async with slots:
                reply = await ask(http, base, api, request_body(api, case, ticket, stream))
            if not upstream.mock.keeps_argument_text(stream):
                expect = {key: each for key, each in case["expect"].items() if key != "verbatim"}
                case = {**case, "expect": expect}
            grade, why = judge(case, reply, upstream.asked[ticket])
            return Result(case, grade, f"[{api}, chunk {chunk or 'whole'}] {why}")

        async def worst(case: Json) -> Result:
            results, skips = [], []
            for api, chunk in product(apis, [1] if "deltas" in case else chunks):
                try:
                    results.append(await attempt(case, api, chunk))
                except Inexpressible as reason:
                    skips.append(str(reason))
            if not results:
                return Result(case, "skipped", skips[0], tuple(skips))
            _, grade, why, _ = max(results, key=lambda result: GRADES.index(result.grade))
            return Result(case, grade, why, tuple(skips))

        return await asyncio.gather(*map(worst, cases))
