"""Changing the base URL is all that it takes: other endpoints, other spellings, other origins."""

import asyncio
import contextlib
import json

import httpx
import ollama
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import toolmend
from tests.support.gateway import body_for
from tests.support.upstream import Raw, refusal, reset
from toolmend.gateway.server import Options, serving
from toolmend.settings.config import ConfigError

VECTORS = {"object": "list", "data": [{"object": "embedding", "index": 0, "embedding": [0.5]}]}
KEY = "sk-provider-secret"


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/v1/embeddings", "/v1/embeddings"),
        ("/embeddings", "/v1/embeddings"),
        ("/v1//completions/", "/v1/completions"),
        ("/rerank?top_n=2", "/v1/rerank?top_n=2"),
        ("/tokenize", "/tokenize"),
        ("/v1/infill", "/infill"),
    ],
)
def test_a_request_and_its_reply_pass_unchanged(upstream, gateway, path, sent):
    upstream.says(Raw([b'{"a":  1', b".50}"]))
    data = b'{"model":  "m", "input": 1.50}'
    reply = gateway.http.post(path, content=data, headers={"Authorization": "Bearer mine"})
    assert reply.content == b'{"a":  1.50}'
    assert upstream.raw_requests == [(sent, data)]
    assert "Authorization" not in upstream.headers[-1]


def test_ollamas_client_gets_embeddings_from_another_server(upstream, gateway):
    client = ollama.Client(gateway.url)
    data = [{"index": 1, "embedding": [0.25]}, {"index": 0, "embedding": [0.5]}]
    upstream.says(Raw([json.dumps({"data": data, "usage": {"prompt_tokens": 2}}).encode()]))
    batch = client.embed("m", ["a", "b"])
    assert (batch.embeddings, batch.prompt_eval_count) == ([[0.5], [0.25]], 2)
    assert client.embeddings("m", "a").embedding == [0.5]
    assert client.embed("m").embeddings == []
    assert upstream.raw_requests == [
        ("/v1/embeddings", b'{"model":"m","input":["a","b"]}'),
        ("/v1/embeddings", b'{"model":"m","input":"a"}'),
    ]


def test_the_cause_of_a_refusal_is_kept_without_the_input(upstream, gateway):
    upstream.says(refusal(501, "Start it with --embeddings to embed walrus"))
    gateway.http.post("/v1/embeddings", json={"model": "m", "input": "walrus"})
    rows = gateway.http.get("/inspector/requests").text
    assert "Start it with --embeddings to embed" in rows
    assert "walrus" not in rows


@pytest.mark.parametrize("base", ["", "/v1/v1"])
def test_the_base_url_may_lack_v1_or_have_it_twice(upstream, gateway, base):
    client = openai.OpenAI(base_url=gateway.url + base, api_key="k", max_retries=0)
    assert [each.id for each in client.models.list()] == ["m"]
    assert client.models.retrieve("m").id == "m"
    assert client.chat.completions.create(**body_for("chat")).choices[0].message.content == "ok"
    assert client.responses.create(**body_for("responses")).output_text == "ok"
    for path in ("/messages", "/messages/count_tokens"):
        assert gateway.http.post(base + path, json=body_for("messages")).is_success


@pytest.mark.parametrize(
    ("method", "path", "why"),
    [
        ("POST", "/api/pull", "manages"),
        ("DELETE", "/api/delete", "manages"),
        ("POST", "/v1/API/%70ull/", "manages"),
        ("POST", "/v1/embeddings/%2e%2e/%2e%2e/api/create", "manages"),
        ("POST", "/api/blobs/sha256:1", "manages"),
        ("POST", "/props", "manages"),
        ("POST", "/models/load", "manages"),
        ("POST", "/v1/load_lora_adapter", "manages"),
        ("POST", "/api/generate", "manages"),
        ("POST", "/api/chat", "manages"),
        ("GET", "/slots", "other clients"),
        ("POST", "/v1/slots/0?action=save", "other clients"),
        ("GET", "/props%2f..%2fslots", "other clients"),
    ],
)
def test_management_does_not_pass(upstream, gateway, method, path, why):
    reply = gateway.http.request(method, path, json={"model": "m", "keep_alive": 0})
    assert (reply.status_code, why in reply.text) == (403, True)
    assert not upstream.requests


def test_a_reply_that_is_cut_looks_cut(upstream, gateway):
    upstream.says(Raw([b'data: {"text": "a"}\n\n', reset]))
    with pytest.raises(httpx.HTTPError):
        gateway.http.post("/v1/completions", json={"model": "m"}).raise_for_status()


