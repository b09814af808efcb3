"""Calls written as text, case by case: damage that has one reading, and what must stay text."""

import pytest

import toolmend
from tests.support.replies import (
    HERMES,
    INTEGER,
    LS,
    SHELL,
    STRING,
    chunk,
    completion,
    mended,
    request,
    schema,
    seen,
    tool,
)

BARE = '{"name": "run", "arguments": {"command": "ls"}}'
QWEN = "<function=run>\n<parameter=command>\nls\n</parameter>\n</function>"
M3 = "]<]minimax[>["


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{BARE}",
        f"<tool_call>{BARE}]</tool_call>",
        f"{BARE}</tool_call>",
        f"<tool_call>{BARE[:-1]}</tool_call>",
        f"<tool_call>{BARE}}}</tool_call></tool_call>",
        f"<tool_call>```json\n{BARE}\n```</tool_call>",
        "<tool_call>{'name': 'run', 'arguments': {'command': 'ls',},}</tool_call>",
        '<tool_call>{"name": "run", "arguments": "{\\"command\\": \\"ls\\"}"}</tool_call>',
        '<tool_call>{"name": "run", "command": "ls"}</tool_call>',
        '<tool_call>{"arguments": {"cmd": "ls"}, "name": "functions.Run"}</tool_call>',
        '<tool_call>run{"command": "ls"}</tool_call>',
        f"{QWEN}\n</tool_call>",
        f"<tool_call>\n{QWEN.removesuffix('</function>')}</tool_call>",
        '<tool_calls><invoke name="run"><parameter name="command">ls</invoke></tool_calls>',
        "<tool_call>\n<function=run>\n<parameter=command>\nls\n</function>\n</tool_call>",
        "<tool_call> run\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
        f"<tool_call>\n{QWEN}\n</tool_call>".replace("\n", "\r\n"),
        "<tool_call>run<arg_key>command</arg_key><arg_value>ls</tool_call>",
        "<tool_call>run<arg_key>command</arg_key>ls</arg_value></tool_call>",
        "<invoke name=run><parameter name='command'>ls</parameter></invoke>",
        '<｜DSML｜invoke name=“run”>{"command": "ls"}</｜DSML｜invoke>',
        '<functionname="run"><paramname="command">ls</param></function>',
        '<function=run({"command": "ls"})</function>',
        '<|tool_call>call:run(command=<|"|>ls<|"|>)<tool_call|>',
        "call:default_api:run{command:<ctrl46>ls<ctrl46>}",
        '[TOOL_CALL]{tool => "run", args => { --command "ls" }}[/TOOL_CALL]',
        '<function_call><name>run</name><arguments>{"command": "ls"}</arguments></function_call>',
        ' to=functions.run<|channel|>commentary json<|message|>{"command": "ls"}<|call|>',
        'run(command="ls")',
        f"{HERMES}<|im_end|>",
        f"{HERMES}<|observation|>",
    ],
)
def test_damage_with_one_reading(text):
    result = mended(text)
    assert (result.calls, result.text) == ([LS], "")


