"""Ollama's own clients before the gateway, over a Chat Completions upstream and over an Ollama."""

import json
import subprocess
import sys
import time

import ollama
import pytest
from langchain_ollama import ChatOllama

from tests.support.gateway import TOOLMEND, environment
from tests.support.ollama import said
from tests.support.replies import HERMES, LS, SHELL, TOOLS, chunk, completion
from tests.support.upstream import Raw, refusal, sse

GO = [{"role": "user", "content": "Go."}]
DAMAGED = completion(calls=[("run", "{'cmd': 'ls'}")])


def run(command: str) -> str:
    """Run a shell command.

    Args:
        command: The command.
    """
    return f"ran {command}"


def echo_the_result(body):
    call, result = body["messages"][-2]["tool_calls"][0], body["messages"][-1]
    assert result["tool_call_id"] == call["id"]
    return f"It said: {result['content']}"


def chat(client, stream, **fields):
    """The text, thinking and calls of a reply, and its last part."""
    reply = client.chat(**{"model": "m", "messages": GO, **fields}, stream=stream)
    parts = list(reply) if stream else [reply]
    assert [each.done for each in parts] == [False] * (len(parts) - 1) + [True]
    message = {
        "role": "assistant",
        "content": "".join(each.message.content for each in parts),
        "thinking": "".join(each.message.thinking or "" for each in parts),
        "tool_calls": [call for each in parts for call in each.message.tool_calls or ()],
    }
    return ollama.Message(**message), parts[-1]


def calls_of(message):
    return [(each.function.name, each.function.arguments) for each in message.tool_calls]


@pytest.fixture(scope="module")
def client(gateway):
    return ollama.Client(gateway.url)


@pytest.mark.parametrize("damaged", [HERMES, DAMAGED], ids=["text", "arguments"])
def test_the_python_client_finishes_a_task(upstream, client, stream, damaged):
    upstream.says(damaged, echo_the_result)
    first, last = chat(client, stream, tools=[run])
    assert calls_of(first) == [LS]
    assert (last.done_reason, last.prompt_eval_count, last.eval_count) == ("stop", 20, 10)
    result = {"role": "tool", "content": run(**first.tool_calls[0].function.arguments)}
    answer, _ = chat(client, stream, tools=[run], messages=[*GO, first, result])
    assert answer.content == "It said: ran ls"


@pytest.mark.parametrize("damaged", [HERMES, DAMAGED], ids=["text", "arguments"])
def test_langchain_finishes_a_task(upstream, gateway, damaged):
    upstream.says(damaged, echo_the_result)
    model = ChatOllama(model="m", base_url=gateway.url, validate_model_on_init=True)
    model = model.bind_tools([run])
    first = model.invoke(GO)
    [call] = first.tool_calls
    result = {"role": "tool", "content": run(**call["args"]), "tool_call_id": call["id"]}
    assert model.invoke([*GO, first, result]).content == "It said: ran ls"


def test_results_without_ids_find_their_calls(upstream, client):
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("run", "jobs", "run")]
    results = [{"role": "tool", "tool_name": "jobs", "content": "b"}]
    results += [{"role": "tool", "content": text} for text in "ac"]
    chat(client, False, messages=[*GO, {"role": "assistant", "tool_calls": calls}, *results])
    _, turn, *sent = upstream.requests[0]["messages"]
    answers = {each["tool_call_id"]: each["content"] for each in sent}
    assert [answers[call["id"]] for call in turn["tool_calls"]] == ["a", "b", "c"]


def test_a_request_reaches_a_chat_upstream_in_its_words(upstream, client):
    options = {"num_predict": 5, "temperature": 0, "stop": ["x"], "num_ctx": 9, "mirostat": 1}
    messages = [{"role": "user", "content": "See.", "images": [b"\x89PNG\r\n\x1a\n"]}]
    chat(client, False, messages=messages, options=options, think="low", format="json")
    [sent] = upstream.requests
    assert sent.pop("messages")[0]["content"][1]["image_url"]["url"].startswith("data:image/png;")
    assert sent == {
        "model": "m",
        "max_tokens": 5,
        "temperature": 0,
        "stop": ["x"],
        "reasoning_effort": "low",
        "response_format": {"type": "json_object"},
    }


def test_thinking_and_a_cut_reply(upstream, client, stream):
    upstream.says(completion("So", finish="length", reasoning_content="Hm."))
    message, last = chat(client, stream)
    assert (message.thinking, message.content, last.done_reason) == ("Hm.", "So", "length")


def test_arguments_keep_their_exact_values_on_one_line(upstream, gateway):
    upstream.says(
        completion(calls=[("run", '{\n"command": "a\\nb", "timeout": 12345678901234567890123}')])
    )
    reply = gateway.http.post("/api/chat", json={"model": "m", "messages": GO, "tools": [SHELL]})
    assert reply.headers["content-type"] == "application/x-ndjson"
    [call] = json.loads(reply.text.splitlines()[0])["message"]["tool_calls"]
    assert call["function"]["arguments"] == {"command": "a\nb", "timeout": 12345678901234567890123}


