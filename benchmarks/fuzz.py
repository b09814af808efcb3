"""Fuzz one part with atheris.

uv run --with atheris python -m benchmarks.fuzz TARGET -max_total_time=600

TARGET is scanner, json, chat, responses or messages.
"""

import json
import sys

import atheris

with atheris.instrument_imports(include=["toolmend"]):
    from toolmend.apis.chat.client import ChatExchange
    from toolmend.apis.messages.reply import MessagesExchange
    from toolmend.apis.responses.reply import ResponsesExchange
    from toolmend.repair import literals, spans
    from toolmend.settings.config import DEFAULT_CONFIG, Provider
    from toolmend.settings.profiles import profile_for
    from toolmend.turn.turn import Turn
    from toolmend.wire import ApiError, dumps, loads

from tests.support.gateway import body_for
from tests.support.renderings import RENDERINGS
from tests.support.replies import HERMES, completion, mended, request

CALL = [("save", {"path": "a", "mode": 1, "text": "b c"})]
FRAGMENTS = [part for form in RENDERINGS.values() for part in form.write(CALL).partition("save")]
FRAGMENTS += [
    "<think>",
    "</think>",
    "```",
    "\n",
    "`",
    '"',
    ". ",
    "<|end|>",
    "<|channel|>final<|message|>",
]
KEYS = """role content type text name id call_id tool_call_id tool_use_id tool_calls function
arguments input output tools tool_choice source data url image_url summary format schema parameters
input_schema properties required anyOf $ref namespace system stop reasoning_effort response_format
mode thinking encrypted_content items allowed_tools json_schema stream enum"""
WORDS = """user assistant tool system developer text image document function custom namespace
message function_call function_call_output custom_tool_call reasoning tool_search_output tool_use
tool_result additional_tools json_schema allowed_tools required object array # run {}"""
KEYS, WORDS = KEYS.split(), WORDS.split()
MODELS = ["m", "kimi-k2.6", "gemini-3", "devstral", "claude", "deepseek-v4", "mimo-v2-flash"]
HOSTS = [Provider(preset=each) for each in (None, "groq", "mistral", "openai", "llamacpp")]


def scanner(data):
    """Any text gives the same result however it is cut, and raises nothing."""
    source, text = atheris.FuzzedDataProvider(data), ""
    size = source.ConsumeIntInRange(1, 30)
    while source.remaining_bytes() and len(text) < 1500:
        fragment = source.PickValueInList(FRAGMENTS)
        choices = (
            fragment,
            fragment,
            fragment[: source.ConsumeIntInRange(0, 60)],
            source.ConsumeUnicode(3),
        )
        text += source.PickValueInList(list(choices))
    result = mended(text, sizes=[(size,)])
    assert all(isinstance(json.loads(arguments), dict) for _, arguments in result.raw_calls)


def json_text(data):
    """The readers agree with `json` on valid text, and make only valid text of the rest."""
    text = data.decode(errors="replace")
    if (literal := literals.as_literal(text)) is not None:
        value = loads(literal)
        if isinstance(value, dict):
            assert loads(spans.join_members(spans.members(literal))) == value
        try:
            original = loads(text)
        except ValueError:
            original = value
        assert original == value
    assert all(isinstance(loads(each), dict) for each in spans.leading_objects(text)[0])
    mended(completion(calls=[("save", text)]), request(model="hy3"), sizes=())


def any_value(source, depth=0):
    kind = source.ConsumeIntInRange(0, 6 if depth < 5 else 2)
    if kind < 3:
        return source.PickValueInList(
            [WORDS, WORDS, [None, True, 0, -1.5, "", "\ud83d", [], {}]][kind]
        )
    values = [any_value(source, depth + 1) for _ in range(source.ConsumeIntInRange(1, 4))]
    return values if kind == 3 else {source.PickValueInList(KEYS): each for each in values}


def decoder(api, exchange_type):
    """A request is translated and answered, or refused with an ApiError."""

    def fuzz(data):
        source = atheris.FuzzedDataProvider(data)
        body = json.loads(json.dumps(body_for(api)))
        profile = profile_for(
            source.PickValueInList(MODELS), DEFAULT_CONFIG, source.PickValueInList(HOSTS)
        )
        places = [body, body.get("messages") or body["input"], body["tools"]]
        while source.remaining_bytes() and len(places) < 200:
            place, value = source.PickValueInList(places), json.loads(json.dumps(any_value(source)))
            if isinstance(place, list):
                place.append(
                    value := {"role": source.PickValueInList(WORDS[:5])}
                    if source.ConsumeBool()
                    else value
                )
            else:
                place[source.PickValueInList(KEYS)] = value
            inner = [value, *(place.values() if isinstance(place, dict) else place)]
            places += [each for each in inner if isinstance(each, dict | list)]
        try:
            exchange = exchange_type(body, {}, 0)
            turn = Turn(exchange.request, DEFAULT_CONFIG, profile, exchange.hints)
        except ApiError:
            return
        turn.refused(
            ApiError(400, "does not support tools" if len(data) % 4 == 0 else "json_schema")
        )
        dumps(turn.body)
        turn.receive(dumps(completion(HERMES)))
        turn.end()
        assert not [each for each in turn.repairs if each.kind == "fault"]
        exchange.events(turn.last_chunks()) if turn.streams else exchange.whole(turn.completion())

    return fuzz


TARGETS = {
    "scanner": scanner,
    "json": json_text,
    "chat": decoder("chat", ChatExchange),
    "responses": decoder("responses", ResponsesExchange),
    "messages": decoder("messages", MessagesExchange),
}

if __name__ == "__main__":
    target = TARGETS[sys.argv.pop(1)]
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()
