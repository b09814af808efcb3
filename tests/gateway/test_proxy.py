"""What passes through, what is refused, and who may connect."""

import json
import socket
import threading

import pytest

from tests.support.gateway import PATHS, body_for, events_of
from tests.support.inspector import everything
from tests.support.replies import HERMES, chunk, chunks, completion, request
from tests.support.upstream import Raw, Upstream, refusal, sse

OVERFLOWS = [
    "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens",
    "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
    "The input token count (9000) exceeds the maximum number of tokens allowed (8192)",
    "Invalid request: Your request exceeded model token limit: 8192",
    "invalid params, context window exceeds limit",
    "Range of input length should be [1, 8192]",
]


def test_unknown_fields_pass_both_ways(gateway, upstream):
    reply = completion("Hi", [("jobs", "{}")], vendor=[1]) | {"provider": "x", "big": 10**30}
    reply["choices"][0]["logprobs"] = {"content": [{"token": "Hi", "logprob": -0.5}]}
    upstream.says(reply)
    asked = request(model="never-refused", top_k=3, logprobs=True, nested={"a": [None]})
    assert gateway.http.post(PATHS["chat"], json=asked).json() == reply
    assert upstream.requests == [asked]


def test_a_stream_keeps_its_logprobs_extras_and_choices(gateway, upstream):
    def entry(index, text, finish=None, **fields):
        choice = {"index": index, "delta": {"content": text}, "finish_reason": finish, **fields}
        return chunk({}, provider="x") | {"choices": [choice]}

    logprobs = {"content": [{"token": "a"}]}
    events = [entry(0, "a", logprobs=logprobs)] * 2 + [entry(1, HERMES, logprobs=logprobs)]
    events += [entry(0, "", "stop", stop_reason=7), entry(1, "", "stop") | {"usage": {"cost": 2}}]
    upstream.says(Raw([sse(events)]))
    got = events_of(gateway.post("chat", stream=True, n=2))
    entries = [each for event in got for each in event["choices"]]
    assert [each["index"] for each in entries if each.get("logprobs") == logprobs] == [0, 0, 1]
    endings = [
        (each["finish_reason"], each.get("stop_reason"))
        for each in entries
        if each["finish_reason"]
    ]
    assert endings == [("stop", 7), ("tool_calls", None)]
    assert {event["provider"] for event in got} == {"x"}
    assert got[-1]["usage"] == {"cost": 2}


def test_models_pass_through(gateway, upstream):
    entry = {"id": "m", "object": "model", "created": 5, "owned_by": "me", "max_model_len": 4096}
    upstream.listing = {"data": [entry]}
    listing = gateway.http.get("/v1/models").json()
    assert listing["data"] == [entry]
    assert listing["models"][0]["context_window"] == 4096
    assert gateway.openai.models.retrieve("m").owned_by == "me"
    upstream.listing = refusal(503, "down")
    assert gateway.http.get("/v1/models").json() == listing
    upstream.listing = refusal(401, "no key")
    assert gateway.http.get("/v1/models").status_code == 401


@pytest.mark.parametrize("status", [400, 401, 429, 503])
def test_an_error_keeps_its_status_message_and_retry_after(gateway, upstream, api, stream, status):
    upstream.says(refusal(status, "Slow down.", {"Retry-After": "7"}))
    response = gateway.post(api, stream=stream)
    assert (response.status_code, response.headers["Retry-After"]) == (status, "7")
    assert response.json()["error"]["message"] == "Slow down."
    assert (response.json().get("type") == "error") == (api == "messages")


@pytest.mark.parametrize("message", OVERFLOWS)
def test_overflow_is_told_in_each_clients_words(gateway, upstream, message):
    upstream.says(refusal(500, message))
    chat, messages = gateway.post("chat"), gateway.post("messages", stream=True)
    assert (chat.status_code, chat.json()["error"]["code"]) == (400, "context_length_exceeded")
    assert (messages.status_code, messages.json()["error"]["type"]) == (
        400,
        "invalid_request_error",
    )
    assert messages.json()["error"]["message"] == f"prompt is too long: {message}"
    last = events_of(gateway.post("responses", stream=True))[-1]
    assert last["response"]["error"] == {"code": "context_length_exceeded", "message": message}


def test_a_prompt_quoted_in_an_error_is_no_overflow_and_is_not_logged(gateway, upstream):
    upstream.says(refusal(422, "Invalid", input=OVERFLOWS[0]), Raw([b"Cannot handle: my prompt"]))
    assert [gateway.post("chat").status_code for _ in range(2)] == [422, 502]
    assert "my prompt" not in gateway.log


