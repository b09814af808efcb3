"""Hold 1,000 streams open at once, then send 100,000 mixed requests, all on loopback.

python -m benchmarks.load [--nginx PATH]

Every reply must carry its own request's nonce. With --nginx, two gateways stand behind it instead,
and one conversation of ten turns alternates between them.
"""

import argparse
import asyncio
import json
import re
import resource
import socket
import subprocess
import tempfile
from pathlib import Path

import aiohttp
import psutil
from aiohttp import test_utils, web

from tests.support.gateway import APIS, PATHS, Gateway, body_for, until
from tests.support.replies import HERMES, chunks, completion
from tests.support.upstream import sse

STREAMS, REQUESTS, WORKERS = 1000, 100_000, 50
NONCE = re.compile(r"nonce-\d+-")
NGINX = Path(__file__).parents[1] / "examples" / "nginx.conf"


class Model:
    """Answers with a call that holds the last nonce: valid, as text, or misnamed."""

    def __init__(self):
        self.holding, self.held, self.all_open = False, 0, asyncio.Event()

    async def __call__(self, request):
        if request.path != PATHS["chat"]:  # The gateway is asking what this server is.
            raise web.HTTPNotFound
        body = await request.text()
        nonce = NONCE.findall(body)[-1]
        key = ("command", "cmd", None)[int(nonce[6:-1]) // 6 % 3]
        reply = completion(f"Text.\n{HERMES.replace('ls', nonce)}")
        if key:
            reply = completion("Text.\n", [("run", json.dumps({key: nonce}))])
        if not json.loads(body).get("stream"):
            return web.json_response(reply)
        events, response = chunks(reply, (20,)), web.StreamResponse()
        await response.prepare(request)
        await response.write(sse(events[:2], done=False))
        if self.holding:
            self.held += 1
            if self.held == STREAMS:
                self.all_open.set()
            await self.all_open.wait()
        await response.write_eof(sse(events[2:]))
        return response


async def ask(http, url, number, stream):
    api, nonce = APIS[number % 3], f"nonce-{number}-"
    async with http.post(
        url + PATHS[api], json=body_for(api, text=nonce, stream=stream)
    ) as response:
        text = await response.text()
    right = set(NONCE.findall(text)) == {nonce} and "command" in text and "<tool_call>" not in text
    assert response.status == 200 and right, text


async def load(http, model, gateway):
    memory = psutil.Process(gateway.process.pid).memory_info
    model.holding = True
    await asyncio.gather(*(ask(http, gateway.url, number, True) for number in range(STREAMS)))
    print(f"{model.held} streams were open at once, all right; {memory().rss / 2**20:.0f} MB")
    model.holding, numbers = False, iter(range(1, REQUESTS + 1))

    async def work():
        for number in numbers:
            await ask(http, gateway.url, number, number % 2 == 0)
            if number % 20_000 == 0:
                print(f"{number} requests, all right; {memory().rss / 2**20:.1f} MB", flush=True)

    await asyncio.gather(*(work() for _ in range(WORKERS)))


async def behind_nginx(http, program, gateways, folder):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    site = NGINX.read_text().replace("8787", str(port))
    for example, gateway in zip(("8801", "8802"), gateways, strict=True):
        site = site.replace(f":{example};", f":{gateway.url.rpartition(':')[2]};")
    paths = "".join(
        f"{each}_temp_path tmp;" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; pid pid; events {{}} http {{ access_log off; {paths} {site} }}"
    )
    nginx = subprocess.Popen([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"])
    try:
        until(lambda: (folder / "pid").exists())
        body = body_for("responses", text="nonce-0-")
        for turn in range(1, 11):
            reply = await (
                await http.post(f"http://127.0.0.1:{port}/v1/responses", json=body)
            ).json()
            call = reply["output"][-1]
            assert json.loads(call["arguments"]) == {"command": f"nonce-{turn * 6 - 6}-"}
            result = {
                "type": "function_call_output",
                "call_id": call["call_id"],
                "output": f"nonce-{turn * 6}-",
            }
            body["input"] += [*reply["output"], result]
    finally:
        nginx.terminate()
    served = [each.http.get("/inspector/requests").json()["last"] for each in gateways]
    print(f"10 turns of one conversation, all right; the copies served {served}")


async def main(nginx):
    folder, model = Path(tempfile.mkdtemp()), Model()
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=120)
    async with (
        test_utils.RawTestServer(model) as server,
        aiohttp.ClientSession(connector=connector, timeout=timeout) as http,
    ):
        upstream = str(server.make_url("/v1"))
        gateways = [Gateway(folder, "--upstream", upstream) for _ in range(2 if nginx else 1)]
        try:
            await (
                behind_nginx(http, nginx, gateways, folder)
                if nginx
                else load(http, model, *gateways)
            )
        finally:
            for gateway in gateways:
                gateway.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nginx", metavar="PATH")
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    asyncio.run(main(parser.parse_args().nginx))
