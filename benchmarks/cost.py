"""The cost table: toolmend's CPU time beside its peers', against a mock upstream on loopback.

    python -m benchmarks.cost [--peers smg litellm] [--quick]

The gateways take turns, three times over, and each figure is the median. In brackets is the median
ratio to the first peer in the same run. A peer repairs nothing, so `damaged` is compared with its
`agent`. Every reply is checked, and one wrong reply ends the benchmark. Peers are installed on
first use, and speak Chat Completions on both sides. It needs a POSIX system.
"""

import argparse
import asyncio
import contextlib
import signal
import sys
from collections import defaultdict
from statistics import median
from typing import NamedTuple

import aiohttp

from benchmarks.cost_driver import Driver
from benchmarks.cost_workloads import CHUNKS, SHAPES
from benchmarks.harness import processes
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.replay import APIS

HEADERS = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
HEADERS |= {"authorization": "Bearer sk-bench", "x-api-key": "sk-bench"}
ROWS = {
    "agent": "*agent*, ms a request",
    "damaged": "*damaged*, ms a request",
    "small": "*small*, ms a request",
    "paced": "*paced*, µs a chunk",
    "first token": "First token, added ms",
    "memory": "Peak memory, MB",
    "start": "Start to first reply, s",
}
Figures = dict[str, float]  # There is one for each row that was measured.


class Entrant(NamedTuple):
    label: str
    gateway: str
    apis: list[str]
    upstream_api: str
    workloads: list[str]


async def one_run(entrant: Entrant, quick: bool) -> dict[str, Figures]:
    """The figures for each client API, from a gateway and a mock that are started afresh."""
    command = [sys.executable, "-m", "benchmarks.cost_workloads", entrant.upstream_api, "{port}"]
    columns: defaultdict[str, Figures] = defaultdict(dict)
    async with contextlib.AsyncExitStack() as stack:
        http = aiohttp.ClientSession(headers=HEADERS, timeout=aiohttp.ClientTimeout(total=60))
        await stack.enter_async_context(http)
        mock = stack.enter_context(processes.server(command))
        if "paced" in entrant.workloads:
            direct = await Driver(http, mock, entrant.upstream_api, "paced").measure(quick)
        starting = processes.gateway(entrant.gateway, f"{mock.url}/v1", entrant.upstream_api)
        gateway = stack.enter_context(starting)
        start = await Driver(http, gateway, entrant.apis[0], "small").first_reply_s()
        for api in entrant.apis:
            figures = columns[f"{entrant.label}: {api}" if len(entrant.apis) > 1 else entrant.label]
            for workload in entrant.workloads:
                cost = await Driver(http, gateway, api, workload).measure(quick)
                figures[workload] = cost.cpu_ms * (1e3 / CHUNKS if workload == "paced" else 1)
                if workload == "paced":
                    figures["first token"] = cost.latency_ms - direct.latency_ms
                figures |= {"memory": max(figures.get("memory", 0), cost.memory_mb), "start": start}
    return columns


def cell(row: str, runs: list[Figures], baseline: list[Figures]) -> str:
    if row not in runs[0]:
        return ""
    shown = f"{median(run[row] for run in runs):.3g}"
    if row not in SHAPES or not baseline or runs is baseline:
        return shown
    against = "agent" if row == "damaged" else row
    ratio = median(run[row] / base[against] for run, base in zip(runs, baseline, strict=True))
    return f"{shown} (×{ratio:.2f})"


async def compare(options: argparse.Namespace) -> None:
    # This way SIGTERM also ends what was started.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    loads = options.workloads
    undamaged = list(dict.fromkeys("agent" if each == "damaged" else each for each in loads))
    entrants = [Entrant(peer, peer, ["chat"], "chat", undamaged) for peer in options.peers]
    entrants.append(Entrant("toolmend", "toolmend", options.api, options.upstream_api, loads))
    for label, _, command in (each.partition("=") for each in options.gateway):
        entrants.append(Entrant(label, command, options.api, options.upstream_api, loads))
    columns: defaultdict[str, list[Figures]] = defaultdict(list)
    for run in range(1, options.runs + 1):
        for entrant in entrants:
            for column, figures in (await one_run(entrant, options.quick)).items():
                columns[column].append(figures)
                shown = ", ".join(f"{row} {value:.3g}" for row, value in figures.items())
                print(f"run {run}, {column}: {shown}", file=sys.stderr)
    baseline = columns[options.peers[0]] if options.peers else []
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row, title in ROWS.items():
        if any(cells := [cell(row, runs, baseline) for runs in columns.values()]):
            print(f"| {title} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--peers", nargs="*", choices=processes.PEERS, default=["smg"], help="default: smg")
    add("--api", nargs="+", choices=MOCKS, default=list(APIS), help="toolmend's client APIs")
    add("--upstream-api", choices=MOCKS, default="chat", help="the API of toolmend's upstream")
    add("--workloads", nargs="+", choices=SHAPES, default=list(SHAPES))
    add("--runs", type=int, default=3)
    add("--quick", action="store_true", help="measure each cell for 0.6 s, not 4 s")
    add(
        "--gateway",
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="one more, such as another release; COMMAND holds {upstream} and {port}",
    )
    asyncio.run(compare(parser.parse_args()))


if __name__ == "__main__":
    main()