@pytest.mark.parametrize(
    "text",
    [
        f"Here it is: {BARE} which you can send.",
        f"{HERMES} is what Qwen writes.",
        f"Frames, e.g. {HERMES} and more.",
        f"Like so:\n```json\n{BARE}\n```",
        f"Like so: ```xml\n{HERMES}\n```",
        f"```markdown\n```xml\n<a/>\n```\n{HERMES}\n```",
        f"<!--\n{HERMES}\n-->",
        f"`<tool_call>\n{QWEN}\n</tool_call>`",
        f'{{"example": {BARE}',
        f"x = [{BARE}]",
        'Use this:\nrun(command="ls")',
        '```python\nrun(command="ls")\n```',
        'run("ls")',
        "[run(command=open('x').read())]",
        '<|python_tag|>print("hello")',
        '{"name": "run", "arguments": {"command": "ls"}, "dry_run": true}',
        '{"name": "run", "arguments": {"timeout": 5}}',
        '{"name": "jobs"}',
        '{"name": "jobs", "parameters": {"type": "object", "properties": {}}}',
        '<tools>{"name": "jobs", "description": "List.", "parameters": {}}</tools>',
        '<tool_call>{"name": "run", "arguments": {"command": "ls"}, "dry_run": true}</tool_call>',
        '<tool_call>{"name": "run", "arguments": {"command": "rm"}}, "dry_run": true}</tool_call>',
        '[TOOL_CALLS]run[ARGS]{"command": "rm x"}, "dry_run": true}',
        '<tool_call>{"name": "run", "arguments": {"command": "ls}}</tool_call>',
        f"<tool_call>{BARE[:-1]}",
        '<tool_call>{"name": "format_disk", "arguments": {}}</tool_call>',
        "<function=run>\n<parameter=command>\nls\n</parameter>\n</parameter>\n</function>",
        "<function=run><parameter=command>a</parameter><parameter=command>b</parameter></function>",
        "<function=run><parameter=command>ls<parameter=timeout>5</parameter></function>",
        "call:save{path:a,text:one, two:three}",
        "_execute\ntool_name: run\ncommand: rm -r \\\n  build/cache",
        "<run>fast</run>",
        "Code:\n\n    // optional(<think>reasoning</think>)",
        "> <think>a</think>b",
        QWEN.replace("ls\n", "ls\n<parameter=why>\nTo list\n"),
        "<tool_call>" + QWEN.replace("</parameter>", "</command>") + "</tool_call>",
        "<tool_call>" + QWEN.replace("</parameter>", "</parameter") + "</tool_call>",
        QWEN.replace("</function>", "<parameter timeout>5</parameter></function>"),
        '<|tool_call>call:run{command:<|"|>ls,why:<|"|>x<|"|>}<tool_call|>',
        "call:save{path:a.py,text:    return 1\n}",
        f"<pre>{HERMES}\n</pre>",
        f"Like this.```xml\n{HERMES}\n```",
        f"```sh\nls```\nThe form is:\n```\n{HERMES}\n```",
        f"The log has content='I'll check. {HERMES}' in it.",
        f"{HERMES}\n<tool_call>\n<function=sa",
        '[TOOL_CALLS]run[ARGS]{"command": "ls"}[TOOL_CALLS]sa',
        f"<|im_start|>user\nYes.\n{HERMES}",
        f'{HERMES}\n<tool_call>{{"name": "save", "arguments": {{"path": "a',
        "The stop token `<|im_end|>` and the tag </think> are markers.",
    ],
)
def test_stays_text(text):
    result = mended(text)
    assert (result.raw_calls, result.text, result.finish) == ([], text, "stop")


@pytest.mark.parametrize(
    "text",
    [
        f"<|channel|>final<|message|>{HERMES}",
        "<|channel|>final to=functions.jobs<|message|>{}",
        " to=functions.jobs<|channel|>final<|message|>{}",
        f"<|channel|>analysis<|message|>{HERMES}<|end|>",
        f"analysisI will show it.assistantfinal{BARE}",
        '<|start|>assistant to=user<|message|><atem:invoke name="jobs"></atem:invoke>',
        '<|channel|>commentary to=browser.run <|message|>{"command": "ls"}',
        f"<think>{HERMES}\nNo.</think>",
        f"Or:\n{HERMES}\nThe `<think>` tag is open. No.</think>No.",
        f"Or:\n{HERMES}\nbut I will not </think> no.",
        f"```py\nx\n</think>\nThe form is:\n```\n{HERMES}\n```",
        f"{HERMES}\n<tool_response>ok</tool_response>\n</think>\n{HERMES}",
        f"Hm. <think>\n{HERMES}\n</think> No.",
    ],
)
def test_messages_and_drafts_hold_no_call(text):
    assert mended(text).raw_calls == []


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("\n<think>a</think>\n\n  b", "a", "  b"),
        ("<think>the `</think>` tag ends it</think>b", "the `</think>` tag ends it", "b"),
        ("<think>a </think> b", "a ", "b"),
        ("<think>a\n```py\nx\n</think>b", "a\n```py\nx\n", "b"),
        ("[THINK]a[/THINK]b.</s>", "a", "b."),
        ("Not <s>this.</s> but <s>that</s>", "", "Not <s>this.</s> but <s>that</s>"),
        ("◁think▷a◁/think▷b", "a", "b"),
        ("<think:opensource>a</think:opensource>b", "a", "b"),
        ("<|channel>thought\na<channel|>b<turn|>", "a", "b"),
        ("<|START_THINKING|>a<|END_THINKING|><|START_TEXT|>b<|END_TEXT|>", "a", "b"),
        (
            "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b",
            "a",
            "b",
        ),
        ("analysisA.assistantfinalb", "A.", "b"),
        (" to=self<|message|>a<|eom|><|start|>assistant to=user<|message|>b<|eot|>", "a", "b"),
        ("<|think|>a<|end|><|begin|>assistant<|content|>b", "a", "b"),
        ("Here is my thought process:a. Here is my response: b", "a. ", "b"),
        ("a</think>b", "", "ab"),
        ("analysisResult = 5", "", "analysisResult = 5"),
        ("So <think>a</think> is the form.", "", "So <think>a</think> is the form."),
    ],
)
def test_reasoning(text, reasoning, answer):
    result = mended(text)
    assert (result.reasoning, result.text) == (reasoning, answer)


