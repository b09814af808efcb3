"""Several providers: who gets a request, a key and a review."""

import contextlib
import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import blocks
from tests.support.gateway import PATHS, Gateway, body_for, until
from tests.support.replies import HERMES
from tests.support.upstream import Raw, Upstream, refusal, reset

KEYS = {"A_KEY": "sk-key-of-a", "B_KEY": "sk-key-of-b"}
VERDICT = '{"outcome": "deny"}'


@contextlib.contextmanager
def two_upstreams():
    servers = {"a": Upstream(), "b": Upstream()}
    for name, server in servers.items():
        server.listing = {"data": [{"id": "hy3"}, {"id": f"only-{name}", "context_length": 9000}]}
    try:
        yield servers
    finally:
        for server in servers.values():
            server.stop()


@pytest.fixture
def servers():
    with two_upstreams() as both:
        yield both


def table(name, server, *lines):
    head = f'[providers.{name}]\nbase_url = "{server.url}"\napi_key_env = "{name.upper()}_KEY"'
    return "\n".join([head, *lines, ""])


def both(start, servers, a=(), b=()):
    return start(config=table("a", servers["a"], *a) + table("b", servers["b"], *b), env=KEYS)


def test_names(start, servers, api):
    extras = [
        'aliases = { "claude-*" = "hy3" }',
        'headers = { X-Title = "t" }',
        "body = { top_k = 1 }",
    ]
    gateway = both(start, servers, b=extras)
    for model in ("hy3@a", "only-b", "claude-haiku-5", "vendor/new@v2@a"):
        gateway.ask(api, False, model=model)
    assert [each["model"] for each in servers["a"].requests] == ["hy3", "vendor/new@v2"]
    assert [(each["model"], each["top_k"]) for each in servers["b"].requests] == [
        ("only-b", 1),
        ("hy3", 1),
    ]
    assert servers["b"].headers[-1]["X-Title"] == "t"
    response = gateway.post(api, model="hy3")
    assert response.status_code == 400
    assert "hy3@a, hy3@b" in response.json()["error"]["message"]


def test_one_catalog_in_three_shapes(start, servers):
    gateway = both(start, servers, a=['models = ["hy3", "big"]', 'review_model = "hy3"'])
    routes = ["hy3@a", "big@a", "hy3@b", "only-b@b"]
    assert [each.id for each in gateway.openai.models.list()] == routes
    assert [each.display_name for each in gateway.anthropic.models.list()] == routes
    codex = {each["slug"]: each for each in gateway.http.get("/v1/models").json()["models"]}
    reviewers = [codex[slug]["auto_review_model_override"] for slug in (*routes, "only-b")]
    assert reviewers == ["hy3@a", "hy3@a", "hy3@b", "only-b@b", "only-b@b"]
    assert [codex[slug]["context_window"] for slug in routes] == [256000, 128000, 256000, 9000]
    assert codex["hy3@a"]["apply_patch_tool_type"] == "freeform"
    assert "*** Begin Patch" in codex["hy3@a"]["base_instructions"]


def test_a_provider_that_hangs_leaves_the_rest_working_and_owns_no_less(start, servers):
    back = threading.Event()
    servers["b"].listing = Raw([lambda _: back.wait(20), json.dumps(servers["b"].listing).encode()])
    gateway = both(start, servers)
    assert gateway.ask("chat", False, model="hy3@a").text == "ok"
    assert [each.id for each in gateway.openai.models.list()] == ["hy3@a", "only-a@a"]
    assert "the list of b is not known" in gateway.post("chat", model="hy3").text
    back.set()
    until(lambda: gateway.post("chat", model="only-a").status_code == 200)


LISTS = st.sampled_from(["static", "live", "down", "reset"])


@settings(max_examples=16)
@given(order=st.permutations("ab"), lists=st.tuples(LISTS, LISTS), home_is_down=st.booleans())
def test_no_review_and_no_key_reaches_the_other_provider(
    tmp_path_factory, order, lists, home_is_down
):
    with two_upstreams() as servers:
        config = ""
        for name, kind in zip(order, lists, strict=True):
            outages = {"down": refusal(503, "down"), "reset": Raw([reset])}
            servers[name].listing = outages.get(kind, servers[name].listing)
            config += table(
                name, servers[name], *[f'models = ["hy3", "only-{name}"]'] * (kind == "static")
            )
        gateway = Gateway(tmp_path_factory.mktemp("two"), config=config, env=KEYS)
        try:
            for entry in gateway.http.get("/v1/models").json()["models"]:
                assert entry["auto_review_model_override"][-1] == entry["display_name"][-1]
            for home, other in ("ab", "ba"):
                gateway.post("responses", model=f"hy3@{home}", prompt_cache_key=home)
                servers[home].says(refusal(503, "down") if home_is_down else VERDICT)

                def review(model, key, home=home):
                    text = f"transcript of {home}"
                    return gateway.post(
                        "responses", model=model, prompt_cache_key=key, text=text
                    ).status_code

                for model in (f"hy3@{home}", "hy3", "codex-auto-review"):
                    assert review(model, f"guardian:{home}") == (503 if home_is_down else 200)
                assert review(f"hy3@{other}", f"guardian:{home}") == 400
                review(f"only-{other}", f"guardian:{home}")
                for model in ("codex-auto-review", "hy3", f"only-{other}"):
                    assert review(model, "guardian:unknown") == 400
                assert f"transcript of {home}" not in str(servers[other].requests)
                assert KEYS[f"{home.upper()}_KEY"] not in "".join(map(str, servers[other].headers))
        finally:
            gateway.stop()


