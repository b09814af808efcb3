"""Messages and Responses upstreams, behind a client of any API."""

import json
import threading
import time

import pytest
from anthropic.types.message_create_params import MessageCreateParamsBase
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from tests.support.blocks import (
    called,
    events,
    message,
    reply_of,
    response,
    said,
    served,
    stream_of,
)
from tests.support.gateway import API_ERRORS, PATHS, Failed, Gateway, body_for, events_of
from tests.support.replies import HERMES, LS
from tests.support.upstream import Raw, refusal

SOUND, DAMAGED = ("run", '{"command": "ls"}'), ("run", '{"cmd": "ls"}')
PIXEL = "data:image/png;base64,AAAA"


@pytest.fixture(scope="module")
def front(shared_upstream, tmp_path_factory):
    """A model's name ends in the API on which the upstream serves it."""
    config = f"""
        [providers.p]
        base_url = "{shared_upstream.url}"
        api_key_env = "KEY"
        body = {{ top_k = 3 }}
        [models."*messages"]
        api = "messages"
        [models."*responses"]
        api = "responses"
        [models."plain-*"]
        emulate_tools = true
    """
    running = Gateway(tmp_path_factory.mktemp("front"), config=config, env={"KEY": "sk-secret"})
    yield running
    running.stop()


@pytest.fixture(params=["messages", "responses"])
def spoken(request):
    return request.param


def final(front, api, stream, body, **options):
    """The reply as the API's SDK puts it together."""
    if api == "responses":
        if not stream:
            return front.openai.responses.create(model=api, extra_body=body, **options).to_dict(
                warnings=False
            )
        with front.openai.responses.stream(model=api, input="", extra_body=body, **options) as each:
            listed = [event.to_dict(warnings=False) for event in each]
        assert [e["sequence_number"] for e in listed] == list(range(len(listed)))
        done = [e["item"]["id"] for e in listed if e["type"] == "response.output_item.done"]
        assert done == [item["id"] for item in listed[-1]["response"]["output"]]
        return events_of(front.http.post(PATHS[api], json=body | {"stream": True}))[-1]["response"]
    fields = {"model": api, "messages": [], "max_tokens": 9, "extra_body": body, **options}
    if not stream:
        return front.anthropic.messages.create(**fields).to_dict()
    with front.anthropic.messages.stream(**fields) as each:
        return without_nulls(each.get_final_message().to_dict(warnings=False)) | {
            "stop_sequence": None
        }


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("text", "calls"), [("Look.", [SOUND]), ("Look.", [DAMAGED]), (f"Look.\n{HERMES}", [])]
)
def test_a_call_arrives_sound(front, upstream, api, spoken, stream, text, calls):
    upstream.says(served(reply_of(spoken, text, calls, thought="Hm, yes.")))
    got = front.ask(api, stream, model=spoken)
    assert (got.calls, got.text.strip(), got.reasoning) == ([LS], "Look.", "Hm, yes.")
    assert (got.finish, got.usage) == ("tool_calls", (20, 10))
    [(path, _)], [sent] = upstream.raw_requests, upstream.requests
    shape = MessageCreateParamsBase if spoken == "messages" else ResponseCreateParamsBase
    assert path == PATHS[spoken]
    assert sent.keys() - shape.__annotations__.keys() - {"stream"} == {"top_k"}


@pytest.mark.parametrize("first", [{}, {"thought": "Hm."}, {"calls": [("run", '{"x": 1}')]}])
def test_a_stalled_turn_is_asked_again(front, upstream, api, spoken, stream, first):
    upstream.says(served(reply_of(spoken, **first)), served(reply_of(spoken, calls=[SOUND])))
    got = front.ask(api, stream, model=spoken)
    assert (got.calls, len(got.ids), got.finish) == ([LS], 1, "tool_calls")
    assert "Nothing has run" in json.dumps(upstream.requests[1])
    assert ("tool_choice" in upstream.requests[1]) == ("calls" in first)


def test_an_answer_to_the_question_is_the_text(front, upstream, api, spoken, stream):
    tries = [reply_of(spoken, thought="Hm."), reply_of(spoken, "Four.", thought="So.")]
    upstream.says(*map(served, tries))
    got = front.ask(api, stream, model=spoken)
    assert (got.text, got.reasoning.replace("\n", ""), got.finish) == ("Four.", "Hm.So.", "stop")


