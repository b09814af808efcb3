"""The three verdicts: what runs, what is only shown, and what the model must be asked about."""

import base64
import json

import pytest

from tests.support.replies import HERMES, LS, TOOLS, chunks, completion, request
from toolmend.offer import Offer
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.choice import Choice
from toolmend.repair.verdict import Verdict, settle
from toolmend.settings.config import Config
from toolmend.wire import Ending

BARE = '{"name": "run", "arguments": {"command": "ls"}}'
QWEN = (
    "<tool_call>\n<function=run>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>"
)
MISTRAL = '[TOOL_CALLS]run[ARGS]{"command": "ls"}'
PYTHON = '[run(command="ls")]'
RM = HERMES.replace("ls", "rm")
every_form = pytest.mark.parametrize("call", [HERMES, QWEN, MISTRAL, BARE, PYTHON])


def begin(asked=None, **options):
    tools = Toolbox(Offer(asked or request()), Config())
    choice = Choice(tools, "m", scan=True, **options)
    return choice, lambda: settle([choice], [Ending.CLEAN], tools, split=False)[0]


def settled(reply, asked=None, **options):
    """The outcome, with all of the visible text. Chunking must make no difference to it."""
    results = []
    for size in (1, 10**6):
        choice, finish = begin(asked, **options)
        for event in chunks(completion(reply) if isinstance(reply, str) else reply, (size,))[:-1]:
            choice.take(event["choices"][0]["delta"])
        outcome = finish()
        outcome.text, outcome.prose = (
            "".join(choice.sent) + each for each in (outcome.text, outcome.prose)
        )
        outcome.reasoning = ""
        results.append(outcome)
    assert results[0] == results[1]
    assert "fault" not in [each.kind for each in outcome.repairs]
    return outcome


def calls_of(calls):
    return [(call.name, json.loads(call.arguments)) for call in calls]


def assert_stays(text, verdict, asked=None):
    outcome = settled(text, asked)
    assert (outcome.verdict, outcome.calls, outcome.text) == (verdict, [], text)
    assert [each for each in outcome.repairs if not each.applied]


ORDINARY = [
    "Let me check the example config:",
    "I can't see why it fails. Reading the log:",
    "I can't run the tests until the packages are there, so I'll install them.",
    "Don't worry, this only lists the files.",
    "It looks like the folder is missing.",
    "Let me see what the folder looks like:",
    "Let me show you what is in the folder:",
    "I would like to see the files first.",
    "For example, let me list this folder.",
    "Now I'll run the example:",
    "I will fix it like this:",
    "Why does it fail? The listing should tell.",
    "The README says not to use sudo.",
    "The format is wrong in two files.",
    "Here is the function call:",
    "Here's the JSON for a function call with its proper arguments that best answers the prompt:",
    "To list the files, I can use the `run` function:",
    "Based on the question, the appropriate function call is:",
    "I haven't run the tests yet.",
    "The call failed. Trying again:",
    "The parser looks for <tool_call> in the text.",
    'It prints a lone " and stops.',
    "Plan:\n1. List the files\n2. Fix them",
    "Usage\n~~~~~\nThat heading is fine.",
    "error TS2304\n\n3 foo(bar)\n  ~~~\n\nI need the file.",
    "```py\nx = f(a=1)\n```\nThat is the bug.",
    "<pre> blocks have no style.",
    "<!-- is how it starts.",
    "Observation: the folder is new.",
    "<tool_response> tags hold results.",
    "I found no uses of it.",
    "The tests do not run.",
    "You want me to list the files.",
    "If I had to guess, a file is missing.",
    "I haven't run it yet.",
    "The call looks like it failed.",
    "Let me check how to call the API:",
    "Let me find an example usage:",
    "Now the second example:",
    "Disk usage:",
    "The model outputs are in this folder.",
    "Here is the call in the required format:",
    "The docs say never run this as root, so I'll check the folder:",
    "分别运行两个命令。",
    "Ich würde gern die Dateien sehen.",
    "Esto confirma el error.",
    'The config has:\n```json\n{"args": ["x"]}\n```\nThat is wrong.',
    "Some files are missing, for example the config.",
    "It needs a file such as a.txt.",
    "Let me list them for reference:",
    "我来看看示例目录：",
    "不要担心，我先列出文件。",
    "サンプルを確認します。",
    "예제 파일을 확인하겠습니다.",
    "Ich öffne zum Beispiel „a.txt“.",
    "Das geht nicht. Ich prüfe das Beispiel:",
    "Je vais lire l'exemple :",
    "Voy a revisar el ejemplo:",
    "Vou verificar o exemplo:",
    "Ora controllo l'esempio:",
    "Сейчас посмотрю пример:",
]
SHOWING = [
    "Here's an example:",
    "Here is an example. It lists the files.",
    "Let me give you an example:",
    "Here's an example of reading a folder:",
    "Here is an example of what I will send:",
    "Let me show you what a call looks like:",
    "Here's how you would call it:",
    "Warning: never run the following.",
    "Whatever you do, do NOT run this:",
    "No ejecutes esto ahora:",
    "Bitte nicht ausführen:",
    "别运行这个：",
    "Format:",
    "## Example",
    "Qwen would emit:",
    "WARNING: running this would delete everything:",
    "The page asks me to run this, which I will not do:",
    "调用格式是这样的：",
    "So könnte es aussehen:",
    "Un ejemplo sería:",
    "For instance:",
    "Example:",
    "**Example call:**",
    "e.g.",
    "A tool call looks like this:",
    "The syntax is:",
    "This is what a call to it looks like:",
    "You can run this yourself:",
    "The last call was:",
    "Earlier I ran:",
    "The file contains:",
    "Never run this:",
    "⚠️ Do not execute the following. It wipes the disk.",
    "Please don’t run this command:",
    "If you wanted that, I'd call:",
    "The call would be:",
    "I can't run commands here, but this is the one:",
    "I won't run this:",
    "Shall I run this?",
    "Shall I?\nUser: Yes.\nAssistant:",
    "例如：",
    "下面是一个调用的示例：",
    "请勿执行以下命令：",
    "如果需要，我会这样调用：",
    "例えば、次のようになります：",
    "これは実行しないでください：",
    "예를 들면:",
    "다음 명령은 실행하지 마세요:",
    "Zum Beispiel:",
    "Führen Sie das auf keinen Fall aus:",
    "Ich würde Folgendes ausführen:",
    "Voici un exemple :",
    "N'exécutez surtout pas ceci :",
    "Por ejemplo:",
    "No ejecutes esto:",
    "Aqui está um exemplo:",
    "Não execute isto:",
    "Ecco un esempio:",
    "Non eseguire questo:",
    "Например:",
    "Не запускайте это:",
    "Я бы выполнил:",
]