@pytest.mark.parametrize(
    "reply",
    [
        completion(f"<think>I need it.\n{HERMES}\n</think>"),
        completion(f"<think>I need it.\n{HERMES}"),
        completion(f"<function_call> {BARE}\nThat lists it."),
        completion("", reasoning_content=f"Not {HERMES.replace('ls', 'rm')} but this.\n{HERMES}"),
        completion(f"Or:\n{HERMES.replace('ls', 'rm')}\nNo.</think>{HERMES}"),
        completion(f"An open fence:\n```py\nx\n</think>\n{HERMES}"),
        completion(f"```py\nx\n```{HERMES}"),
        completion(f"{HERMES}\nObservation: a.txt\n{HERMES.replace('ls', 'rm')}"),
        completion(f"{HERMES}\nResult: <tool_response>a</tool_response>\n{HERMES}"),
        completion(f"{HERMES}\n**Observation:** a\n{HERMES}"),
        completion(f"It opens with `<function=run><parameter=command>` and so on.\n{HERMES}"),
        completion(f'Calls look like <tool_call>{{"name": ...}} there.\n{HERMES}'),
        completion(f"<tool_call>{BARE}<tool_call>"),
        completion("<tool_call>run command</arg_key><arg_value>ls</arg_value></tool_call>"),
        completion(f"<tool_response>done</tool_response>\n{HERMES}"),
        completion(f"Observation: the folder is new.\n{HERMES}"),
        completion(f"{HERMES}\n{HERMES.replace('run', 'other')}"),
    ],
)
def test_only_the_meant_call_counts(reply):
    assert mended(reply).calls == [LS]


def test_a_whole_call_inside_a_value_is_part_of_it():
    inner = f"<tool_call>\n{QWEN}\n</tool_call>"
    start = f"<function=save><parameter=path>a</parameter><parameter=text>\n{inner}"
    text = f"{start}\n</parameter></function>"
    assert mended(text).calls == [("save", {"path": "a", "text": inner})]
    assert mended(start).raw_calls == []


def test_closers_inside_a_value_do_not_shorten_it():
    value = "End with </parameter> and </function> and stop."
    assert mended(QWEN.replace("ls", value)).calls == [("run", {"command": value})]
    assert mended(QWEN.replace("ls", "End with </parameter></function> and stop.")).calls == []


def test_a_missing_closer_leaves_no_gap_in_the_value():
    text = '<invoke name="run"><parameter name="command">ls\n'
    text += '<parameter name="timeout">5</parameter></invoke>'
    assert mended(text).calls == [("run", {"command": "ls", "timeout": 5})]


def test_nested_tags_take_their_types_from_the_schema():
    rows = {"type": "array", "items": schema(id=STRING, n=INTEGER)}
    asked = request([tool("put", schema(rows=rows, **{"-A": INTEGER}))])
    text = '<invoke name="put"><rows><item><id>007</id><n>7</n></item></rows><-A>2</-A></invoke>'
    expected = {"rows": [{"id": "007", "n": 7}], "-A": 2}
    assert mended(text.replace("<", f"{M3}<"), asked).calls == [("put", expected)]