@pytest.mark.parametrize("model", ["plain-", "refuses-"])
def test_tools_are_emulated(front, upstream, api, spoken, stream, model):
    answer, no = served(reply_of(spoken, HERMES)), refusal(400, "it does not support tools")
    upstream.says(lambda body: no if "tools" in body else answer(body))
    assert front.ask(api, stream, model=model + spoken).calls == [LS]
    assert "<tools>" in str(
        upstream.requests[-1]["system" if spoken == "messages" else "instructions"]
    )


@pytest.mark.parametrize("ending", ["cut", "[DONE]", "error"])
def test_a_stream_that_breaks_releases_no_call(front, upstream, api, spoken, ending):
    listed = events(reply_of(spoken, "Look.", [SOUND]))[: -2 if spoken == "messages" else -1]
    error = {"type": "overloaded_error", "code": "server_error", "message": "busy sk-secret"}
    failed = {"type": "response.failed", "response": {"error": error}}
    last = {"type": "error", "error": error} if spoken == "messages" else failed
    tails = {"cut": b"", "[DONE]": b"data: [DONE]\n\n", "error": stream_of([last])}
    upstream.says(Raw([stream_of(listed) + tails[ending]]))
    with pytest.raises((Failed, *API_ERRORS), match=r"busy \[key\]|ended before"):
        front.ask(api, True, model=spoken)
    assert "command" not in front.post(api, model=spoken, stream=True).text


def test_the_token_limit_and_cached_tokens(front, upstream, spoken, stream):
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    usage = {"input_tokens": 20, "output_tokens": 1, "input_tokens_details": {"cached_tokens": 15}}
    if spoken == "messages":
        cut = {"stop_reason": "max_tokens"}
        usage = {"input_tokens": 3, "output_tokens": 1, "cache_read_input_tokens": 15}
        usage["cache_creation_input_tokens"] = 2
    upstream.says(served(reply_of(spoken, "So", usage=usage, **cut)))
    got = front.ask("chat", stream, model=spoken)
    assert (got.text, got.finish, got.usage) == ("So", "length", (20, 1))
    assert '"cached_tokens":15' in front.post("chat", model=spoken, stream=stream).text


def test_signed_reasoning_comes_back_through_any_client(front, upstream, api, spoken):
    upstream.says(served(reply_of(spoken, calls=[SOUND], thought="Hm.")))
    body = body_for(api, spoken)
    reply = front.http.post(PATHS[api], json=body).json()
    if api == "chat":
        result = {"role": "tool", "tool_call_id": "call_1", "content": "a"}
        body["messages"] += [reply["choices"][0]["message"], result]
    elif api == "responses":
        body["input"] += reply["output"]
        body["input"].append({"type": "function_call_output", "call_id": "call_1", "output": "a"})
    else:
        result = {"type": "tool_result", "tool_use_id": "call_1", "content": "a"}
        body["messages"].append({"role": "assistant", "content": reply["content"]})
        body["messages"].append({"role": "user", "content": [result]})
    assert front.http.post(PATHS[api], json=body).status_code == 200
    sent = upstream.requests[-1]
    if spoken == "messages":
        assert sent["messages"][1]["content"] == reply_of(spoken, "", [SOUND], "Hm.")["content"]
        assert sent["messages"][2]["content"][0]["tool_use_id"] == "call_1"
    else:
        kinds = [item["type"] for item in sent["input"][1:]]
        assert kinds == ["reasoning", "function_call", "function_call_output"]
        assert sent["input"][1]["encrypted_content"] == "SEAL"


