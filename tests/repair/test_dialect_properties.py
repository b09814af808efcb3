"""Random calls, in every dialect: they come back whole, and never when quoted or cut."""

import json
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.renderings import RENDERINGS
from tests.support.replies import completion, mended, request

AWKWARD = [
    *(
        '"',
        "'",
        "\\",
        "\\n",
        "`",
        "```",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "<",
        ">",
        "&amp;",
        " ",
        "  ",
    ),
    *("\n", "\t", "007", "null", "true", "é", "東京", "👩‍💻", "rm -r", "word", "Observation: x"),
    *("<tool_call>", "</tool_call> x", "<think>", "</think>", "<function=run>", "<|call|>"),
    *(
        "[TOOL_CALLS]",
        "</parameter> x",
        "</function> x",
        "</arg_value> x",
        "</invoke> x",
        '<|"|> x',
    ),
    *("<tool_response>", "<|tool_call_end|>", "</text> x", '{"name": "run", "arguments": {}}'),
]
# A backspace or form feed before letters is refused, as what is left of a lost backslash.
ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\b\f"), max_size=3)
TEXTS = {
    "any": st.lists(st.sampled_from(AWKWARD) | ANY_TEXT, max_size=6).map("".join),
    "raw": st.lists(st.sampled_from(AWKWARD), max_size=6).map("".join),
    "plain": st.sampled_from(["ls -la", "007", "a.txt", "naïve 東京", "true"]),
}
SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=5)
every_dialect = pytest.mark.parametrize("form", RENDERINGS.values(), ids=RENDERINGS)


def calls_for(form):
    text = TEXTS[form.values]
    optional = {"mode": st.integers(-5, 10**20), "force": st.booleans()}
    arguments = st.fixed_dictionaries({"path": text, "text": text}, optional=optional)
    return st.lists(
        st.tuples(st.just("save"), arguments), min_size=1, max_size=1 + 2 * form.several
    )


def sample(form):
    text = "a b" if form.values == "plain" else "rm -r 'build/x' < \"y\" }"
    return [("save", {"path": "dir/file.txt", "mode": 12345, "text": text})]


@every_dialect
@settings(max_examples=25)
@given(data=st.data())
def test_calls_come_back_under_any_chunking(form, data):
    calls = data.draw(calls_for(form))
    leads = ["", "<think>Plan.</think>\n"] + ["On it.\n"] * (not form.whole_answer)
    lead = data.draw(st.sampled_from(leads))
    seen = mended(lead + form.write(calls), request(model=form.model), sizes=[data.draw(SIZES)])
    if form.values == "raw" and seen.calls != calls:
        # One of its own tags in a raw value may be damage, so the calls from there on stay text.
        assert seen.calls == calls[: len(seen.calls)]
        assert re.search("[<◂]", "".join(map(str, calls[len(seen.calls) :])))
        return
    assert seen.calls == calls
    assert seen.text.strip() == ("On it." if lead.startswith("On") else "")
    assert len(set(seen.ids)) == len(calls)
    assert seen.finish == "tool_calls"


MARKER = re.compile(r'<\|"\|>|[<◂][^<>◂▸"{}!]+(?:"[^"]*"[^<>◂▸"{}]*)*[>▸]|\[[A-Z_]+\]|✿\w+✿|```')
BATCH = [
    ("save", {"path": "db.bak", "mode": 1, "text": "one two"}),
    ("run", {"command": "rm db", "timeout": 5}),
]


def markers_of(form):
    """Its tags and tokens. A form that has none is marked by the text around its values."""
    text = form.write([("save", {"path": "PATH", "text": "TEXT"})])
    return MARKER.findall(text) or re.split("PATH|TEXT", text)


@pytest.mark.parametrize(
    "form",
    [pytest.param(form, id=name) for name, form in RENDERINGS.items() if form.values != "plain"],
)
def test_a_value_may_hold_any_one_of_the_dialects_own_markers(form):
    """With escapes it comes back. A raw value cannot be told from damage, but is never changed."""
    markers = set(markers_of(form))
    assert markers
    for marker in markers:
        for value in (marker, f"a{marker}", f"{marker}b", f"a {marker} b", f"a\n{marker}\nb"):
            calls = [("save", {"path": "p", "mode": 1, "text": value})]
            got = mended(form.write(calls), request(model=form.model), sizes=[(5,)]).calls
            assert got == calls or (form.values == "raw" and not got), value


def damaged(text, start, end):
    """The marker at this place dropped, doubled, misspelled, and cut at every length."""
    marker = text[start:end]
    misspelled = re.sub(r"[^\W\d]", "", marker, count=1)
    for written in ("", marker * 2, misspelled, *(marker[:n] for n in range(1, len(marker)))):
        yield text[:start] + written + text[end:]


