"""Each reason to ask again, what the model is told, and which try the client gets."""

import json

import pytest

from tests.support.gateway import API_ERRORS, Failed, until
from tests.support.replies import (
    HERMES,
    LS,
    STRING,
    TOOLS,
    chunk,
    chunks,
    completion,
    schema,
    tool,
)
from tests.support.upstream import Raw, refusal, sse, stall

GOOD = completion(calls=[("run", '{"command": "ls"}')])
BACKUP = ("save", '{"path": "a.bak", "text": "a"}')
BROKEN = ("run", '{"command": "say "hi""}')
XML_ERROR = "XML syntax error on line 2: unexpected EOF"
EDIT = tool("edit", schema(["old_text", "new_text"], old_text=STRING, new_text=STRING))


def calling(name, **arguments):
    return completion(calls=[(name, json.dumps(arguments))])


def after(result, times=1, name="run", arguments='{"command": "make"}'):
    messages = [{"role": "user", "content": "Go."}]
    for number in range(times):
        call = {"id": f"c{number}", "function": {"name": name, "arguments": arguments}}
        text = result(number) if callable(result) else result
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": text},
        ]
    return messages


STALLS = {
    "parser error": (refusal(500, XML_ERROR), "could not parse"),
    "wrapped parser error": (
        refusal(400, "Provider returned error", metadata={"raw": '{"error": "tool_use_failed"}'}),
        "could not parse",
    ),
    "dropped call": (completion(finish="MALFORMED_FUNCTION_CALL"), "could not parse"),
    "calls without calls": (completion("", finish="tool_calls"), "could not parse"),
    "empty": (completion(" \n"), "empty"),
    "only reasoning": (completion(reasoning_content="Hm."), "empty"),
    "announced": ("Now let me list the folder:", "announced"),
    "missing key": (calling("run", timeout=5), "command"),
    "wrong type": (calling("run", command={}), "Do not make up a value"),
    "unknown tool": (calling("list_folder", path="."), "run, save, jobs"),
    "entities": (calling("run", command="ls &amp;&amp; pwd"), "HTML entities"),
    "escaped lines": (calling("save", path="a", text="one\\ntwo\\nthree"), "line break"),
    "leaked tag": (calling("run", command="ls</arg_value>"), "a tag of the call format"),
}


@pytest.mark.parametrize(("first", "told"), STALLS.values(), ids=STALLS)
def test_a_stall_ends_in_the_call(gateway, upstream, api, stream, first, told):
    upstream.says(first, GOOD)
    seen = gateway.ask(api, stream)
    assert (seen.calls, seen.finish, seen.usage) == ([LS], "tool_calls", (20, 10))
    asked, again = (each["messages"] for each in upstream.requests)
    assert again[: len(asked)] == asked
    assert told in again[-1]["content"]


@pytest.mark.parametrize(
    "answer",
    [
        "The build passes now.",
        "Fixed. Let me know if you want a test.",
        "I could delete it. Shall I run the clean-up?",
        "I'll add the test once you have merged.",
        "Let me explain why it fails.",
        "Opening it in binary mode avoids the error.",
        "I must admit that the tests are good.",
        "Теперь откройте порт и проверьте его.",
        'It stopped after "Let me check the file:", which is the bug.',
        "Steps:\n1. Open the file\n2. Let's run the tests",
        "Run this:\n\n```sh\nmake\n```",
        "已经修复了。如果需要，我可以再运行测试。",
        calling("save", path="a.html", text="<p>a &amp; b</p>"),
        calling("run", command="sed 's/&/\\&amp;/' a"),
        calling("save", path="a.py", text='print("a\\nb\\nc")'),
        calling("save", path="a.xml", text="<parameter>1</parameter>"),
        calling("run", command="</parameter>"),
        completion(refusal="I cannot help with that."),
        completion("", finish="length"),
    ],
    ids=lambda each: str(each)[-40:],
)
def test_a_real_answer_or_a_sound_call_costs_one_request(gateway, upstream, answer):
    upstream.says(answer, GOOD)
    assert LS not in gateway.ask("chat", False).calls
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(
    "text",
    [
        "I'll open the log to see why.",
        "That failed. Running the tests again…",
        "**Next, we update the config.** 🔧",
        "Let me see if the mock is reset.",
        "I'll fetch the page. Just a second.",
        "接下来我来运行测试。",
        "まずログを確認します。",
        "로그를 확인해 보겠습니다.",
        "Jetzt prüfe ich die Datei.",
        "Je vais lire le journal.",
        "Voy a ejecutar las pruebas.",
        "Сейчас проверю лог.",
        "Nu kijk ik naar het logbestand:",
        "Un attimo, guardo il tuo ordine.",
        "Ik ga het logbestand lezen.",
        "Teraz sprawdzę logi.",
    ],
)
def test_an_announcement_keeps_its_text_and_gains_the_call(gateway, upstream, text):
    upstream.says(text, completion("Sorry.", [("run", '{"command": "ls"}')]))
    seen = gateway.ask("chat", True)
    assert (seen.text, seen.calls) == (text, [LS])


