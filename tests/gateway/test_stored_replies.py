"""`previous_response_id` and `item_reference`, whether the upstream stores replies or not."""

import json

import openai
import pytest

from tests.support.blocks import called, response, said, served
from tests.support.gateway import PATHS, body_for
from tests.support.replies import HERMES
from toolmend.apis.responses.store import Keeper, Store
from toolmend.wire import ApiError

OWNER = ("p", "")


def create(gateway, stream=False, **fields):
    reply = gateway.openai.responses.create(**body_for("responses") | fields, stream=stream)
    return list(reply)[-1].response if stream else reply


def result_of(reply):
    return {"type": "function_call_output", "call_id": reply.output[-1].call_id, "output": "a.txt"}


@pytest.mark.parametrize("way", ["previous", "references"])
def test_a_second_step_goes_on_from_the_first(gateway, upstream, stream, way):
    upstream.says(f"<think>Hm.</think>Look.\n{HERMES}", "Done.")
    first = create(gateway, stream, instructions="Only now.")
    named = [{"type": "item_reference", "id": item.id} for item in first.output]
    fields = {"input": [{"role": "user", "content": "Go."}, *named, result_of(first)]}
    if way == "previous":
        fields = {"input": [result_of(first)], "previous_response_id": first.id}
    second = create(gateway, stream, **fields)
    create(gateway, stream, input="Thanks.", previous_response_id=second.id)
    asked, turn, result, answer, thanks = upstream.requests[-1]["messages"]
    texts = [each["content"].strip() for each in (asked, turn, result, answer, thanks)]
    assert texts == ["Go.", "Look.", "a.txt", "Done.", "Thanks."]
    assert (turn["reasoning_content"], turn["tool_calls"][0]["id"]) == (
        "Hm.",
        result["tool_call_id"],
    )


def test_a_miss_is_the_apis_own_error(gateway, upstream):
    unstored = create(gateway, store=False)
    with pytest.raises(openai.BadRequestError) as missed:
        create(gateway, previous_response_id=unstored.id)
    assert missed.value.code == "previous_response_not_found"
    with pytest.raises(openai.NotFoundError, match="Item with id 'msg_"):
        create(gateway, input=[{"id": unstored.output[0].id}])
    assert len(upstream.requests) == 1


def test_nothing_goes_to_another_provider_or_key(start, upstream):
    config = "".join(f'[providers.{name}]\nbase_url = "{upstream.url}"\n' for name in "ab")
    two, forwarding = start(config=config), start("--upstream", upstream.url, "--forward-auth")
    for gateway, own, other in (
        (two, {"model": "m@a"}, {"model": "m@b"}),
        (forwarding, {"headers": {"x-api-key": "one"}}, {"headers": {"x-api-key": "two"}}),
    ):
        first = gateway.post("responses", **own).json()
        for fields, refused in (
            ({"previous_response_id": first["id"]}, 400),
            ({"input": [{"type": "item_reference", "id": first["output"][0]["id"]}]}, 404),
        ):
            statuses = [
                gateway.post("responses", **who, **fields).status_code for who in (own, other)
            ]
            assert statuses == [200, refused]


@pytest.mark.parametrize("damage", ["text", "arguments", "asked again"])
def test_an_upstream_that_stores_is_told_what_repair_made(start, upstream, stream, damage):
    gateway = start(config=f'[providers.p]\nbase_url = "{upstream.url}"\napi = "responses"')
    thought, sound = {"type": "reasoning", "id": "rs_1", "summary": []}, '{"command": "ls"}'
    tries = {
        "text": [response(thought, said(HERMES))],
        "arguments": [response(thought, called("run", '{"cmd": "ls"}'))],
        "asked again": [response(thought), response(called("run", sound), id="resp_retry")],
    }[damage]
    upstream.says(*map(served, tries), served(response(said("Done."), id="resp_clean")))
    first = create(gateway, stream, previous_response_id="resp_0")
    second = create(gateway, stream, input=[result_of(first)], previous_response_id=first.id)
    sent = upstream.requests[-1]
    asked, call, result = sent["input"]
    assert (sent["previous_response_id"], asked["content"]) == ("resp_0", "Go.")
    assert (json.loads(call["arguments"]), "id" in call) == (json.loads(sound), False)
    assert (call["call_id"], second.previous_response_id) == (result["call_id"], first.id)
    create(gateway, stream, input="Thanks.", previous_response_id=second.id)
    sent = upstream.requests[-1]
    assert (sent["previous_response_id"], sent["input"]) == ("resp_clean", "Thanks.")


def test_an_upstream_that_says_it_stores_nothing(start, upstream):
    gateway = start(config=f'[providers.p]\nbase_url = "{upstream.url}"\napi = "responses"')
    upstream.says(served(response(said("One."), store=False)))
    create(gateway, input="Two?", previous_response_id=create(gateway).id)
    assert "previous_response_id" not in upstream.requests[-1]
    assert upstream.requests[-1]["input"][1]["content"] == said("One.")["content"]


def keep(store, name, items, **fields):
    recalled = store.recall({"input": items, **fields}, OWNER, Keeper.GATEWAY)
    recalled.keep({"id": name, "output": [{"id": f"msg_{name}", "text": "x" * 1000}]})


def recall(store, name):
    return store.recall({"previous_response_id": name}, OWNER, Keeper.GATEWAY).body["input"]


def test_a_conversation_that_is_sent_whole_each_time_is_stored_once():
    store, items = Store(10**9, max_bytes=300_000), []
    for turn in range(100):
        items = [*items, {"role": "user", "content": f"{turn:1000}"}]
        keep(store, str(turn), items)
    assert [len(recall(store, name)) for name in ("0", "99")] == [2, 101]


@pytest.mark.parametrize("limit", [{"max_bytes": 10_000}, {"max_items": 20}])
def test_the_conversation_that_was_used_longest_ago_goes_first(limit):
    store = Store(10**9, **limit)
    keep(store, "used", "a")
    for turn in range(50):
        keep(store, str(turn), str(turn))
        keep(store, "latest", "b", previous_response_id="used")
    assert len(recall(store, "latest")) == 4
    with pytest.raises(ApiError, match="not found"):
        recall(store, "0")


def test_references_cannot_make_a_request_larger_than_its_limit():
    keep(store := Store(5000), "a", "a")
    with pytest.raises(ApiError, match="max_request_mb"):
        store.recall({"input": [{"id": "msg_a"}] * 6}, OWNER, Keeper.GATEWAY)


def test_an_agents_message_is_user_text(gateway, upstream):
    content = [
        {"type": "input_text", "text": "NEW_TASK"},
        {"type": "encrypted_content", "encrypted_content": "Count the files."},
    ]
    item = {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": content}
    gateway.http.post(PATHS["responses"], json=body_for("responses", input=[item]))
    text = "Message from the agent /root:\n\nNEW_TASK\n\nCount the files."
    assert upstream.requests[0]["messages"] == [{"role": "user", "content": text}]