def runnable(text, form):
    """The calls that a client would run."""
    calls = mended(text, request(model=form.model), sizes=()).calls
    required = {"save": {"path", "text"}, "run": {"command"}}
    return [call for call in calls if call[0] in required and required[call[0]] <= call[1].keys()]


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(form, id=name)
        for name, form in RENDERINGS.items()
        if MARKER.search(form.write(BATCH[:1]))
    ],
)
def test_damage_to_one_marker_gives_the_right_calls_or_fewer(form):
    batch = BATCH[: 1 + form.several]
    text = form.write(batch)
    for marker in MARKER.finditer(text):
        for each in damaged(text, *marker.span()):
            got = runnable(each, form)
            assert got == batch[: len(got)], each


@pytest.mark.parametrize(
    "form", [pytest.param(form, id=name) for name, form in RENDERINGS.items() if form.several]
)
@pytest.mark.parametrize("lead", ["", "On it.\n"])
def test_no_call_runs_after_an_earlier_one_was_damaged(form, lead):
    together, first, last = form.write(BATCH), form.write(BATCH[:1]), form.write(BATCH[1:])
    for text in (together, f"{first}\nThen:\n{last}"):
        variants = [text.replace("save", "archive"), text.replace("save", "")]
        marks = list(re.finditer(r"[^\w\s]", text[: text.rindex("run")]))
        variants += [
            text[: each.start()] + text[each.end() :] for each in marks[:: 1 + len(marks) // 40]
        ]
        for each in variants:
            names = [name for name, _ in runnable(lead + each, form)]
            assert names != ["run"], each


QUOTINGS = {
    "fence": lambda text: f"Like this:\n\n````\n{text}\n````\n",
    "labelled fence alone": lambda text: f"````xml\n{text}\n````",
    "unclosed tildes": lambda text: f"Like this:\n~~~~~\n{text}",
    "fence in a list": lambda text: "1. Write:\n" + textwrap.indent(f"````\n{text}\n````", "   "),
    "indented": lambda text: "Like this:\n\n" + textwrap.indent(text, "    "),
    "tab": lambda text: textwrap.indent(text, "\t"),
    "blockquote": lambda text: "It said:\n" + textwrap.indent(text, "> "),
    "inline code": lambda text: f"Done. ``{text.replace(chr(10), ' ')}``",
    "JSON string": lambda text: json.dumps({"example": text}),
    "mid-sentence": lambda text: f"The model writes {text.replace(chr(10), ' ')} and then stops.",
    "pre": lambda text: f"<pre>\n{text}\n</pre>",
}


@every_dialect
@pytest.mark.parametrize("quote", QUOTINGS.values(), ids=QUOTINGS)
def test_a_quoted_call_is_text(form, quote):
    text = quote(form.write(sample(form) * (1 + form.several)))
    seen = mended(text, request(model=form.model))
    assert (seen.raw_calls, seen.text) == ([], text)


@every_dialect
@pytest.mark.parametrize("opener", ["<think>", ""])
def test_a_draft_in_reasoning_is_no_call(form, opener):
    text = f"{opener}I could do this.\n{form.write(sample(form))}\nBetter not.</think>Shall I?"
    seen = mended(text, request(model=form.model))
    assert seen.raw_calls == []
    assert seen.text.endswith("Shall I?")


@every_dialect
@pytest.mark.parametrize(
    "disguise",
    [
        str,
        json.dumps,
        lambda text: "\n".join(f"{n:6}\t{each}" for n, each in enumerate(text.split("\n"))),
    ],
    ids=["as it is", "escaped", "numbered"],
)
def test_an_echo_of_a_tool_result_is_no_call(form, disguise):
    markup = form.write(sample(form))
    result = {"role": "tool", "tool_call_id": "a", "content": disguise(f"Recipe.\n{markup}\n")}
    assert mended(markup, request(model=form.model, messages=[result])).raw_calls == []


@every_dialect
def test_no_call_survives_a_cut_at_any_offset(form):
    calls, asked = sample(form), request(model=form.model)
    text = form.write(calls)
    for offset in range(len(text) + 1):
        assert (
            mended(completion(text[:offset], finish="length"), asked, sizes=[(9,)]).raw_calls == []
        )
        if form.closers:
            assert mended(text[:offset], asked, sizes=[(9,)]).calls in ([], calls), text[:offset]


FRAGMENTS = st.sampled_from(
    [
        *AWKWARD,
        *(
            piece
            for form in RENDERINGS.values()
            for piece in form.write(sample(form)).partition("save")
        ),
        *(
            "Fine. ",
            "\n\n",
            "> ",
            "    ",
            "<|im_end|>",
            "save",
            "run",
            "<|channel|>final<|message|>",
        ),
        *(
            "<|channel|>analysis<|message|>",
            "<|end|>",
            "analysisI",
            "assistantfinal",
            " is ",
            "<pre>",
        ),
    ]
)


@settings(max_examples=1500)
@given(st.lists(FRAGMENTS, max_size=10).map("".join), SIZES, st.sampled_from(["stop", "length"]))
def test_any_text_gives_the_same_result_however_it_is_cut(text, sizes, finish):
    seen = mended(completion(text, finish=finish), sizes=[sizes, (1,)])
    assert finish == "stop" or not seen.raw_calls
