"""Fuzz targets for what a model writes. Each takes a source of choices."""

import json

from tests.support.renderings import RENDERINGS
from tests.support.replies import completion, mended, request
from toolmend.jsontext import literals, spans
from toolmend.wire import loads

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


def any_text(source, length):
    text = ""
    while source.remaining_bytes() and len(text) < length:
        fragment = source.PickValueInList(FRAGMENTS)
        stump = fragment[: source.ConsumeIntInRange(0, 60)]
        text += source.PickValueInList([fragment, fragment, stump, source.ConsumeUnicode(3)])
    return text


def scanner(source):
    """Any text gives the same result however it is cut, and raises nothing."""
    size = source.ConsumeIntInRange(1, 30)
    result = mended(any_text(source, 1500), sizes=[(size,)])
    assert all(isinstance(json.loads(arguments), dict) for _, arguments in result.raw_calls)


def repeated(source):
    """A short text many times over, as prose or as arguments, shows work that is not linear."""
    as_arguments, length = source.ConsumeBool(), source.ConsumeIntInRange(1, 80)
    unit = any_text(source, length) or " "
    text = any_text(source, 60) + unit * (20_000 // len(unit))
    mended(completion(calls=[("save", text)]) if as_arguments else text, sizes=())


def json_text(source):
    """The readers agree with `json` on valid text, and make only valid text of the rest."""
    text = source.ConsumeBytes(source.remaining_bytes()).decode(errors="replace")
    if (literal := literals.as_literal(text)) is not None:
        value = loads(literal)
        if isinstance(value, dict):
            assert loads(spans.join_members(spans.members(literal))) == value
        try:
            original = loads(text)
        except ValueError:
            original = value
        assert original == value
    assert all(isinstance(loads(each), dict) for each in spans.leading_objects(text, 64)[0])
    mended(completion(calls=[("save", text)]), request(model="hy3"), sizes=())


TARGETS = {"scanner": scanner, "repeated": repeated, "json": json_text}
