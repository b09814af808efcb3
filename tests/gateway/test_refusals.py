"""A refusal is met once, and what it teaches changes only the requests that would meet it."""

# ruff: noqa: E501
import itertools
import json

import openai
import pytest

import toolmend
from tests.support.blocks import reply_of, served
from tests.support.gateway import PATHS, body_for
from tests.support.replies import STRING, TOOLS, completion, schema, tool
from tests.support.upstream import refusal

NAMES = (f"refusing-{number}" for number in itertools.count())
NAMED = {"tool_choice": {"type": "function", "function": {"name": "run"}}}
GO = {"role": "user", "content": "Go."}
LS = completion(calls=[("run", '{"command": "ls"}')])
LS_AS_TEXT = '<tool_call>{"name": "run", "arguments": {"command": "ls"}}</tool_call>'
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
PDF = {"type": "file", "file": {"file_data": "data:application/pdf;base64,AA=="}}


def having(member):
    return {"tools": [*TOOLS, tool("t", schema(a=member))]}


def showing(part):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "See."}, part]}]}


def after(call_id="call12345", **fields):
    call = {"id": call_id, "type": "function", "function": {"name": "run", "arguments": "{}"}}
    said = {"role": "assistant", "content": "On it.", "tool_calls": [call], **fields}
    return {"messages": [GO, said, {"role": "tool", "tool_call_id": call_id, "content": "ok"}]}


def effort(value):
    return {"reasoning_effort": value}


def answer(body):
    return LS if "tools" in body else LS_AS_TEXT


def send(gateway, model, fields):
    return gateway.http.post(PATHS["chat"], json=body_for("chat", model) | fields)


