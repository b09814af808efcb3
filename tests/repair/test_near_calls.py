"""Replies at the edge of being a call: each runs, stays prose, or has the model asked."""

import pytest

from tests.repair.test_verdicts import MISTRAL, QWEN, calls_of, settled
from tests.support.replies import LS, completion
from toolmend.repair.verdict import Verdict

KIMI = '<|tool_call_begin|>functions.run:N<|tool_call_argument_begin|>{"command": "ls"}'


@pytest.mark.parametrize(
    "reply",
    [
        '`[run(command="ls")]`',
        f"An example was:\n```\n{MISTRAL.replace('run', 'save')}\n```\nListing now.\n{MISTRAL}",
        "".join(KIMI.replace("N", str(n)) + "<|tool_call_end|>" for n in range(10)),
        completion(calls=[("run", 'command="ls"')]),
    ],
)
def test_one_reading_gives_one_call(reply):
    assert calls_of(settled(reply).calls) == [LS]


def test_a_lone_backtick_quotes_nothing():
    outcome = settled("One ` is unpaired. Looking." + QWEN.replace("ls", "grep '`' a"))
    assert calls_of(outcome.calls) == [("run", {"command": "grep '`' a"})]


@pytest.mark.parametrize(
    "text", ["<function_calls>\n</function_calls>", '<run command="ls"/>', "run(ls, -l)"]
)
def test_an_answer_that_is_only_shaped_like_a_call_is_in_doubt(text):
    outcome = settled(text)
    assert (outcome.verdict, outcome.calls, outcome.text) == (Verdict.IN_DOUBT, [], text)


@pytest.mark.parametrize(
    "text", ["Python prints\n<function run at 0x10ab>", "run() starts it.", '<img src="a"/>']
)
def test_ordinary_text_is_not_in_doubt(text):
    outcome = settled(text)
    assert outcome.verdict is not Verdict.IN_DOUBT
    assert (outcome.calls, outcome.text) == ([], text)