def test_keys_are_checked_and_blanked_and_limits_hold(upstream, start):
    config = '[server]\nclient_key_env = "CLIENT"\nmax_request_mb = 1\n'
    config += f'[providers.p]\nbase_url = "{upstream.url}"\napi_key_env = "KEY"'
    gateway = start(config=config, env={"KEY": KEY, "CLIENT": "sk-client"})
    assert gateway.http.post("/v1/embeddings", json={}).status_code == 401
    assert gateway.http.get("/props").status_code == 401
    gateway.http.headers["x-api-key"] = "sk-client"
    assert gateway.http.post("/v1/embeddings", json={"input": "x" * 2**20}).status_code == 413
    assert not upstream.requests
    half, rest = f'{{"error": "bad key {KEY[:9]}'.encode(), f'{KEY[9:]}"}}\n\n'.encode()
    for reply in (refusal(401, f"bad key {KEY}"), Raw([half, rest]), Raw([b"data: " + half, rest])):
        upstream.says(reply)
        assert "bad key [key]" in gateway.http.post("/v1/completions", json={"model": "m"}).text
    assert upstream.headers[-1]["Authorization"] == f"Bearer {KEY}"


@contextlib.asynccontextmanager
async def two_providers(answer):
    async with RawTestServer(answer) as server, httpx.AsyncClient(trust_env=False) as http:
        providers = {
            name: {"base_url": str(server.make_url(f"/{name}/v1")), "models": [f"{name}-model"]}
            for name in "ab"
        }
        async with serving(toolmend.load_config({"providers": providers}), Options()) as gateway:
            http.base_url = gateway.url
            yield http, openai.AsyncOpenAI(base_url=gateway.url, api_key="k", max_retries=0)


def test_the_provider_that_owns_the_model_gets_it_under_its_own_name():
    sound = bytes(range(256)) + b'name="model"\r\n\r\na-model\r\n'

    async def answer(request):
        seen = dict(request.query)
        if request.content_type == "multipart/form-data":
            form = await request.post()
            with form["file"].file as file:
                seen = {"model": form["model"], "is_whole": file.read() == sound}
        elif request.can_read_body:
            seen = {"model": (await request.json())["model"]}
        return web.json_response(VECTORS | {"text": json.dumps([request.path, seen])})

    async def check():
        async with two_providers(answer) as (http, client):
            embedded = await client.embeddings.create(model="b-model", input="x")
            assert json.loads(embedded.text) == ["/b/v1/embeddings", {"model": "b-model"}]
            heard = await client.audio.transcriptions.create(model="w@b", file=("a.wav", sound))
            seen = {"model": "w", "is_whole": True}
            assert json.loads(heard.text) == ["/b/v1/audio/transcriptions", seen]
            props = await http.get("/props", params={"model": "x@a"})
            assert json.loads(props.json()["text"]) == ["/a/props", {"model": "x"}]
            assert (await http.post("/tokenize", json={"content": "x"})).status_code == 400

    asyncio.run(check())


def test_a_reply_is_read_no_faster_than_the_client_takes_it():
    block, sent = bytes(2**20), []

    async def answer(request):
        stream = web.StreamResponse(headers={"Content-Type": "audio/wav"})
        await stream.prepare(request)
        for _ in range(64):
            await stream.write(block)
            sent.append(block)
        return stream

    async def check():
        async with (
            two_providers(answer) as (http, _),
            http.stream("POST", "/v1/audio/speech", json={"model": "a-model"}) as reply,
        ):
            before = None
            while before != len(sent):
                before = len(sent)
                await asyncio.sleep(0.2)
            assert before < 48
            assert sum([len(each) async for each in reply.aiter_bytes()]) == 64 * len(block)

    asyncio.run(check())


def test_named_origins_may_call_and_others_may_not(upstream, start):
    config = '[server]\nclient_key_env = "KEY"\n'
    config += 'allowed_origins = ["vscode-webview://*", "http://localhost:3000"]'
    gateway = start("--upstream", upstream.url, config=config, env={"KEY": "sk-client"})
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    for origin in ("vscode-webview://0abc", "http://localhost:3000"):
        preflight = gateway.http.options("/v1/messages", headers={"Origin": origin, **asking})
        assert preflight.headers["Access-Control-Allow-Headers"] == "x-api-key"
        headers = {"Origin": origin, "x-api-key": "sk-client"}
        replies = [
            preflight,
            gateway.post("chat", headers, stream=True),
            gateway.http.post("/embeddings", headers=headers, json={"model": "m"}),
            gateway.post("chat", {"Origin": origin}),
            gateway.http.get("/inspector/requests", headers=headers),
            gateway.http.get("/metrics", headers=headers),
        ]
        assert [each.status_code for each in replies] == [204, 200, 200, 401, 403, 403]
        assert {each.headers["Access-Control-Allow-Origin"] for each in replies} == {origin}
    for origin in ("http://localhost:30001", "vscode-webview://a.example", "null"):
        for method in ("OPTIONS", "POST"):
            reply = gateway.http.request(method, "/v1/messages", headers={"Origin": origin})
            assert (reply.status_code, "allowed_origins" in reply.text) == (403, True)
            assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize("origin", ["*", "null", "localhost:3000", "http://localhost:3000/app"])
def test_an_allowed_origin_must_be_one(origin):
    async def check():
        config = {"server": {"allowed_origins": [origin]}}
        async with serving(toolmend.load_config(config), Options()):
            pass

    with pytest.raises(ConfigError, match="allowed_origins"):
        asyncio.run(check())
