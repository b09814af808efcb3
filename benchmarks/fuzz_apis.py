"""Fuzz targets for what clients and servers send. Each takes a source of choices."""

import json
from functools import partial

from benchmarks.harness.cases import deltas, whole
from benchmarks.harness.clients import request_body
from benchmarks.harness.mocks import MOCKS
from benchmarks.harness.mocks.mock import encoded
from benchmarks.harness.readers import read
from tests.support.replies import HERMES, TOOLS
from toolmend.apis.body import BodyReader
from toolmend.apis.bridge import Bridge, Post
from toolmend.apis.table import APIS
from toolmend.offer import Offer
from toolmend.settings.config import DEFAULT_CONFIG, Provider
from toolmend.settings.profiles import profile_for
from toolmend.turn.turn import Turn
from toolmend.wire import ApiError, dumps

KEYS = """role content type text name id call_id tool_call_id tool_use_id tool_calls function
arguments input output tools tool_choice source data url image_url summary format schema parameters
input_schema properties required anyOf $ref namespace system stop reasoning_effort response_format
mode thinking encrypted_content items allowed_tools json_schema stream enum options think images
tool_name keep_alive index delta item part usage error status done finish_reason signature"""
WORDS = """user assistant tool system developer text image document function custom namespace
message function_call function_call_output custom_tool_call reasoning tool_search_output tool_use
tool_result additional_tools json_schema allowed_tools required object array # run {} length
error thinking incomplete"""
KEYS, WORDS = KEYS.split(), WORDS.split()
MODELS = ["m", "kimi-k2.6", "gemini-3", "devstral", "claude", "deepseek-v4", "mimo-v2-flash"]
HOSTS = [Provider(preset=each) for each in (None, "groq", "mistral", "openai", "llamacpp")]
CODECS = [name for name, api in APIS.items() if api.codec]
CALLS = [{"id": "call_1", "name": "run", "arguments": '{"command": "pwd"}'}]
REPLIES = [
    whole({"upstream": {"reasoning_content": "Let me see.", **said}})
    for said in (
        {"content": f"On it.\n{HERMES}", "finish_reason": "stop"},
        {"content": "On it.", "tool_calls": CALLS, "finish_reason": "tool_calls"},
    )
]
FRAMING = [
    b"data: ",
    b"data:",
    b"event: e",
    b"error: ",
    b": ping",
    b"[DONE]",
    b"\n",
    b"\n\n",
    b"\r",
    b"\r\n",
]
FRAMING += [b'{"a":1}', b'{"a":', b'"\xc3\xa9"}', b'"\xff"}', b"{", b"}", b" ", b"\xef\xbb\xbf"]


def any_value(source, depth=0):
    kind = source.ConsumeIntInRange(0, 6 if depth < 5 else 2)
    if kind < 3:
        return source.PickValueInList(
            [WORDS, WORDS, [None, True, 0, 7, -1.5, "", "\ud83d", [], {}]][kind]
        )
    values = [any_value(source, depth + 1) for _ in range(source.ConsumeIntInRange(1, 4))]
    return values if kind == 3 else {source.PickValueInList(KEYS): each for each in values}


def damage(source, root):
    """Replace, remove or add one value, anywhere."""
    places = [root]
    for place in places:
        inner = place.values() if isinstance(place, dict) else place
        places += [each for each in inner if isinstance(each, dict | list)]
    place, value = source.PickValueInList(places), json.loads(json.dumps(any_value(source)))
    keys = list(place) if isinstance(place, dict) else list(range(len(place)))
    action = source.PickValueInList(["add", "add", "replace", "remove"]) if keys else "add"
    if action == "remove":
        del place[source.PickValueInList(keys)]
    elif action == "replace":
        place[source.PickValueInList(keys)] = value
    elif isinstance(place, dict):
        place[source.PickValueInList(KEYS)] = value
    else:
        place.append({"role": source.PickValueInList(WORDS[:5])} if source.ConsumeBool() else value)