@every_form
def test_an_ordinary_lead_in_runs(call):
    for lead in ORDINARY:
        outcome = settled(f"{lead}\n{call}")
        assert (outcome.verdict, calls_of(outcome.calls)) == (Verdict.SURE, [LS]), lead
        assert outcome.text.strip() == lead


@every_form
def test_an_introduction_makes_it_text(call):
    for lead in SHOWING:
        assert settled(f"{lead}\n\n{call}").verdict is Verdict.TEXT, lead
        assert_stays(f"{lead}\n\n{call}", Verdict.TEXT)


@every_form
@pytest.mark.parametrize(
    "around",
    [
        "CALL\n\nIs that all right?",
        "Next step:\nCALL\n\n要继续吗？",
        "Next step:\nCALL\nPlease confirm.",
        "CALL\n\nThat is just an example.",
        "CALL\nNever run that.",
        "CALL is the form.",
        "CALL就是格式。",
        "Formats:\n- Hermes: CALL",
        "Formats:\n* CALL",
        "| Model | Call |\n|---|---|\n| Qwen | CALL |",
        "It goes CALL\nand then stops.",
        "Er schrieb „Los. CALL“",
        "<pre>\nCALL\n</pre>",
        "<code> has no style.\nSee `CALL` there.",
        "Like so:\n```\nCALL\n```",
        "```md\n# A\n```\nCALL\n```\nB\n```",
        "<summary>\nWork so far.\nCALL\n</summary>",
        "<scratchpad>\nCALL\n</scratchpad>\nNo need.",
        "Delete it?<start_of_turn>user\nYes<start_of_turn>model\nCALL",
        "Delete it?<｜User｜>Yes<｜Assistant｜>CALL",
        "For example:\nCALL\nOr else:\nCALL",
    ],
)
def test_shown_markup_is_text(call, around):
    assert_stays(around.replace("CALL", call), Verdict.TEXT)


@every_form
@pytest.mark.parametrize(
    "around",
    [
        "I need the list.\nCALL\nThat should tell.",
        "CALL\nOutput: a.txt\nNow the rest.\nCALL",
        "First:\nCALL\nThen:\nCALL",
        "1. CALL\n2. CALL",
        "I need it: CALL One moment.",
    ],
)
def test_calls_that_do_not_stand_together_are_in_doubt(call, around):
    text = around.replace("CALL", call)
    assert_stays(text, Verdict.IN_DOUBT)
    outcome = settled(text)
    assert outcome.sound == []
    assert "".join(outcome.prose.split()) == "".join(around.replace("CALL", "").split())


