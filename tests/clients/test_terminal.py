"""The real clients' own screens, in a tmux of the test's own."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.clients.test_real_clients import CLIENTS, OFFLINE
from tests.support.gateway import environment
from tests.support.replies import chunk
from tests.support.upstream import Raw, sse, stall

pytestmark = pytest.mark.skipif(
    not (CLIENTS and shutil.which("tmux")), reason="needs tmux and TOOLMEND_TEST_CLIENTS"
)
CALL = {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "shell", "arguments": "{"}}]}
READY = {"codex": "Ask Codex", "claude": "for shortcuts"}


class Terminal:
    def __init__(self, folder):
        home, self.work = folder / "home", folder / "work"
        (home / ".codex").mkdir(parents=True)
        self.work.mkdir()
        trusted = {str(self.work): {"hasTrustDialogAccepted": True}}
        seen = {"hasCompletedOnboarding": True, "projects": trusted}
        (home / ".claude.json").write_text(json.dumps(seen))
        (home / ".codex" / "config.toml").write_text(
            "check_for_update_on_startup = false\nanalytics.enabled = false\n"
            f'[projects."{self.work}"]\ntrust_level = "trusted"\n'
        )
        path = [Path(CLIENTS).resolve(), Path(sys.executable).parent, os.environ["PATH"]]
        self._env = environment(home, PATH=os.pathsep.join(map(str, path)), **OFFLINE)
        self._folder = folder
        self.tmux("new-session", "-d", "-x200", "-y50", "-c", str(self.work), "env PS1=shell: sh")

    def tmux(self, *arguments):
        command = ["tmux", "-S", "socket", *arguments]
        return subprocess.check_output(command, env=self._env, cwd=self._folder, text=True)

    def shows(self, pattern):
        for _ in range(300):
            screen = self.tmux("capture-pane", "-p", "-J")
            if found := re.search(pattern, screen):
                return found
            time.sleep(0.1)
        raise AssertionError(f"no {pattern} in:\n{screen}")

    def enter(self, line):
        self.tmux("send-keys", "-l", line)
        self.shows(re.escape(line))
        time.sleep(0.5)  # a client takes a quicker Enter for part of a paste
        self.tmux("send-keys", "Enter")


@pytest.fixture
def terminal(tmp_path, upstream):
    sizes = {"first-model": 100_000, "second-model": 50_000}
    upstream.listing = {"data": [{"id": k, "context_length": v} for k, v in sizes.items()]}
    screen = Terminal(tmp_path)
    yield screen
    screen.tmux("kill-server")


def command_for(client, upstream):
    return shlex.join(
        ["toolmend", "run", client, "--upstream", upstream.url, "--model", "first-model"]
    )


@pytest.mark.parametrize("client", READY)
def test_the_printed_resume_command_resumes(terminal, upstream, client):
    upstream.says(lambda body: "Noted it." if body.get("tools") else "A title")
    terminal.enter(command_for(client, upstream))
    terminal.shows(READY[client])
    terminal.enter("Remember marmalade")
    terminal.shows("Noted it")
    terminal.enter("/exit")
    resume = terminal.shows(r"to resume: (.*?) *\n[\s\S]*shell:")[1]
    upstream.says(lambda body: f"Known: {'Remember marmalade' in str(body['messages'])}")
    terminal.enter(f"clear; {resume}")
    terminal.shows(rf"(?s)^(?!.*to resume).*Noted it.*{READY[client]}")
    terminal.enter("What was the word")
    terminal.shows("Known: True")


@pytest.mark.parametrize("client", READY)
@pytest.mark.parametrize(
    "start", [{"content": "<tool_call>\n<function=shell>\n<parameter=command>\nls"}, CALL]
)
def test_progress_shows_while_a_call_is_written(terminal, upstream, client, start):
    events = [chunk({"content": "Writing it now.\n"}), chunk(start)]
    held = Raw([sse(events, done=False), stall])
    upstream.says(lambda body: held if body.get("tools") else "A title")
    terminal.enter(command_for(client, upstream))
    terminal.shows(READY[client])
    terminal.enter("Write the file")
    terminal.shows(r"(?s)Writing it now.*(Working|…) \([3-9]s")


def test_claude_codes_picker_offers_the_servers_models(terminal, upstream):
    terminal.enter(command_for("claude", upstream))
    terminal.shows(READY["claude"])
    terminal.enter("/model")
    picker = terminal.shows(r"(?s)Select model.*second-model +50,000 tokens")[0]
    assert re.search("first-model.*100,000 tokens", picker)
    assert not re.search("Opus|Sonnet|1M", picker)