def test_a_review_follows_its_thread_when_a_subagent_shares_the_key(start, servers):
    gateway = both(start, servers)
    gateway.post("responses", {"thread-id": "parent"}, model="hy3@a", prompt_cache_key="k")
    gateway.post("responses", {"thread-id": "child"}, model="hy3@b", prompt_cache_key="k")
    headers = {"x-codex-parent-thread-id": "parent", "x-openai-subagent": "guardian"}
    gateway.post("responses", headers, model="codex-auto-review", prompt_cache_key="guardian:k")
    assert [len(each.requests) for each in servers.values()] == [2, 1]


@pytest.mark.parametrize("accepted", ["json_object", None])
def test_a_review_falls_back_from_json_schema_and_its_verdict_is_untouched(
    gateway, upstream, accepted
):
    verdict = f"{HERMES}\n<think>no</think>{VERDICT}"

    def answer(body):
        kind = body.get("response_format", {}).get("type")
        return (
            verdict
            if kind == accepted
            else refusal(400, "This response_format type is unavailable now")
        )

    upstream.says(answer)
    wanted = {"format": {"type": "json_schema", "name": "v", "schema": {"required": ["outcome"]}}}
    body = body_for("responses", f"takes-{accepted}", prompt_cache_key="guardian:x")
    body |= {"text": wanted}
    assert gateway.openai.responses.create(**body).output_text == verdict
    assert '{"required":["outcome"]}' in upstream.requests[-1]["messages"][0]["content"]


def test_a_responses_provider_gets_the_clients_own_body(start, servers):
    gateway = both(start, servers, a=['api = "responses"'])
    reply = blocks.response(blocks.said("ok"))
    servers["a"].says(blocks.served(reply), refusal(429, "wait sk-key-of-a", {"Retry-After": "3"}))
    body = {"model": "only-a", "previous_response_id": "r", "n": 1.5}
    assert gateway.http.post(PATHS["responses"], json=body).json() == reply
    assert (servers["a"].raw_requests[0][0], servers["a"].requests) == ("/v1/responses", [body])
    response = gateway.post("responses", model="hy3@a")
    assert (response.status_code, response.headers["Retry-After"]) == (429, "3")
    assert response.json()["error"]["message"] == "wait [key]"
    assert (servers["a"].requests[-1]["model"], servers["b"].requests) == ("hy3", [])


def test_a_placeholder_key_is_not_blanked_out_of_a_native_reply(start, upstream):
    gateway = start(config=table("a", upstream, 'api = "responses"'), env={"A_KEY": "ollama"})
    reply = blocks.response(blocks.called("run", '{"command": "ollama pull"}'))
    upstream.says(blocks.served(reply))
    assert gateway.post("responses").json() == reply


def test_a_name_that_an_alias_claims_has_no_reviewer_elsewhere(start, servers):
    gateway = both(start, servers, b=['aliases = { "only-*" = "hy3" }'])
    assert "only-a" not in [
        each["slug"] for each in gateway.http.get("/v1/models").json()["models"]
    ]


def test_a_review_is_never_routed_by_a_guess(start, servers):
    gateway = both(start, servers)

    def review(**headers):
        asked = {"model": "codex-auto-review", "prompt_cache_key": "guardian:k"}
        return gateway.post("responses", headers, **asked).status_code

    gateway.post("responses", {"thread-id": "t"}, model="hy3@a", prompt_cache_key="k")
    gateway.post("responses", model="hy3@b", prompt_cache_key="k", previous_response_id="refused")
    assert (review(), review(**{"x-codex-parent-thread-id": "unknown"})) == (200, 400)
    assert servers["b"].requests == []
    gateway.post("responses", {"x-openai-subagent": "worker"}, model="hy3@b", prompt_cache_key="k")
    assert review() == 400


def test_a_preset_reads_only_its_own_key(start, servers):
    config = f'[providers.x]\npreset = "opencode-go"\nbase_url = "{servers["a"].url}"\n'
    config += f'[providers.groq]\nbase_url = "{servers["b"].url}"'
    env = {"OPENCODE_GO_API_KEY": "sk-go", "GROQ_API_KEY": "sk-groq", "OPENAI_API_KEY": "sk-openai"}
    gateway = start(config=config, env=env)
    for model in ("m@x", "m@x", "m@groq"):
        gateway.ask("chat", False, model=model)
    assert [each.headers[-1]["Authorization"] for each in servers.values()] == [
        "Bearer sk-go",
        None,
    ]
    first, second = (each["x-opencode-session"] for each in servers["a"].headers[-2:])
    assert first == second is not None
