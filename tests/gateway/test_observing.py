"""Metrics, records, and what the inspector keeps."""

import json
import re
import stat
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import body_for, until
from tests.support.inspector import detail, download, everything, finished, listing
from tests.support.replies import HERMES, LS, chunk, completion, schema, tool
from tests.support.upstream import Raw, refusal, reset, sse, stall

BROKEN = completion(calls=[("run", "ls")])


def samples(gateway):
    families = text_string_to_metric_families(gateway.http.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for f in families for each in f.samples}


def test_metrics(start, upstream):
    gateway = start("--upstream", upstream.url)
    upstream.says("ok", HERMES, f"`{HERMES}`", refusal(429, "wait"))
    for _ in range(4):
        gateway.post("chat")
    expected = {
        ("toolmend_requests_total", "chat", "m", "clean"): 1,
        ("toolmend_requests_total", "chat", "m", "repaired"): 1,
        ("toolmend_repairs_total", "text", "m"): 1,
        ("toolmend_refusals_total", "quoted", "m"): 1,
        ("toolmend_tokens_total", "output", "m"): 30,
        ("toolmend_upstream_errors_total", "upstream", "429"): 1,
        ("toolmend_added_latency_seconds_count",): 4,
    }
    assert samples(gateway).items() >= expected.items()


def test_clients_cannot_grow_the_labels_or_the_ring(start, upstream):
    gateway = start("--upstream", upstream.url)
    upstream.says("word " * 40_000)
    for number in range(70):
        gateway.post("chat", model=f'm{number}"}}')
    assert sum(key[0] == "toolmend_requests_total" for key in samples(gateway)) == 51
    seen = listing(gateway)
    assert 10 < len(seen["requests"]) == len(seen["held"]) == 70 - seen["dropped"] < 16
    assert seen["requests"][-1]["model"] == 'm69"}'


def test_the_ring_holds_200_requests_with_52_kb_of_tools(start, upstream):
    gateway = start("--upstream", upstream.url)
    upstream.says(completion("word " * 500, reasoning_content="hmm " * 1500))
    lists = [[tool("run", schema() | {"description": letter * 52_000})] for letter in "ab"]
    for number in range(200):
        gateway.post("chat", tools=lists[number % 2])
    for _ in range(120):
        gateway.http.post("/nowhere")
    seen = listing(gateway)
    assert [row["outcome"] for row in seen["requests"]] == ["clean"] * 200 + ["refused"] * 100
    assert seen["dropped"] == 20
    assert [json.loads(download(gateway, row))["tools"] for row in seen["requests"][:2]] == lists
    assert listing(gateway, run=seen["run"], after=319)["requests"] == seen["requests"][-1:]
    assert listing(gateway, run="earlier", after=319)["requests"] == seen["requests"]


def test_a_reply_that_is_too_large_keeps_its_row_and_pushes_nothing_out(start, upstream):
    gateway = start("--upstream", upstream.url)
    upstream.says("ok", "word " * 700_000)
    for _ in range(2):
        gateway.post("chat")
    small, large = (detail(gateway, row) for row in finished(gateway, 2))
    assert small["record"]["delivered"][0]["content"] == "ok"
    assert (large["row"]["outcome"], large["record"]) == ("clean", None)


def test_half_a_character_in_a_clean_reply_does_not_break_the_list(start, upstream):
    gateway = start("--upstream", upstream.url)
    upstream.says(completion("a \ud83d", reasoning_content="\ud83d"))
    gateway.post("chat", model="m\ud83d", n=True)
    gateway.post("chat")
    record = json.loads(download(gateway, finished(gateway, 2)[1]))
    assert (record["outcome"], record["delivered"][0]["content"]) == ("clean", "a \ud83d")


def test_each_ending_has_its_own_outcome(start, upstream):
    gateway = start("--upstream", upstream.url, config="[models.once]\nask_again = 0")
    thought = completion(reasoning_content="Hmm.")
    scenes = [
        ("m", ["Hello."], "clean"),
        ("m", [HERMES], "repaired"),
        ("m", [f"`{HERMES}`"], "left alone"),
        ("m", [BROKEN, HERMES], "asked again"),
        ("m", [BROKEN], "asked in vain"),
        ("m", [BROKEN, refusal(500, "oops")], "asked in vain"),
        ("m", [completion("So", finish="length")], "cut off"),
        ("m", [thought, completion("So", finish="length")], "cut off"),
        ("m", [refusal(429, "wait")], "error"),
        ("once", [BROKEN], "left broken"),
        ("once", [thought], "empty"),
    ]
    for model, replies, _ in scenes:
        upstream.says(*replies)
        gateway.post("chat", model=model)
    assert [row["outcome"] for row in finished(gateway, 11)] == [each[2] for each in scenes]
    assert samples(gateway)["toolmend_repairs_total", "ask_again", "m"] == 1
    for ending in ("it made the call", "faulty too", "status 500", "hit the token limit"):
        assert re.search(f"asked again, since .*; .*{ending}", gateway.log)
    scores = gateway.http.get("/inspector/models").json()
    assert (scores[0]["outcomes"]["cut off"], scores[0]["kinds"]["unrunnable"]) == (2, 3)


