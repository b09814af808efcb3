"""Assembly, splitting, syntax, names and endings, for calls that arrive in `tool_calls`."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolmend
from tests.support.replies import (
    LS,
    STRING,
    chunk,
    completion,
    mended,
    request,
    schema,
    streamed,
    tool,
)

ARGS, PWD = '{"command": "ls"}', '{"command":  "pwd"}'
HY3 = request(model="tencent/Hy3-preview")


def piece(arguments=None, name=None, **fields):
    return chunk({"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]})


def assembled(*pieces, asked=None):
    return streamed([*pieces, chunk({}, "stop")], asked)


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("", "r", index=0, id="a"), piece(None, "un", index=0), piece(ARGS, index=0)],
        [piece(ARGS[:5], "run", index=0, id="a"), piece(ARGS[5:], index=0, id="b")],
        [piece(ARGS[:5], "run", id="a"), piece(ARGS[5:], "run", id="")],
        [piece(ARGS, index=3, id="a"), piece(None, "run", index=3)],
        [piece(ARGS[:n], "run", index=0) for n in (3, 9, 99)],
        [piece(each, "run", index=0) for each in (ARGS[:3], ARGS[3:9], ARGS)],
        [piece("{}", "run", index=0), piece(ARGS, index=0)],
        [piece(each, "run", index=0) for each in ("{}", ARGS[:14], ARGS)],
        [piece(ARGS, "run", index=0), piece('{"command":"ls"}', "run", index=0)],
        [piece(ARGS * 2, "runrun", index=0)],
        [piece({"command": "ls"}, "run", index=0)],
    ],
)
def test_pieces_of_one_call(pieces):
    result = assembled(*pieces)
    assert (result.calls, result.finish) == ([LS], "tool_calls")


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(ARGS, "run", index=0, id="a"), piece(PWD, "run", index=0, id="b")],
        [piece(ARGS, "run", index=0, id="a"), piece(PWD, "run", index=1, id="a")],
        [
            piece("", "run", id="a"),
            piece("", "run", id="b"),
            piece(ARGS, id="a"),
            piece(PWD, id="b"),
        ],
        [
            chunk(
                {"tool_calls": [{"function": {"name": "run", "arguments": a}} for a in (ARGS, PWD)]}
            )
        ],
    ],
)
def test_pieces_of_two_calls(pieces):
    result = assembled(*pieces)
    assert result.raw_calls == [("run", ARGS), ("run", PWD)]
    assert len(set(result.ids)) == 2


def test_a_custom_call_passes_whole_unless_the_reply_was_cut():
    parts = [
        {"id": "a", "custom": {"name": "sql", "input": "DELETE FROM t "}},
        {"custom": {"input": "WHERE 0"}},
    ]
    for finish, inputs in (("stop", ["DELETE FROM t WHERE 0"]), ("length", [])):
        mender = toolmend.Mender(request())
        for part in parts:
            mender.feed(chunk({"tool_calls": [{"index": 0, **part}]}))
        mender.feed(chunk({}, finish))
        deltas = [each["choices"][0]["delta"] for each in mender.finish()]
        assert [each["tool_calls"][0]["custom"]["input"] for each in deltas if each] == inputs


def test_a_name_that_changes_voids_the_call():
    assert (
        assembled(piece("{}", "jobs", index=0), piece(ARGS, "run", index=0), asked=HY3).raw_calls
        == []
    )


def test_an_id_of_the_history_is_replaced_the_same_way_each_time():
    reply = completion(calls=[("run", ARGS)])
    asked = request(messages=[reply["choices"][0]["message"]])
    assert mended(reply).ids == ["call_0"]
    assert mended(reply, asked).ids == mended(reply, asked).ids != ["call_0"]


def test_split_keeps_the_exact_text_and_needs_a_profile():
    reply = completion(calls=[("run", f"{ARGS}\n{PWD}")])
    for asked, config in ((HY3, None), (request(), {"models": {"M*": {"split_calls": True}}})):
        result = mended(reply, asked, config)
        assert result.raw_calls == [("run", ARGS), ("run", PWD)]
        assert result.ids[0] == "call_0" != result.ids[1]
    assert mended(reply).raw_calls == [("run", f"{ARGS}\n{PWD}")]


@pytest.mark.parametrize(
    "text",
    [
        ARGS + PWD + " and",
        ARGS + PWD[:-3],
        ARGS + '{"timeout": 5}',
        ARGS + "[1]",
        ARGS + '{"command": []}',
    ],
)
def test_what_is_not_split(text):
    assert mended(completion(calls=[("run", text)]), HY3).raw_calls == [("run", text)]


def test_true_and_one_are_not_the_same_call():
    asked = request([tool("set", schema(value={}))], "hy3")
    assert len(mended(completion(calls=[("set", '{"value":1}{"value":true}')]), asked).calls) == 2


def glued(count, size=1):
    return "".join(json.dumps({"command": f"{n}".ljust(size)}) for n in range(count))


def test_one_budget_covers_every_call_and_choice():
    assert len(mended(completion(calls=[("run", glued(64)), ("jobs", "{}")]), HY3).calls) == 65
    over = completion(calls=[("run", glued(40)), ("run", glued(25)), ("jobs", "{}")])
    assert mended(over, HY3).calls == [("jobs", {})]
    assert mended(completion(calls=[("run", glued(2, 600_000))]), HY3, sizes=()).calls == []
    two = completion(calls=[("run", glued(40))])
    two["choices"].append({**two["choices"][0], "index": 1})
    choices = toolmend.mend(two, HY3).completion["choices"]
    assert [len(each["message"]["tool_calls"]) for each in choices] == [1, 1]


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (json.dumps(ARGS), "ls"),
        (f"```json\n{ARGS}\n```", "ls"),
        (f"{ARGS}}}<|tool_call_end|>", "ls"),
        ("{'command': 'it\\'s', 'timeout': None,}", "it's"),
        ('{"command": "a\n\tb"}', "a\n\tb"),
        (r'{"command": "grep \d+\n \u00e9 \ud83d\ude00"}', "grep \\d+\n é 😀"),
        (r'{"command": "C:\new\dir"}', r"C:\new\dir"),
        (r'{"command": "print(\'a\')"}', "print('a')"),
        (r"""{"command": "echo 'it'\''s'"}""", r"echo 'it'\''s'"),
    ],
)
def test_syntax(text, command):
    assert mended(completion(calls=[("run", text)])).calls == [("run", {"command": command})]


@pytest.mark.parametrize("text", ["", " ", "null"])
def test_blank_arguments_are_an_empty_object(text):
    assert mended(completion(calls=[("jobs", text)])).raw_calls == [("jobs", "{}")]


@pytest.mark.parametrize(
    "text",
    [
        '{"command": "rm -r bu',
        '{"command": "ls"',
        '{"command": "say "hi""}',
        '{"command": "ls"}, "timeout": 1}',
        '{"command": "ls", "command": "rm",}',
        '{"command": NaN}',
        "ls",
        '{"command": ' + "[" * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_broken_text_goes_on_as_it_came(text):
    assert mended(completion(calls=[("run", text)]), sizes=[(999,)]).raw_calls == [("run", text)]


@pytest.mark.parametrize(
    ("written", "offered", "meant"),
    [
        ("ReadFile", ["read_file"], "read_file"),
        (" read-file\n", ["read_file"], "read_file"),
        ("functions.read:3", ["read"], "read"),
        ("read<|channel|>commentary", ["read"], "read"),
        ('read" parameter="x" string="true', ["read"], "read"),
        ("get_goal", ["goals__get_goal"], "goals__get_goal"),
        ("goals.get_goal", ["goals__get_goal"], "goals__get_goal"),
        ("shell", ["Bash", "Read"], "Bash"),
        ("shell", ["Bash", "exec_command"], None),
        ("drop", ["mcp__a__drop", "mcp__b__drop"], None),
        ("mcp__a__drop", ["mcp__b__drop"], None),
        ("unlock", ["lock"], None),
        ("tool_1", ["tool"], None),
        ("read<arg_key>y</arg_key>", ["read"], None),
    ],
)
def test_names(written, offered, meant):
    asked = request([tool(name, schema(x=STRING)) for name in offered])
    reply = completion(calls=[(written, '{"x":"a"}')])
    assert mended(reply, asked).raw_calls == [(meant or written, '{"x":"a"}')]


@pytest.mark.parametrize(
    ("finish", "calls", "told"),
    [
        ("length", [LS], "length"),
        ("MAX_TOKENS", [LS], "length"),
        ("content_filter", [], "content_filter"),
        ("SAFETY", [], "content_filter"),
        ("something_new", [LS], "tool_calls"),
        ("end_turn", [LS, LS, ("jobs", {})], "tool_calls"),
    ],
)
def test_endings(finish, calls, told):
    reply = completion(calls=[("run", ARGS), ("run", '{"cmd": "ls"}'), ("jobs", "")], finish=finish)
    result = mended(reply)
    assert (result.calls, len(result.raw_calls), result.finish) == (calls, len(calls), told)


def test_a_reply_that_ends_inside_a_call_gets_no_repair():
    cut = ("run", '{"command": "rm')
    assert mended(completion(calls=[("run", PWD), cut])).raw_calls == [("run", PWD), cut]
    assert mended(completion(calls=[("run", PWD), ("Run", ARGS), cut])).raw_calls == [("run", PWD)]
    assert mended(completion(calls=[("Run", ARGS), ("run", PWD), cut])).raw_calls == []


def test_without_a_finish_reason_repair_needs_to_hear_that_the_stream_is_done():
    events = [piece('{"cmd": "ls"}', "run", index=0)]
    assert streamed(events).raw_calls == []
    assert streamed(events, done=True).calls == [LS]


@pytest.mark.parametrize("finish", ["stop", None])
def test_usage_beside_text_is_sent_once(finish):
    mender = toolmend.Mender(request())
    out = mender.feed(chunk({"content": "Hi"}, finish, usage={"total_tokens": 3}))
    out += mender.finish(done=True)
    assert [each["usage"] for each in out if each.get("usage")] == [{"total_tokens": 3}]


def test_an_error_releases_no_call():
    assert (
        streamed(
            [piece(ARGS, "run", index=0), {"error": {"message": "x"}, "choices": []}]
        ).raw_calls
        == []
    )


PROSE = st.text(st.characters(exclude_characters="<◂◁["), max_size=80)
LAYOUTS = st.sampled_from([{}, {"indent": 2}, {"ensure_ascii": False, "separators": (" ,", " :")}])


@given(
    PROSE,
    st.lists(st.tuples(st.text(), LAYOUTS), max_size=3),
    st.lists(st.integers(1, 9), min_size=1),
)
def test_prose_and_valid_calls_come_through_unchanged(prose, commands, sizes):
    calls = [("run", json.dumps({"command": command}, **layout)) for command, layout in commands]
    reply, asked = completion(prose, calls, vendor={"a": 1}), request()
    before = copy.deepcopy((reply, asked))
    result = toolmend.mend(reply, asked)
    assert (result.completion, result.repairs, result.refusals) == (reply, [], [])
    assert (reply, asked) == before
    assert mended(reply, sizes=[sizes]).raw_calls == calls
