"""The gateway before the real llama-server."""

import re

import httpx

from tests.servers.forcing import forcing, llama_writes
from tests.support.gateway import events_of
from tests.support.replies import LS, SHELL
from tests.support.servers import running_llama

BROKEN = '<tool_call>\n{"name": "run", "arguments": {"command": ls ls}\n</tool_call>'
NO_PROMPT = "{{ messages[-1].role }}"  # a template that leaves almost nothing to compute
FRAMED = '<tool_use>{"name": "run", "arguments": {"command": "ls"}}</tool_use>'


def test_a_parser_failure_ends_in_the_call(llama_with_tools, start, stream):
    def change(body):
        if not body.get("tools"):
            return body | llama_writes(FRAMED)
        # It takes no grammar beside tools, but parses a reply that was begun for the model.
        begun = {"role": "assistant", "content": BROKEN}
        return body | {"messages": [*body["messages"], begun], "max_tokens": 1}

    with forcing(llama_with_tools, change) as (url, turns):
        assert start("--upstream", url).ask("chat", stream, tools=[SHELL]).calls == [LS]
    assert ["Failed to parse input" in reply for _, reply in turns] == [True, True, False]
    assert "<tool_use>" in turns[-1][0]["messages"][0]["content"]


def test_every_streamed_second_try_arrives(tmp_path, start):
    """The server closes each streamed reply's connection, although it says that it will not."""

    def tokens_written():
        metrics = httpx.get(url.replace("/v1", "/metrics"), trust_env=False).text
        return int(re.search(r"^llamacpp:tokens_predicted_total (\d+)", metrics, re.MULTILINE)[1])

    with running_llama(tmp_path, "--metrics", "--chat-template", NO_PROMPT) as url:
        gateway = start("--upstream", url, config='[models."*"]\nask_again = 1')
        # Each try is an empty reply of one token, which ends it.
        nothing = {"tools": [SHELL], "stream": True, "grammar": 'root ::= ""'}
        for _ in range(50):
            reply = gateway.post("chat", **nothing)
            assert reply.text.endswith("data: [DONE]\n\n")
        assert tokens_written() == 100


def test_its_own_endpoints_pass_and_its_slots_do_not(llama, start):
    gateway = start("--upstream", llama)
    tokens = gateway.http.post("/tokenize", json={"content": "Hello there"}).json()
    assert gateway.http.post("/detokenize", json=tokens).json() == {"content": "Hello there"}
    forced = {"model": "smol", "prompt": "A", "stream": True, **llama_writes("bc")}
    parts = events_of(gateway.http.post("/v1/completions", json=forced))
    assert "".join(each["choices"][0]["text"] for each in parts) == "bc"
    assert gateway.http.get("/props").json()["default_generation_settings"]["n_ctx"] == 4096
    assert httpx.get(llama.replace("/v1", "/slots"), trust_env=False).is_success
    assert gateway.http.get("/slots").status_code == 403
