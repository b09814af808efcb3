"""The Messages and Responses endpoints of the real Ollama and llama-server."""

import json

import httpx
import pytest

from tests.support.replies import LS, SHELL


@pytest.fixture(params=["messages", "responses"])
def spoken(request):
    return request.param


@pytest.fixture(params=["ollama", "llama_with_tools"])
def served(request, start, spoken):
    """A gateway whose model `m` is the server's, on one thread."""
    url, model = request.getfixturevalue(request.param), "smol"
    if request.param == "ollama":
        model = "smol-tools-alone"
        created = {"model": model, "from": "smol-tools", "parameters": {"num_thread": 1}}
        httpx.post(
            url.replace("/v1", "/api/create"), json=created, trust_env=False
        ).raise_for_status()
    provider = f'base_url = "{url}"\napi = "{spoken}"\naliases = {{ m = "{model}" }}'
    return start(config=f"[providers.p]\n{provider}\nbody = {{ temperature = 0 }}")


def test_a_conversation_with_a_call_in_it_is_accepted(served, spoken):
    function = {"name": "run", "arguments": json.dumps(LS[1])}
    call = {"id": "a", "type": "function", "function": function}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "List the files."},
        {"role": "assistant", "content": "I will.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "a.txt"},
        {"role": "user", "content": "Say hello."},
    ]
    limit = {"max_output_tokens" if spoken == "responses" else "max_tokens": 16}
    for stream in (False, True):
        got = served.ask("chat", stream, tools=[SHELL], messages=messages, max_tokens=16)
        assert got.text or got.calls
        assert min(got.usage) > 0
        assert served.ask(spoken, stream, tools=[], text="Say hello.", **limit).text


def test_a_second_step_by_id_although_the_server_stores_nothing(served):
    create, fields = served.openai.responses.create, {"model": "m", "max_output_tokens": 16}
    first = create(input="Count: " + "one two " * 50, **fields)
    assert create(input="Go on.", previous_response_id=first.id, **fields).usage.input_tokens > 100
