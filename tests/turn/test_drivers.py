"""The gateway, `wrap`, `Mender` and `explain` agree on any reply, wherever its stream is cut."""

import asyncio
import json
import re
from itertools import pairwise

import httpx
import openai
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import toolmend
from tests.support.gateway import Gateway, events_of
from tests.support.renderings import RENDERINGS
from tests.support.replies import HERMES, chunks, completion, request, seen, streamed
from tests.support.upstream import Raw, sse
from toolmend.cli import main

NO_ASKING = {"models": {"*": {"ask_again": 0}}}
TEXTS = st.lists(
    st.sampled_from(["Fine. ", "\n", "<think>Hm.</think>", "`", HERMES, HERMES[:30], "Shall I?"])
    | st.sampled_from([f.write([("run", {"command": "pwd"})]) for f in RENDERINGS.values()]),
    max_size=3,
).map("".join)
CALLS = st.lists(
    st.tuples(
        st.sampled_from(["run", "Run", "walk"]),
        st.sampled_from(['{"command": "ls"}', '{"cmd": "ls"}', '{"command": "l', "", "{}{}"]),
    ),
    max_size=2,
)
FINISHES = st.sampled_from(["stop", "stop", "stop", "length", "content_filter", "error", "odd"])


@pytest.fixture(scope="module")
def drivers(shared_upstream, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("drivers"), shared_upstream.url
    gateway = Gateway(folder, "--upstream", url, config='[models."*"]\nask_again = 0')
    wrapped = toolmend.wrap(openai.OpenAI(base_url=url, api_key="k", max_retries=0), NO_ASKING)
    yield folder, gateway, wrapped
    gateway.stop()


def view(events):
    """Text, calls and ending. After an error there is no finish reason."""
    result = seen([each for each in events if "choices" in each])
    return result.text, result.raw_calls, result.finish


def through_wrap(client):
    events = []
    try:
        events += (e.to_dict() for e in client.chat.completions.create(**request(), stream=True))
    except openai.APIError:
        assert not seen(events).finish
    return view(events)


async def through_async_wrap(url):
    client, events = openai.AsyncOpenAI(base_url=url, api_key="k", max_retries=0), []
    async with toolmend.wrap(client, NO_ASKING) as wrapped:
        try:
            async for each in await wrapped.chat.completions.create(**request(), stream=True):
                events.append(each.to_dict())
        except openai.APIError:
            assert not seen(events).finish
    return view(events)


def as_explained(text, calls, finish):
    lines = text.strip("\n").split("\n") if text.strip() else []
    shown = [f"    {'' if n else 'text':4}  {line}" for n, line in enumerate(lines)]
    shown += [f"    call  {name} {arguments}" for name, arguments in calls]
    return "\n".join(["  the client gets", *shown, f"    end   {finish or 'none'}", ""])


@settings(max_examples=120)
@given(TEXTS, CALLS, FINISHES, st.integers(1, 30), st.data())
def test_every_driver_gives_the_same_reply(
    drivers, shared_upstream, text, calls, finish, size, data
):
    folder, gateway, wrapped = drivers
    events = chunks(completion(text, calls, finish), (size,))
    kept = data.draw(st.integers(1, len(events)) | st.just(len(events)))
    events, done = events[:kept], data.draw(st.booleans())
    shared_upstream.says(Raw([sse(events, done)]))

    mender = toolmend.Mender(request())
    expected = view(
        [out for each in events for out in mender.feed(each)] + mender.finish(done=done)
    )
    assert bool(mender.error) == (expected[2] is None)
    assert not (mender.error and expected[1])

    assert view(events_of(gateway.post("chat", stream=True))) == expected
    assert through_wrap(wrapped) == expected
    if size % 6 == 0:  # making a client is slow
        assert asyncio.run(through_async_wrap(shared_upstream.url)) == expected
    (folder / "reply").write_bytes(sse(events, done))
    (folder / "request").write_text(json.dumps(request()))
    arguments = ["explain", str(folder / "reply"), "--request", str(folder / "request")]
    explained = CliRunner().invoke(main, arguments, env={"XDG_CONFIG_HOME": str(folder)})
    assert as_explained(*expected) in explained.output


READS = []
SCRIPTED = toolmend.wrap(
    openai.OpenAI(
        base_url="http://127.0.0.1/v1",
        api_key="k",
        http_client=httpx.Client(
            transport=httpx.MockTransport(lambda _: httpx.Response(200, content=iter(READS)))
        ),
    ),
    NO_ASKING,
)
AWKWARD = st.sampled_from(['"', '","', "\\", "\n", "é", "a ", '"}}]}\n\ndata: ', "<tool_", "{"])


@settings(max_examples=150)
@given(TEXTS, st.lists(AWKWARD).map("".join), CALLS, st.integers(1, 6), st.data())
def test_how_events_fall_into_reads_changes_nothing(text, awkward, calls, size, data):
    calls = [("run", json.dumps({"command": awkward})), *calls]
    events = chunks(completion(awkward + text, calls, reasoning_content=awkward), (size,))
    sent = sse(events)
    ends = [match.end() for match in re.finditer(b"\n\n", sent)]
    anywhere = data.draw(st.sets(st.integers(1, len(sent)), max_size=6))
    for cuts in (ends, ends[::7], sorted({*ends, *anywhere})):
        READS[:] = [sent[start:end] for start, end in pairwise([0, *cuts, len(sent)])]
        reply = SCRIPTED.chat.completions.create(**request(), stream=True)
        assert seen([each.to_dict() for each in reply]) == streamed(events)
