"""The gateway before the real Ollama, whose own window is 4,096 tokens here."""

import json
import os
import subprocess
from pathlib import Path

import httpx
import ollama as sdk
import openai
import pytest

import toolmend
from tests.servers.forcing import ONE_THREAD, forcing, ollama_writes
from tests.support.gateway import TOOLMEND, Gateway, body_for, environment
from tests.support.replies import LS, SHELL, schema, seen, tool
from tests.support.servers import SERVERS

BROKEN = "<tool_call><function=run><parameter=command>ls</function></tool_call>"
SOUND = "<tool_call><function=run><parameter=command>ls</parameter></function></tool_call>"
CALL = '{"name": "run", "arguments": {"command": "ls"}}'
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module", autouse=True)
def models(ollama):
    """`small` has a parser for tools but a short prompt. `thinker` counts as one that thinks."""
    made = {"small": {"from": "smol", "parser": "qwen3-coder"}, "thinker": {"from": "smol"}}
    made["thinker"] |= {"renderer": "qwen3.5", "parser": "qwen3.5"}
    with httpx.Client(base_url=ollama.removesuffix("/v1"), trust_env=False) as http:
        for name, fields in made.items():
            fields |= {"model": name, "parameters": ONE_THREAD, "stream": False}
            http.post("/api/create", json=fields).raise_for_status()
        yield
        for name in made:
            http.request("DELETE", "/api/delete", json={"model": name})


@pytest.fixture(scope="module")
def gateway(ollama, tmp_path_factory):
    running = Gateway(tmp_path_factory.mktemp("gateway"), "--upstream", ollama)
    yield running
    running.stop()


