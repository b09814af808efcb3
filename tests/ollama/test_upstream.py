"""Ollama as the upstream, scripted. tests/servers has the real one."""

import pytest

from tests.support.gateway import Gateway, until
from tests.support.ollama import ScriptedOllama, failure, lines, said
from tests.support.replies import HERMES, LS, SHELL, TOOLS

CALL = {"id": "call_a", "function": {"name": "run", "arguments": {"command": "ls"}}}
NO_MEMORY = failure(500, "model requires more system memory (21.2 GiB) than is available (9 GiB)")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    server = ScriptedOllama()
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), "--upstream", server.url)
    yield server, gateway
    gateway.stop()
    server.stop()


@pytest.fixture
def server(pair):
    pair[0].says(said("ok"))
    pair[0].requests.clear()
    return pair[0]


@pytest.fixture
def gateway(pair):
    return pair[1]


def test_a_reply_reaches_each_client(server, gateway, api, stream):
    server.says(said("Looking.", thinking="Hm.", tool_calls=[CALL]))
    seen = gateway.ask(api, stream)
    assert (seen.text, seen.calls) == ("Looking.", [LS])
    assert (seen.finish, seen.usage) == ("tool_calls", (11, 7))
    [sent] = server.requests
    assert server.raw_requests[-1][0] == "/api/chat"
    assert (sent["truncate"], sent["shift"], sent["options"]["num_ctx"]) == (False, False, 65_536)


def test_thinking_reaches_each_client_and_chat_gets_it_as_from_v1(server, gateway, api, stream):
    server.says(said("Yes.", thinking="Hm."))
    if api == "chat":
        assert '"reasoning":"Hm."' in gateway.post(api, stream=stream).text
    else:
        assert gateway.ask(api, stream).reasoning == "Hm."


def test_a_text_call_is_repaired_unless_the_reply_was_cut(server, gateway, stream):
    server.says(said(HERMES), said(HERMES, "length"))
    assert gateway.ask("chat", stream).calls == [LS]
    cut = gateway.ask("chat", stream)
    assert (cut.calls, cut.finish) == ([], "length")


def test_a_reply_that_never_says_done_releases_no_call(server, gateway, stream):
    server.says(lines({"model": "m", "message": {"tool_calls": [CALL]}, "done": False}))
    reply = gateway.post("chat", stream=stream)
    assert "error" in reply.text
    assert "call_a" not in reply.text


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"max_completion_tokens": 9}, {"options": {"num_predict": 9}}),
        ({"max_tokens": 9, "stop": "x"}, {"options": {"num_predict": 9, "stop": ["x"]}}),
        ({"temperature": 0, "top_k": 4}, {"options": {"temperature": 0, "top_k": 4}}),
        ({"response_format": {"type": "json_object"}}, {"format": "json"}),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 1}}}},
            {"format": {"const": 1}},
        ),
        ({"reasoning_effort": "none"}, {"think": False}),
        ({"reasoning_effort": "minimal"}, {"think": "low"}),
        ({"reasoning_effort": "xhigh"}, {"think": "high"}),
        ({"chat_template_kwargs": {"enable_thinking": False}}, {"think": False}),
        ({}, {"think": None, "format": None, "options": {}}),
        ({"tool_choice": "none"}, {"tools": None}),
        ({"tool_choice": {"type": "function", "function": {"name": "run"}}}, {"tools": [SHELL]}),
    ],
)
def test_each_field_gets_ollamas_name(server, gateway, given, sent):
    gateway.post("chat", **given).raise_for_status()
    body = server.requests[0]
    del body["options"]["num_ctx"]
    assert {name: body.get(name) for name in sent} == sent


def test_history_keeps_its_thinking_images_and_tool_names(server, gateway):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    pdf = {"type": "file", "file": {"file_data": "data:application/pdf;base64,BBBB"}}
    call = {"id": "call_a", "function": {"name": "run", "arguments": '{"command": "ls"}'}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "See."}, image, pdf]},
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_a", "content": "a.txt"},
    ]
    gateway.openai.chat.completions.create(model="m", messages=messages, tools=TOOLS)
    user, assistant, result = server.requests[0]["messages"]
    assert user["images"] == ["AAAA"]
    assert user["content"].startswith("See.") and "left out" in user["content"]
    assert (assistant["thinking"], assistant["tool_calls"]) == ("Hm.", [CALL])
    assert (result["tool_name"], result["content"]) == ("run", "a.txt")


@pytest.mark.parametrize(
    "words",
    ["EOF", "unexpected end of JSON input", "invalid character 'x' after top-level value"],
)
def test_a_parser_failure_is_asked_about(server, gateway, stream, words):
    broken = lines({"error": words}) if stream else failure(500, words)
    server.says(broken, said(tool_calls=[CALL]))
    assert gateway.ask("chat", stream).calls == [LS]


def test_a_crash_is_no_parser_failure(server, gateway):
    server.says(failure(500, "an error was encountered while running the model: unexpected EOF"))
    assert gateway.post("chat").status_code == 500
    assert len(server.requests) == 1


def windows_asked(server):
    return [each["options"]["num_ctx"] for each in server.requests]


def window_told(gateway):
    return gateway.http.get("/v1/models").json()["data"][0]["context_window"]


def test_it_steps_down_until_the_model_loads(scripted_ollama, start, stream):
    server, gateway = scripted_ollama, start("--upstream", scripted_ollama.url)
    server.says(lambda body: NO_MEMORY if body["options"]["num_ctx"] > 20_000 else said("ok")(body))
    assert [gateway.ask("chat", stream).text for _ in range(2)] == ["ok", "ok"]
    assert windows_asked(server) == [65_536, 32_768, 16_384, 16_384]
    assert window_told(gateway) == 16_384
    until(lambda: "so it gets 16,384" in gateway.log)


def test_it_stops_at_the_servers_own_window_and_forgets_a_vain_try(scripted_ollama, start):
    server, gateway = scripted_ollama, start("--upstream", scripted_ollama.url)
    server.shown["parameters"] = "num_ctx 20000"
    server.says(NO_MEMORY)
    assert "more system memory" in gateway.post("chat").text
    assert windows_asked(server) == [65_536, 32_768, 20_000]
    assert window_told(gateway) == 65_536


def test_a_window_that_a_request_chose_is_not_lowered(server, gateway):
    server.says(NO_MEMORY)
    assert gateway.post("chat", options={"num_ctx": 60_000}).status_code == 500
    body = {"model": "m", "messages": [{"role": "user"}], "options": {"num_ctx": 50_000}}
    assert gateway.http.post("/api/chat", json=body).status_code == 500
    assert windows_asked(server) == [60_000, 50_000]


def test_a_providers_body_keeps_its_meaning(scripted_ollama, start):
    body = '{temperature = 0.2, keep_alive = "1h", options = {num_ctx = 9000}}'
    gateway = start(config=f'[providers.p]\nbase_url = "{scripted_ollama.url}"\nbody = {body}')
    gateway.ask("chat", False, temperature=1)
    [sent] = scripted_ollama.requests
    assert (sent["options"], sent["keep_alive"]) == ({"num_ctx": 9000, "temperature": 0.2}, "1h")
    assert window_told(gateway) == 9000
