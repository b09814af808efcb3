"""The Messages and Responses endpoints of the real Ollama and llama-server."""

import json

import pytest

from tests.support.replies import LS, SHELL


def config(url, spoken, body=""):
    return f'[providers.p]\nbase_url = "{url}"\napi = "{spoken}"\n[providers.p.body]\n{body}'


def limit(api):
    return {"max_output_tokens" if api == "responses" else "max_tokens": 60}


@pytest.mark.parametrize("spoken", ["messages", "responses"])
@pytest.mark.parametrize("server", ["ollama", "llama_with_tools"])
def test_a_conversation_with_a_call_in_it_is_accepted(start, request, server, spoken):
    gateway = start(config=config(request.getfixturevalue(server), spoken, "temperature = 0"))
    call = {
        "id": "a",
        "type": "function",
        "function": {"name": "run", "arguments": json.dumps(LS[1])},
    }
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "List the files."},
        {"role": "assistant", "content": "I will.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "a.txt"},
        {"role": "user", "content": "Say hello."},
    ]
    model = "smol-tools" if server == "ollama" else "smol"
    for stream in (False, True):
        got = gateway.ask(
            "chat", stream, model=model, tools=[SHELL], messages=messages, max_tokens=16
        )
        assert got.text or got.calls
        assert got.usage[1] > 0
        own = gateway.ask(spoken, stream, model=model, tools=[], text="Say hello.", **limit(spoken))
        assert own.text


@pytest.mark.parametrize("spoken", ["messages", "responses"])
@pytest.mark.parametrize("server", ["ollama", "llama"])
def test_a_second_step_by_id_although_the_server_stores_nothing(start, request, server, spoken):
    gateway = start(config=config(request.getfixturevalue(server), spoken))
    fields = {"model": "smol", "max_output_tokens": 16}
    first = gateway.openai.responses.create(input="Count: " + "one two " * 100, **fields)
    second = gateway.openai.responses.create(
        input="Go on.", previous_response_id=first.id, **fields
    )
    assert second.usage.input_tokens > 200
