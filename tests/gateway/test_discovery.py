"""Asking a server what it is: the real Ollama and llama.cpp, and the others' documented answers."""

import asyncio
import contextlib
from time import monotonic

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, settings
from hypothesis import strategies as st

import toolmend
from tests.support.servers import running_llama
from toolmend.gateway.server import Options, serving
from toolmend.routing.catalog import catalog


@contextlib.asynccontextmanager
async def gateway_for(url, models=None, **provider):
    config = {"providers": {"p": {"base_url": url, **provider}}, "models": models or {}}
    async with serving(toolmend.load_config(config), Options()) as gateway:
        yield gateway


@contextlib.asynccontextmanager
async def server_with(answers, port=None):
    """Yields its URL and the paths that it was asked. An answer may be a function."""
    asked = []

    async def answer(request):
        asked.append(request.path)
        if request.path not in answers:
            return web.Response(status=404)
        reply = answers[request.path]
        return web.json_response(await reply() if callable(reply) else reply)

    async with RawTestServer(answer, port=port) as server:
        yield str(server.make_url("/v1")), asked


async def profile_at(url, model, **config):
    async with gateway_for(url, **config) as gateway:
        return await gateway.listings.profile("p", model, {})


def studied(answers, model, **config):
    async def study():
        async with server_with(answers) as (url, asked):
            return await profile_at(url, model, **config), asked

    return asyncio.run(study())


def has(profile, **fields):
    assert {name: getattr(profile, name) for name in fields} == fields


def listing(*entries):
    return {"/v1/models": {"object": "list", "data": list(entries)}}


def test_the_real_ollama(ollama):
    plain = asyncio.run(profile_at(ollama, "smol"))
    has(plain, api="ollama", context_window=8192, emulate_tools=True, attachments=False)
    has(asyncio.run(profile_at(ollama, "smol-tools:latest")), emulate_tools=False)
    for wanted, got in ((5000, 5000), (50_000, 8192)):
        models = {"smol": {"context_window": wanted, "emulate_tools": False}}
        profile = asyncio.run(profile_at(ollama, "smol:latest", models=models))
        has(profile, context_window=got, emulate_tools=False)


def test_a_model_that_is_pulled_later_is_known_at_its_first_request(ollama):
    async def check():
        async with gateway_for(ollama, api="chat") as gateway:
            await gateway.listings.profile("p", "me/late", {})
            made = {"model": "me/late", "from": "smol", "parameters": {"num_ctx": 6000}}
            httpx.post(ollama.replace("/v1", "/api/create"), json=made).raise_for_status()
            return await gateway.listings.profile("p", "me/late", {})

    try:
        has(asyncio.run(check()), api="chat", context_window=6000)
    finally:
        httpx.request("DELETE", ollama.replace("/v1", "/api/delete"), json={"model": "me/late"})


def test_a_lowered_window_reaches_profiles_and_the_catalog(ollama):
    async def check():
        async with gateway_for(ollama) as gateway:
            listings = gateway.listings
            first = await listings.profile("p", "smol", {})
            await listings.for_catalog({})
            assert listings.cached("p", "smol") is first
            listings.lower_window("p", "smol", 2048)
            has(await listings.profile("p", "smol:latest", {}), context_window=2048)
            return catalog(gateway.router, anthropic=False)["models"]

    entries = asyncio.run(check())
    windows = {each["slug"]: each["context_window"] for each in entries}
    assert [windows[each] for each in ("smol", "smol:latest", "smol-tools")] == [2048, 2048, 8192]
    assert {tuple(each["input_modalities"]) for each in entries} == {("text",)}


def test_the_real_llama_server(llama, llama_with_tools):
    profile = asyncio.run(profile_at(llama, "any name"))
    has(profile, api="chat", context_window=4096, emulate_tools=True, attachments=False)
    assert "portable_patterns" in profile.schema_rules
    has(asyncio.run(profile_at(llama_with_tools, "smol")), emulate_tools=False)


