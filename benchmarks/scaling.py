"""CPU time of each workload through each interface, and how it grows from a tenth of the size.

python -m benchmarks.scaling

The APIs are measured in a real gateway process, with the reply streamed in 16-character chunks.
"""

import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import toolmend
from benchmarks.harness.processes import own_cpu_seconds
from benchmarks.workloads import WORKLOADS
from tests.support.gateway import APIS, TOOLMEND, Gateway, body_for
from tests.support.replies import HERMES, chunks, completion, request, seen
from tests.support.upstream import Raw, Upstream, sse

REPEATS = 7
CALL_SIGNS = {
    "chat": '"type":"function"',
    "responses": "event: response.function_call_arguments.done",
    "messages": '"type":"tool_use"',
}


def best_ms(action, clock, repeats=REPEATS):
    times = []
    for _ in range(repeats):
        began = clock()
        action()
        times.append(clock() - began)
    return min(times) * 1000


def process_clock(process):
    """The CPU clock of another process. It is exact only while that process sleeps."""
    return lambda: time.sleep(0.01) or own_cpu_seconds(process)


def children_clock():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def through_gateway(gateway, upstream, api, work):
    upstream.says(Raw([sse(chunks(work.reply, (16,)))]))

    def ask():
        text = gateway.post(api, model="hy3", tools=work.tools, text=work.history, stream=True).text
        assert text.count(CALL_SIGNS[api]) == work.calls
        upstream.requests.clear()
        upstream.raw_requests.clear()

    return best_ms(ask, process_clock(gateway.process))


def through_library(work, streamed):
    asked, events = body_for("chat", "hy3", work.tools, work.history), chunks(work.reply, (16,))

    def whole():
        assert len(seen([toolmend.mend(work.reply, asked).completion]).ids) == work.calls

    def stream():
        mender = toolmend.Mender(asked)
        for event in events:
            mender.feed(event)
        assert len(seen(mender.finish()).ids) == work.calls

    return best_ms(stream if streamed else whole, time.process_time)


def command_ms(*arguments):
    command = [*TOOLMEND, *map(str, arguments)]
    return best_ms(
        lambda: subprocess.run(command, capture_output=True, check=True), children_clock, 3
    )


def main():
    folder, upstream = Path(tempfile.mkdtemp()), Upstream()
    gateway = Gateway(folder, "--upstream", upstream.url)
    print(
        "| Workload | Chat | Responses | Messages | `mend` | `Mender` | `explain` |\n|---|"
        + "--:|" * 6
    )
    try:
        for name, make in WORKLOADS.items():
            timings = []
            for work in (make(1), make(10)):
                saved = {
                    "completion": work.reply,
                    "request": body_for("chat", "hy3", work.tools, work.history),
                }
                (folder / "saved.json").write_text(json.dumps(saved))
                row = [through_gateway(gateway, upstream, api, work) for api in APIS]
                row += [through_library(work, streamed) for streamed in (False, True)]
                timings.append([*row, command_ms("explain", folder / "saved.json")])
            cells = (
                f"{large:.1f} (×{large / small:.1f})" for small, large in zip(*timings, strict=True)
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    finally:
        gateway.stop()
    asked = request()
    for name, reply in (
        ("a valid call", completion("Hi.", [("run", '{"command": "ls"}')])),
        ("a text call", completion(HERMES)),
    ):
        took = best_ms(lambda reply=reply: toolmend.mend(reply, asked), time.process_time, 500)
        print(f"mend, {name}: {took * 1000:.0f} µs")
    print(f"toolmend --help: {command_ms('--help'):.0f} ms")


if __name__ == "__main__":
    main()
