"""How long one client's heavy request holds up another's.

python -m benchmarks.blocking

A second client sends small requests without pause, while the first sends an input or receives it,
whole and then streamed. The table has the second client's longest wait, and the most CPU time that
the gateway spent during one wait, which other work on the machine inflates far less. Each is also
given for each 4 MB that the first client sent and received, counting at least 4 MB.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import aiohttp
from aiohttp import web

from benchmarks.harness import processes
from benchmarks.harness.cases import Json
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.upstream import serving
from benchmarks.workloads import CODE, many_tools, rows, sized
from tests.support.replies import HERMES, chunks, completion, request
from tests.support.upstream import sse

MB, SLICE = 1_000_000, 256 * 1024
SMALL_REQUEST = json.dumps(request(model="second")).encode()
SMALL_REPLY = json.dumps(completion("Fine.")).encode()


def echo_search(calls: int, size: int) -> tuple[Json, Json]:
    """Text calls, each of which must be looked for in the history."""
    messages = [{"role": "user", "content": "Go."}]
    for turn in range(40):
        call = completion(calls=[("run", f'{{"command": "cat {turn}"}}')])["choices"][0]["message"]
        call["tool_calls"][0]["id"] = call_id = f"earlier_{turn}"
        result = sized(CODE, size // 40 * len(CODE) // len(json.dumps(CODE)))
        messages += [call, {"role": "tool", "tool_call_id": call_id, "content": result}]
    text = "\n".join(HERMES.replace("ls", f"ls folder_{n}") for n in range(calls))
    return request(messages=messages), completion(text)


def valid_rows(size: int) -> tuple[Json, Json]:
    arguments = json.dumps({"rows": [{"n": n} for n in range(size // 15)]})
    return request(rows(0).tools), completion(calls=[("put", arguments)])


INPUTS: dict[str, Callable[[], tuple[Json, Json]]] = {
    "An ordinary request": lambda: (request(), completion("Fine.")),
    "64 text calls against 4 MB of history": lambda: echo_search(64, 4 * MB),
    "One text call against 40 MB of history": lambda: echo_search(1, 40 * MB),
    "1,000 calls to an unknown name, with 500 tools": lambda: (
        request(many_tools(500)),
        completion(calls=[(f"unknown_{n}", f'{{"a": "{n}"}}') for n in range(1000)]),
    ),
    "A valid call with 3 MB of rows": lambda: valid_rows(3 * MB),
    r"330 kB of `<\|channel\|>`": lambda: (request(), completion("<|channel|>" * 30_000)),
    "60 MB of tiny messages": lambda: (
        request(messages=[{"role": "user", "content": "a"}] * (60 * MB // 34)),
        completion("Fine."),
    ),
    "100 kB of unfenced code in prose": lambda: (request(), completion(sized(CODE, 100_000))),
}


class Wait(NamedTuple):
    ms: float
    cpu_ms: float


def longest(waits: list[Wait]) -> Wait:
    return Wait(*map(max, zip(*waits, strict=True)))


async def sliced(data: bytes) -> AsyncIterator[bytes]:
    """This process plays both clients and the upstream, so it must never be busy for long."""
    for at in range(0, len(data), SLICE):
        yield data[at : at + SLICE]
        await asyncio.sleep(0)


class Model:
    reply, kind = b"", ""

    async def answer(self, asked: web.Request) -> web.Response:
        is_second = False
        async for data in asked.content.iter_any():
            is_second |= len(data) < 4096 and b'"second"' in data
        if is_second:
            return web.Response(body=SMALL_REPLY, content_type="application/json")
        return web.Response(body=sliced(self.reply), content_type=self.kind)


async def contend(
    http: aiohttp.ClientSession, gateway: processes.Running, body: bytes
) -> tuple[Wait, int, int]:
    """The second client's longest wait, and the first client's status and bytes."""

    async def post(data) -> tuple[int, int]:
        async with http.post(gateway.url + MOCKS["chat"].path, data=data) as response:
            return response.status, sum([len(each) async for each in response.content.iter_any()])

    first, waits = asyncio.create_task(post(sliced(body))), []
    finished = False
    while not finished:  # One more follows the first's end, since logging it may take time too.
        finished = first.done()
        began, spent = time.perf_counter(), processes.own_cpu_seconds(gateway.process)
        status, _ = await post(SMALL_REQUEST)
        assert status == 200, status
        spent = processes.own_cpu_seconds(gateway.process) - spent
        waits.append(Wait((time.perf_counter() - began) * 1e3, spent * 1e3))
    status, received = first.result()
    return longest(waits), status, len(body) + received


async def main() -> None:
    model = Model()
    async with contextlib.AsyncExitStack() as stack:
        url = await stack.enter_async_context(serving(MOCKS["chat"], ["m", "second"], model.answer))
        gateway = await asyncio.to_thread(stack.enter_context, processes.gateway("toolmend", url))
        http = await stack.enter_async_context(aiohttp.ClientSession())
        model.reply, model.kind = SMALL_REPLY, "application/json"
        await contend(http, gateway, json.dumps(request()).encode())  # This warms it up.
        print("| Input | Status | MB | Longest wait, ms | CPU, ms | Wait per 4 MB | CPU per 4 MB |")
        print(f"|---|{'--:|' * 6}")
        for name, make in INPUTS.items():
            asked, reply = make()
            results = []
            for stream in (False, True):
                model.reply = sse(chunks(reply, (16,))) if stream else json.dumps(reply).encode()
                model.kind = "text/event-stream" if stream else "application/json"
                body = json.dumps(asked | {"stream": stream}).encode()
                results.append(await contend(http, gateway, body))
            wait, (_, status, size) = longest([each for each, _, _ in results]), results[0]
            figures = [size / MB, *wait, *(ms / max(1, size / (4 * MB)) for ms in wait)]
            print(f"| {name} | {status} | {' | '.join(f'{n:.1f}' for n in figures)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
