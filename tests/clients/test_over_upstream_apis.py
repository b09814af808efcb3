"""The real Codex and Claude Code, over a Messages and a Responses upstream."""

import json

import pytest

from tests.clients.test_real_clients import ARGUMENTS, CLIENTS, as_text, run_client
from tests.support.blocks import reply_of, served

pytestmark = pytest.mark.skipif(not CLIENTS, reason="TOOLMEND_TEST_CLIENTS is not set")


@pytest.mark.parametrize("spoken", ["messages", "responses"])
@pytest.mark.parametrize("client", ["codex", "claude"])
def test_a_task_with_a_text_call_a_damaged_one_and_a_stall(client, spoken, upstream, tmp_path):
    shell, wrong_key = ("exec_command", "command") if client == "codex" else ("Bash", "cmd")
    steps = [
        reply_of(spoken, "First.\n" + as_text("shell", command="expr 6000 + 4242"), thought="Hm."),
        reply_of(spoken, thought="And now?"),
        reply_of(spoken, "Then.", [(shell, json.dumps({wrong_key: "touch ran"}))], thought="So."),
        reply_of(spoken, "FIXED"),
    ]
    for number, step in enumerate(steps):
        step["id"] += str(number)
    upstream.says(served(lambda body: steps.pop(0) if body.get("tools") else reply_of(spoken, "T")))
    config = tmp_path / "toolmend.toml"
    config.write_text(f'[providers.p]\nbase_url = "{upstream.url}"\napi = "{spoken}"')
    done = run_client(
        tmp_path, client, ["--config", str(config), "--model", "m"], ARGUMENTS[client]
    )
    last = json.dumps(next(each for each in reversed(upstream.requests) if each.get("tools")))
    assert ("FIXED" in done.stdout, (tmp_path / "work" / "ran").exists()) == (True, True)
    assert ("10242" in last, last.count("SEAL"), "toolmend1:" in last) == (True, 3, False)
