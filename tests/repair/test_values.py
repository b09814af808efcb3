"""A repaired call has one reading and nothing left over, on every route. Others have a problem."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolmend
from tests.support.replies import BOOLEAN, INTEGER, STRING, completion, request, schema, tool

STRINGS = {"type": "array", "items": STRING}
EDIT = schema(["old", "new"], old=STRING, new=STRING)
BASH = schema(["command"], False, command=STRING, timeout=INTEGER, workdir=STRING)
TOOLS = {
    "bash": BASH,
    "write": schema(["filePath", "content"], False, filePath=STRING, content=STRING),
    "grep": schema(["pattern"], False, pattern=STRING),
    "note": schema(["text"], text=STRING, to=STRING, all=BOOLEAN),
}
# Cline's tools.
FILE = schema(["path"], path=STRING, start_line=INTEGER)
CLINE = {
    "run_commands": schema(["commands"], commands=STRINGS),
    "read_files": schema(["files"], files={"type": "array", "items": FILE}),
}


def result_of(reply, tools, **fields):
    asked = request([tool(*each) for each in tools.items()], "hy3", **fields)
    result = toolmend.mend(reply, asked)
    assert not [each for each in result.refusals if each.kind == "fault"]
    message = result.completion["choices"][0]["message"]
    calls = [tuple(each["function"].values()) for each in message.get("tool_calls", ())]
    return calls, " ".join(each.detail for each in result.refusals)


def structured(name, written, tools=TOOLS, **fields):
    """The calls that go out, or why the one that was written goes out as it came."""
    text = written if isinstance(written, str) else json.dumps(written)
    calls, refusal = result_of(completion(calls=[(name, text)]), tools, **fields)
    if refusal:
        assert calls == [(name, text)]
    return refusal or [(each, json.loads(arguments)) for each, arguments in calls]


def from_text(text, tools=TOOLS):
    calls, refusal = result_of(completion(text), tools)
    return [] if refusal and not calls else refusal or [(n, json.loads(a)) for n, a in calls]


def hermes(name, arguments):
    return f'<tool_call>{{"name": "{name}", "arguments": {arguments}}}</tool_call>'


LITERAL, DOUBT = object(), object()


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        (r"rmdir /s /q C:\Users\bob\temp", LITERAL),
        (r"cd C:\Users\bob\repo && type src\tests\run.py", LITERAL),
        (r"C:\Program Files\nodejs\node.exe", LITERAL),
        (r"\bfetch\(\w+\)", LITERAL),
        (r"\frac{a}{\beta} + \gamma", LITERAL),
        (r"/https?:\/\/\w+/", LITERAL),
        (r"import re\nID = re.compile(r'\d+')\n", "import re\nID = re.compile(r'\\d+')\n"),
        (r"# It isn't set\r\nx = '\d'\r\n", "# It isn't set\r\nx = '\\d'\r\n"),
        (r"\\d+\.\\d+ \u00e9", r"\d+\.\d+ é"),
        (r"dir C:\Users\bob\new", DOUBT),
        (r"C:\Tools\setup.exe\necho done", DOUBT),
        (r"type src\new\main.c", DOUBT),
        (r"rm .\node_modules\.cache", DOUBT),
        (r"git add docs\notes.md lib\x.py", DOUBT),
        (r"type docs\notes.md | findstr \d", DOUBT),
        (r"dir C:\Data\n8n x", DOUBT),
        (r"\alpha \\ \gamma", DOUBT),
        (r"\alpha \nsim x", DOUBT),
        (r"import os\nos.sep = '\d'", "import os\nos.sep = '\\d'"),
        (r"src\test\Main.java", DOUBT),
        (r"\\nas\share\docs", DOUBT),
        (r"$\alpha \neq \gamma$", DOUBT),
        (r"$a \times \pi$", DOUBT),
        (r"foo\s*\nbar", DOUBT),
        (r"sed 's/\(a\)/\n/' f", DOUBT),
        (r"x = '\d'\nprint('a\n')", DOUBT),
        ("x = 1\nprint('a\\n')", DOUBT),
    ],
)
def test_backslashes(body, meant):
    arguments = f'{{"text": "{body}"}}'
    if meant is DOUBT:
        assert "backslashes in `text`" in structured("note", arguments)
        assert from_text(hermes("note", arguments)) == []
    else:
        calls = [("note", {"text": body if meant is LITERAL else meant})]
        assert structured("note", arguments) == from_text(hermes("note", arguments)) == calls


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        (r"sed -E 's/(a)(b)/\2\1/' f", LITERAL),
        (r"src\app\views", LITERAL),
        (r"C:\Users\2024\x64", LITERAL),
        (r"a\tb\x41\033[0m", "a\tbA\x1b[0m"),
        (r"logs\2024\01.txt", DOUBT),
        (r"tr '\0' x", DOUBT),
        (r"\N{BULLET}", DOUBT),
        (r"C:\temp\new", DOUBT),
        (r"grep \bword\b", DOUBT),
    ],
)
def test_backslashes_in_python(body, meant):
    calls = [] if meant is DOUBT else [("note", {"text": body if meant is LITERAL else meant})]
    assert from_text(f'[note(text="{body}")]') == calls


def test_one_unescaped_path_casts_doubt_on_the_next():
    assert "`to`" in structured("note", r'{"text": "docs\img.png", "to": "out\new.png"}')


FOLDERS = st.sampled_from(["Users", "bob", "temp", "new", "repo", "app", "2024", "x64", "fonts"])


@settings(derandomize=True, max_examples=150)
@given(st.sampled_from(["", "del "]), st.lists(FOLDERS, max_size=3), st.lists(FOLDERS, max_size=3))
def test_an_unescaped_windows_path_is_whole_or_refused(verb, before, after):
    value = verb + "\\".join(["C:", *before, "Work", *after])
    for text in (hermes("note", f'{{"text": "{value}"}}'), f"[note(text='{value}')]"):
        assert from_text(text) in ([], [("note", {"text": value})])


def test_a_scalar_becomes_text_only_as_it_was_written():
    assert structured("note", '{"text": true}') == [("note", {"text": "true"})]
    assert from_text(hermes("note", '{"text": false}')) == [("note", {"text": "false"})]
    for text in ("[note(text=True)]", "[note(text=1_000)]", hermes("note", "{'text': False}")):
        assert not isinstance(found := from_text(text), list) or not found
    assert from_text("[bash(command='ls', timeout=50_000)]")[0][1]["timeout"] == 50000


@pytest.mark.parametrize(
    ("name", "written", "named"),
    [
        ("write_file", {"path": "a", "content": "b", "mode": "append"}, "`mode`"),
        ("write_file", {"filePath": "a", "content": "b", "dryRun": True}, "`dryRun`"),
        ("write", {"directory": "src", "filename": "a", "content": "b"}, "`directory`"),
        ("execute_bash", {"command": "npm ci", "timeout": 300}, "`timeout`"),
        ("bash", {"cmd": "npm ci", "timeout": "300"}, "`timeout`"),
        ("shell", {"command": '["bash", "-lc", "ls"]'}, "`command`"),
        ("grep", {"query": "TODO", "regex": True}, "`pattern` is required"),
        ("mcp__sandbox__bash", {"command": "ls"}, "offered tool"),
        ("functions.mcp__sandbox.bash", {"command": "ls"}, "offered tool"),
    ],
)
def test_nothing_is_left_over(name, written, named):
    assert named in structured(name, written)
    from_markup = from_text(hermes(name, json.dumps(written)))
    assert from_markup in ([], structured(name, written))


def test_what_has_nothing_left_over_still_runs():
    written = {"command": "[ -f a ] && ls", "dir_path": "web"}
    meant = {"command": "[ -f a ] && ls", "workdir": "web"}
    assert structured("run_shell_command", written) == [("bash", meant)]
    assert structured("Bash", {"command": "ls", "timeout": 5})[0][0] == "bash"
    assert len(structured("bash", '{"command": "a", "timeout": 5}{"command": "b"}')) == 2


@pytest.mark.parametrize(
    "text",
    [
        '{"pattern": "*.py"}{"pattern": "TODO", "include": "*.py"}',
        '{"pattern": "a"}{"pattern": "a"}{"pattern": "b"}',
    ],
)
def test_a_split_has_no_stray_key_and_no_repeat(text):
    assert "in a row" in structured("grep", text)


@pytest.mark.parametrize("order", [1, -1])
def test_no_object_of_a_split_is_part_of_another(order):
    tools = {"t": schema(path=STRING, options=schema(deep=BOOLEAN, dry=BOOLEAN))}
    objects = [{"path": "a", "options": {"deep": True} | more} for more in ({}, {"dry": True})]
    assert "draft" in structured("t", "".join(map(json.dumps, objects[::order])), tools)


@pytest.mark.parametrize("default", ["", [], {}])
def test_an_empty_default_is_not_filled_in(default):
    assert "`x` is required" in structured("t", {}, {"t": schema(["x"], x={"default": default})})


@pytest.mark.parametrize("extra", [True, {}])
@pytest.mark.parametrize("written", [{"text": "a"}, {"input": {"content": "a"}}])
def test_a_schema_that_allows_more_keys_keeps_them(extra, written):
    tools = {"t": {"properties": {"content": STRING}, "additionalProperties": extra}}
    assert structured("t", written, tools) == [("t", written)]


PAIR = {"old": "a", "new": "b"}
EDITS = {"type": "array", "items": EDIT}
ROWS = {"type": "array", "items": STRINGS}
QUESTIONS = {"type": "array", "items": schema(["prompt"], prompt=STRING, choices=STRINGS)}


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        (STRINGS, {"xs": {"item": "a b"}}, {"xs": ["a b"]}),
        (STRINGS, {"xs": {"item": ["a", "b"]}}, {"xs": ["a", "b"]}),
        (STRINGS, {"xs": {"x": ["a", "b"]}}, {"xs": ["a", "b"]}),
        (STRINGS, {"xs": [{"item": "a"}, {"item": "b"}]}, {"xs": ["a", "b"]}),
        (STRINGS, {"xs": {"0": "a", "1": "b"}}, {"xs": ["a", "b"]}),
        (STRINGS, {"xs": {"except": ["a"]}}, DOUBT),
        (ROWS, {"xs": {"item": ["a", "b"]}}, {"xs": [["a", "b"]]}),
        (ROWS, {"xs": {"item": [{"item": ["a"]}, {"item": "b"}]}}, {"xs": [["a"], ["b"]]}),
        (EDITS, {"xs": {"item": PAIR}}, {"xs": [PAIR]}),
        (EDITS, {"old_string": "a", "new": "b"}, {"xs": [PAIR]}),
        (EDIT, PAIR, {"xs": PAIR}),
        (EDITS, PAIR | {"dry_run": True}, DOUBT),
        (EDITS, PAIR | {"xs": [PAIR]}, DOUBT),
        (EDITS, {"xs": '[{"old": "a", "new": "b"}}]'}, {"xs": [PAIR]}),
        (EDITS, {"xs": '[{"old": "a", "new": "b"]'}, {"xs": [PAIR]}),
        (EDITS, {"xs": '[{"old": "a", "new": "b"}'}, {"xs": [PAIR]}),
        (EDITS, {"xs": f"[{json.dumps(PAIR)}}}, {json.dumps(PAIR)}]]"}, {"xs": [PAIR, PAIR]}),
        (EDITS, {"xs": '[{"old": "a", "new": "b"'}, DOUBT),
        (EDITS, {"xs": '[{"old": "a", "new": "b"}], "more": 1}]'}, DOUBT),
        (QUESTIONS, {"xs": ["Keep it?"]}, {"xs": [{"prompt": "Keep it?"}]}),
        (QUESTIONS, {"xs": ['{"prompt": "Keep']}, DOUBT),
        (EDITS, {"xs": ["a"]}, DOUBT),
        (STRINGS, {"xs": {}}, {}),
        (STRINGS, {"xs": "None"}, {}),
        (INTEGER, {"xs": ""}, {}),
        ({"enum": ["a"]}, {"xs": ""}, {}),
        (STRING, {"xs": []}, {}),
        (STRINGS | {"minItems": 1}, {"xs": []}, DOUBT),
        (BOOLEAN, {"xs": ""}, DOUBT),
    ],
)
def test_shapes(kind, written, meant):
    found = structured("t", written, {"t": schema(xs=kind)})
    assert isinstance(found, str) if meant is DOUBT else found == [("t", meant)]


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("shell", {"cmd": "ls -la"}, ("run_commands", {"commands": ["ls -la"]})),
        ("run_commands", {"commands": "ls -la"}, ("run_commands", {"commands": ["ls -la"]})),
        ("Read", {"file_path": "a b"}, ("read_files", {"files": [{"path": "a b"}]})),
        ("shell", {"command": ["rm", "-r", "a"]}, DOUBT),
        ("shell", {"command": '["rm", "-r", "a"]'}, DOUBT),
        ("shell", {"cmd": "ls", "workdir": "a"}, DOUBT),
    ],
)
def test_tools_that_take_a_list(name, written, meant):
    found = structured(name, written, CLINE)
    assert isinstance(found, str) if meant is DOUBT else found == [meant]


def test_a_list_of_one_command_is_that_command():
    assert structured("run_commands", {"commands": ["ls"]}) == [("bash", {"command": "ls"})]
    assert isinstance(structured("run_commands", {"commands": ["cd a", "ls"]}), str)


@pytest.mark.parametrize(
    ("written", "offered", "is_meant"),
    [
        ("mcp__coast__tide_times", "coast_tide_times", True),
        ("coast_tide_times", "mcp__coast__tide_times", True),
        ("mcp__coast__tide_times", "tide_times", False),
        ("mcp__read__file", "read_file", False),
        ("delete", "soft_delete", False),
    ],
)
def test_mcp_names(written, offered, is_meant):
    assert (structured(written, {}, {offered: schema()}) == [(offered, {})]) is is_meant


PLAN = schema(
    ["steps"],
    steps={"type": "array", "items": schema(["state"], state={"enum": ["open", "done"]})},
    limit={"type": "integer", "minimum": 1},
)


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ({}, "`steps` is required, but missing"),
        ({"steps": [], "limit": "secret"}, "`limit` must be of type integer"),
        ({"steps": "[]", "limit": 0}, "`limit` must keep to minimum 1"),
        ({"steps": [{"state": "secret"}]}, '`steps[0].state` must be one of "open", "done"'),
        ({"steps": [], "x": 1}, "`x` is not a parameter (the parameters are: steps, limit)"),
        (
            {"steps": [], "a secret": 1},
            "one argument is not a parameter (the parameters are: steps, limit)",
        ),
    ],
)
def test_a_problem_names_the_key_and_no_value(written, problem):
    assert structured("t", written, {"t": PLAN}) == problem


def test_a_tool_that_the_request_forbids_is_a_problem():
    choice = {"type": "function", "function": {"name": "grep"}}
    assert "does not allow" in structured("bash", {"command": "ls"}, tool_choice=choice)


def test_a_long_call_is_repaired_around_its_rows_but_not_in_each():
    tools = {"t": schema(["path"], path=STRING, rows={"items": schema(n=INTEGER)})}
    rows = [{"n": n} for n in range(20_000)]
    meant = [("t", {"path": "a", "rows": rows})]
    assert structured("t", {"file": "a", "rows": rows}, tools) == meant
    assert structured("t", json.dumps(meant[0][1])[:-1] + ",}", tools) == meant
    quoted = [{"n": str(n)} for n in range(20_000)]
    assert "`rows[0].n`" in structured("t", {"path": "a", "rows": quoted}, tools)


@pytest.mark.parametrize("name", ["bash", 'bash"' + ' a="' * 60 + '"x'])
def test_a_repetition_loop_ends_in_a_refusal(name):
    assert isinstance(structured(name, '{"command":"ls"}' + "</tool_call>" * 60 + "x"), str)