# The status and words of the refusal, the text in a body that causes it, a request with that text,
# text in the request that takes its place, and a request close to it that must go as it came.
CASES = {
    "max_tokens renamed": (
        (400, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        '"max_tokens"', {"max_tokens": 900}, '"max_completion_tokens": 900', {"max_completion_tokens": 900},
    ),
    "max_completion_tokens renamed": (
        (422, "[{'type': 'extra_forbidden', 'loc': ['body', 'max_completion_tokens']}]"),
        "max_completion_tokens", {"max_completion_tokens": 900}, '"max_tokens": 900', {"max_tokens": 900},
    ),
    "above the output limit": (
        (400, "max_tokens is too large: 32000. This model supports at most 16384 completion tokens, whereas you provided 32000."),
        "32000", {"max_tokens": 32000}, '"max_tokens": 16384', {"max_tokens": 16000},
    ),
    "outside the range": (
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        "32000", {"max_tokens": 32000}, '"max_tokens": 8192', {"max_tokens": 8000},
    ),
    "above the window": (
        (400, "max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=4096. Please request fewer output tokens."),
        "max_tokens\": 3", {"max_tokens": 32000}, "", {"max_tokens": 4000},
    ),
    "no room beside the prompt": (
        (400, "This model's maximum context length is 32768 tokens. However, you requested 33000 tokens (1000 in the messages, 32000 in the completion)."),
        '32000, "messages": [{"role": "user", "content": "very', {"messages": [GO | {"content": "very long"}], "max_tokens": 32000}, "", {"max_tokens": 32000},
    ),
    "xhigh": (
        (400, 'invalid reasoning value: \'xhigh\' (must be "high", "medium", "low", or "none")'),
        "xhigh", effort("xhigh"), '"reasoning_effort": "high"', effort("medium"),
    ),
    "minimal": (
        (400, "{'loc': ('body', 'reasoning_effort'), 'msg': \"Input should be 'low', 'medium' or 'high'\", 'input': 'minimal'}"),
        "minimal", effort("minimal"), '"reasoning_effort": "low"', effort("none"),
    ),
    "mandatory reasoning": (
        (400, "Reasoning is mandatory for this endpoint and cannot be disabled."),
        '"none"', effort("none"), '"reasoning_effort": "low"', effort("high"),
    ),
    "mandatory reasoning, switched off in an object": (
        (400, "Reasoning is mandatory for this endpoint and cannot be disabled."),
        '"enabled": false', {"reasoning": {"enabled": False}}, "", {"reasoning": {"effort": "high"}},
    ),
    "temperature": (
        (400, "invalid temperature: only 1 is allowed for this model"),
        '"temperature": 0', {"temperature": 0.2, "top_p": 0.9}, '"top_p": 0.9', {"temperature": 1},
    ),
    "store": (
        (400, 'Invalid JSON payload received. Unknown name "store": Cannot find field.'),
        '"store"', {"store": False}, "", {},
    ),
    "named choice": (
        (400, "Invalid tool_choice type: 'object'. Supported string values: none, auto, required"),
        '"tool_choice": {', NAMED, '"tool_choice": "required"', {"tool_choice": "required"},
    ),
    "forced choice": (
        (400, "Forced tool use is not supported for this model."),
        '"tool_choice": "req', {"tool_choice": "required"}, "You must call a tool now", {"tool_choice": "auto"},
    ),
    "no parser": (
        (400, 'tool_choice="required" requires --tool-call-parser to be set'),
        '"tool_choice"', NAMED, "You must call run now", {},
    ),
    "forced while thinking": (
        (400, "tool_choice 'required' is incompatible with thinking enabled"),
        '"high", "tool_choice"', effort("high") | {"tool_choice": "required"}, "You must call", effort("none") | {"tool_choice": "required"},
    ),
    "tools beside JSON": (
        (400, "Function calling is not supported with response_format"),
        '"json_object"}, "tools"', {"response_format": {"type": "json_object"}}, "<tools>", {},
    ),
    "keyword": (
        (400, "Invalid JSON payload received. Unknown name \"uniqueItems\" at 'tools[0].parameters'"),
        "uniqueItems", having({"type": "array", "uniqueItems": True, "minItems": 1}), "minItems", having({"minItems": 1}),
    ),
    "format": (
        (400, "Invalid schema for function 't': In context=('properties', 'a'), 'uri' is not a valid format."),
        '"uri"', having(STRING | {"format": "uri"}), "", having(STRING | {"format": "date"}),
    ),
    "unanchored pattern": (
        (400, "JSON schema conversion failed:\nPattern must start with '^' and end with '$'"),
        '"a+"', having(STRING | {"pattern": "a+"}), "", having(STRING | {"pattern": r"^\d$"}),
    ),
    "boolean schema": (
        (400, "JSON schema conversion failed:\nUnrecognized schema: true"),
        '"a": true', having(True), '"a": {}', having({"additionalProperties": False}),
    ),
    "null default": (
        (400, 'Error rendering prompt with jinja template: Cannot apply filter "string" to type: NullValue'),
        '"default": null', having(STRING | {"default": None}), "", having(STRING | {"default": "x"}),
    ),
    "null content": (
        (400, 'Error rendering prompt with jinja template: Cannot apply filter "string" to type: NullValue'),
        '"content": null', after(content=None), '"content": ""', after(),
    ),
    "late system message": (
        (500, "Jinja Exception: System message must be at the beginning."),
        '"system"', {"messages": [GO, {"role": "system", "content": "Hush."}]}, "Hush.", {"messages": [GO, GO]},
    ),
    "call id": (
        (400, "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9."),
        "call_1", after("call_1"), "", after(),
    ),
    "reasoning in the wrong field": (
        (400, "'messages.1' : for 'role:assistant' the following must be satisfied[('messages.1' : property 'reasoning_content' is unsupported)]"),
        "reasoning_content", after(reasoning_content="Hm."), '"reasoning": "Hm."', after(reasoning="Hm."),
    ),
    "reasoning that is missing": (
        (400, "thinking is enabled but reasoning_content is missing in assistant tool call message at index 1"),
        '"reasoning": "Hm."}', after(reasoning="Hm."), '"reasoning_content": "Hm."', {"messages": [GO, {"role": "assistant", "content": "Hi."}, GO]},
    ),
    "reasoning_details": (
        (400, "Extra inputs are not permitted, field: 'messages[1].reasoning_details'"),
        "reasoning_details", after(reasoning_details=[{"text": "Hm."}]), "", after(reasoning_content="Hm."),
    ),
    "reasoning in any field": (
        (422, "[{'type': 'extra_forbidden', 'loc': ['body', 'messages', 1, 'assistant', 'reasoning']}]"),
        '"reasoning"', after(reasoning="Hm."), "", after(),
    ),
    "unsigned call": (
        (400, "Function call is missing a thought_signature in functionCall parts."),
        '"{}"}}]', after(), "skip_thought_signature_validator", {},
    ),
    "unnamed result": (
        (400, "contents[2].parts[0].function_response.name: Name cannot be empty."),
        '"ok"}', after(), '"ok", "name": "run"', {},
    ),
    "long id": (
        (400, "Invalid 'messages[1].tool_calls[0].id': string too long. Expected a string with maximum length 40"),
        "x" * 41, after("x" * 41), "", after("call_1"),
    ),
    "long name": (
        (400, "Invalid 'tools[3].function.name': string too long. Expected a string with maximum length 64"),
        "x" * 65, {"tools": [*TOOLS, tool("x" * 65, schema())]}, "", {},
    ),
    "users in a row": (
        (500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        '"Go."}, {"role": "user"', {"messages": [GO, GO]}, r"Go.\n\nGo.", after(),
    ),
    "empty turn": (
        (400, "Assistant message must have either content or tool_calls, but not none."),
        '"content": ""', {"messages": [GO, {"role": "assistant", "content": ""}, GO]}, "", after(),
    ),
    "bare array": (
        (400, "Invalid schema for function 't': In context=('properties', 'a'), array schema missing items."),
        '"a": {"type": "array"}', having({"type": "array"}), '"items": {}', having({"type": "array", "items": STRING}),
    ),
    "const": (
        (400, "Unknown name \"const\" at 'tools[0].function_declarations[3].parameters'"),
        '"const"', having({"const": "x"}), '"enum": ["x"]', having({"enum": ["y"]}),
    ),
    "stream_options": (
        (422, "[{'type': 'extra_forbidden', 'loc': ['body', 'stream_options']}]"),
        "stream_options", {"stream": True, "stream_options": {"include_usage": True}}, "", {"stream": True},
    ),
    "effort beside tools": (
        (400, "Function tools with reasoning_effort 'xhigh' are not supported"),
        '"xhigh", "tools"', effort("xhigh"), '"reasoning_effort": "high"', effort("low"),
    ),
    "image": (
        (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
        "image_url", showing(IMAGE), "attachment was left out", showing(PDF),
    ),
    "file": (
        (400, "unsupported content[].type"),
        "file_data", showing(PDF), "attachment was left out", showing(IMAGE),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_is_met_once_and_changes_no_other_request(gateway, upstream, case):
    error, cause, request, remedy, other = CASES[case]

    def strict(body):
        text = json.dumps({key: body[key] for key in sorted(body) if key != "model"})
        return refusal(*error) if cause in text else answer(body)

    upstream.says(strict)
    model = next(NAMES)
    assert [send(gateway, model, request).status_code for _ in range(2)] == [200, 200]
    first, second, third = upstream.requests
    assert first != second == third
    assert remedy in json.dumps(second)
    assert send(gateway, model, other).status_code == 200
    assert upstream.requests[3:] == [body_for("chat", model) | (other)]


@pytest.mark.parametrize(
    ("error", "fields"),
    [
        ((400, "temperature must be between 0 and 2"), {"temperature": 9}),
        ((400, "the valid range of max_tokens is [1, 8192]"), {"max_tokens": -1}),
        ((400, "Invalid reasoning_effort: must be low or high"), effort("banana")),
        ((400, '"tiny" does not support thinking'), effort("high")),
        ((400, "You uploaded an unsupported image. Use png or jpeg."), showing(IMAGE)),
        ((400, "Custom tools are not supported"), {}),
        ((400, "response_format is unavailable"), {"response_format": {"type": "json_schema"}}),
        (
            (400, "maximum context length is 9000 tokens (900 in the completion)"),
            {"max_tokens": 900},
        ),
        ((400, "Unrecognized schema: true"), {}),
        ((401, "m does not support tools"), {}),
        ((429, "m does not support tools"), {}),
    ],
)
def test_a_refusal_with_no_safe_answer_reaches_the_client(gateway, upstream, error, fields):
    upstream.says(refusal(*error))
    assert send(gateway, next(NAMES), fields).status_code == error[0]
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(
    ("words", "poison"),
    [
        ("Bad description: {}", "this model does not support tools"),
        ("Bad description: {}", "It Does Not\nSupport  Tools"),
        ("The type '{}' is not supported", "tools"),
        ("Invalid tool: tools {}", "are not supported"),
    ],
)
def test_what_an_echo_teaches_does_not_last(gateway, upstream, words, poison):
    upstream.says(refusal(400, words.format(poison)), "ok")
    model = next(NAMES)
    assert send(gateway, model, having({"description": poison})).status_code == 200
    send(gateway, model, {})
    assert ["tools" in each for each in upstream.requests] == [True, False, True]


def test_a_lesson_is_forgotten_if_the_turn_fails(gateway, upstream):
    upstream.says(refusal(400, "m does not support tools"), refusal(503, "down"), "ok")
    model = next(NAMES)
    assert [send(gateway, model, {}).status_code for _ in range(2)] == [503, 200]
    assert "tools" in upstream.requests[-1]


def test_resends_are_bounded(gateway, upstream):
    upstream.says(lambda body: refusal(400, f"max_tokens must be at most {body['max_tokens'] - 1}"))
    assert send(gateway, next(NAMES), {"max_tokens": 5000}).status_code == 400
    assert [each["max_tokens"] for each in upstream.requests] == list(range(5000, 4991, -1))


def test_a_field_that_the_provider_sets_is_not_sent_twice(start, upstream):
    gateway = start(config=f'[providers.a]\nbase_url = "{upstream.url}"\nbody = {{ store = true }}')
    upstream.says(refusal(400, "Unknown parameter: store"))
    assert send(gateway, "m", {"store": True}).status_code == 400
    assert len(upstream.requests) == 1


def test_an_image_for_a_blind_model_is_no_500_on_any_api(gateway, upstream, api, stream):
    error = CASES["image"][0]
    upstream.says(lambda body: refusal(*error) if "image_url" in str(body) else "Nothing to see.")
    part = {
        "chat": IMAGE,
        "responses": {"type": "input_image", "image_url": IMAGE["image_url"]["url"]},
        "messages": {"type": "image", "source": {"type": "url", "url": "https://example.com/a"}},
    }[api]
    assert gateway.ask(api, stream, model=next(NAMES), text=[part]).text == "Nothing to see."
    assert len(upstream.requests) == 2


@pytest.mark.parametrize(
    ("case", "choice"), [("named choice", "required"), ("forced choice", None)]
)
def test_a_second_try_learns_how_to_force_a_tool(gateway, upstream, case, choice):
    def strict(body):
        if body.get("tool_choice") not in (None, choice):
            return refusal(*CASES[case][0])
        return LS if len(body["messages"]) > 1 else completion(calls=[("run", "{}")])

    upstream.says(strict)
    model = next(NAMES)
    for _ in range(2):
        assert gateway.ask("chat", False, model=model).calls == [("run", {"command": "ls"})]
    choices = [each.get("tool_choice") for each in upstream.requests]
    assert choices == [None, NAMED["tool_choice"], choice, None, choice]
    assert len(upstream.requests[-1]["tools"]) == (1 if choice else len(TOOLS))


def test_what_only_a_translation_may_lose_is_kept_for_chat_clients(gateway, upstream):
    error = refusal(400, '"tiny" does not support thinking')
    upstream.says(lambda body: error if "reasoning_effort" in body else "ok")
    model = next(NAMES)
    for _ in range(2):
        assert gateway.post("responses", model=model, reasoning={"effort": "high"}).is_success
    assert len(upstream.requests) == 3
    assert send(gateway, model, effort("high")).status_code == 400


@pytest.mark.parametrize("home", ["messages", "responses"])
def test_a_model_that_is_served_only_on_another_api(gateway, upstream, api, stream, home):
    def only_there(body):
        if upstream.raw_requests[-1][0] != PATHS[home]:
            return refusal(401, f"Model {body['model']} is not supported for format oa-compat")
        return served(reply_of(home, LS_AS_TEXT))(body)

    upstream.says(only_there)
    model = next(NAMES)
    for _ in range(2):
        assert gateway.ask(api, stream, model=model).calls == [("run", {"command": "ls"})]
    tried = ["chat", "messages", *["responses"] * (home == "responses"), home]
    assert [path for path, _ in upstream.raw_requests] == [PATHS[each] for each in tried]


def test_each_api_is_tried_only_once(gateway, upstream):
    upstream.says(refusal(401, "Model x is not supported for format oa-compat"))
    assert send(gateway, next(NAMES), {}).status_code == 401
    assert len(upstream.requests) == 3


def test_wrap_does_not_send_again_for_an_api_that_it_cannot_speak(upstream):
    upstream.says(refusal(401, "Model m is not supported for format oa-compat"))
    client = toolmend.wrap(openai.OpenAI(base_url=upstream.url, api_key="k", max_retries=0))
    with pytest.raises(openai.AuthenticationError):
        client.chat.completions.create(**body_for("chat"))
    assert len(upstream.requests) == 1
