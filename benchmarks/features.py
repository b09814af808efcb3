"""CPU time of `wrap`, of stored responses and of the inspector with a full list.

python -m benchmarks.features
"""

import json
import tempfile
import time
from pathlib import Path

import openai

import toolmend
from benchmarks.cost_workloads import SLOT, answer, reply_templates, request_template
from benchmarks.harness.mocks import MOCKS
from benchmarks.scaling import best_ms, process_clock
from tests.support.gateway import Gateway
from tests.support.replies import HERMES
from tests.support.upstream import Raw, Upstream

REPEATS, INSPECTOR_ROWS = 15, 1000


def row(what, ms):
    print(f"| {what} | {ms:.2f} |", flush=True)


def reply_with(upstream, workload):
    whole, events = reply_templates(MOCKS["chat"], workload)
    upstream.says(Raw([whole if workload == "small" else b"".join(events)]))


def wrap(upstream):
    """The mock runs in other threads, so this thread's clock has the SDK and toolmend alone."""
    plain = openai.OpenAI(base_url=upstream.url, api_key="none", max_retries=0)
    clients = {"the SDK alone": plain, "`wrap`": toolmend.wrap(plain)}
    for workload in ("small", "agent", "damaged"):
        reply_with(upstream, workload)
        asked = json.loads(request_template("chat", workload))
        for name, client in clients.items():

            def ask(client=client, asked=asked, workload=workload):
                reply = client.chat.completions.create(**asked)
                choices = [
                    c for each in (reply if asked["stream"] else [reply]) for c in each.choices
                ]
                unrepaired = workload == "damaged" and client is plain
                assert choices[-1].finish_reason == ("stop" if unrepaired else "tool_calls")

            row(f"*{workload}*, {name}", best_ms(ask, time.thread_time, REPEATS))


def stored_responses(gateway, upstream):
    reply_with(upstream, "agent")
    asked, arguments = json.loads(request_template("responses", "agent")), answer("agent", SLOT)[1]

    def ask(body):
        text = gateway.http.post("/v1/responses", json=body).text
        response = json.loads(text.rpartition("data: ")[2])["response"]
        assert json.loads(response["output"][-1]["arguments"]) == arguments
        assert len(upstream.requests[-1]["messages"]) >= len(asked["input"])
        return response

    first = ask(asked | {"store": True})
    call_id = first["output"][-1]["call_id"]
    result = {"type": "function_call_output", "call_id": call_id, "output": "Saved."}
    named = {"store": True, "previous_response_id": first["id"], "input": [result]}
    clock = process_clock(gateway.process)
    for name, fields in (
        ("`store: false`", {}),
        ("`store: true`", {"store": True}),
        ("by `previous_response_id`", named),
    ):
        took = best_ms(lambda fields=fields: ask(asked | fields), clock, REPEATS)
        row(f"*agent* on Responses, {name}", took)


def inspector(gateway, upstream):
    upstream.says(HERMES)
    for _ in range(INSPECTOR_ROWS):
        gateway.post("chat").raise_for_status()
    listing = gateway.http.get("/inspector/requests").json()
    count, newest = len(listing["requests"]), listing["requests"][-1]["id"]
    assert count == INSPECTOR_ROWS, count
    since = f"run={listing['run']}&after={listing['last']}"
    paths = {
        f"the list of {count:,} requests": "requests",
        "a poll that finds nothing new": f"requests?{since}",
        "the models' scores": "models",
        "one request": f"requests/{newest}",
        "its record": f"requests/{newest}/record",
    }
    for name, path in paths.items():

        def get(path=path):
            gateway.http.get(f"/inspector/{path}").raise_for_status()

        row(f"Inspector, {name}", best_ms(get, process_clock(gateway.process), REPEATS))


def main():
    print(f"| | CPU ms, best of {REPEATS} |\n|---|--:|")
    upstream = Upstream()
    wrap(upstream)
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder), "--upstream", upstream.url)
        try:
            stored_responses(gateway, upstream)
            inspector(gateway, upstream)
        finally:
            gateway.stop()


if __name__ == "__main__":
    main()