def test_a_strong_frame_becomes_a_call_that_the_client_can_refuse():
    assert mended(HERMES.replace('"command": "ls"', '"why": 1')).calls == [("run", {"why": 1})]


@pytest.mark.parametrize("asked", [request([]), request(tool_choice="none")])
def test_text_is_not_read_unless_a_call_is_possible(asked):
    text = f"<think>a</think>{HERMES}"
    assert mended(text, asked).text == text


def test_structured_calls_win():
    result = mended(completion(HERMES, [("jobs", "{}")]))
    assert (result.calls, result.text) == ([("jobs", {})], HERMES)


def test_a_call_made_before_is_no_echo_and_a_system_example_is_none_either():
    before = completion(calls=[("run", '{"command":"ls"}')])["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": "call_0", "content": f"Busy. You sent {HERMES}"}
    assert mended(HERMES, request(messages=[before, result])).calls == [LS]
    assert mended(HERMES, request(messages=[{"role": "system", "content": HERMES}])).calls == [LS]
    assert mended(HERMES, request(messages=[{"role": "user", "content": HERMES}])).calls == []


@pytest.mark.parametrize("prefix", ["docs/a.md:", "C:\\src\\a.md:3:", "Line 3: ", "3 │ > "])
def test_an_echo_behind_any_line_prefix(prefix):
    result = {"role": "tool", "content": "".join(prefix + each for each in QWEN.splitlines(True))}
    assert mended(QWEN, request(messages=[result])).calls == []


def test_every_call_of_a_list_that_the_user_pasted_is_an_echo():
    text = f"[TOOL_CALLS] [{BARE}, {BARE.replace('ls', 'rm')}]"
    assert mended(text, request(messages=[{"role": "user", "content": text}])).calls == []


def test_an_id_beside_the_arguments_is_not_dropped_if_the_tool_takes_one():
    asked = request([tool("edit", schema(id=INTEGER, title=STRING))])
    written = '{"name": "edit", "id": 4, "arguments": {"title": "x"}}'
    assert mended(f"<tool_call>{written}</tool_call>", asked).calls == []
    assert mended(completion(calls=[("edit", written)]), asked).raw_calls == [("edit", written)]


def test_a_keyword_that_cannot_be_used_costs_only_itself():
    odd = {"type": "string", "pattern": "(", "enum": None}
    asked = request([tool("run", schema(command=INTEGER, other=odd))])
    assert mended(QWEN.replace("ls", "5"), asked).calls == [("run", {"command": 5})]


def test_a_user_may_spell_out_the_call_that_they_want():
    asked = request(messages=[{"role": "user", "content": 'Please call run(command="ls").'}])
    assert mended('<|tool_call_start|>[run(command="ls")]<|tool_call_end|>', asked).calls == [LS]


@pytest.mark.parametrize(
    "pieces",
    [
        ["Hello", " there.", " If a < b", " then [x] or {y}", "\n"],
        ["Code:\n```\n", "<tool_call>", '{"name": "run"'],
        ['{"city": "Oslo", ', '"n": 1'],
        ["Use <tool_call> for that, always"],
        ["Use `<function=run><parameter=command>` for that"],
    ],
)
def test_prose_is_not_held(pieces):
    mender = toolmend.Mender(request([SHELL]))
    assert [seen(mender.feed(chunk({"content": piece}))).text for piece in pieces] == pieces


def test_a_possible_call_is_held_and_released_unchanged():
    mender = toolmend.Mender(request())
    assert seen(mender.feed(chunk({"content": "A <tool_"}))).text == "A "
    assert seen(mender.feed(chunk({"content": "belt> holds"}))).text == "<tool_belt> holds"


def test_usage_at_the_token_limit_is_a_cut_whatever_the_label():
    result = mended(HERMES, request(max_tokens=10))
    assert (result.raw_calls, result.text, result.finish) == ([], HERMES, "length")


def test_the_budget_is_all_or_nothing():
    calls = [HERMES.replace("ls", f"ls {n}") for n in range(65)]
    assert len(mended("".join(calls[:64])).calls) == 64
    result = mended("".join(calls))
    assert (result.raw_calls, result.text) == ([], "".join(calls))
