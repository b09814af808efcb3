"""The benchmarks' mock servers say only what the official SDKs' types allow."""

import json

import ollama
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from benchmarks.harness.cases import deltas, whole
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.mocks.mock import Inexpressible, encoded
from benchmarks.harness.readers import read

TYPES = {
    "responses": (Response, ResponseStreamEvent),
    "messages": (Message, RawMessageStreamEvent),
    "ollama": (ollama.ChatResponse, ollama.ChatResponse),
}


def message(arguments='{"command": "ls é"}', finish="tool_calls"):
    calls = [{"id": f"call_{n}", "name": "run", "arguments": arguments} for n in range(2)]
    said = {"reasoning_content": "Think.", "content": "On it.", "tool_calls": calls}
    return whole({"upstream": {**said, "finish_reason": finish}})


@pytest.mark.parametrize("finish", ["tool_calls", "length"])
@pytest.mark.parametrize("name", TYPES)
def test_a_reply_fits_the_official_types_and_says_what_the_case_does(name, finish, stream):
    mock, said = MOCKS[name], message(finish=finish)
    events = mock.stream("m", list(deltas(said, 5))) if stream else [encoded(mock.whole("m", said))]
    adapter = TypeAdapter(TYPES[name][stream])
    for event in events:
        if not event.startswith(b"event: ping"):
            adapter.validate_json(event[event.index(b"{") :])
    reply = read(name, stream, b"".join(events).decode())
    assert (reply.text, reply.finish, reply.muddled) == ("On it.", finish, False)
    arguments = [call.arguments for call in reply.calls]
    parsed = [json.loads(each) if isinstance(each, str) else each for each in arguments]
    assert parsed == [{"command": "ls é"}] * 2


@pytest.mark.parametrize("name", ["messages", "ollama"])
def test_broken_arguments_are_never_mended_by_a_mock(name):
    with pytest.raises(Inexpressible):
        MOCKS[name].whole("m", message('{"command": "ls",}'))
