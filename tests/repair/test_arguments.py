"""Arguments, against the schemas that real libraries and clients write."""

import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

import toolmend
from tests.support.replies import (
    BOOLEAN,
    INTEGER,
    STRING,
    completion,
    mended,
    request,
    schema,
    tool,
)


def after(parameters, written, name="t", config=None):
    text = written if isinstance(written, str) else json.dumps(written)
    reply = completion(calls=[(name, text)])
    [(_, result)] = mended(
        reply, request([tool(name, parameters)]), config, sizes=[(50,)]
    ).raw_calls
    return result if isinstance(written, str) else json.loads(result)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Move(Strict):
    kind: Literal["move"]
    file_path: str
    steps: list[int]


class Wait(Strict):
    kind: Literal["wait"]
    seconds: float
    then: "Plan | None" = None


class Plan(Strict):
    actions: list[Annotated[Move | Wait, Field(discriminator="kind")]]


def test_references_unions_and_recursion():
    inner = {"actions": {"kind": "Move", "filePath": "a", "steps": "[1, '2']"}}
    written = {"actions": json.dumps([{"kind": "wait", "seconds": "0.5", "then": inner}])}
    plan = Plan.model_validate(after(Plan.model_json_schema(), written), strict=True)
    move = Move(kind="move", file_path="a", steps=[1, 2])
    assert plan == Plan(actions=[Wait(kind="wait", seconds=0.5, then=Plan(actions=[move]))])


STRINGS = {"type": "array", "items": STRING}
UNCHANGED = object()


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        (INTEGER, '"12345678901234567890123"', "12345678901234567890123"),
        (INTEGER, "100.0", "100"),
        (INTEGER, '"1e2"', "100"),
        (INTEGER, "1.5", UNCHANGED),
        (INTEGER, '"007"', UNCHANGED),
        (INTEGER, "true", UNCHANGED),
        ({"type": "number"}, "100.0", UNCHANGED),
        (STRING, "3.10", '"3.10"'),
        (STRING, '"[1]"', UNCHANGED),
        (BOOLEAN, '"True"', "true"),
        (BOOLEAN, '"yes"', UNCHANGED),
        (BOOLEAN, "1", UNCHANGED),
        ({"enum": ["Low", "High"]}, '"HIGH"', '"High"'),
        ({"enum": ["mb", "Mb"]}, '"MB"', UNCHANGED),
        (STRINGS, '"a.py"', '["a.py"]'),
        (STRINGS, '"git log"', UNCHANGED),
        (STRINGS, '"a,b"', UNCHANGED),
        (STRINGS, '"None"', UNCHANGED),
        (STRINGS, "false", UNCHANGED),
        (STRINGS, '"[a"', UNCHANGED),
        ({"type": ["integer", "null"]}, '"null"', "null"),
        ({"type": "float"}, '"2.50"', "2.50"),
        ({"type": "array", "items": [INTEGER, STRING]}, '["1", 2]', '[1, "2"]'),
    ],
)
def test_values(kind, written, meant):
    def arguments(value):
        return f'{{"keep": 1.50E+3, "x": {value}}}'

    parameters = schema(["x"], keep={}, x=kind)
    assert after(parameters, arguments(written)) == arguments(
        written if meant is UNCHANGED else meant
    )