def test_a_refusal_has_a_row_and_a_line(start, upstream):
    gateway = start(
        "--upstream", upstream.url, config='[server]\nclient_key_env = "K"', env={"K": "sk-right"}
    )
    gateway.post("chat", {"Authorization": "Bearer sk-wrong"})
    gateway.http.headers["Authorization"] = "Bearer sk-right"
    gateway.http.post("/v1/messages", json={"model": "m", "max_tokens": 1})
    gateway.http.post("/v2/chat?key=sk-right")
    gateway.http.get("/v1/responses")
    for unlisted in ("/favicon.ico", "/inspector/requests/1", "/healthz", "/v1/models"):
        gateway.http.get(unlisted)
    gateway.http.post("/v1/messages/count_tokens", json=body_for("messages"))
    rows = finished(gateway, 4)
    assert [(row["outcome"], row["error"]["status"]) for row in rows] == [
        ("refused", status) for status in (401, 400, 404, 405)
    ]
    assert "messages: this field is required" in rows[1]["error"]["cause"]
    assert re.findall(r"refused \w+ \S+ with status (\d+)", gateway.log) == [
        "401",
        "400",
        "404",
        "405",
    ]
    assert "sk-" not in everything(gateway)


def test_a_failure_shows_its_cause_and_what_had_been_sent(start, upstream, api):
    gateway = start("--upstream", upstream.url)
    begun = sse([chunk({"content": "So far. "})], done=False)
    upstream.says(
        refusal(429, "Quota spent for acme, back in 20s"), Raw([begun]), Raw([begun, reset])
    )
    for _ in range(3):
        gateway.post(api, stream=True)
    limited, cut, broken = (detail(gateway, row)["record"] for row in finished(gateway, 3))
    assert limited["error"]["cause"] == "Quota spent for acme, back in 20s"
    assert "ended before the reply did" in cut["error"]["cause"]
    assert [each["content"] for each in cut["delivered"]] == ["So far. "]
    assert "the upstream http" in broken["error"]["cause"]


def test_an_error_gives_away_no_prompt_or_key(start, upstream):
    config = f'[providers.p]\nbase_url = "{upstream.url}"\napi_key_env = "K"'
    gateway = start(config=config, env={"K": "plain-pelican"})
    quoting = refusal(400, "Invalid content 'meet at zanzibar' for plain-pelican or client-otter")
    upstream.says(quoting, BROKEN, quoting)
    for _ in range(2):
        gateway.post("chat", {"x-api-key": "client-otter"}, text="Let us meet at Zanzibar.")
    _, second = finished(gateway, 2)
    assert "Invalid content" in detail(gateway, second)["record"]["later"][0]["error"]["cause"]
    assert not re.search("meet|zanzibar|pelican|otter", everything(gateway), re.IGNORECASE)


def test_a_request_that_is_not_translated_shows_its_cause_and_no_prompt(start, upstream):
    gateway = start(config=f'[providers.p]\nbase_url = "{upstream.url}"\napi = "responses"')
    upstream.says(refusal(400, "Invalid input: zanzibar"))
    unsayable = [{"type": "web_search_call", "action": {"query": "Zanzibar"}}]
    gateway.http.post("/v1/responses", json={"model": "m", "input": unsayable})
    gateway.post("responses", previous_response_id="resp_1")
    gateway.http.post("/v1/embeddings", json={"model": "m", "input": "Zanzibar"})
    seen = [(row["outcome"], row["error"]["cause"]) for row in finished(gateway, 3)]
    assert seen == [("error", "Invalid input: …")] * 3


@pytest.mark.parametrize(
    ("earlier", "delta", "phase"),
    [
        ([], {"role": "assistant"}, "waiting"),
        ([], {"reasoning_content": "Hmm"}, "thinking"),
        ([], {"content": "<think>Hmm, so"}, "thinking"),
        ([], {"content": "Well, so "}, "answering"),
        ([], {"content": HERMES[:40]}, "writing a call"),
        ([BROKEN], {"content": "Well"}, "asking again"),
    ],
)
def test_a_hanging_stream_shows_its_phase(gateway, upstream, earlier, delta, phase):
    upstream.says(*earlier, Raw([sse([chunk(delta)], done=False), stall]))
    body = json.dumps(body_for("chat", stream=True))
    with closing(HTTPConnection(gateway.url.removeprefix("http://"))) as client:
        client.request("POST", "/v1/chat/completions", body)
        until(lambda: len(upstream.requests) > len(earlier))
        [row] = until(lambda: [r for r in listing(gateway)["running"] if r["phase"] == phase])
        assert json.loads(download(gateway, row))["outcome"] == "running"
    until(lambda: detail(gateway, row)["row"]["outcome"] == "cancelled")


def test_records_are_private_and_hold_no_prompt(start, upstream, tmp_path):
    path = tmp_path / "records.jsonl"
    path.write_text('{"cut": ')
    gateway = start("--upstream", upstream.url, "--record", str(path))
    upstream.says("clean", HERMES, completion(calls=[("run", '{"cmd": "ls"}')]))
    for _ in range(3):
        gateway.ask("responses", True, text=f"my private prompt {HERMES}")
    until(lambda: path.read_text().count("\n") == 3)
    _, echo, renamed = path.read_text().splitlines()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (json.loads(echo)["outcome"], len(json.loads(echo)["echoed"])) == ("left alone", 1)
    assert download(gateway, finished(gateway, 3)[2]) == renamed + "\n"
    assert "private" not in echo + renamed + everything(gateway)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_fails_no_request(start, upstream):
    gateway = start("--upstream", upstream.url, "--record", "/dev/full")
    upstream.says(HERMES)
    assert [gateway.ask("chat", False).calls for _ in range(2)] == [[LS]] * 2
    assert gateway.log.count("cannot record") == 1
