"""Each shipped rule, against an upstream that refuses what the real one is known to refuse.

Every case is also sent with no profile, to show that the upstream really does refuse it.
"""

import json
import re

import pytest

import toolmend
from tests.support.gateway import PATHS, Gateway, body_for
from tests.support.replies import INTEGER, STRING, completion, schema, tool
from tests.support.upstream import refusal

HOSTS = (
    "gemini",
    "groq",
    "cerebras",
    "mistral",
    "openai",
    "llamacpp",
    "vllm",
    "tokenhub",
    "openrouter",
    *("lmstudio", "mlx", "nvidia", "deepseek", "zai", "minimax", "moonshot"),
)
LONG_NAME = "9.mcp__" + "server_" * 10 + "_search"
CALL = {
    "id": "toolu:" + "x" * 50,
    "type": "function",
    "function": {"name": LONG_NAME, "arguments": "{}"},
}
AWKWARD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
    "properties": {
        "node": {"$ref": "#/$defs/Node", "description": "A node."},
        "tags": {"type": "array"},
        "pair": {"type": "array", "items": [STRING, INTEGER]},
        "kind": {"const": "a"},
        "word": {"type": "string", "pattern": r"\S+"},
        "anything": True,
        "either": {"type": "string", "anyOf": [{"minLength": 1}, {"maxLength": 0}]},
    },
    "oneOf": [{"required": ["kind"]}, {"required": ["word"]}],
    "required": ["undeclared"],
    "additionalProperties": False,
}
REQUEST = {
    "messages": [
        {"role": "system", "content": "A"},
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": ""},
        {"role": "developer", "content": "B"},
        {"role": "assistant", "content": "Hm.", "reasoning_content": "r", "reasoning_details": []},
        {"role": "user", "content": "On."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": CALL["id"], "content": "done"},
        {"role": "user", "content": "And?"},
    ],
    "tools": [tool(LONG_NAME, AWKWARD), {"type": "function", "function": {"name": "bare"}}],
    "stream": True,
    "stream_options": {"include_usage": True},
    "store": False,
    "temperature": 0.5,
}


def calls(body):
    return [call for message in body["messages"] for call in message.get("tool_calls", ())]


def callers(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


def parameters(body):
    return body["tools"][0]["function"]["parameters"]


def ids(pattern):
    return lambda body: all(re.fullmatch(pattern, call["id"]) for call in calls(body))


def names_are_portable(body):
    return all(
        re.fullmatch(r"[A-Za-z_][\w-]{0,63}", e["function"]["name"])
        for e in body["tools"] + calls(body)
    )


def lacks(*words):
    return lambda body: not any(f'"{word}":' in json.dumps(body) for word in words)


def one_system(body):
    return "system" not in roles(body)[1:]


def no_empty_turn(body):
    return all(each["content"] or each.get("tool_calls") for each in body["messages"])


def replays_reasoning(body):
    return all("reasoning_content" in each for each in callers(body))


def replays(fields):
    return lambda body: {"role": "assistant", "content": "Hm."} | fields in body["messages"]


def text(words):
    return {"type": "text", "text": words}


def has_no_boolean(body):
    return parameters(body)["properties"]["anything"] == {}


def has_object_root(body):
    return parameters(body).get("type") == "object" and "oneOf" not in parameters(body)


ACCEPTS = {
    "deepseek-v4-pro@plain": [replays_reasoning],
    "mimo-v2.5@plain": [replays_reasoning],
    "hy3@plain": [replays_reasoning],
    "mimo-v2-flash@plain": [lambda body: callers(body)[0]["content"]],
    "moonshotai/Kimi-K2.6@plain": [
        ids(r"functions\.[\w-]+:0"),
        names_are_portable,
        no_empty_turn,
        lacks("$ref"),
        lambda body: callers(body)[0].get("reasoning_content"),
        lambda body: "undeclared" not in parameters(body)["required"],
        lambda body: "type" in parameters(body)["properties"]["kind"],
        lambda body: "type" not in parameters(body)["properties"]["either"],
        lambda body: "items" not in parameters(body)["properties"]["pair"],
    ],
    "kimi-for-coding@plain": [lacks("temperature")],
    "Qwen3_5-27B@plain": [one_system],
    "minimax-m2.7@plain": [one_system, lambda body: "parameters" in body["tools"][1]["function"]],
    "devstral-small@plain": [ids("[A-Za-z0-9]{9}"), lambda body: "tool user" not in roles(body)],
    "claude-sonnet@plain": [ids(r"[\w-]+"), has_object_root],
    "gemini-3-pro@gemini": [
        names_are_portable,
        lacks("store"),
        lacks("$schema", "$ref", "additionalProperties", "const"),
        lambda body: body["messages"][-2].get("name"),
        lambda body: "items" in parameters(body)["properties"]["tags"],
        lambda body: "thought_signature" in str(calls(body)[0]),
    ],
    "deepseek-v4-pro@groq": [
        lacks("reasoning_content"),
        lambda body: {"type": "null"} in parameters(body)["properties"]["tags"].get("anyOf", ()),
    ],
    "m@cerebras": [lacks("reasoning_content"), replays({"reasoning": "r"})],
    "m@groq": [replays({"reasoning": "r"})],
    "m@ollama": [replays({"reasoning": "r"}), lacks("$ref"), lacks("const"), has_no_boolean],
    "minimax-m2.7@minimax": [replays({"content": "<think>\nr\n</think>\n\nHm."})],
    "models/gemini-flash-latest@gemini": [lambda body: "thought_signature" in str(calls(body))],
    "models/gemini-3.5-flash@gemini": [lambda body: "thought_signature" in str(calls(body))],
    "kimi-k2.6@moonshot": [lacks("temperature")],
    "kimi-k3@moonshot": [lacks("temperature"), replays_reasoning],
    "m@mistral": [
        replays({"content": [{"type": "thinking", "thinking": [text("r")]}, text("Hm.")]}),
        ids("[A-Za-z0-9]{9}"),
        names_are_portable,
        no_empty_turn,
        lacks("reasoning_content", "reasoning_details"),
        lacks("stream_options", "store"),
        lambda body: "tool user" not in roles(body),
    ],
    "m@openai": [
        ids(".{1,40}"),
        names_are_portable,
        has_object_root,
        lambda body: "items" in parameters(body)["properties"]["tags"],
    ],
    "m@llamacpp": [lacks("pattern"), has_no_boolean],
}


@pytest.fixture(scope="module")
def hosts(shared_upstream, tmp_path_factory):
    table = '[providers.{0}]\nbase_url = "{1}"\nmodels = []\n'
    config = "".join(table.format(name, shared_upstream.url) for name in (*HOSTS, "plain"))
    config += table.format("ollama", shared_upstream.url) + 'api = "chat"\n'
    config += "[models.small]\nmax_output_tokens = 100\nattachments = false"
    gateway = Gateway(tmp_path_factory.mktemp("hosts"), config=config)
    yield gateway
    gateway.stop()


@pytest.mark.parametrize(
    ("model", "accepts"), [(model, rule) for model, rules in ACCEPTS.items() for rule in rules]
)
def test_rule(hosts, upstream, model, accepts):
    upstream.says(lambda body: "ok" if accepts(body) else refusal(400, "refused"))
    replies = [
        hosts.http.post(PATHS["chat"], json=REQUEST | {"model": each})
        for each in ("m@plain", model)
    ]
    assert [each.status_code for each in replies] == [400, 200]


ON, OFF = {"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}


def effort(value):
    return {"reasoning_effort": value}


@pytest.mark.parametrize(
    ("model", "asked", "accepted"),
    [
        ("hy3@plain", effort("none"), effort("no_think")),
        ("hy3@vllm", effort("none"), {"chat_template_kwargs": effort("no_think")}),
        ("hy3@tokenhub", effort("none"), OFF),
        ("hy3@tokenhub", effort("xhigh"), ON | effort("high")),
        ("tencent/hy3@openrouter", effort("none"), effort("none")),
        ("deepseek-v4-flash@plain", effort("medium"), ON | effort("high")),
        (
            "deepseek-v4-flash@plain",
            effort("high") | {"tool_choice": "required"},
            OFF | {"tool_choice": "required"},
        ),
        ("deepseek-v4-flash@groq", effort("low"), effort("low")),
        ("kimi-k2.5@plain", effort("none"), OFF),
        ("kimi-k2.7-code@plain", effort("none"), {}),
        ("minimax-m2.7@plain", effort("high"), {}),
        ("MiniMax-M3@plain", effort("high"), {"thinking": {"type": "adaptive"}}),
        ("mimo-v2.5-pro@plain", effort("none"), OFF),
        ("glm-5.1@plain", effort("low"), ON),
        ("glm-5.2@plain", effort("xhigh"), ON | effort("max")),
        ("glm-5.3@plain", effort("none"), ON | effort("low")),
        ("grok-4.5@plain", effort("none"), effort("low")),
        ("qwen3.6-35b@plain", effort("high"), {}),
        *(
            (f"{model}@{host}", effort("none"), effort("none"))
            for model in ("qwen3.6-35b", "glm-5.1", "glm-5.2")
            for host in ("ollama", "vllm", "llamacpp", "groq")
        ),
        ("m@ollama", effort("xhigh"), effort("high")),
        ("m@ollama", effort("minimal"), effort("low")),
        ("kimi-k3@moonshot", effort("none"), effort("low")),
        *(
            (f"m@{host}", {"max_completion_tokens": 9}, {"max_tokens": 9})
            for host in ("ollama", "deepseek", "zai")
        ),
        ("m@mlx", {}, {"max_tokens": 32768}),
        ("m@mlx", {"max_completion_tokens": 9}, {"max_completion_tokens": 9}),
        ("m@nvidia", {}, {"max_tokens": 16384}),
        ("small@nvidia", {}, {"max_tokens": 100}),
        ("m@mistral", {"max_completion_tokens": 9}, {"max_tokens": 9}),
        ("m@openai", {"max_tokens": 9}, {"max_completion_tokens": 9}),
        ("small@plain", {"max_tokens": 32000}, {"max_tokens": 100}),
        ("m@plain", {"stream_options": {}, "tools": [], "parallel_tool_calls": True}, {}),
    ],
)
def test_fields(hosts, upstream, model, asked, accepted):
    def only_these(body):
        fields = {key: body[key] for key in body.keys() - {"model", "messages", "tools"}}
        return "ok" if fields == accepted and body.get("tools") != [] else refusal(400, str(fields))

    upstream.says(only_these)
    response = hosts.http.post(PATHS["chat"], json=body_for("chat", model) | asked)
    assert response.status_code == 200, response.text


@pytest.mark.parametrize("odd", [{"anyOf": [{"$ref": "#"}]}, {"properties": 5}, {"oneOf": "x"}])
def test_a_schema_that_a_rule_cannot_read_is_sent_as_it_came(hosts, upstream, odd):
    hosts.ask("chat", False, model="m@openai", tools=[tool("t", odd)])
    assert parameters(upstream.requests[0]) == odd


@pytest.mark.parametrize("model", ["m@ollama", "m@llamacpp", "m@lmstudio", "kimi-k3@plain"])
def test_a_named_choice_is_that_one_tool(hosts, upstream, model):
    choice = {"type": "function", "function": {"name": "run"}}
    ls = completion(calls=[("run", '{"command": "ls"}')])
    upstream.says(ls, completion(calls=[("run", "{}")]), ls)
    hosts.ask("chat", False, model=model, tool_choice=choice)
    hosts.ask("chat", False, model=model)
    named, plain, second_try = upstream.requests
    for each in (named, second_try):
        assert [tool["function"]["name"] for tool in each["tools"]] == ["run"]
        assert each["tool_choice"] == "required"
    assert (len(plain["tools"]), plain.get("tool_choice")) == (3, None)


def test_minimax_gets_reasoning_details_back_as_they_came(hosts, upstream):
    said = {"role": "assistant", "content": "Hm.", "reasoning_details": [{"text": "r"}]}
    messages = [{"role": "user", "content": "Go."}, said, {"role": "user", "content": "On."}]
    hosts.ask("chat", False, model="MiniMax-M3@minimax", messages=messages)
    assert upstream.requests[0]["messages"] == messages


def test_ollama_gets_no_tools_that_it_must_not_call(hosts, upstream):
    hosts.ask("chat", False, model="m@ollama", tool_choice="none")
    assert "tools" not in upstream.requests[0]


def test_openrouter_gets_one_session_id_for_a_conversation(start, upstream):
    config = f'[providers.a]\npreset = "openrouter"\nbase_url = "{upstream.url}"'
    gateway = start(config=config, env={"OPENROUTER_API_KEY": "k"})
    for words in ("One.", "One.", "Two."):
        gateway.ask("chat", False, text=words)
    first, again, other = filter(None, (each["x-session-id"] for each in upstream.headers))
    assert first == again != other


def test_the_windows_of_new_families(start, upstream):
    models = ["kimi-k3", "hy4-preview", "MiniMax-M4", "glm-5.4", "models/gemini-flash-latest"]
    gateway = start(config=f'[providers.a]\nbase_url = "{upstream.url}"\nmodels = {models}')
    listed = gateway.http.get("/v1/models", params={"client_version": "1"}).json()["models"]
    windows = {each["slug"]: each["context_window"] for each in listed}
    assert all(960_000 <= windows[each] <= 2**20 for each in models)


def test_a_template_that_opens_the_reasoning_is_known_from_the_first_reply(hosts, upstream):
    upstream.says("Let me see.</think>Hello.")
    seen = hosts.ask("chat", True, model="Qwen/QwQ-32B@vllm")
    assert (seen.reasoning, seen.text) == ("Let me see.", "Hello.")


def test_what_is_only_learned_is_no_setting():
    with pytest.raises(ValueError, match="unknown key"):
        toolmend.mend(
            completion("Hi"), {}, config={"models": {"m": {"seen_opening_in_reasoning": True}}}
        )


def test_a_text_only_model_is_told_of_an_attachment(hosts, upstream):
    parts = [
        {"type": "text", "text": "See."},
        {"type": "image_url", "image_url": {"url": "data:,"}},
    ]
    hosts.ask("chat", False, model="small@plain", text=parts)
    assert upstream.requests[0]["messages"][0]["content"].startswith(
        "See.\n\n[An attachment was left out"
    )


@pytest.mark.parametrize("as_text", [False, True])
def test_a_reply_is_checked_against_the_clients_own_name_and_schema(hosts, upstream, api, as_text):
    def call_it(body):
        name, arguments = body["tools"][0]["function"]["name"], '{"n": "5", "note": null}'
        return (
            f"[TOOL_CALLS]{name}[ARGS]{arguments}"
            if as_text
            else completion(calls=[(name, arguments)])
        )

    upstream.says(call_it)
    tools = [tool(LONG_NAME, schema(["n"], n=INTEGER, note=STRING))]
    assert hosts.ask(api, True, model="gemini-3@groq", tools=tools).calls == [(LONG_NAME, {"n": 5})]


def test_a_thought_signature_survives_repair_and_comes_back(hosts, upstream, api):
    signature = {"google": {"thought_signature": "c2ln"}}
    reply = completion("Hm.", [("run", '{"cmd": "ls"}{"cmd": "pwd"}')])
    reply["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signature
    upstream.says(reply, "ok")
    body = body_for(api, "gemini-3-pro@gemini")
    if api == "chat":
        body["messages"] += [hosts.post(api, model=body["model"]).json()["choices"][0]["message"]]
    elif api == "responses":
        with hosts.openai.responses.stream(**body) as stream:
            body["input"] += [each.to_dict() for each in stream.get_final_response().output]
    else:
        with hosts.anthropic.messages.stream(**body) as stream:
            blocks = [each.to_dict() for each in stream.get_final_message().content]
        body["messages"] += [{"role": "assistant", "content": blocks}]
    assert hosts.http.post(PATHS[api], json=body).status_code == 200
    assert [call.get("extra_content") for call in calls(upstream.requests[-1])] == [signature, None]