def test_the_real_llama_router_loads_a_model_only_for_a_request(tmp_path):
    async def check(url):
        async with gateway_for(url) as gateway:
            await gateway.listings.for_catalog({})
            assert catalog(gateway.router, anthropic=False)["data"][0]["context_window"] == 2048
            assert httpx.get(f"{url}/models").json()["data"][0]["status"]["value"] == "unloaded"
            return await gateway.listings.profile("p", "smol", {})

    with running_llama(tmp_path, "--parallel", "2", router=True) as url:
        has(asyncio.run(check(url)), context_window=2048, emulate_tools=True)


OLLAMA = listing({"id": "big:latest", "owned_by": "library"})


def ollama_with(own, trained=262_144, **shown):
    loaded = []

    async def load():
        loaded.append({"name": "big:latest", "context_length": own})
        return {}

    info = {"general.architecture": "a", "a.context_length": trained}
    about = {
        "model_info": info,
        "capabilities": ["completion", "tools", "vision", "thinking"],
        **shown,
    }
    return OLLAMA | {"/api/show": about, "/api/ps": {"models": loaded}, "/api/generate": load}


@pytest.mark.parametrize(
    ("server", "window"),
    [
        ({"own": 4096}, 65_536),
        ({"own": 131_072}, 131_072),
        ({"own": 4096, "trained": 40_960}, 40_960),
        ({"own": 4096, "parameters": "top_k   20\nnum_ctx    100000"}, 100_000),
        ({"own": 4096, "remote_host": "https://ollama.com:443"}, 262_144),
    ],
)
def test_the_window_that_ollama_is_asked_for(server, window):
    profile, _ = studied(ollama_with(**server), "big")
    has(profile, api="ollama", context_window=window, attachments=True, emulate_tools=False)
    assert "high" in profile.reasoning_levels


@pytest.mark.parametrize("provider", [{}, {"preset": "ollama"}])
def test_a_proxy_that_passes_only_ollamas_v1_is_spoken_to_there(provider):
    has(studied(OLLAMA, "big", **provider)[0], api="chat", context_window=None)


def test_an_ollama_without_models_is_recognised():
    answers = {"/v1/models": {"object": "list", "data": None}, "/api/ps": {"models": []}}
    has(studied(answers, "m")[0], api="ollama")


def test_lm_studio_gives_the_loaded_window():
    loaded = []

    async def load():
        loaded.append({"id": "m", "config": {"context_length": 20_000}})
        return {}

    about = {"key": "m", "type": "llm", "max_context_length": 262_144, "loaded_instances": loaded}
    answers = listing({"id": "m", "owned_by": "organization_owner"}) | {
        "/api/v1/models": {"models": [about | {"capabilities": {"vision": False}}]},
        "/v1/chat/completions": load,
    }
    has(studied(answers, "m")[0], context_window=20_000, attachments=False)


OPENROUTER = {
    "id": "z-ai/glm-5",
    "canonical_slug": "z-ai/glm-5",
    "context_length": 80_000,
    "top_provider": {"max_completion_tokens": 9000},
    "architecture": {"input_modalities": ["text"]},
    "supported_parameters": ["temperature"],
}


@pytest.mark.parametrize(
    ("entry", "model", "fields"),
    [
        ({"id": "m"}, "m", {"api": "chat", "context_window": None, "attachments": True}),
        ({"id": "models/m", "context_window": 7000}, "m", {"context_window": 7000}),
        (
            {"id": "glm-5", "owned_by": "vllm", "max_model_len": 9000},
            "glm-5",
            {"context_window": 9000, "thinking_on": {}},
        ),
        (
            OPENROUTER,
            "z-ai/glm-5",
            {
                "context_window": 80_000,
                "max_output_tokens": 9000,
                "attachments": False,
                "emulate_tools": True,
                "reasoning_levels": [],
                "thinking_off": {},
            },
        ),
    ],
)
def test_the_list_comes_before_the_tables_and_nothing_else_is_asked(entry, model, fields):
    profile, asked = studied(listing(entry), model)
    has(profile, **fields)
    assert asked == ["/v1/models"]


