"""The accuracy table: toolmend beside its peers and no gateway, on every case set.

    python -m benchmarks.accuracy [--peers NAME ...]

Each cell has the exact cases, and in brackets those with a wrong call, as benchmarks.score counts
them. toolmend must hold on every client API, and the others on Chat Completions alone. The peers
and the outside cases are installed on first use.
"""

import argparse
import asyncio
import shlex
from collections import Counter

from benchmarks.harness.cases import SETS, load
from benchmarks.harness.processes import PEERS
from benchmarks.harness.replay import APIS, Result, replay

# Its retries count against it where a case allows one request, so it is shown both ways.
FORGE = shlex.quote(str(PEERS["forge-guardrails"]))
VARIANTS = {
    "forge-guardrails": {
        "forge-guardrails, retries off": f"env FORGE_MAX_RETRIES=0 {FORGE} {{upstream}} {{port}}"
    }
}


def cell(results: list[Result]) -> str:
    grades = Counter(result.grade for result in results)
    return f"{grades['exact']} ({grades['wrong']})"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    usual = ["litellm", "toolrails", "forge-guardrails"]
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=usual)
    gateways = {"toolmend": "toolmend"}
    for peer in parser.parse_args().peers:
        gateways |= {peer: peer, **VARIANTS.get(peer, {})}
    sets = {name: load(name) for name in (*SETS, "outside")}
    cases = [{**case, "set": name} for name, each in sets.items() for case in each]

    heads = [f"{name}, of {len(each)}" for name, each in {**sets, "All": cases}.items()]
    print(f"| Exact (wrong) | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
    for label, gateway in {**gateways, "no gateway": None}.items():
        results = asyncio.run(replay(cases, gateway, APIS if label == "toolmend" else ["chat"]))
        cells = [cell([each for each in results if each.case["set"] == name]) for name in sets]
        print(f"| {label} | {' | '.join(cells)} | {cell(results)} |", flush=True)


if __name__ == "__main__":
    main()