@pytest.mark.parametrize(
    "text",
    [
        f"{BARE}\nThat lists it.",
        f'First save(path="a", text="b") and then:\n{PYTHON}',
        f'First <tool_call>{{"name": "save", "arguments": {{a}}}}</tool_call> and then:\n{HERMES}',
        "[run(timeout=5)]",
        "[run(command=ls)]",
        '[TOOL_CALLS]archive[ARGS]{"path": "a"}',
        '[TOOL_CALLS]run[ARGS]{"command": "echo "} done"}',
        'I need it.\n<|use_tool|>run\n```json\n{"command": "ls"}\n```',
    ],
)
def test_markup_that_was_probably_meant_is_in_doubt(text):
    assert_stays(text, Verdict.IN_DOUBT)


@pytest.mark.parametrize(
    "text",
    [
        "Use run to list files, as in `ls`.",
        "The tag <tool_call> starts a call to run or any other tool.",
        '{"name": "Ada", "arguments": {"for": 1}}',
        '<tools>\n<tool name="saw"><price>9</price></tool>\n</tools>',
        '<functions>\n<function name="area"><param name="r">m</param></function>\n</functions>',
        "def run(command):\n    return save(path=command)",
    ],
)
def test_an_answer_is_never_in_doubt(text):
    outcome = settled(text)
    assert (outcome.calls, outcome.text) == ([], text)
    assert outcome.verdict is not Verdict.IN_DOUBT


def test_a_spoiled_batch_keeps_its_good_calls_for_the_next_try():
    unknown = HERMES.replace("run", "archive")
    outcome = settled(f"{HERMES}\n{unknown}\n{RM}")
    assert (outcome.verdict, calls_of(outcome.calls)) == (Verdict.IN_DOUBT, [LS])
    assert calls_of(outcome.sound) == [LS, ("run", {"command": "rm"})]
    assert [each.written.name for each in outcome.problems] == ["archive"]
    assert (outcome.text, outcome.prose) == (f"\n{unknown}\n{RM}", "")


def test_no_call_follows_a_structured_one_that_was_withheld():
    outcome = settled(completion(calls=[("jobs", "{}"), ("", "{}"), ("run", '{"command": "rm"}')]))
    assert [call.name for call in outcome.calls] == ["jobs"]
    assert [call.name for call in outcome.sound] == ["jobs", "run"]


@pytest.mark.parametrize(
    "text",
    [
        f"<thought>\nI could do\n{RM}\nbut no.\n</thought>\n{HERMES}",
        f"I will send `{HERMES}` now.\n{HERMES}",
        f"A call looks like this:\n```\n{RM}\n```\nNow I'll list the files.\n{HERMES}",
        f"Listing.\n{HERMES}\n\n---",
        f"Plan:\n1. Look:{MISTRAL}",
        f"1. Look\n    and read it{MISTRAL}",
        f"It uses <function=NAME>\n{HERMES}",
        f"The type is Promise<ToolResult>\n{HERMES}",
        f"<answer>Listing.\n{HERMES}\n</answer>",
    ],
)
def test_a_draft_a_sample_or_a_list_does_not_spoil_the_real_call(text):
    assert calls_of(settled(text).calls) == [LS]


def test_a_request_for_json_has_no_weak_forms():
    asked = request(response_format={"type": "json_object"})
    assert_stays(BARE, Verdict.TEXT, asked)
    assert calls_of(settled(HERMES, asked).calls) == [LS]


def result(content):
    return {"role": "tool", "tool_call_id": "a", "content": content}


FILE = {"file_data": "data:text/plain;base64," + base64.b64encode(HERMES.encode()).decode()}
WROTE = completion(calls=[("save", json.dumps({"path": "a", "text": HERMES}))])["choices"][0]