def test_what_a_chat_request_becomes(front, upstream):
    file = {"filename": "a.pdf", "file_data": "data:application/pdf;base64,BBBB"}
    parts = [{"type": "image_url", "image_url": {"url": PIXEL}}, {"type": "file", "file": file}]
    wanted = {"name": "v", "schema": {"type": "object"}}
    fields = {
        "messages": [{"role": "system", "content": "Be."}, {"role": "user", "content": parts}],
        "parallel_tool_calls": False,
        "reasoning_effort": "low",
        "response_format": {"type": "json_schema", "json_schema": wanted},
    }
    for spoken in ("messages", "responses"):
        upstream.says(served(reply_of(spoken, "{}")))
        front.http.post(PATHS["chat"], json=body_for("chat", spoken) | fields)
    as_messages, as_responses = upstream.requests
    image, document = as_messages["messages"][0]["content"]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert (document["type"], document["source"]["data"]) == ("document", "BBBB")
    assert as_messages["system"] == [{"type": "text", "text": "Be."}]
    assert as_messages["tool_choice"] == {"type": "auto", "disable_parallel_tool_use": True}
    assert as_messages["thinking"]["budget_tokens"] < as_messages["max_tokens"]
    assert as_messages["output_config"]["format"]["schema"] == wanted["schema"]
    assert as_responses["input"][0]["content"] == [
        {"type": "input_image", "image_url": PIXEL, "detail": "auto"},
        {"type": "input_file", **file},
    ]
    assert (as_responses["instructions"], as_responses["store"]) == ("Be.", False)
    assert as_responses["text"] == {"format": {"type": "json_schema", **wanted}}
    assert as_responses["reasoning"] == {"effort": "low"}
    assert as_responses["parallel_tool_calls"] is as_responses["tools"][0]["strict"] is False
    for_messages, for_responses = upstream.headers[-2:]
    assert (for_messages["x-api-key"], for_responses["x-api-key"]) == ("sk-secret", None)
    assert for_messages["Authorization"] == for_responses["Authorization"] == "Bearer sk-secret"
    assert for_messages["anthropic-version"] == "2023-06-01"


OWN_REQUESTS = {
    "messages": {
        "messages": [
            {
                "role": "user",
                "content": [{"type": "image", "source": {"type": "file", "file_id": "f"}}],
            },
            {"role": "assistant", "content": [{"type": "novel", "content": 5}]},
            {"role": "user", "content": [{"type": "text", "text": "Go.", "cache_control": {}}]},
        ],
        "mcp_servers": [{"name": "s"}],
        "novel": [1],
    },
    "responses": {
        "input": [{"type": "novel", "output": {"a": 1}}, {"type": "item_reference", "id": "msg_0"}],
        "previous_response_id": "resp_0",
        "prompt": {"id": "p"},
    },
}
OWN_TOOLS = {
    "messages": [{"type": "mcp_toolset"}, {"type": "bash_20250124", "name": "bash"}],
    "responses": [{"type": "web_search"}, {"type": "novel", "format": 1}],
}
CITED = {"type": "char_location", "cited_text": "x", "document_index": 0}
OWN_REPLIES = {
    "messages": message(
        {"type": "thinking", "thinking": "Hm, let me see.", "signature": "SEAL"},
        {"type": "text", "text": "I will search <"},
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []},
        {"type": "text", "text": "It says "},
        {"type": "text", "text": "100% this.", "citations": [CITED]},
        {
            "type": "tool_use",
            "id": "t1",
            "name": "run",
            "input": LS[1],
            "caller": {"type": "direct"},
        },
        {"type": "redacted_thinking", "data": "SEALED"},
        {"type": "text", "text": "And this."},
        {"type": "tool_use", "id": "t2", "name": "bash", "input": {"restart": True}},
        usage={"input_tokens": 2, "output_tokens": 3, "service_tier": "priority"},
    ),
    "responses": response(
        *reply_of("responses", thought="Hm, let me see.")["output"],
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        said("It says <", "msg_%d", annotations=[{"type": "url_citation"}])
        | {"phase": "commentary"},
        said("this.", "msg_2"),
        called(*SOUND),
        {"type": "reasoning", "id": "rs_2", "summary": []},
        {"type": "shell_call", "id": "sh_1", "call_id": "call_9", "action": {"commands": ["ls"]}},
        called("jobs", "{ }", 2),
        service_tier="flex",
    ),
}


@pytest.mark.parametrize("size", [1, 1000])
def test_the_same_api_passes_untouched(front, upstream, spoken, stream, size):
    reply, body = OWN_REPLIES[spoken], body_for(spoken, spoken) | OWN_REQUESTS[spoken]
    body["tools"] += OWN_TOOLS[spoken]
    upstream.says(served(reply, size))
    assert final(front, spoken, stream, body) == reply
    assert {"stream": stream} | upstream.requests[0] == body | {"top_k": 3, "stream": stream}