def test_a_model_that_meant_no_call_is_not_pressed(gateway, upstream, api, stream):
    upstream.says("Let me check that.", "No tool can do that.", GOOD)
    seen = gateway.ask(api, stream)
    assert seen.text == "Let me check that.\n\nNo tool can do that."
    assert (seen.raw_calls, len(upstream.requests)) == ([], 2)


def test_a_long_answer_that_seemed_to_announce_gains_no_words(gateway, upstream):
    answer = "The cache is keyed by path. " * 9 + "Let me check that."
    upstream.says(answer, "I meant no call.")
    assert gateway.ask("chat", True).text == answer


def test_a_busy_server_after_an_empty_reply_is_an_error_to_retry(gateway, upstream, api, stream):
    upstream.says("", refusal(429, "Slow down"))
    with pytest.raises((*API_ERRORS, Failed), match="Slow down"):
        gateway.ask(api, stream)


@pytest.mark.parametrize("first", ["", refusal(500, XML_ERROR), HERMES.replace("run", "walk")])
def test_words_are_the_answer_if_the_first_try_had_none(gateway, upstream, api, stream, first):
    upstream.says(first, "<think>Done.</think>It is finished.")
    seen = gateway.ask(api, stream)
    assert (seen.reasoning, seen.text, seen.finish) == ("Done.", "It is finished.", "stop")


def test_a_parser_that_keeps_failing_is_bypassed(gateway, upstream, api, stream):
    framed = HERMES.replace("tool_call", "tool_use")

    def server(body):
        triggers = "tools" in body or "<tool_call>" in json.dumps(body)
        return refusal(500, XML_ERROR) if triggers else framed

    upstream.says(server)
    assert gateway.ask(api, stream).calls == [LS]
    assert len({json.dumps(each) for each in upstream.requests}) == 3
    upstream.says(GOOD)
    gateway.ask(api, stream)
    assert "tools" in upstream.requests[-1]


def test_if_every_try_fails_the_client_gets_the_first_error(gateway, upstream, api, stream):
    upstream.says(refusal(500, XML_ERROR))
    with pytest.raises((*API_ERRORS, Failed), match="XML syntax"):
        gateway.ask(api, stream)
    assert len(upstream.requests) == 3


def test_a_parser_error_after_prose_goes_on_in_the_same_stream(gateway, upstream, api):
    events = [chunk({"content": "Listing."}), {"error": {"message": XML_ERROR}}]
    upstream.says(Raw([sse(events, done=False)]), GOOD)
    seen = gateway.ask(api, True)
    assert (seen.text, seen.calls) == ("Listing.", [LS])


