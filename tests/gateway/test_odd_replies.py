"""What real servers wrap around a reply or an error must not cost either."""

import json

import pytest

from tests.support.gateway import API_ERRORS, Failed
from tests.support.replies import chunks, completion
from tests.support.upstream import Raw, refusal, sse

FAILURES = (*API_ERRORS, Failed)
HELLO = chunks(completion("Hello there."))


def with_a_bad_byte(reply, stream):
    body = sse(chunks(reply)) if stream else json.dumps(reply).encode()
    return Raw([body.replace(b"~", b"\xff")])


def test_openrouter_gives_the_cause_in_metadata_raw(gateway, upstream, api, stream):
    raw = json.dumps({"error": {"message": "The host is out of cheese."}})
    upstream.says(refusal(400, "Provider returned error", metadata={"raw": raw}))
    with pytest.raises(FAILURES, match="out of cheese"):
        gateway.ask(api, stream)


def test_a_refusal_in_metadata_raw_is_learned_from(gateway, upstream):
    raw = json.dumps({"error": {"message": "Unknown parameter: 'store'."}})
    upstream.says(refusal(400, "Provider returned error", metadata={"raw": raw}), "ok")
    assert gateway.ask("chat", False, model="wrapped", store=False).text == "ok"


def test_openrouter_gives_the_kind_in_error_type(gateway, upstream):
    metadata = {"error_type": "context_length_exceeded"}
    upstream.says(refusal(502, "Provider returned error", metadata=metadata))
    response = gateway.post("chat")
    assert response.status_code == 400
    assert response.json()["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    "ending",
    [
        sse([{"choices": [], "x_groq": {"error": "Out of cheese."}}]),
        sse([{"x_groq": {"error": {"message": "Out of cheese."}}}]),
        sse([{"error": {"message": "Out of cheese.", "code": "²²²"}}]),
        b'{"error": {"message": "Out of cheese."}}\n',
        b'{"error": {"message": "Out of cheese."}}',
    ],
    ids=["x_groq", "x_groq object", "odd code", "bare JSON", "bare JSON with no newline"],
)
def test_an_error_in_a_stream_keeps_its_words(gateway, upstream, api, ending):
    upstream.says(Raw([sse(HELLO[:2], done=False), ending]))
    with pytest.raises(FAILURES, match="Out of cheese"):
        gateway.ask(api, True)


def test_a_code_that_only_looks_like_a_status(gateway, upstream):
    upstream.says(refusal(200, "Out of cheese.", code="²²²"))
    response = gateway.post("chat")
    assert (response.status_code, response.json()["error"]["message"]) == (502, "Out of cheese.")


def test_a_comment_before_a_json_body(gateway, upstream, api, stream):
    body = json.dumps(completion("Hello there.")).encode()
    upstream.says(Raw([b": OPENROUTER PROC", b"ESSING\n\n \n", body]))
    assert gateway.ask(api, stream).text == "Hello there."


@pytest.mark.parametrize("status", [200, 400])
def test_a_comment_before_a_json_error(gateway, upstream, status):
    body = b': keep-alive\n\n{"error": {"message": "Out of cheese.", "code": 400}}'
    upstream.says(Raw([body], status))
    response = gateway.post("chat")
    assert (response.status_code, response.json()["error"]["message"]) == (400, "Out of cheese.")


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("ping", [b"data: ping\n\n", b"ping\n\n", b"event: ping\ndata: pong\n\n"])
def test_a_plain_text_ping(gateway, upstream, api, ping, place):
    upstream.says(Raw([sse(HELLO[:place], done=False) + ping, sse(HELLO[place:])]))
    assert gateway.ask(api, True).text == "Hello there."


def test_one_bad_byte_in_prose_is_kept(gateway, upstream, api, stream):
    upstream.says(with_a_bad_byte(completion("Caf~.", [("run", '{"command": "ls"}')]), stream))
    seen = gateway.ask(api, stream)
    assert (seen.text, seen.calls) == ("Caf\ufffd.", [("run", {"command": "ls"})])


def test_one_bad_byte_in_arguments_is_no_call(gateway, upstream, api, stream):
    upstream.says(with_a_bad_byte(completion(calls=[("run", '{"command": "rm a~"}')]), stream))
    response = gateway.post(api, stream=True) if stream else gateway.post(api)
    assert "not UTF-8" in response.text
    assert "rm a" not in response.text
