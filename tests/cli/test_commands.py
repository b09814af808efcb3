"""demo, explain and doctor, as a user types them."""

import json
import re
from pathlib import Path

import pytest

from tests.support.gateway import until
from tests.support.inspector import download, finished
from tests.support.replies import HERMES, TOOLS, chunk, chunks, completion, request
from tests.support.upstream import Raw, refusal, sse

RECORDS_V1 = Path(__file__).with_name("records-v1.jsonl")


def test_demo(toolmend):
    done = toolmend("demo")
    afters = re.findall(r"  the client got\n(.*?)  steps", done.stdout, re.DOTALL)
    assert [each.count("    call  ") for each in afters] == [1, 2, 1, 1, 0, 0]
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


def test_explain_opens_records_of_version_2(toolmend):
    done = toolmend("explain", RECORDS_V1.with_name("records-v2.jsonl"))
    assert done.returncode == 0
    for shown in (
        "think Which tool?",
        "asked again, it wrote",
        "fail  500: out of memory",
        "replaced an id that was already used",
        "so they are emulated",
    ):
        assert shown in done.stdout
    assert done.stdout.count("the client got") == 4


def test_explain_gives_the_pages_steps_for_what_a_reply_alone_does_not_show(
    toolmend, start, upstream, tmp_path
):
    gateway = start("--upstream", upstream.url)
    broken, ls = (completion(calls=[("run", text)]) for text in ("ls", '{"command": "ls"}'))
    called = ls["choices"][0]["message"]
    circle = [called, {"role": "tool", "tool_call_id": "call_0", "content": "a"}] * 3
    garbled = json.dumps(ls).encode().replace(b'\\"ls', b'\\"l\xffs')
    twice = [chunk({"content": HERMES}, "length"), chunk({}, "stop")]
    scenes = {
        "are emulated": ([refusal(400, "m does not support tools"), HERMES], {"model": "old"}),
        "repeats itself": ([ls], {"messages": [*request()["messages"], *circle]}),
        "kept repeating": ([HERMES * 30], {"stream": True}),
        "stopped a reply": (
            [completion(calls=[("run", '{"command": "ls"}')] * 30)],
            {"stream": True},
        ),
        "status 400": ([broken, refusal(400, "no")], {}),
        "error quotes": ([refusal(400, "tool_use_failed", failed_generation=HERMES)], {}),
        "may be a form": ([f"Sure.\n{HERMES}"], {"text": HERMES.replace("ls", "pwd")}),
        "token limit": ([Raw([sse(twice)])], {"stream": True}),
        "not UTF-8": ([Raw([garbled])], {}),
        "nothing needed": ([""], {"stop": ["x"]}),
    }
    for replies, fields in scenes.values():
        upstream.says(*replies)
        gateway.post("chat", **fields)
    rows = finished(gateway, len(scenes))
    (tmp_path / "r").write_text("".join(download(gateway, row) for row in rows))
    shown = re.split("^Reply ", toolmend("explain", "r").stdout, flags=re.MULTILINE)[1:]
    for words, text in zip(scenes, shown, strict=True):
        assert words in text
        assert "replayed by this release" not in text


def test_explain_says_where_a_replay_differs_from_the_record(toolmend, tmp_path):
    record = {
        "version": 2,
        "model": "m",
        "tools": TOOLS,
        "reply": {"choices": [{"content": HERMES}]},
    }
    (tmp_path / "r").write_text(json.dumps(record))
    then, now = toolmend("explain", "r").stdout.split("replayed by this release", 1)
    assert "nothing needed repair" in then
    assert "recovered a call" in now


def test_explain_says_whether_the_gateway_would_ask_again(toolmend, tmp_path):
    replies = [completion(calls=[("run", "{}")]), completion("Done.")]
    (tmp_path / "f").write_text(json.dumps([{"tools": TOOLS, "completion": r} for r in replies]))
    assert re.findall("The gateway would.*", toolmend("explain", "f").stdout) == [
        "The gateway would ask again, since the call to run cannot run: "
        "`command` is required, but missing.",
        "The gateway would not ask again.",
    ]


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
    assert "Name its key's variable with --api-key-env" in done.stderr


@pytest.mark.parametrize(("window", "is_small"), [(8000, True), (64_000, False)])
def test_doctor_reports_the_window_and_what_the_model_can_do(toolmend, upstream, window, is_small):
    entry = {"id": "m", "owned_by": "vllm", "max_model_len": window, "input_modalities": ["text"]}
    upstream.listing = {"data": [entry]}
    upstream.says(model_that())
    said = " ".join(toolmend("doctor", "--upstream", upstream.url).stdout.split())
    assert f"model m server vllm window {window:,} output ? tools ? images no" in said
    assert ("too small for a coding agent" in said, "--max-model-len" in said) == (is_small,) * 2