def test_a_reply_in_the_other_form_keeps_its_blocks(front, upstream, spoken, stream):
    reply, body = OWN_REPLIES[spoken], body_for(spoken, spoken)
    body["tools"] += OWN_TOOLS[spoken]
    upstream.says(Raw([json.dumps(reply).encode() if stream else stream_of(events(reply))]))
    assert final(front, spoken, stream, body) == reply


def test_a_call_with_no_chat_form_is_held_too(front, upstream, spoken):
    reply, body = OWN_REPLIES[spoken], body_for(spoken, spoken, stream=True)
    body["tools"] += OWN_TOOLS[spoken]
    field = "content" if spoken == "messages" else "output"
    actions = [each for each in reply[field] if each.get("id") in ("t2", "sh_1")]
    upstream.says(Raw([stream_of(events(reply | {field: actions})[:-2])]))
    kinds = [each["type"] for each in events_of(front.http.post(PATHS[spoken], json=body))]
    assert kinds[-1] in ("error", "response.failed")
    assert not [kind for kind in kinds if "item" in kind or "block" in kind]


def test_only_an_apis_own_headers_pass(front, upstream, api, spoken, stream):
    sent, returned = {
        "messages": ("anthropic-beta", "request-id"),
        "responses": ("x-codex-window-id", "x-ratelimit-remaining-tokens"),
    }[spoken]
    upstream.says(served(reply_of(spoken, "ok"), headers={returned: "7", "set-cookie": "a=b"}))
    got = front.post(api, {sent: "1", "x-api-key": "sk-client"}, model=spoken, stream=stream)
    passed = (upstream.headers[-1][sent], got.headers.get(returned))
    assert passed == (("1", "7") if api == spoken else (None, None))
    assert "set-cookie" not in got.headers
    assert "sk-client" not in str(upstream.headers[-1])


def test_a_review_stays_as_written(front, upstream, stream):
    upstream.says(served(reply := response(said(HERMES))))
    body = body_for("responses", "responses", prompt_cache_key="guardian:k")
    assert final(front, "responses", stream, body) == reply


def test_blocks_that_are_all_closed_at_the_end(front, upstream, api, spoken):
    """llama.cpp does this, and gives a Responses event no position."""
    listed = events(reply_of(spoken, "Look.", [SOUND, ("jobs", "{}")], thought="Hm."))
    last = -2 if spoken == "messages" else -1
    listed[:last] = sorted(listed[:last], key=lambda e: e["type"].endswith(("_stop", ".done")))
    upstream.says(
        Raw([stream_of({k: v for k, v in e.items() if k != "output_index"} for e in listed)])
    )
    got = front.ask(api, True, model=spoken)
    assert (got.reasoning, got.text, got.calls) == ("Hm.", "Look.", [LS, ("jobs", {})])


def test_usage_alone_does_not_end_a_message(front, upstream, api):
    *listed, ending, _ = events(reply_of("messages", calls=[SOUND]))
    upstream.says(Raw([stream_of([*listed, ending | {"delta": {"stop_reason": None}}])]))
    assert "command" not in front.post(api, model="messages", stream=True).text


def test_a_stream_that_a_keep_alive_began(start, upstream, spoken):
    config = f'[providers.p]\nbase_url = "{upstream.url}"\napi = "{spoken}"\n'
    gateway = start(config=config + "[server]\nkeep_alive_s = 0.05")
    begun = threading.Event()
    data = stream_of(events(reply_of(spoken, "ok")))
    upstream.says(Raw([b": wait\n\n", lambda _: begun.wait(20), data]))
    with gateway.http.stream("POST", PATHS[spoken], json=body_for(spoken, stream=True)) as reply:
        lines = [line for line in reply.iter_lines() if not begun.set() and line[:5] == "data:"]
    first, *_, before_last, last = (json.loads(line[5:]) for line in lines)
    if spoken == "messages":
        assert before_last["usage"] == {"input_tokens": 20, "output_tokens": 10}
        return
    gateway.post(spoken, stream=True, previous_response_id=first["response"]["id"])
    assert first["response"]["id"] == last["response"]["id"]
    assert upstream.requests[-1]["input"][1]["content"][0]["text"] == "ok"