def test_an_unreachable_upstream_is_a_502_that_names_it(start, api):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        response = start("--upstream", url).post(api, stream=True)
    assert response.status_code == 502
    assert url in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("api", "change", "field"),
    [
        ("chat", {"model": None}, "model"),
        ("chat", {"messages": [{"role": "user", "tool_calls": [{}]}]}, "messages"),
        ("chat", {"\ud83d": 1}, "the request body"),
        ("messages", {"messages": [{"role": "\ud83d", "content": "x"}]}, "the request body"),
        ("chat", {"messages": [{"content": "x"}]}, "messages[0].role"),
        ("chat", {"tools": [{"function": {"name": 5}}]}, "tools[0].function.name"),
        ("responses", {"conversation": "conv_1"}, "conversation"),
        ("responses", {"input": [{"type": "item_reference"}]}, "input[0].type"),
        (
            "responses",
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "content[0]",
        ),
        ("responses", {"tools": [{"type": "function"}]}, "tools[0].name"),
        ("messages", {"messages": [{"role": "robot", "content": "x"}]}, "messages[0].role"),
        ("messages", {"max_tokens": "9"}, "max_tokens"),
    ],
)
def test_a_bad_request_names_the_field(gateway, upstream, api, change, field):
    response = gateway.http.post(PATHS[api], content=json.dumps(body_for(api) | change))
    assert response.status_code == 400
    assert f"{field}:" in response.json()["error"]["message"]
    assert not upstream.requests


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b"[" * 200_000], ids=lambda b: repr(b[:4])
)
def test_a_body_that_is_no_object(gateway, api, body):
    response = gateway.http.post(PATHS[api], content=body)
    assert response.status_code == 400
    assert "JSON" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://evil.example"}, {"Origin": "null"}, {"Host": "evil.example:8787"}],
)
def test_a_web_page_cannot_reach_it(gateway, upstream, headers):
    assert gateway.post("chat", headers).status_code == 403
    assert gateway.http.get("/inspector/requests", headers=headers).status_code == 403
    assert not upstream.requests
    assert gateway.post("chat", {"Origin": gateway.url}).status_code == 200


def test_the_clients_key_stays_and_the_providers_never_comes_back(start, upstream, api):
    gateway = start("--upstream", upstream.url, "--api-key-env", "K", env={"K": "sk-provider\n"})
    upstream.says(refusal(401, "Bad key sk-provider", hint="sk-provider"))
    response = gateway.post(api, {"Authorization": "Bearer sk-mine", "x-api-key": "sk-mine"})
    assert upstream.headers[0]["Authorization"] == "Bearer sk-provider"
    assert "sk-mine" not in str(upstream.headers[0])
    assert "sk-provider" not in response.text + everything(gateway)


def test_forward_auth(start, upstream, gateway):
    gateway.ask("chat", False)
    start("--upstream", upstream.url, "--forward-auth").ask("messages", False)
    posts = [each for each in upstream.headers if "Content-Length" in each]
    assert [each["Authorization"] for each in posts] == [None, "Bearer sk-client"]


def test_a_redirect_is_not_followed(gateway, upstream):
    elsewhere = Upstream()
    upstream.says(Raw([b"moved"], 307, {"Location": f"{elsewhere.url}/chat/completions"}))
    response = gateway.post("chat")
    elsewhere.stop()
    assert (response.status_code, elsewhere.headers) == (502, [])


def test_a_client_key_guards_everything_but_health(start, upstream):
    config = '[server]\nclient_key_env = "K"\nallowed_hosts = ["gw.example"]'
    gateway = start("--upstream", upstream.url, config=config, env={"K": "sk-client"})
    paths = ("/", "/metrics", "/v1/models", "/inspector/requests", "/healthz")
    assert [gateway.http.get(path).status_code for path in paths] == [401] * 4 + [200]
    assert gateway.post("chat", {"Authorization": "Bearer wrong"}).status_code == 401
    assert gateway.ask("chat", False).text == gateway.ask("messages", False).text == "ok"
    assert gateway.post("chat", {"Host": "gw.example", "x-api-key": "sk-client"}).status_code == 200


def test_prose_arrives_while_the_model_is_still_writing(gateway, upstream, api):
    arrived, events = threading.Event(), chunks(completion("First words. Last words."), (12,))
    waited = []
    upstream.says(
        Raw([sse(events[:2], False), lambda _: waited.append(arrived.wait(10)), sse(events[2:])])
    )
    with gateway.http.stream("POST", PATHS[api], json=body_for(api, stream=True)) as response:
        for line in response.iter_lines():
            if "First words." in line:
                arrived.set()
    assert waited == [True]


@pytest.mark.parametrize("status_first", [False, True], ids=["before the status", "while held"])
def test_keep_alives_flow_and_then_errors_travel_in_the_stream(start, upstream, api, status_first):
    gateway = start("--upstream", upstream.url, config="[server]\nkeep_alive_s = 0.15")
    sign = {
        "chat": ": keep-alive",
        "responses": "event: response.in_progress",
        "messages": "event: ping",
    }
    enough = threading.Event()
    held = sse([chunk({"content": HERMES})], False)
    late = Raw([held, lambda _: enough.wait(10), sse([{"error": {"message": "Too late."}}])])
    upstream.says(late if status_first else lambda _: enough.wait(10) and refusal(503, "Too late."))
    lines = []
    with gateway.http.stream("POST", PATHS[api], json=body_for(api, stream=True)) as response:
        for line in response.iter_lines():
            lines.append(line)
            if lines.count(sign[api]) == 3:
                enough.set()
    assert enough.is_set()
    last = json.loads(lines[-2].removeprefix("data: "))
    assert last.get("response", last)["error"]["message"] == "Too late."
