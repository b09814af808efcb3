"""The gateway's connections: TLS, proxies, reuse, stalls, stopping, and its log's pipe."""

import asyncio
import json
import signal
import socket
import ssl
import subprocess
import sys
import time

import httpx
import psutil
import pytest
import trustme

from tests.gateway.test_faults import UNFINISHED, connect, in_flight
from tests.support.gateway import PATHS, body_for, until
from tests.support.upstream import Raw, Upstream, refusal, stall
from toolmend.apis.chat import ChatExchange
from toolmend.gateway.server import Options, serving
from toolmend.settings.config import Config, Provider


@pytest.mark.parametrize("trusted", ["file", "directory", None])
def test_a_private_ca_is_trusted_only_when_named(start, tmp_path, trusted):
    authority, server = trustme.CA(), Upstream()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    accept = server.get_request
    server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("", 0))
    env = {"SSL_CERT_FILE": str(tmp_path / "ca.pem")} if trusted else {}
    if trusted == "directory":
        subprocess.run(["openssl", "rehash", tmp_path], check=True)
        env = {"SSL_CERT_DIR": str(tmp_path), "SSL_CERT_FILE": str(tmp_path / "absent")}
    response = start("--upstream", server.url.replace("http", "https"), env=env).post("chat")
    server.stop()
    assert response.status_code == (200 if trusted else 502)
    assert trusted or "certificate" in response.text


def test_a_bare_proxy_address_works_but_never_for_loopback(start, upstream):
    proxy = Upstream()
    env = {"HTTP_PROXY": f"me:hunter2@127.0.0.1:{proxy.server_port}"}
    assert start("--upstream", upstream.url, env=env).post("chat").status_code == 200
    assert not proxy.requests
    gateway = start("--upstream", "http://model.localhost:1/v1", env=env)
    proxy.says(Raw([b'{"error": "from the proxy"}'], 400, {"Connection": "close"}))
    assert "from the proxy" in gateway.post("chat").text
    proxy.stop()
    said = gateway.post("chat").text
    assert f"proxy 127.0.0.1:{proxy.server_port}" in said
    assert "hunter2" not in said


def test_a_request_is_sent_again_only_if_its_dead_connection_was_reused(start, upstream):
    def die(_):
        raise ConnectionError

    gateway = start("--upstream", upstream.url)
    upstream.says("ok", die, "again", die)
    assert [gateway.ask("chat", False).text for _ in range(2)] == ["ok", "again"]
    assert gateway.post("chat").status_code == 502
    assert len(upstream.requests) == 5


@pytest.mark.parametrize("given", [None, {"Retry-After": "1\x012"}])
def test_codex_always_gets_a_usable_retry_after(gateway, upstream, given):
    upstream.says(refusal(429, "Slow down.", given))
    response = gateway.post("responses")
    assert (response.status_code, response.headers["Retry-After"]) == (429, "5")


def test_a_stalled_upload_gets_a_408(start, upstream):
    gateway = start("--upstream", upstream.url, config="[server]\nupstream_timeout_s = 0.3")
    with socket.create_connection(("127.0.0.1", gateway.http.base_url.port), 10) as client:
        client.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\n")
        client.sendall(b"Content-Length: 9\r\n\r\n{")
        assert b" 408 " in client.recv(999)
        until(lambda: in_flight(gateway) == "0.0")


def test_stopping_ends_a_stream_with_an_error_event(start, upstream):
    gateway = start("--upstream", upstream.url, config="[server]\nshutdown_timeout_s = 0.2")
    upstream.says(Raw([UNFINISHED, stall]))
    with connect(gateway, "messages", stream=True) as client:
        client.recv(1)
        gateway.process.send_signal(signal.SIGTERM)
        assert b"event: error" in client.makefile("rb").read()
    assert gateway.process.wait(10) == 0


@pytest.mark.parametrize("api_of_upstream", ["chat", "responses"])
def test_an_escaped_key_is_blanked(start, upstream, api_of_upstream):
    config = f'[providers.a]\nbase_url = "{upstream.url}"\napi_key_env = "K"\n'
    gateway = start(config=config + f'api = "{api_of_upstream}"', env={"K": "sk/hidden"})
    error = json.dumps({"error": {"message": r"no \u0073k\/hidden", "sk/hidden": 1}}).encode()
    for reply in (Raw([error], 401), Raw([b"data: " + error + b"\n\n"])):
        upstream.says(reply)
        for api in ("chat", "responses"):
            said = gateway.post(api, stream=True).text
            assert "[key]" in said
            assert "hidden" not in said


def test_too_many_values_are_refused_but_text_is_not_counted(gateway):
    body = b'{"model": "m", "messages": [' + b'{"role":"user","content":"\\\\"},' * 400_000
    assert gateway.http.post(PATHS["chat"], content=body).status_code == 413
    assert gateway.post("chat", text='",[{' * 500_000).status_code == 200


def test_a_log_that_nobody_reads_blocks_nothing():
    script = "import logging, sys; from toolmend.observe.log import log_to; log_to(sys.stderr)\n"
    script += "for _ in range(3000): logging.error('x' * 1000)"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        assert process.wait(20) == 0


def test_a_client_that_never_reads_a_whole_reply_is_dropped(start, upstream):
    gateway = start("--upstream", upstream.url, config="[server]\nupstream_timeout_s = 1")
    upstream.says("word " * 3_000_000)
    connections = psutil.Process(gateway.process.pid).net_connections
    with connect(gateway, "chat", tools=[]) as client:
        assert client.recv(12).endswith(b"200")
        until(lambda: all(each.raddr != client.getsockname() for each in connections()))


def test_a_large_keep_alive_does_not_time_out_a_healthy_stream(start, upstream):
    config = "[server]\nupstream_timeout_s = 1\nkeep_alive_s = 16"
    gateway = start("--upstream", upstream.url, config=config)
    word = b'data: {"choices": [{"index": 0, "delta": {"content": "a"}}]}\n\n'
    upstream.says(Raw([word, lambda _: time.sleep(0.1)] * 13 + [b"data: [DONE]\n\n"]))
    assert gateway.ask("chat", True).text == "a" * 13


def test_our_own_fault_is_logged_and_answered_as_ours(upstream, monkeypatch, caplog, stream):
    monkeypatch.setattr(ChatExchange, "end" if stream else "whole", lambda *_: 1 / 0)
    word = b'data: {"choices": [{"index": 0, "delta": {"content": "a "}}]}\n\n'
    upstream.says(Raw([word, lambda _: time.sleep(0.3), b"data: [DONE]\n\n"]))

    async def ask():
        config = Config(providers={"a": Provider(upstream.url)})
        async with serving(config, Options()) as gateway, httpx.AsyncClient() as http:
            body = body_for("chat", stream=stream)
            return await http.post(gateway.url + PATHS["chat"], json=body)

    response = asyncio.run(ask())
    assert response.status_code == (200 if stream else 500)
    assert "A fault in toolmend (ZeroDivisionError)" in response.text
    assert "Traceback" in caplog.text