@pytest.mark.parametrize(
    ("model", "config", "api"),
    [
        ("glm-5", {}, "chat"),
        ("minimax-m3", {}, "messages"),
        ("grok-4.7", {}, "responses"),
        ("minimax-m3", {"api": "chat"}, "chat"),
        ("minimax-m3", {"api": "chat", "models": {"minimax*": {"api": "responses"}}}, "responses"),
    ],
)
def test_which_api_a_model_gets(model, config, api):
    has(studied({}, model, preset="opencode-go", **config)[0], api=api)


def test_a_server_that_was_down_is_known_at_its_first_request():
    async def check():
        async with server_with({}) as (url, _):
            port = httpx.URL(url).port
        async with gateway_for(url) as gateway:
            has(await gateway.listings.profile("p", "big", {}), api="chat")
            async with server_with(ollama_with(4096), port):
                has(await gateway.listings.profile("p", "big", {}), api="ollama")

    asyncio.run(check())


def test_a_server_that_changed_during_a_lull_is_known_at_the_next_request(monkeypatch):
    answers = listing({"id": "m", "owned_by": "llamacpp", "meta": {"n_ctx": 4096}})
    answers["/props"] = {"chat_template_caps": {"supports_tools": False}}

    async def check():
        async with server_with(answers) as (url, _), gateway_for(url) as gateway:
            has(await gateway.listings.profile("p", "m", {}), emulate_tools=True)
            answers["/props"] = {"chat_template_caps": {"supports_tools": True}}
            for module in ("listings", "errands"):
                monkeypatch.setattr(
                    f"toolmend.gateway.{module}.monotonic", lambda: monotonic() + 600
                )
            has(await gateway.listings.profile("p", "m", {}), emulate_tools=False)

    asyncio.run(check())


def test_mlx_lm_is_recognised():
    async def check():
        entry = {"id": "mlx-community/m", "object": "model", "created": 1}
        async with server_with(listing(entry)) as (url, _), gateway_for(url) as gateway:
            await gateway.listings.refresh("p", {})
            return gateway.router.known.kind("p")

    assert asyncio.run(check()) == "mlx"


def test_a_list_that_hangs_holds_up_only_the_first_request():
    async def check():
        back = asyncio.Event()

        async def late():
            await back.wait()
            return {"data": [{"id": "m", "context_length": 9000}]}

        async with server_with({"/v1/models": late}) as (url, asked), gateway_for(url) as gateway:
            has(await gateway.listings.profile("p", "m", {}), context_window=None)
            for model in ("m", "other"):
                with pytest.raises(StopIteration):  # it ends without giving way to the loop
                    gateway.listings.profile("p", model, {}).send(None)
            back.set()
            await gateway.listings.refresh("p", {})
            has(await gateway.listings.profile("p", "m", {}), context_window=9000)
            assert asked == ["/v1/models"]

    asyncio.run(check())


KEYS = """models model_info capabilities parameters name key id type context_length config status
args aliases loaded_instances modalities vision meta n_ctx architecture input_modalities"""
ANY = st.recursive(
    st.sampled_from([None, True, -1, 0, 10**30, 1.5, "m", "llm", "--ctx-size", "²"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5)
    ),
)
OWNERS = st.sampled_from(["library", "llamacpp", "organization_owner"])


@settings(max_examples=60)
@given(entry=st.dictionaries(st.sampled_from(KEYS.split()), ANY), answer=ANY, owner=OWNERS)
def test_no_answer_fails_a_request(entry, answer, owner):
    answers = dict.fromkeys(["/api/show", "/props", "/api/v1/models"], answer)
    answers |= listing(entry | {"id": "m", "owned_by": owner})
    profile, _ = studied(answers | {"/api/ps": {"models": answer}}, "m")
    assert profile.context_window is None or 0 < profile.context_window < 2**31