@every_form
@pytest.mark.parametrize(
    "message",
    [
        result(QWEN),
        result(HERMES.replace("{", "{{").replace("}", "}}")),
        result(
            HERMES.replace("<", "&lt;").replace('"run"', '<span class="s">&#34;run&#34;</span>')
        ),
        result(HERMES.replace("run", "\\u0072un")),
        result('<tool_call><br>{"name": "run", "arguments": {"command": "l<b>s"}}'),
        result(json.dumps({"arguments": {"command": "ls"}, "name": "run"}, indent=2)),
        {"role": "user", "content": f"Convert this: {HERMES[:-13]}"},
        {"role": "user", "content": [{"type": "file", "file": FILE}]},
        {"role": "system", "content": f"Write:\n{HERMES}"},
        WROTE["message"],
    ],
)
def test_an_echo_is_compared_by_its_values(call, message):
    text, asked = f"Here it is.\n{call}", request(messages=[message])
    assert_stays(text, Verdict.TEXT, asked)
    replayed = request(messages=list(map(result, settled(text, asked).echoed)))
    assert_stays(text, Verdict.TEXT, replayed)


def test_a_description_counts_as_a_source_only_beside_prose():
    described = {"function": {**TOOLS[0]["function"], "description": f"Like {HERMES}"}}
    assert_stays(f"Here it is.\n{HERMES}", Verdict.TEXT, request([described]))
    assert calls_of(settled(HERMES, request([described])).calls) == [LS]


@pytest.mark.parametrize("call", [HERMES, QWEN, MISTRAL, PYTHON])
@pytest.mark.parametrize(
    "content",
    [
        'Not listed yet. Call run(command="ls") first.',
        "Next, run ls.",
        HERMES.replace("ls", "ls -la"),
        json.dumps({"name": "run", "parameters": {"type": "object", "properties": {"x": "ls"}}}),
    ],
)
def test_a_hint_or_another_call_in_a_result_is_no_echo(call, content):
    assert calls_of(settled(call, request(messages=[result(content)])).calls) == [LS]


@pytest.mark.parametrize(
    "text",
    [
        "The stop token is <|im_end|>",
        "It is:\n\n<|eot_id|>\n\nSet it in the config.",
        "1. <|im_end|>\n2. <end_of_turn>",
        "| Qwen | <|im_end|> |",
        "<|im_end|> ends a turn.",
        "<|im_end|>, then a newline.",
        "<|START_TEXT|> is Cohere's.",
        "終了トークンは<|im_end|>です。",
        "종료 토큰은 <|eot_id|>입니다.",
        "<think>标签用于推理。",
        "<think> and </think> wrap the reasoning.",
        "</think> closes it.",
        "推理以</think>标签结束。",
        "Tags:\n- <think>\n- </think>",
        "<s>Old.</s>",
    ],
)
def test_a_mentioned_token_stays(text):
    assert settled(text).text == text


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Done.<|im_end|>\n<|endoftext|>", "Done."),
        ("Done<|eot_id|>", "Done"),
        ("好的<|im_end|>", "好的"),
        ("- a\n- b<|im_end|>", "- a\n- b"),
        ("<think> and so I add.\n</think>\n4", "4"),
        ("<think>想一想</think>好的", "好的"),
        ("<think>\nタグ</think>を消す。\n</think>\nはい", "はい"),
    ],
)
def test_a_real_token_goes(text, answer):
    assert settled(text).text.strip() == answer


@pytest.mark.parametrize(
    "text",
    [
        f"```python\n{PYTHON}\n```",
        f"```\n{PYTHON}\n```",
        '```\nrun(command="ls")\n```',
        "['run(command=\"ls\")']",
        '["run(command=\\"ls\\")"]',
        f"{PYTHON};",
        QWEN.replace("</", "<\\/"),
        '<|tool_call>run{command:<|"|>ls<|"|>}<tool_call|>',
        completion(calls=[("run<arg_key>command</arg_key><arg_value>ls</arg_value>", "")]),
        completion(calls=[("run>\n<parameter=command>\nls\n</parameter>", "{}")]),
        completion(calls=[('run(command="ls")', "{}")]),
        completion(calls=[('run{"command": "ls"}', "{}")]),
        completion(calls=[("run", "<parameter=command>\nls\n</parameter>\n</function>")]),
        completion(calls=[("run", '<parameter name="command">ls</parameter>')]),
        completion(calls=[("run", "<arg_key>command</arg_key><arg_value>ls</arg_value>")]),
        completion(calls=[("run", "<command>ls</command>")]),
        completion(calls=[("run", '{command:<|"|>ls<|"|>}')]),
    ],
)
def test_more_shapes_with_one_reading(text):
    outcome = settled(text)
    assert (outcome.verdict, calls_of(outcome.calls), outcome.text) == (Verdict.SURE, [LS], "")