@pytest.mark.parametrize(
    ("error", "requests"),
    [
        (refusal(400, "Failed", code="tool_use_failed", failed_generation=HERMES), 1),
        (refusal(500, f"Failed to parse input at pos 0: {HERMES}"), 1),
        (refusal(500, f"Failed to parse input at pos 0: {HERMES[:-20]}"), 2),
        # An earlier call of the batch may stand in the 90 bytes that are not quoted.
        (refusal(500, f"Failed to parse input at pos 90: {HERMES.replace('ls', 'rm')}"), 2),
        (refusal(400, "x", code="tool_use_failed", failed_generation=f"`{HERMES}`"), 2),
    ],
)
def test_only_a_whole_reply_is_read_from_an_error(gateway, upstream, api, stream, error, requests):
    upstream.says(error, GOOD)
    seen = gateway.ask(api, stream)
    assert (seen.calls, seen.text, len(upstream.requests)) == ([LS], "", requests)


@pytest.mark.parametrize(
    ("second", "stands"),
    [
        ([BACKUP, ("run", '{"command": "ls"}')], True),
        ([("save", '{"text":"a","path":"a.bak"}'), ("run", '{"command": "ls"}')], True),
        ([("run", '{"command": "ls"}')], False),
        ([BACKUP], False),
    ],
)
def test_a_second_try_must_keep_the_batch(gateway, upstream, second, stands):
    upstream.says(completion(calls=[BACKUP, BROKEN]), completion(calls=second))
    assert gateway.ask("chat", False).raw_calls == (second if stands else [BACKUP, BROKEN])


def test_a_call_that_was_left_out_is_asked_for(gateway, upstream):
    whole = [BACKUP, ("run", '{"command": "ls"}')]
    upstream.says(completion(calls=[BACKUP, BROKEN]), GOOD, completion(calls=whole))
    assert gateway.ask("chat", False).raw_calls == whole


def test_a_call_that_came_before_a_parser_error_is_not_lost(gateway, upstream):
    events = [*chunks(completion(calls=[BACKUP]))[:-2], {"error": {"message": XML_ERROR}}]
    upstream.says(Raw([sse(events, done=False)]), GOOD)
    with pytest.raises(API_ERRORS, match="XML syntax"):
        gateway.ask("chat", True)


def test_the_model_is_shown_its_whole_reply(gateway, upstream):
    text = "".join(f"line {number}\n" for number in range(5000))
    upstream.says(completion(calls=[("save", json.dumps({"text": text}))]), GOOD)
    gateway.ask("chat", False)
    assert json.dumps(text) in upstream.requests[1]["messages"][-2]["content"]


def test_a_lone_faulty_call_is_forced_unless_the_server_refuses_that(gateway, upstream):
    upstream.says(calling("run"), refusal(400, "tool_choice is invalid"), GOOD)
    assert gateway.ask("chat", False).calls == [LS]
    choices = [each.get("tool_choice") for each in upstream.requests]
    assert choices == [None, {"type": "function", "function": {"name": "run"}}, None]


def test_a_suspect_value_that_comes_back_goes_out(gateway, upstream):
    upstream.says(calling("run", command="grep &amp; a.html"))
    assert gateway.ask("chat", False).calls == [("run", {"command": "grep &amp; a.html"})]
    assert len(upstream.requests) == 2


@pytest.mark.parametrize(
    ("shown", "old", "requests"),
    [
        ("if a:\n\tb()\n", "if a:\n    b()", 2),
        ("     1\tif a:\n     2\t\tb()\n", "if a:\n    b()", 2),
        ("1: if a:\n2:     b()\n", "if a:\n    b()", 1),
        ("if a:\r\n    b()\r\n", "if a:\n    b()", 1),
        ("something else", "if a:\n    b()", 1),
    ],
)
def test_old_text_is_compared_with_the_file_last_shown(gateway, upstream, shown, old, requests):
    upstream.says(calling("edit", old_text=old, new_text="c()"))
    gateway.ask("chat", False, tools=[EDIT], messages=after(shown))
    assert len(upstream.requests) == requests