EDITOR = schema(
    ["path", "where"],
    path=STRING,
    where={"type": "string", "default": "docs"},
    old_str=STRING,
    new_str={"type": ["string", "null"]},
    file_text=STRING,
)
BASE = {"path": "a", "where": "w"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"file": "a", "content": "c"}, {"path": "a", "file_text": "c", "where": "docs"}),
        (BASE | {"oldString": "o", "new_text": ""}, BASE | {"old_str": "o", "new_str": ""}),
        (BASE | {"new_str": None, "new_string": "n"}, BASE | {"new_str": None}),
        (BASE | {"file": "a"}, BASE),
        (BASE | {"old_str": None}, BASE),
        ({"arguments": BASE}, BASE),
        ({"name": "t", "input": json.dumps(BASE)}, BASE),
        ({"name": "other", "arguments": BASE}, UNCHANGED),
        (BASE | {"file": "b"}, UNCHANGED),
        ({"file": "a", "filename": "b", "where": "w"}, UNCHANGED),
        ({"file": "a", "where": "w", "dry_run": True}, UNCHANGED),
        ({"path": "a", "place": "src"}, UNCHANGED),
        (BASE | {"dry_run": None}, UNCHANGED),
    ],
)
def test_keys(written, meant):
    assert after(EDITOR, written) == (written if meant is UNCHANGED else meant)


def test_an_open_schema_gets_its_aliases_but_a_map_keeps_its_keys():
    assert after(schema(closed=False, cwd=STRING), {"workdir": "a", "x": 1}) == {"cwd": "a", "x": 1}
    headers = {"properties": {"path": STRING}, "additionalProperties": STRING}
    assert after(headers, {"file": "a"}) == {"file": "a"}
    assert after({"type": "object"}, {"input": {"a": 1}}) == {"input": {"a": 1}}


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("exec_command", "command", "cmd"),
        ("bash", "cwd", "workdir"),
        ("Edit", "replaceAll", "replace_all"),
        ("read", "file_path", "filePath"),
        ("Grep", "include", "glob"),
        ("Grep", "ignore_case", "-i"),
        ("Skill", "name", "skill"),
        ("spawn_agent", "prompt", "message"),
    ],
)
def test_one_clients_habit_on_anothers_tool(name, written, meant):
    assert after(schema(**{meant: {}}), {written: "v"}, name) == {meant: "v"}


@pytest.mark.parametrize(
    ("written", "declared"),
    [
        ("timeout", "timeout_ms"),
        ("timeout", "yield_time_ms"),
        ("offset", "start_line"),
        ("name", "skill"),
    ],
)
def test_keys_that_may_differ_in_unit_or_meaning_are_not_aliases(written, declared):
    assert after(schema(**{declared: {}}), {written: 5}) == {written: 5}


def test_config_adds_aliases_and_defaults():
    config = {"tools": {"t": {"aliases": {"body": "file_text"}, "defaults": {"where": "src"}}}}
    meant = {"path": "a", "file_text": "b", "where": "src"}
    assert after(EDITOR, {"path": "a", "body": "b"}, config=config) == meant


def explosive():
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    return {"$defs": levels | {"d60": schema(["path"], path=STRING)}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "parameters",
    [
        {"$ref": "#"},
        {"$ref": "file:///nowhere/schema.json"},
        {"$ref": "#/$defs/missing"},
        {"properties": 5, "required": True},
        explosive(),
        "not a schema",
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_schema_that_cannot_be_used_leaves_the_call_alone(parameters):
    assert after(parameters, {"file": "a"}) == {"file": "a"}


def test_a_slow_pattern_and_deep_nesting_end_with_the_call_as_it_came():
    slow = schema(x={"type": "string", "pattern": r"^(?=a)(a+)+\1$"})
    assert after(slow, {"x": "a" * 80 + "!"}) == {"x": "a" * 80 + "!"}
    tree = {"anyOf": [INTEGER, *[{"type": "array", "items": {"$ref": "#/properties/x"}}] * 2]}
    deep = '{"x": ' + "[" * 200 + '"a b"' + "]" * 200 + "}"
    assert after(schema(x=tree), deep) == deep


def test_notes_name_keys_and_never_values():
    reply = completion(
        calls=[("t", '{"file": "secret-1", "content": 98765}'), ("t<secret-2>", "{}")]
    )
    result = toolmend.mend(reply, request([tool("t", EDITOR)]))
    said = " ".join(map(str, result.repairs + result.refusals))
    assert "renamed file to path" in said
    assert "secret" not in said
    assert "98765" not in said
