"""`wrap`, through each way that the SDK offers to make a request."""

import asyncio
import json
import subprocess
import sys

import httpx
import openai
import pytest
from pydantic import BaseModel

import toolmend
from tests.support.replies import HERMES, LS, chunks, completion, request, seen
from tests.support.upstream import Raw, refusal, sse, stall


class Run(BaseModel):
    command: str


STRICT = request([openai.pydantic_function_tool(Run, name="run")])


def in_sync(url, way):
    with toolmend.wrap(openai.OpenAI(base_url=url, api_key="sk-1", max_retries=0)) as client:
        api = client.chat.completions
        if way == "helper":
            with api.stream(**STRICT, stream_options={"include_usage": True}) as stream:
                return [stream.get_final_completion()]
        if way == "streamed":
            return list(api.create(**STRICT, stream=True))
        return [getattr(api, way)(**STRICT)]


def in_async(url, way):
    async def main():
        async with toolmend.wrap(
            openai.AsyncOpenAI(base_url=url, api_key="sk-1", max_retries=0)
        ) as client:
            api = client.chat.completions
            if way == "helper":
                async with api.stream(**STRICT, stream_options={"include_usage": True}) as stream:
                    return [await stream.get_final_completion()]
            if way == "streamed":
                return [each async for each in await api.create(**STRICT, stream=True)]
            return [await getattr(api, way)(**STRICT)]

    return asyncio.run(main())


@pytest.fixture(
    params=[(c, w) for c in (in_sync, in_async) for w in ("create", "streamed", "helper", "parse")]
)
def ask(request, upstream):
    client, way = request.param
    return lambda: seen([each.to_dict() for each in client(upstream.url, way)])


def test_it_repairs(ask, upstream):
    upstream.says(f"On it.\n{HERMES}")
    result = ask()
    assert (result.text, result.calls, result.finish) == ("On it.\n", [LS], "tool_calls")
    posted = [each for each in upstream.headers if "Content-Length" in each]
    assert posted[0]["Authorization"] == "Bearer sk-1"


def test_it_emulates_and_asks_again(ask, upstream):
    upstream.says(refusal(400, "m does not support tools"), HERMES.replace('"ls"', "ls"), HERMES)
    result = ask()
    assert (result.text, result.calls, result.usage) == ("", [LS], (20, 10))


def test_errors_are_the_sdks_own(ask, upstream):
    upstream.says(refusal(429, "Slow down."))
    with pytest.raises(openai.RateLimitError, match="Slow down"):
        ask()
    upstream.says(Raw([sse(chunks(completion(HERMES))[:-2], done=False)]))
    with pytest.raises(openai.APIError, match="ended before"):
        ask()


def test_parse_gives_the_parsed_arguments(upstream):
    upstream.says(completion(calls=[("run", '{"cmd": "ls"}')]))
    [reply] = in_sync(upstream.url, "parse")
    assert reply.choices[0].message.tool_calls[0].function.parsed_arguments == Run(command="ls")


def test_the_original_client_and_other_endpoints_are_untouched(upstream):
    http = openai.DefaultHttpxClient(headers={"X-Mine": "1"})
    client = openai.OpenAI(base_url=upstream.url, api_key="sk-1", http_client=http)
    wrapped = toolmend.wrap(client).with_options(timeout=5)
    upstream.says(HERMES)
    assert [each.id for each in wrapped.models.list()] == ["m"]
    assert wrapped.chat.completions.create(**request()).choices[0].message.tool_calls
    assert client.chat.completions.create(**request()).choices[0].message.content == HERMES
    assert [each["X-Mine"] for each in upstream.headers] == ["1"] * 3


def test_closing_a_stream_closes_its_connection(upstream):
    upstream.says(Raw([sse(chunks(completion("Hello there"))[:2], done=False), stall]))
    client = toolmend.wrap(openai.OpenAI(base_url=upstream.url, api_key="sk-1"))
    with client.chat.completions.create(**request(), stream=True) as stream:
        next(stream)
    assert upstream.hung_up.wait(10)


def test_reasoning_goes_back_as_ollamas_chat_completions_reads_it():
    sent = []

    def answer(request):
        sent.append(json.loads(request.content))
        return httpx.Response(200, json=completion("Hi."))

    http = httpx.Client(transport=httpx.MockTransport(answer))
    client = openai.OpenAI(base_url="http://localhost:11434/v1", api_key="k", http_client=http)
    user = {"role": "user", "content": "Go."}
    earlier = {"role": "assistant", "content": "A.", "reasoning_content": "Hm."}
    toolmend.wrap(client).chat.completions.create(model="m", messages=[user, earlier, user])
    assert sent[0]["messages"][1] == {"role": "assistant", "content": "A.", "reasoning": "Hm."}


def test_wrong_arguments_say_what_is_wanted():
    with pytest.raises(TypeError, match="OpenAI or AsyncOpenAI"):
        toolmend.wrap("client")
    with pytest.raises(TypeError, match="model_dump"):
        toolmend.mend(object(), request())


def test_the_library_imports_no_server_code():
    program = "import sys, toolmend; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "toolmend.repair.mender" in modules
    assert not {"aiohttp", "click", "openai", "pycurl", "toolmend.gateway", "uvloop"} & set(modules)