@pytest.mark.parametrize(
    ("messages", "told"),
    [
        (after("error", 3), True),
        (after(lambda n: f"Chunk ID: {n}\nWall time: 0.{n} seconds\nOutput:\nerror", 3), True),
        ([*after("error", 3), {"role": "system", "content": "Mind the time."}], True),
        (after("error", 2) + after("error", arguments='{ "command":"make" }')[1:], True),
        (after("error", 2), False),
        (after(lambda n: f"{n}0%", 4), False),
        ([*after("error", 3), {"role": "user", "content": "Once more."}], False),
    ],
)
def test_a_loop_gets_a_note_and_no_extra_request(gateway, upstream, messages, told):
    upstream.says(calling("run", command="make"))
    assert gateway.ask("chat", False, messages=messages).calls == [("run", {"command": "make"})]
    [sent] = upstream.requests
    assert ("three times in a row" in sent["messages"][-1]["content"]) is told


def test_a_stream_that_repeats_a_call_is_stopped(gateway, upstream, api):
    upstream.says(Raw([sse([chunk({"content": f"{HERMES}\n"})] * 40, done=False), stall]))
    assert gateway.ask(api, True).calls == [LS]
    assert upstream.hung_up.wait(10)


DEFERRED = [
    {"role": "user", "content": "Go."},
    {
        "role": "system",
        "content": "The following deferred tools are now available via ToolSearch:\n"
        "ExitPlanMode\nmcp__db__query\n\nOther text",
    },
]
HIDDEN = '<tool_call>{"name": "mcp__db__query", "arguments": {"sql": "x"}}</tool_call>'
QUERY, SEARCH = ("mcp__db__query", {"sql": "x"}), ("ToolSearch", {"query": "select:mcp__db__query"})


@pytest.mark.parametrize(
    ("replies", "call", "requests"),
    [
        ([HIDDEN, calling(SEARCH[0], **SEARCH[1])], SEARCH, 2),
        ([HIDDEN], QUERY, 2),
        ([calling(QUERY[0], **QUERY[1])], QUERY, 1),
    ],
)
def test_a_tool_behind_tool_search_can_be_reached(gateway, upstream, replies, call, requests):
    upstream.says(*replies)
    tools = [*TOOLS, tool("ToolSearch", schema(["query"], query=STRING))]
    assert gateway.ask("messages", True, tools=tools, messages=DEFERRED).calls == [call]
    assert len(upstream.requests) == requests
    assert requests == 1 or "select:mcp__db__query" in str(upstream.requests[1]["messages"][-1])


def test_the_log_and_the_metrics_tell_a_failed_try_from_a_repair(start, upstream):
    gateway = start("--upstream", upstream.url)
    upstream.says("", "", GOOD)
    gateway.ask("chat", False)
    until(lambda: "it made the call" in gateway.log)
    assert "asked again, since the reply was empty; its answer was faulty too" in gateway.log
    metrics = gateway.http.get("/metrics").text
    assert 'toolmend_repairs_total{kind="ask_again",model="m"} 1.0' in metrics
    assert 'toolmend_refusals_total{kind="ask_again",model="m"} 1.0' in metrics
    assert 'toolmend_tokens_total{direction="input",model="m"} 60.0' in metrics


def test_ask_again_0_turns_it_all_off(start, upstream):
    gateway = start("--upstream", upstream.url, config='[models."*"]\nask_again = 0')
    upstream.says("Let me check:", GOOD)
    messages = after("error", 3)
    assert gateway.ask("chat", False, messages=messages).raw_calls == []
    assert [len(each["messages"]) for each in upstream.requests] == [len(messages)]


def test_a_prompt_that_opens_the_reasoning_is_learned_and_no_answer_is_lost(
    start, upstream, stream
):
    gateway = start("--upstream", upstream.url)
    upstream.says("Hm.</think>Yes.", "Hm.</think>Yes.", "Plainly.", "Plainly.")
    seen = [gateway.ask("chat", stream) for _ in range(4)]
    assert [each.text for each in seen] == ["Hm.Yes.", "Yes.", "Plainly.", "Plainly."]
    assert (seen[1].reasoning, seen[3].reasoning) == ("Hm.", "")
