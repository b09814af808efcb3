"""Sends one workload to one server, checks every reply, and measures what the server spent."""

import asyncio
import contextlib
import json
import secrets
import time
from typing import NamedTuple

import aiohttp
import psutil

from benchmarks.cost_workloads import SLOT, TOOL, answer, request_template
from benchmarks.harness.clients import PATHS
from benchmarks.harness.processes import Running, cpu_seconds, tree
from benchmarks.harness.readers import read

STREAMS, STAGGER_S = 32, 0.0103
FAILURES = (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError, ExceptionGroup)


class Cost(NamedTuple):
    cpu_ms: float  # This is for one request.
    latency_ms: float  # The median, to the last byte or, when paced, to the first token.
    memory_mb: float


class Driver:
    def __init__(self, http: aiohttp.ClientSession, server: Running, api: str, workload: str):
        self.http, self.server, self.api, self.workload = http, server, api, workload
        self.template = request_template(api, workload)

    async def send(self, delay: float = 0) -> tuple[float, str, bytes]:
        await asyncio.sleep(delay)
        nonce, parts, first = secrets.token_hex(6), [], 0.0
        url = self.server.url + PATHS[self.api]
        body = self.template.replace(SLOT.encode(), nonce.encode())
        start = time.perf_counter()
        async with self.http.post(url, data=body, allow_redirects=False) as response:
            async for part in response.content.iter_any():
                parts.append(part)
                if not first and b"Echo" in b"".join(parts[-2:]):
                    first = time.perf_counter()
        end = first if first and self.workload == "paced" else time.perf_counter()
        if response.status != 200:
            raise ValueError(f"HTTP {response.status}: {b''.join(parts)[:160]!r}")
        return (end - start) * 1e3, nonce, b"".join(parts)

    def check(self, nonce: str, body: bytes) -> None:
        reply = read(self.api, self.workload != "small", body.decode())
        text, arguments = answer(self.workload, nonce)
        if reply.text.strip() != "".join(text).strip() or reply.muddled:
            raise ValueError(f"wrong text: {reply.text[:60]!r}")
        calls = [
            (c.name, json.loads(c.arguments) if isinstance(c.arguments, str) else c.arguments)
            for c in reply.calls
        ]
        if calls != [(TOOL, arguments)] or reply.finish != "tool_calls":
            raise ValueError(f"wrong call: {str(calls)[:80]}, ending in {reply.finish}")

    async def run(self, seconds: float, least: int = 1) -> list[float]:
        """The latencies in ms, in order of size."""
        times: list[float] = []
        deadline, width = time.monotonic() + seconds, STREAMS if self.workload == "paced" else 1
        while len(times) < least or (time.monotonic() < deadline and len(times) < 20_000):
            async with asyncio.TaskGroup() as group:
                wave = [group.create_task(self.send(i * STAGGER_S)) for i in range(width)]
            for ms, nonce, body in (task.result() for task in wave):
                self.check(nonce, body)
                times.append(ms)
        return sorted(times)

    async def first_reply_s(self) -> float:
        """The time from the server's start. Some listen before they can answer."""
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            with contextlib.suppress(*FAILURES):
                await self.run(0)
                break
            await asyncio.sleep(0.01)
        else:
            await self.run(0)
        return time.monotonic() - self.server.began

    async def measure(self, quick: bool) -> Cost:
        warm, seconds, least = (0.2, 0.6, 5) if quick else (1.5, 4, 20)
        if self.workload != "paced" or not quick:
            await self.run(warm)
        root = self.server.process
        family, before, memory = tree(root), cpu_seconds(root), 0
        task = asyncio.create_task(self.run(seconds, least))
        while not task.done():
            await asyncio.wait([task], timeout=0.1)
            with contextlib.suppress(psutil.Error):
                memory = max(memory, sum(p.memory_info().rss for p in family if p.is_running()))
        times = task.result()
        cpu_ms = (cpu_seconds(root) - before) * 1e3 / len(times)
        return Cost(cpu_ms, times[len(times) // 2], memory / 2**20)
