"""demo, explain and doctor, as a user types them."""

import json
import re
from pathlib import Path

import pytest

from tests.support.gateway import until
from tests.support.replies import HERMES, TOOLS, chunks, completion, request
from tests.support.upstream import refusal, sse

RECORDS_V1 = Path(__file__).with_name("records-v1.jsonl")


def test_demo(toolmend):
    done = toolmend("demo")
    afters = re.findall(r"  after\n(.*?)  steps", done.stdout, re.DOTALL)
    assert [each.count("    call  ") for each in afters] == [1, 2, 1, 0, 0]
    assert (done.returncode, done.stderr) == (0, "")


def test_explain_repeats_what_the_gateway_did(toolmend, start, upstream, tmp_path):
    config = "[tools.run]\naliases = { line = 'command' }"
    gateway = start("--upstream", upstream.url, "--record", str(tmp_path / "r"), config=config)
    upstream.says(completion(calls=[("run", '{"line": "a"}{"line": "b"}')]), HERMES, HERMES)
    gateway.ask("messages", True, model="hy3")
    gateway.ask("chat", False, text=HERMES)
    gateway.ask("chat", True, max_tokens=10)
    until(lambda: (tmp_path / "r").read_text().count("\n") == 3)
    logged = [line.split(": ", 1)[1] for line in gateway.log.splitlines()[1:]]
    assert len(logged) == 4
    assert (
        re.findall(
            r"^    ((?:repaired|left alone).*)", toolmend("explain", "r").stdout, re.MULTILINE
        )
        == logged
    )


def test_explain_opens_records_of_version_1(toolmend):
    done = toolmend("explain", RECORDS_V1)
    assert done.returncode == 0
    for step in (
        "split it into 2 calls",
        "it repeats a user or tool message",
        "asked the model again",
    ):
        assert step in done.stdout


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(completion(HERMES), indent=2).encode(),
        json.dumps(completion(HERMES)).encode("utf-16"),
        json.dumps(completion(HERMES)).encode("utf-8-sig"),
        b"HTTP/1.1 200 OK\r\n\r\n" + sse(chunks(completion(HERMES))).replace(b"\n", b"\r\n"),
    ],
    ids=["indented", "UTF-16", "BOM", "captured stream"],
)
def test_explain_reads_a_saved_reply(toolmend, tmp_path, saved):
    (tmp_path / "reply").write_bytes(saved)
    (tmp_path / "tools").write_text(json.dumps(TOOLS))
    assert (
        'call  run {"command": "ls"}' in toolmend("explain", "reply", "--request", "tools").stdout
    )
    assert "Give --request" in toolmend("explain", "reply").stdout


def test_explain_escapes_control_characters_and_reads_past_a_bad_line(toolmend, tmp_path):
    line = json.dumps({"request": request(), "completion": completion("\x1b]0;x\x07\u202e")})
    (tmp_path / "f").write_text(f'{line[:50]}\n{{"version": 3}}\n{line}\n')
    done = toolmend("explain", "f")
    assert r"\x1b]0;x\x07\u202e" in done.stdout
    assert done.returncode == 1
    assert "line 1: not valid JSON" in done.stderr
    assert "line 2: the record has version 3" in done.stderr


def model_that(*, needs_emulation=False, glues=False):
    def answer(body):
        asked = body["messages"][-1]["content"]
        if "17 degrees" in asked or (needs_emulation and "tools" in body):
            return "It is 17 degrees."
        name, key, values = "get_weather", "city", re.findall("Paris|Tokyo", str(body["messages"]))
        if "note:" in asked:
            name, key, values = "save_note", "text", [asked.split("note:\n")[1]]
        texts = [json.dumps({key: value}) for value in dict.fromkeys(values)]
        if needs_emulation:
            return "".join(f"<function={name}>{text}</function>" for text in texts)
        return completion(calls=[(name, text) for text in (["".join(texts)] if glues else texts)])

    return answer


@pytest.mark.parametrize(
    ("habit", "row", "advice"),
    [
        ({}, "parallel calls works works", "No config is needed."),
        (
            {"glues": True},
            "parallel calls arguments are not JSON",
            '[models."m"]\nsplit_calls = true',
        ),
        (
            {"needs_emulation": True},
            "one call no call no call works",
            '[models."m"]\nemulate_tools = true',
        ),
    ],
)
def test_doctor(toolmend, upstream, habit, row, advice):
    upstream.says(model_that(**habit))
    done = toolmend("doctor", "--upstream", upstream.url, "--model", "m", COLUMNS="200")
    assert row in " ".join(done.stdout.split())
    assert (done.returncode, done.stdout.strip().endswith(advice)) == (0, True)
    assert done.stderr.endswith("5/5: awkward strings ... works\n")


def test_doctor_stops_at_a_refused_key(toolmend, upstream):
    upstream.says(refusal(401, "Bad key \x1b[2J"))
    done = toolmend("doctor", "--upstream", upstream.url, "--model", "m")
    assert (done.returncode, len(upstream.requests)) == (1, 1)
    assert r"Bad key \x1b[2J" in done.stderr


@pytest.mark.parametrize(("window", "is_small"), [(8000, True), (64_000, False)])
def test_doctor_reports_the_window_and_what_the_model_can_do(toolmend, upstream, window, is_small):
    entry = {"id": "m", "owned_by": "vllm", "max_model_len": window, "input_modalities": ["text"]}
    upstream.listing = {"data": [entry]}
    upstream.says(model_that())
    said = " ".join(toolmend("doctor", "--upstream", upstream.url).stdout.split())
    assert f"model m server vllm window {window:,} output ? tools ? images no" in said
    assert ("too small for a coding agent" in said, "--max-model-len" in said) == (is_small,) * 2