def conversation(tokens):
    filler = [{"role": role, "content": " a" * (tokens // 4)} for role in ("assistant", "user")]
    return [{"role": "user", "content": "The task."}, *filler, *filler]


def shown_only(body):
    """Ollama fits the conversation into its window, and shows the prompt without running it."""
    return body | {"_debug_render_only": True}


def prompt_in(reply):
    return json.loads(reply)["_debug_info"]["rendered_template"]


def test_a_conversation_longer_than_its_default_window_arrives_whole(ollama, start):
    body = {"model": "small", "messages": conversation(4200)}
    direct = httpx.post(f"{ollama}/chat/completions", json=shown_only(body), timeout=60)
    assert "The task." not in prompt_in(direct.text)
    with forcing(ollama, shown_only) as (url, turns):
        gateway = start("--upstream", url)
        gateway.post("chat", tools=[], **body)
        assert gateway.http.get("/v1/models/small").json()["context_window"] == 8192
    assert all(each["content"] in prompt_in(turns[0][1]) for each in body["messages"])
    loaded = sdk.Client(ollama.removesuffix("/v1")).ps().models
    assert [each.context_length for each in loaded if each.model == "small:latest"] == [8192]


def test_one_longer_than_the_models_is_an_overflow(gateway, api, stream):
    reply = gateway.post(api, model="small", text=" a" * 8300, stream=stream)
    assert ("prompt is too long" if api == "messages" else "context_length_exceeded") in reply.text
    assert reply.status_code == (200 if stream and api == "responses" else 400)


def test_the_token_limit_holds_in_its_newer_spelling(gateway, stream):
    fields = {"model": "small", "text": "Tell a long story.", "temperature": 0}
    reply = gateway.ask("chat", stream, **fields, tools=[], max_completion_tokens=2)
    assert (reply.finish, reply.usage[1]) == ("length", 2)


def test_a_parser_failure_ends_in_the_call(ollama, start, stream):
    def change(body):
        text = BROKEN if body.get("tools") else f"<tool_use>{CALL}</tool_use>"
        body["format"], body["options"]["stop"] = ollama_writes(text)
        return body | {"messages": HI}  # a short prompt is quicker, and the text is forced anyway

    with forcing(ollama, change) as (url, turns):
        gateway = start("--upstream", url)
        assert gateway.ask("chat", stream, model="small", tools=[SHELL]).calls == [LS]
    assert ["XML syntax error" in reply for _, reply in turns] == [True, True, False]
    assert "<tool_use>" in turns[-1][0]["messages"][0]["content"]


def test_its_parser_would_not_leave_the_usual_frame_alone(ollama, start):
    shape, stop = ollama_writes(f"<tool_call>{CALL}</tool_call>")
    forced = {"response_format": {"type": "json_schema", "json_schema": {"schema": shape}}}
    gateway = start("--upstream", ollama, config='[models."*"]\nask_again = 0')
    error = gateway.post("chat", model="small", tools=[], stop=stop, **forced).json()["error"]
    assert (error["message"], error["code"]) == ("EOF", "tool_use_failed")


def test_wrap_sees_the_silent_parser_failure_of_a_v1_stream(ollama):
    def change(body):
        shape, stop = ollama_writes(SOUND if turns else BROKEN)
        wanted = {"type": "json_schema", "json_schema": {"schema": shape}}
        return body | {"response_format": wanted, "stop": stop, "messages": HI}

    with forcing(ollama, change) as (url, turns):
        client = toolmend.wrap(openai.OpenAI(base_url=url, api_key="none", max_retries=0))
        reply = client.chat.completions.create(**body_for("chat", "small", [SHELL]), stream=True)
        assert seen([each.model_dump() for each in reply]).calls == [LS]
    assert len(turns) == 2
    assert "error" not in turns[0][1]


def test_what_the_model_is_shown(ollama, start):
    """Replayed thinking, schemas and files as Ollama renders them, and its refusals avoided."""
    properties = {"a": {"$ref": "#/$defs/a"}, "b": {"const": "only-this"}, "c": True}
    odd = tool("odd", schema(**properties) | {"$defs": {"a": {"enum": ["referred-to"]}}})
    call = {"id": "c", "type": "function", "function": {"name": "odd", "arguments": "{}"}}
    pdf = {"type": "file", "file": {"file_data": "data:application/pdf;base64,AAAA"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "The task."}, pdf]},
        {"role": "assistant", "reasoning_content": "earlier-thought", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "its-result"},
    ]
    chosen = {"type": "function", "function": {"name": "odd"}}
    fields = {
        "model": "thinker",
        "messages": messages,
        "tools": [odd, SHELL],
        "tool_choice": chosen,
    }
    prompts = {}
    with forcing(ollama, shown_only) as (url, turns):
        gateway = start("--upstream", url)
        for effort in ("none", "minimal", "xhigh"):
            gateway.post("chat", **fields, reasoning_effort=effort)
            prompts[effort] = prompt_in(turns[-1][1])
    assert len(turns) == 3
    for text in ("referred-to", "only-this", "The task.", "earlier-thought", "its-result"):
        assert text in prompts["xhigh"]
    assert '"run"' not in prompts["xhigh"]
    closed = [each.rstrip().endswith("</think>") for each in prompts.values()]
    assert closed == [True, False, False]


def test_a_model_that_does_not_think_is_not_told_to(ollama, start):
    with forcing(ollama, lambda body: body) as (url, turns):
        fields = {"model": "small", "tools": [], "max_tokens": 1, "reasoning_effort": "high"}
        assert start("--upstream", url).post("chat", **fields).is_success
    assert ["think" in body for body, _ in turns] == [False]


def test_its_own_client_loses_nothing(ollama, gateway):
    direct, client = sdk.Client(ollama.removesuffix("/v1")), sdk.Client(gateway.url)
    ours, own = ({model.model: model for model in each.list().models} for each in (client, direct))
    assert ours == own
    assert client.show("smol").template == direct.show("smol").template
    assert client.show("smol").capabilities == ["completion", "tools"]
    options = {"temperature": 0, "num_predict": 4, "num_ctx": 8192}
    ours, own = (each.chat("small", HI, options=options) for each in (client, direct))
    assert (ours.message, ours.done_reason) == (own.message, own.done_reason)
    assert ours.eval_duration
    ours, own = (each.generate("small", "Hi", options=options) for each in (client, direct))
    assert (ours.response, ours.context) == (own.response, own.context)
    with pytest.raises(sdk.ResponseError, match="manages the server"):
        client.delete("small")


def toolmend_run(tmp_path, *arguments, **env):
    return subprocess.run(
        [*TOOLMEND, "run", *arguments],
        env=environment(tmp_path, **env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        timeout=120,
    )


@pytest.mark.parametrize(
    ("words", "shown"), [("list", "\nm "), ("run m Hi", "ok"), ("show m", "tools")]
)
def test_its_command_line_works_over_another_upstream(upstream, tmp_path, words, shown):
    program = str(Path(SERVERS, "ollama/bin/ollama").resolve())
    done = toolmend_run(tmp_path, "--upstream", upstream.url, "--", program, *words.split())
    assert (done.returncode, shown in done.stdout) == (0, True), done


def test_claude_code_is_not_started_in_a_window_too_small_for_it(ollama, tmp_path):
    stand_in = tmp_path / "claude"
    stand_in.write_text("#!/bin/sh\necho started")
    stand_in.chmod(0o755)
    env = {"OLLAMA_HOST": ollama.removesuffix("/v1"), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = toolmend_run(tmp_path, "claude", "--upstream", "ollama", "--model", "small", **env)
    assert (done.returncode, done.stdout) == (1, "")
    assert "8,192" in done.stderr and "choose another model" in done.stderr