def cut(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def plain_request(api, stream, model="m"):
    body = request_body(api, {"model": model, "tools": TOOLS}, "Go.", stream)
    return json.loads(json.dumps(body))


def bridged(exchange, upstream_api, reads, host=HOSTS[0], refusal=None):
    """The ending of a turn in which each try gets these reads, and all that the client is sent."""
    profile = profile_for(exchange.request["model"], DEFAULT_CONFIG, host)
    turn = Turn(Offer(exchange.request, exchange.hints), DEFAULT_CONFIG, profile)
    bridge, out = Bridge(exchange, turn, lambda _: APIS[upstream_api].codec()), b""
    while isinstance(event := bridge.next_event(), Post):
        dumps(event.body)
        for data in () if refusal else reads:
            out += bridge.receive(data) if bridge.needs_data else b""
        out += bridge.end(refusal) if bridge.needs_data else b""
        refusal = None
    assert not [each for each in turn.report().repairs if each.kind == "fault"]
    return event, out + event.data


def body_reader(source):
    """A body gives the same events however it is cut."""
    lines, size, data = source.ConsumeBool(), source.ConsumeIntInRange(1, 9), b""
    while source.remaining_bytes():
        data += (
            source.PickValueInList(FRAMING)
            if source.ConsumeIntInRange(0, 9)
            else source.ConsumeBytes(1)
        )

    def outcome(reads):
        reader = BodyReader(lines=lines)
        events = [event for each in reads for event in reader.feed(each)] + reader.close()
        try:
            events = events if reader.streamed else reader.whole()
        except ApiError:
            events = None
        return repr(events), reader.done, bool(reader.error)

    assert outcome([data]) == outcome(cut(data, size)), data


def client(api, source):
    """A request is translated and answered, or refused with an ApiError."""
    upstream_api, host = source.PickValueInList(CODECS), source.PickValueInList(HOSTS)
    model, body = source.PickValueInList(MODELS), plain_request(api, source.ConsumeBool())
    refused = source.PickValueInList([None, "does not support tools", "json_schema"])
    for _ in range(source.ConsumeIntInRange(1, 12)):
        damage(source, body)
    body["model"] = model  # The gateway has checked this much before it translates.
    mock, reply = MOCKS[upstream_api], REPLIES[0]
    try:
        exchange = APIS[api].exchange(body, {}, 0)
        streams = exchange.request.get("stream")
        reads = (
            mock.stream("m", list(deltas(reply))) if streams else [encoded(mock.whole("m", reply))]
        )
        bridged(exchange, upstream_api, reads, host, refused and ApiError(400, refused))
    except ApiError as error:
        assert 400 <= error.status < 500, error


def upstream(upstream_api, source):
    """A damaged reply ends as a reply or an error, and as the same one however it is cut."""
    api, stream = source.PickValueInList(list(APIS)), source.ConsumeBool()
    mock, reply = MOCKS[upstream_api], source.PickValueInList(REPLIES)
    events = (
        mock.stream("m", list(deltas(reply, 6))) if stream else [encoded(mock.whole("m", reply))]
    )
    for _ in range(source.ConsumeIntInRange(1, 4)):
        at = source.ConsumeIntInRange(0, len(events) - 1)
        event, action = events[at], source.ConsumeIntInRange(0, 5)
        start, end = event.find(b"{"), event.rfind(b"}") + 1
        if action == 0 and stream:
            del events[at]
        elif action == 1 and stream:
            events.insert(source.ConsumeIntInRange(0, len(events)), event)
        elif start >= 0:
            damage(source, value := json.loads(event[start:end]))
            events[at] = event[:start] + encoded(value) + event[end:]

    def outcome(reads):
        exchange = APIS[api].exchange(plain_request(api, stream), {}, 0)
        finish, sent = bridged(exchange, upstream_api, reads)
        if finish.refusal or (got := read(api, stream, sent.decode())).error:
            return "an error"
        return got.text, [(call.name, call.arguments) for call in got.calls], got.finish

    data = b"".join(events)
    outcomes = [outcome(reads) for reads in ([data], events, cut(data, 97))]
    assert outcomes[0] == outcomes[1] == outcomes[2], (api, outcomes, data)


TARGETS = {
    "body": body_reader,
    **{f"{name}-client": partial(client, name) for name in APIS},
    **{f"{name}-upstream": partial(upstream, name) for name in CODECS},
}
