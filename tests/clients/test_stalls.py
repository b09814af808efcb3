"""The real clients, behind a model that stalls in one way after another."""

import json

import pytest

from tests.clients.test_real_clients import ARGUMENTS, CLIENTS, as_text, results, run_client
from tests.support.replies import completion
from tests.support.upstream import refusal

pytestmark = pytest.mark.skipif(not CLIENTS, reason="TOOLMEND_TEST_CLIENTS is not set")


def shell(command):
    return completion(calls=[("shell", json.dumps({"command": command}))])


@pytest.mark.parametrize("client", ["codex", "claude", "opencode"])
def test_a_task_is_finished_through_every_kind_of_stall(client, upstream, tmp_path):
    stalls = [refusal(500, "XML syntax error on line 3: unexpected EOF"), "", "Let me do step 3:"]

    def model(body):
        """As at temperature 0, it goes on only when the gateway has told it something."""
        step, last = len(results(body)), str(body["messages"][-1]["content"])
        if not body.get("tools"):
            return "A title"
        if step < len(stalls):
            return shell(f"echo {step} >> steps") if "Nothing has run" in last else stalls[step]
        if "steps.txt" in str(body["messages"][1:]):
            return "FINISHED"
        return shell("cp steps steps.txt" if "three times in a row" in last else "echo again")

    upstream.says(model)
    options = ["--upstream", upstream.url, "--model", "m"]
    assert "FINISHED" in run_client(tmp_path, client, options, ARGUMENTS[client]).stdout
    assert (tmp_path / "work" / "steps.txt").read_text() == "0\n1\n2\n"
    assert sum(bool(each.get("tools")) for each in upstream.requests) == 3 * 2 + 3 + 2


def test_claude_code_loads_a_tool_that_it_had_only_named(upstream, tmp_path):
    def model(body):
        if len(results(body)) == 2:
            return "FINISHED"
        if "select:CronList" in str(body["messages"][-1]["content"]):
            return as_text("ToolSearch", query="select:CronList")
        return as_text("CronList")

    upstream.says(model)
    options = ["--upstream", upstream.url, "--model", "m"]
    assert "FINISHED" in run_client(tmp_path, "claude", options, ARGUMENTS["claude"]).stdout
    assert "CronList" in [each["function"]["name"] for each in upstream.requests[-1]["tools"]]
    assert "rror" not in results(upstream.requests[-1])[1]