def test_what_an_api_cannot_say_is_refused_by_name(front, upstream, spoken):
    audio = [{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}]
    for fields, field in (({"n": 2}, "n"), ({"messages": audio}, "messages")):
        refused = front.post("chat", model=spoken, **fields)
        assert (refused.status_code, refused.json()["error"]["param"]) == (400, field)
    assert not upstream.requests


PIECES = ["a", " ", "\n", "<", "<tool", "{", "`", "é", "[", "x < y", "```\n", "100%"]


@settings(max_examples=40)
@given(
    texts=st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), max_size=4),
    size=st.integers(1, 9),
    spoken=st.sampled_from(["messages", "responses"]),
)
def test_text_keeps_its_blocks_however_it_is_cut(front, upstream, texts, size, spoken):
    texts = ["Yes. ", *texts]
    reply, field = response(*(said(t, f"m{n}") for n, t in enumerate(texts))), "output"
    if spoken == "messages":
        reply, field = message(*({"type": "text", "text": t} for t in texts)), "content"
    upstream.says(Raw([stream_of([each]) for each in events(reply, size)]))
    assert final(front, spoken, True, body_for(spoken, spoken))[field] == reply[field]


@pytest.mark.parametrize(("reason", "calls"), [("tool_use", [("jobs", {})]), ("max_tokens", [])])
def test_a_call_without_text_has_no_arguments_unless_it_was_cut(front, upstream, reason, calls):
    listed = events(reply_of("messages", calls=[("jobs", "{}")], stop_reason=reason))
    upstream.says(Raw([stream_of(e for e in listed if e["type"] != "content_block_delta")]))
    assert front.ask("chat", True, model="messages").calls == calls


@pytest.mark.parametrize(
    ("model", "required", "kind"),
    [
        ("claude-sonnet-4-5-20250929@", False, "enabled"),
        ("claude-3-7-sonnet-", False, "enabled"),
        ("claude-opus-4-6-", False, "adaptive"),
        ("claude-opus-5-", False, "adaptive"),
        ("claude-opus-5-", True, None),
    ],
)
def test_claude_is_asked_to_think_in_the_form_that_it_takes(front, upstream, model, required, kind):
    upstream.says(served(reply_of("messages", calls=[SOUND])))
    fields = {"reasoning_effort": "high", "temperature": 0.5, "required": required}
    front.ask("chat", False, model=f"{model}messages", **fields)
    [sent] = upstream.requests
    assert (sent.get("thinking", {}).get("type"), "temperature" in sent) == (kind, not kind)


@pytest.mark.parametrize(
    "text",
    [
        f"Like this:\n```\n{HERMES}\n```\nThat is all.",
        f"Write `{HERMES}` to list them.",
        f"For example:\n{HERMES}\nShall I run it?",
        'The config:\n{"name": "app", "arguments": {}}\nIt is valid.',
    ],
)
def test_markup_that_is_only_shown_stays_in_its_block(front, upstream, spoken, text):
    reply, field = reply_of(spoken, text), "content" if spoken == "messages" else "output"
    listed = events(reply, 3)
    upstream.says(
        Raw([part for e in listed for part in (stream_of([e]), lambda _: time.sleep(0.002))])
    )
    assert final(front, spoken, True, body_for(spoken, spoken))[field] == reply[field]


def test_text_ends_while_a_long_call_in_it_is_held(start, upstream, spoken):
    config = f'[providers.p]\nbase_url = "{upstream.url}"\napi = "{spoken}"\n'
    gateway = start(config=config + "[server]\nkeep_alive_s = 0.1")
    listed, ended = events(reply_of(spoken, f"Look.\n{HERMES}"), 1), threading.Event()
    upstream.says(Raw([stream_of(listed[:-8]), lambda _: ended.wait(60), stream_of(listed[-8:])]))
    with gateway.http.stream("POST", PATHS[spoken], json=body_for(spoken, stream=True)) as reply:
        lines = reply.iter_lines()
        assert any(line.endswith(("content_block_stop", "output_item.done")) for line in lines)
        ended.set()
        rest = "".join(lines)
    assert ("command" in rest, "<tool_call" in rest) == (True, False)