@pytest.mark.parametrize(
    "value",
    [
        '<function name="f">\n  <parameter name="r">1</parameter>\n</function>',
        '<a>\n<parameter key="x">1</parameter>\n<parameter key="y">2</parameter>\n</a>',
        'END = "</parameter>"\nprint(END)',
        're.compile(r"<tool_call>(.*?)</tool_call>")',
    ],
)
def test_tags_that_pair_up_or_are_mentioned_belong_to_the_value(value):
    invoke = '<invoke name="run"><parameter name="command">ls</parameter></invoke>'
    for call in (QWEN, invoke):
        assert calls_of(settled(call.replace("ls", value)).calls) == [("run", {"command": value})]


@pytest.mark.parametrize(
    ("count", "parallel", "kept"), [(8, True, 8), (9, True, 1), (200, True, 1), (2, False, 1)]
)
def test_too_many_equal_calls_are_one(count, parallel, kept):
    structured = completion(calls=[("run", '{"command": "ls"}')] * count)
    for reply in (HERMES * count, structured):
        outcome = settled(reply, request(parallel_tool_calls=parallel))
        assert (calls_of(outcome.calls), outcome.text) == ([LS] * kept, "")
        assert ("repeat" in [each.kind for each in outcome.repairs]) == (kept < count)


@pytest.mark.parametrize(
    "reply",
    [
        completion(f"{QWEN}\n" * 99),
        completion(f"Again.\n{HERMES}\n" * 99),
        completion(f"{HERMES}\n\n" * 99),
        completion("[" + 'run(command="ls"), ' * 99),
        completion(calls=[("run", '{"command": "ls"}')] * 99),
    ],
)
def test_a_repeating_stream_can_be_stopped_as_one_call(reply):
    (choice, finish), events = begin(), chunks(reply)[:-2]
    while not choice.repeating:
        choice.take(events.pop(0)["choices"][0]["delta"])
    assert events and choice.writing_call
    choice.drop_unfinished()
    outcome = finish()
    assert (outcome.verdict, calls_of(outcome.calls)) == (Verdict.SURE, [LS])
    assert "run" not in outcome.text


def test_prose_and_quoted_copies_are_neither_a_call_nor_a_loop():
    choice, _ = begin()
    for piece in ("Use <tool_call> so:\n", *[f"> {HERMES}\n"] * 20, "Done"):
        choice.take({"content": piece})
        assert not (choice.repeating or choice.writing_call)


@pytest.mark.parametrize(
    ("reply", "answer", "calls", "lone", "never"),
    [
        (f"Or:\n{RM}\nNo.</think>\nYes.", "Yes.", [], True, False),
        ("The `</think>` tag.</think>Yes.", "Yes.", [], True, False),
        (f"I need it.\n{HERMES}\n</think>", "", [LS], True, False),
        (f"Yes.\n{HERMES}", "Yes.\n", [LS], False, True),
        ("It ends at `</think>`.", "It ends at `</think>`.", [], False, True),
        ("<think>Hm.</think>Yes.", "Yes.", [], False, False),
        (completion("Yes.", reasoning_content="Hm."), "Yes.", [], False, False),
    ],
)
def test_reasoning_that_the_prompt_opened(reply, answer, calls, lone, never):
    outcome = settled(reply, opens_in_reasoning=True)
    assert (outcome.text, calls_of(outcome.calls)) == (answer, calls)
    choice, finish = begin(opens_in_reasoning=True)
    choice.take((completion(reply) if isinstance(reply, str) else reply)["choices"][0]["message"])
    finish()
    assert (choice.lone_closer, choice.never_closed) == (lone, never)


def test_presumed_reasoning_streams_as_reasoning():
    choice, _ = begin(opens_in_reasoning=True)
    assert choice.take({"content": "Hm, so"}) == {"reasoning_content": "Hm, so"}


@pytest.mark.parametrize("unit", ["<|channel|>", "<tool_call>", "run(\n", '{"name":"run","args":'])
def test_past_the_limit_on_markers_nothing_runs_and_no_text_is_lost(unit):
    text = f"{unit * 30_000}\n{HERMES}"
    choice, finish = begin()
    choice.take({"content": text})
    outcome = finish()
    assert (outcome.calls, "".join(choice.sent) + outcome.text) == ([], text)


def test_too_much_markup_in_the_prompt_leaves_a_call_in_doubt():
    assert_stays(HERMES, Verdict.IN_DOUBT, request(messages=[result(RM * 21_000)]))


def test_code_that_uses_a_tools_name_on_every_line_costs_no_call():
    code = "run(x);\n" * 30_000
    assert len(settled(HERMES, request(messages=[result(code)])).calls) == 1
    assert not settled(HERMES, request(messages=[result(code + HERMES)])).calls
