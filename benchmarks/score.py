"""Replay model replies through one gateway, and judge what its clients receive.

    python -m benchmarks.score [SET or FILE ...] [--gateway NAME or COMMAND]

A case counts only if it holds on every chosen API, whole and in every chunk size:
  calls  the executable calls are the expected ones, in order
  exact  and so are the ids, the finish reason, the text, the reasoning, the argument text,
         the number of upstream requests and the reported size of the prompt
  wrong  an executable call that was not expected reached the client
The exit status is 1 if any case is wrong, or if less than --at-least percent are exact.
"""

import argparse
import asyncio
from collections import Counter, defaultdict

from benchmarks.harness.cases import SETS, load
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.processes import PEERS
from benchmarks.harness.replay import APIS, CHUNKS, Result, replay


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("sets", nargs="*", default=list(SETS), help=f"{', '.join(SETS)} (the default), or outside")
    add(
        "--gateway",
        default="toolmend",
        help=f"toolmend, none, {', '.join(PEERS)}, or a command with {{upstream}} and {{port}}",
    )
    add("--api", action="append", choices=MOCKS, help="default: all for toolmend, else chat")
    add("--upstream-api", default="chat", choices=MOCKS, help="the API of the mock server")
    add(
        "--chunks",
        type=lambda text: [int(size) for size in text.split(",")],
        default=CHUNKS,
        help="characters in a streamed chunk, 0 for no stream (default: 0,1,13)",
    )
    add("--only", default="", help="cases whose id or kind contains this")
    add("--at-least", type=float, default=100.0, metavar="PERCENT")
    add("-v", "--verbose", action="store_true", help="show each failing case")
    return parser.parse_args()


def show_skips(results: list[Result]) -> None:
    skipped = Counter(result.why for result in results if result.grade == "skipped")
    in_part = Counter(r.skips[0] for r in results if r.skips and r.grade != "skipped")
    for reasons, how in ((skipped, "skipped"), (in_part, "skipped in some of their forms")):
        for reason, count in reasons.most_common():
            print(f"{count} {how}: {reason}")


def main() -> int:
    options = arguments()
    cases = [case for name in options.sets for case in load(name)]
    cases = [case for case in cases if options.only in f"{case['id']} {case['kind']}"]
    gateway = None if options.gateway == "none" else options.gateway
    usual = APIS if gateway == "toolmend" else ["chat" if gateway else options.upstream_api]
    apis = options.api or usual
    results = asyncio.run(replay(cases, gateway, apis, options.chunks, options.upstream_api))

    tally: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in (each for each in results if each.grade != "skipped"):
        tally[result.case["kind"].split("/")[0]][result.grade] += 1
        if options.verbose and result.grade != "exact":
            print(result)
    print(f"{'':14}{'cases':>6}{'calls':>7}{'exact':>7}{'wrong':>7}")
    for group, n in sorted(tally.items()):
        print(f"{group:14}{n.total():6}{n['exact'] + n['inexact']:7}{n['exact']:7}{n['wrong']:7}")
    show_skips(results)
    if not (total := sum(tally.values(), Counter())):
        raise SystemExit("no case was run")
    percent = 100 * total["exact"] / total.total()
    print(
        f"{total.total()} cases: calls {total['exact'] + total['inexact']}, "
        f"exact {total['exact']} ({percent:.1f}%), wrong {total['wrong']}, "
        f"skipped {len(results) - total.total()}"
    )
    return int(total["wrong"] > 0 or percent < options.at_least)


if __name__ == "__main__":
    raise SystemExit(main())