def test_errors_have_ollamas_shape(upstream, client, stream):
    upstream.says(refusal(429, "slow down"), Raw([sse([chunk({"content": "Hi"})], done=False)]))
    with pytest.raises(ollama.ResponseError) as caught:
        chat(client, stream)
    assert (caught.value.status_code, caught.value.error) == (429, "slow down")
    with pytest.raises(ollama.ResponseError, match="ended before"):
        chat(client, stream)


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"messages": [{"content": "x"}]}, "messages[0].role"), ({"format": 3}, "format")],
)
def test_a_bad_request_names_its_field(gateway, fields, named):
    reply = gateway.http.post("/api/chat", json={"model": "m", "messages": GO, **fields})
    assert (reply.status_code, reply.json()["error"].partition(":")[0]) == (400, named)


def test_clients_read_past_keep_alives(upstream, start):
    gateway = start("--upstream", upstream.url, config="[server]\nkeep_alive_s = 0.03")
    upstream.says(lambda _: time.sleep(0.3) or "Done.")
    parts = list(ollama.Client(gateway.url).chat("m", GO, stream=True))
    assert parts[0].message.content == ""
    assert "".join(each.message.content for each in parts) == "Done."
    assert ChatOllama(model="m", base_url=gateway.url).invoke(GO).content == "Done."


def test_what_clients_ask_before_they_start(upstream, start):
    upstream.listing = {"data": [{"id": "m", "context_length": 9000}, {"id": "idle"}]}
    gateway = start("--upstream", upstream.url)
    client = ollama.Client(gateway.url)
    shown = client.show("m")
    assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == 9000
    assert {"completion", "tools"} <= set(shown.capabilities)
    assert [each.model for each in client.list().models] == ["m", "idle"]
    with pytest.raises(ollama.ResponseError, match=r"not found.*404"):
        client.show("absent")
    assert client.chat("m").done_reason == client.generate("m").done_reason == "load"
    assert not upstream.requests
    chat(client, False)
    assert [(each.model, each.context_length) for each in client.ps().models] == [("m", 9000)]
    assert gateway.http.head("/").is_success
    assert gateway.http.get("/api/version").json()["version"].count(".") == 2


def test_generate_is_a_chat_for_an_upstream_that_has_no_such_thing(upstream, client):
    upstream.says("Hello there.")
    parts = client.generate("m", "Hi", system="Be brief.", stream=True)
    assert "".join(each.response for each in parts) == "Hello there."
    assert [each["content"] for each in upstream.requests[0]["messages"]] == ["Be brief.", "Hi"]
    with pytest.raises(ollama.ResponseError, match="suffix: this needs an Ollama"):
        client.generate("m", "def f(", suffix="):")


def test_with_ollama_on_both_sides_its_own_fields_arrive(scripted_ollama, start, stream):
    client = ollama.Client(start("--upstream", scripted_ollama.url).url)
    options = {"num_ctx": 3000, "num_predict": -1, "temperature": 0.5, "mirostat": 2, "top_k": 3}
    own = {"options": options, "keep_alive": "7m", "think": True, "format": {"type": "object"}}
    scripted_ollama.says(said(" As it was. ", thinking="Hm."), said(HERMES))
    message, last = chat(client, stream, **own)
    assert {name: scripted_ollama.requests[0][name] for name in own} == own
    assert (message.content, message.thinking, last.eval_duration) == (" As it was. ", "Hm.", 123)
    assert calls_of(chat(client, stream, tools=TOOLS)[0]) == [LS]


def test_the_key_may_be_in_the_path_and_is_never_shown(upstream, start):
    config, key = '[server]\nclient_key_env = "KEY"', "s3cret/+key"
    gateway = start("--upstream", upstream.url, config=config, env={"KEY": key})
    keyed = f"{gateway.url}/key/s3cret%2F+key"
    assert chat(ollama.Client(keyed), True)[0].content == "ok"
    for host in (gateway.url, f"{gateway.url}/key/s3cret-wrong", f"{gateway.url}/key/%0d%0a"):
        with pytest.raises(ollama.ResponseError, match="401"):
            ollama.Client(host).list()
    pages = ("/no/such/page", "/api/pull", "/inspector/requests", "/metrics")
    shown = [gateway.http.get(keyed + each) for each in pages]
    assert [each.status_code for each in shown] == [404, 403, 200, 200]
    assert "s3cret" not in gateway.log + "".join(each.text for each in shown)
    assert "s3cret" not in str([each.items() for each in upstream.headers])


def test_run_points_the_python_client_at_the_gateway(upstream, tmp_path):
    program = f"import ollama; print(ollama.chat('m', {GO}).message.content)"
    command = [*TOOLMEND, "run", "--upstream", upstream.url, "--", sys.executable, "-c", program]
    done = subprocess.run(
        command, env=environment(tmp_path), capture_output=True, text=True, check=False
    )
    assert done.stdout == "ok\n", done.stderr
