"""For every case on every API, the inspector and `explain` tell what the client really received."""

import asyncio
import json
from decimal import Decimal
from itertools import product

import aiohttp
import pytest
from click.testing import CliRunner

from benchmarks.harness.cases import SETS, load
from benchmarks.harness.clients import PATHS, ask, request_body
from benchmarks.harness.mocks.mock import Inexpressible
from benchmarks.harness.upstream import Upstream
from toolmend.cli.explain import explain
from toolmend.gateway.server import Options, serving
from toolmend.settings.loading import load_config
from toolmend.wire import Repair, printable


async def exchanges(cases, upstream_api, apis):
    """Each request's name, what its client received, the page's data and the downloaded record."""
    out, cursor = [], {}
    async with (
        Upstream(sorted({case["model"] for case in cases}), upstream_api).serving() as upstream,
        aiohttp.ClientSession() as http,
    ):
        config = load_config(
            {"providers": {"mock": {"base_url": upstream.url, "api": upstream_api}}}
        )
        async with serving(config, Options()) as gateway:

            async def get(path, **query):
                async with http.get(f"{gateway.url}/inspector/requests{path}", params=query) as r:
                    return await r.text()

            for (number, case), (place, api) in product(enumerate(cases), enumerate(apis)):
                # Each case is streamed on some APIs and whole on others, which halves the time.
                stream = "deltas" in case or (number + place) % 2 == 0
                try:
                    upstream.check(case, stream)
                    body = request_body(api, case, upstream.book(case, 50), stream)
                except Inexpressible:
                    continue
                received = await ask(http, gateway.url, api, body)
                seen = json.loads(await get("", **cursor))
                cursor, [row] = {"run": seen["run"], "after": seen["last"]}, seen["requests"]
                page, saved = await get(f"/{row['id']}"), await get(f"/{row['id']}/record")
                out.append((f"{case['id']} {api} {stream=}", received, json.loads(page), saved))
    return out


def same_arguments(received, shown):
    """A whole message carries an object, and everything else carries the very text."""
    return received == (
        shown if isinstance(received, str) else json.loads(shown, parse_float=Decimal)
    )


@pytest.mark.parametrize(
    ("upstream_api", "apis"),
    [("chat", [*PATHS]), ("responses", ["responses"]), ("messages", ["messages"])],
    ids=["every client", "Responses to itself", "Messages to itself"],
)
def test_the_page_and_explain_agree_with_the_client(upstream_api, apis, tmp_path):
    cases = [case for name in SETS for case in load(name)]
    seen = asyncio.run(exchanges(cases, upstream_api, apis))
    assert len(seen) > 0.7 * len(cases) * len(apis)
    (tmp_path / "config.toml").touch()
    arguments = ["-", "--config", str(tmp_path / "config.toml")]
    result = CliRunner().invoke(explain, arguments, "".join(each[3] for each in seen))
    assert result.exit_code == 0, result.output
    explained = f"\n{result.output}".split("\nReply ")[1:]
    for (about, received, page, _), text in zip(seen, explained, strict=True):
        record = page["record"]
        [sent] = record["delivered"] or [{"content": "", "calls": [], "finish_reason": None}]
        assert bool(record["error"]) == bool(received.error), about
        assert received.status in (200, record["error"] and record["error"]["status"]), about
        assert sent["content"] == received.text, about
        # An upstream of the client's own API keeps its word for the end of a reply with calls.
        is_own = upstream_api != "chat" and received.calls and received.finish == "stop"
        assert sent["finish_reason"] == ("tool_calls" if is_own else received.finish or None), about
        for shown, call in zip(sent["calls"], received.calls, strict=True):
            assert (shown["id"], shown["name"]) == (call.id, call.name), about
            assert same_arguments(call.arguments, shown["arguments"]), about
            assert printable(f"{call.name} {shown['arguments']}") in text, about
        steps = [printable(str(Repair(**each))) for each in record["repairs"]]
        # Anything after the steps would be a replay that came out otherwise.
        listed = [line.strip() for line in text.split("\n  steps\n")[1].strip().split("\n")]
        assert listed == (steps or ["nothing needed repair"]), about
