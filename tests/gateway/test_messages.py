"""The Messages API, with the shapes that Claude Code sends."""

import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from tests.support.gateway import PATHS, body_for, events_of
from tests.support.replies import HERMES, USAGE, completion, schema
from tests.support.upstream import refusal

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
EVENT = TypeAdapter(RawMessageStreamEvent)


def send(gateway, **fields):
    return gateway.http.post(PATHS["messages"] + "?beta=true", json=body_for("messages") | fields)


@pytest.mark.parametrize(
    ("reply", "reason", "kinds"),
    [
        ("", "end_turn", []),
        (
            f"<think>a</think>b\n{HERMES}{HERMES}",
            "tool_use",
            ["thinking", "text", "tool_use", "tool_use"],
        ),
        (completion("Hi", finish="length"), "max_tokens", ["text"]),
        (completion("Hi", finish="content_filter"), "refusal", ["text"]),
    ],
)
def test_every_kind_of_reply_fits_the_sdk(gateway, upstream, reply, reason, kinds):
    upstream.says(reply)
    response = send(gateway, stream=True)
    assert all(
        f"event: {EVENT.validate_python(e).type}\n" in response.text for e in events_of(response)
    )
    with gateway.anthropic.messages.stream(**body_for("messages")) as stream:
        for message in (stream.get_final_message(), Message.model_validate(send(gateway).json())):
            assert (message.stop_reason, [block.type for block in message.content]) == (
                reason,
                kinds,
            )


def test_a_claude_code_history_as_chat(gateway, upstream):
    def source(kind):
        return {"source": {"type": "base64", "media_type": kind, "data": "AA=="}}

    found = [
        {"type": "text", "text": "Page."},
        {"type": "tool_reference", "tool_name": "Grep"},
        {"type": "image", **source("image/png")},
        {"type": "document", **source("application/pdf")},
    ]
    billing = {"type": "text", "text": "x-anthropic-billing-header: cch=1"}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Go.", "cache_control": {}}]},
        {"role": "system", "content": "In /src."},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Plan.", "signature": ""},
                {"type": "tool_use", "id": "a", "name": "jobs", "input": {}},
                {"type": "tool_use", "id": "b", "name": "run", "input": {"command": "x"}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": found},
                {"type": "tool_result", "tool_use_id": "b", "content": "No x.", "is_error": True},
                {"type": "text", "text": "And?"},
            ],
        },
    ]
    send(gateway, system=[billing, {"type": "text", "text": "Be good."}], messages=messages)
    messages[1]["content"] = [{"type": "text", "text": "In /src."}]
    send(gateway, system="Be good.", messages=messages)
    assert upstream.requests[0] == upstream.requests[1]
    system, user, assistant, first, second, last = upstream.requests[0]["messages"]
    assert (system["content"], assistant["reasoning_content"]) == ("Be good.", "Plan.")
    assert user["content"] == "Go.\n\n<system-reminder>\nIn /src.\n</system-reminder>"
    assert first["content"] == "Page.\nThe tool Grep is now available."
    assert second["content"] == "Error:\nNo x."
    assert [part["type"] for part in last["content"]] == ["text", "image_url", "file", "text"]


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"tool_choice": {"type": "none"}}, {"tool_choice": "none"}),
        (
            {"tool_choice": {"type": "tool", "name": "run", "disable_parallel_tool_use": True}},
            {
                "tool_choice": {"type": "function", "function": {"name": "run"}},
                "parallel_tool_calls": False,
            },
        ),
        (
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
            {"reasoning_effort": "low"},
        ),
        ({"thinking": {"type": "enabled", "budget_tokens": 30000}}, {"reasoning_effort": "high"}),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": schema()}}},
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "response", "schema": schema()},
                }
            },
        ),
        ({"stop_sequences": ["END"]}, {"stop": ["END"], "max_tokens": 999}),
    ],
)
def test_fields(gateway, upstream, fields, sent):
    send(gateway, **fields)
    assert upstream.requests[0].items() >= sent.items()


def test_a_server_tool_is_left_out_beside_others_and_refused_alone(gateway, upstream):
    tools = [*body_for("messages")["tools"], SEARCH]
    assert send(gateway, tools=tools).status_code == 200
    assert [each["function"]["name"] for each in upstream.requests[0]["tools"]] == [
        "run",
        "save",
        "jobs",
    ]
    chosen = {"tools": tools, "tool_choice": {"type": "tool", "name": "web_search"}}
    for response in (send(gateway, tools=[SEARCH]), send(gateway, **chosen)):
        assert response.status_code == 400
        assert "web_search" in response.json()["error"]["message"]


def test_count_tokens_grows_with_the_text_and_calls_no_model(gateway, upstream):
    def count(words):
        messages = [{"role": "user", "content": "word " * words}]
        return gateway.anthropic.messages.count_tokens(model="m", messages=messages).input_tokens

    assert count(1) < 20 < 1000 < count(1000) < 1500
    assert not upstream.requests


def test_cached_tokens_and_the_stop_sequence(gateway, upstream):
    reply = completion("Hi", usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 15}})
    reply["choices"][0]["stop_reason"] = "END"
    upstream.says(reply)
    message = send(gateway, stop_sequences=["END"]).json()
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", "END")
    assert (message["usage"]["input_tokens"], message["usage"]["cache_read_input_tokens"]) == (
        5,
        15,
    )


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("max_tokens", "'max_tokens' or 'max_completion_tokens' is too large: 32000."),
        (
            "max_tokens",
            "This model's maximum context length is 1024 tokens (999 in the completion)",
        ),
        ("reasoning_effort", '"tiny" does not support thinking'),
    ],
)
def test_a_field_of_our_translation_that_is_refused_is_left_out(gateway, upstream, field, message):
    upstream.says(lambda body: refusal(400, message) if field in body else "ok")
    model = f"refuses-{len(message)}"
    assert send(gateway, model=model, output_config={"effort": "high"}).status_code == 200
    response = gateway.post("chat", model=model, max_tokens=32000, reasoning_effort="high")
    assert response.status_code == (200 if field == "max_tokens" else 400)


@pytest.mark.parametrize("model", ["anthropic/claude-x", "qwen/qwen3-max", "other"])
def test_cache_marks_reach_a_host_that_caches_only_by_them(start, upstream, model):
    gateway = start(config=f'[providers.p]\npreset = "openrouter"\nbase_url = "{upstream.url}"')
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    system = [{"type": "text", "text": "Be.", **mark}, {"type": "text", "text": "Today."}]
    asked = [{"type": "text", "text": "Context.", **mark}, {"type": "text", "text": "Go."}]
    messages = [
        {"role": "user", "content": asked},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "jobs", "input": {}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "a", "content": "x", **mark}],
        },
        {"role": "system", "content": [{"type": "text", "text": "Late.", **mark}]},
    ]
    gateway.post("messages", model=model, system=system, messages=messages)
    first, user, _, result, late = (each["content"] for each in upstream.requests[0]["messages"])
    if model == "other":
        assert "cache_control" not in str(upstream.requests)
        return
    assert first == [system[0], {"type": "text", "text": "\n\nToday."}]
    assert user == [{"type": "text", "text": "Context.\n\nGo.", **mark}]
    assert result == [{"type": "text", "text": "x", **mark}]
    assert late[0]["cache_control"] == mark["cache_control"]
