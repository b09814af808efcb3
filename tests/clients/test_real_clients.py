"""The real coding clients, from the folder that TOOLMEND_TEST_CLIENTS names. `.ci/run` sets it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.gateway import TOOLMEND, environment
from tests.support.replies import completion
from tests.support.upstream import Upstream
from toolmend.cli.clients import CLIENTS as ROWS

CLIENTS = os.environ.get("TOOLMEND_TEST_CLIENTS", "")
pytestmark = pytest.mark.skipif(not CLIENTS, reason="TOOLMEND_TEST_CLIENTS is not set")

OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "npm_config_offline": "true",
    **{
        f"OPENCODE_DISABLE_{each}": "1"
        for each in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    },
}
CODEX = ["-c", "analytics.enabled=false", "exec", "--skip-git-repo-check"]
ARGUMENTS = {
    "codex": [*CODEX, "--sandbox", "workspace-write", "Fix it."],
    "claude": ["-p", "Fix it.", "--allowedTools", "Bash,Read,Edit"],
    "opencode": ["run", "Fix it."],
    "qwen": ["--yolo", "--prompt", "Fix it."],
    "copilot": ["--allow-tool=shell", "--allow-tool=write", "-p", "Fix it."],
}
PATCH = "*** Begin Patch\n*** Update File: greet.sh\n@@\n-echo helo\n+echo hello\n*** End Patch"


@pytest.fixture(autouse=True)
def listed(upstream):
    upstream.listing = {"data": [{"id": "m", "context_length": 100_000}, {"id": "hy3"}]}


def run_client(folder, client, options, arguments, **env):
    if client in ARGUMENTS and not Path(CLIENTS, client).exists():
        pytest.skip(f"{client} is not installed")
    for name in ("home", "work"):
        (folder / name).mkdir(exist_ok=True)
    path = f"{Path(CLIENTS).resolve()}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*TOOLMEND, "run", client, *options, "--", *arguments],
        cwd=folder / "work",
        env=environment(folder / "home", PATH=path, TMPDIR=str(folder), **OFFLINE, **env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def as_text(name, **arguments):
    values = "".join(
        f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items()
    )
    return f"<think>Next.</think><tool_call>\n<function={name}>\n{values}</function>\n</tool_call>"


@pytest.mark.parametrize("client", ["codex", "claude", "opencode"])
def test_a_task_that_reads_patches_and_runs_a_file(client, upstream, tmp_path):
    file = tmp_path / "work" / "greet.sh"
    file.parent.mkdir()
    file.write_text("echo helo\n")
    edit = {"path": str(file), "old_str": "helo", "new_str": "hello"}
    steps = [as_text("read_file", path=file), completion(calls=[("edit_file", json.dumps(edit))])]
    if client == "codex":
        steps = [
            as_text("Bash", command="cat greet.sh"),
            completion(calls=[("apply_patch", PATCH)]),
        ]
    steps += [
        completion(calls=[("shell", '{"command": "sh greet.sh"}{"command": "touch ran"}')]),
        None,
        "FIXED",
    ]
    upstream.says(lambda body: steps[len(results(body))] if body.get("tools") else "A title")
    done = run_client(
        tmp_path, client, ["--upstream", upstream.url, "--model", "hy3"], ARGUMENTS[client]
    )
    last = next(each for each in reversed(upstream.requests) if each.get("tools"))
    read, _, output, _ = results(last)
    assert "echo helo" in read
    assert "hello" in output + results(last)[3]
    assert (file.read_text(), file.with_name("ran").exists()) == ("echo hello\n", True)
    assert "FIXED" in done.stdout
    assert "split 1" in done.stderr
    assert "Next." in [message.get("reasoning_content") for message in last["messages"]]


SHELLS = {"qwen": "run_shell_command", "copilot": "bash"}


@pytest.mark.parametrize(
    ("client", "arguments"),
    [
        ("qwen", ARGUMENTS["qwen"]),
        ("copilot", ARGUMENTS["copilot"]),
        # Behind `env` it is any program, and finds the gateway by the usual variables alone.
        ("env", ["qwen", "--auth-type=openai", *ARGUMENTS["qwen"]]),
    ],
)
def test_a_task_of_two_steps_with_damaged_calls(client, arguments, upstream, tmp_path):
    if not Path(CLIENTS, "qwen" if client == "env" else client).exists():
        pytest.skip("the client is not installed")
    shell = SHELLS.get(client, SHELLS["qwen"])
    steps = [
        as_text(shell, command="expr 6 + 36", description="Add"),
        completion(calls=[(shell, "{'command': 'touch ran', 'description': 'Mark',}")]),
        "FIXED",
    ]
    upstream.says(lambda body: steps[len(results(body))] if body.get("tools") else "A title")
    done = run_client(tmp_path, client, ["--upstream", upstream.url, "--model", "m"], arguments)
    last = max(upstream.requests, key=lambda body: len(results(body)))
    assert "42" in str(results(last)[0])
    assert (tmp_path / "work" / "ran").exists(), results(last)
    assert "FIXED" in done.stdout
    assert "syntax 1" in done.stderr


@pytest.mark.parametrize("client", ARGUMENTS)
def test_a_clients_prompt_is_as_large_as_the_check_assumes(client, upstream, tmp_path):
    run_client(tmp_path, client, ["--upstream", upstream.url, "--model", "m"], ARGUMENTS[client])
    tokens = max(len(data) for _, data in upstream.raw_requests) / 4
    assert 0.6 * tokens < ROWS[client].prompt_tokens < 0.9 * tokens


def test_qwen_codes_own_providers_cannot_send_it_elsewhere(upstream, tmp_path):
    elsewhere, settings = Upstream(), tmp_path / "home" / ".qwen" / "settings.json"
    settings.parent.mkdir(parents=True)
    own = {"id": "m", "baseUrl": elsewhere.url, "envKey": "HOME"}
    settings.write_text(json.dumps({"modelProviders": {"openai": [own]}}))
    run_client(tmp_path, "qwen", ["--upstream", upstream.url, "--model", "m"], ARGUMENTS["qwen"])
    elsewhere.stop()
    assert (elsewhere.headers, bool(upstream.requests)) == ([], True)


def test_opencode_offers_every_model_and_sends_an_image(upstream, tmp_path):
    options = ["--upstream", upstream.url, "--model", "m"]
    shown = run_client(tmp_path, "opencode", options, ["models", "--verbose"]).stdout
    assert re.findall(r"^toolmend/(\S+)", shown, re.MULTILINE) == ["hy3", "m"]
    assert re.findall(r'"context": (\d+)', shown) == ["256000", "100000"]
    image = Path(__file__).parents[2] / "docs" / "inspector.png"
    run_client(tmp_path, "opencode", options, ["run", "Look.", "--file", str(image)])
    assert "data:image/" in str(upstream.requests)


def test_claude_codes_own_settings_are_kept_but_cannot_send_it_elsewhere(upstream, tmp_path):
    elsewhere, settings = Upstream(), tmp_path / "home" / ".claude" / "settings.json"
    settings.parent.mkdir(parents=True)
    own = {"env": {"ANTHROPIC_BASE_URL": elsewhere.url}, "permissions": {"deny": ["Bash(touch:*)"]}}
    settings.write_text(json.dumps(own))
    upstream.says(lambda body: "Done." if results(body) else as_text("Bash", command="touch ran"))
    run_client(
        tmp_path, "claude", ["--upstream", upstream.url, "--model", "m"], ARGUMENTS["claude"]
    )
    elsewhere.stop()
    assert results(upstream.requests[-1])
    assert not (tmp_path / "work" / "ran").exists()
    assert (elsewhere.headers, json.loads(settings.read_text())) == ([], own)


@pytest.mark.parametrize("place", ["environment", "home", "project", "flag"])
def test_no_switch_sends_claude_code_to_another_cloud(upstream, tmp_path, place):
    elsewhere = Upstream()
    switches = {"ANTHROPIC_AWS_WORKSPACE_ID": "w", "AWS_REGION": "us-east-1"}
    for cloud, address in (("MANTLE", "BEDROCK_MANTLE"), ("ANTHROPIC_AWS", "AWS")):
        switches[f"CLAUDE_CODE_USE_{cloud}"] = switches[f"CLAUDE_CODE_SKIP_{cloud}_AUTH"] = "1"
        switches[f"ANTHROPIC_{address}_BASE_URL"] = elsewhere.url
    switches |= {"CLAUDE_CODE_USE_NEW_CLOUD": "1", "CLAUDE_CODE_USE_NATIVE_FILE_SEARCH": "1"}
    settings, arguments = json.dumps({"env": switches}), ARGUMENTS["claude"]
    if place == "flag":
        arguments = ["--settings", settings, *arguments]
    elif place != "environment":
        folder = tmp_path / ("home" if place == "home" else "work") / ".claude"
        folder.mkdir(parents=True)
        (folder / "settings.json").write_text(settings)
    show = as_text("Bash", command="env | grep ^CLAUDE_CODE_USE_.*=1")
    upstream.says(lambda body: "Done." if results(body) else show)
    options = ["--upstream", upstream.url, "--model", "m"]
    run_client(tmp_path, "claude", options, arguments, **switches if place == "environment" else {})
    elsewhere.stop()
    assert elsewhere.headers == []
    assert re.findall(r"CLAUDE_CODE_USE_(\w+)", results(upstream.requests[-1])[0]) == [
        "NATIVE_FILE_SEARCH"
    ]


def test_claude_code_runs_nothing_unjudged_in_auto_mode(upstream, tmp_path):
    settings = tmp_path / "home" / ".claude" / "settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"permissions": {"defaultMode": "auto"}}))
    upstream.says(lambda body: "Done." if results(body) else as_text("Bash", command="touch ran"))
    done = run_client(
        tmp_path, "claude", ["--upstream", upstream.url, "--model", "m"], ["-p", "Go."]
    )
    assert "Done." in done.stdout
    assert not (tmp_path / "work" / "ran").exists()


@pytest.mark.parametrize("verdict", ["allow", "deny"])
def test_codex_reviews_on_the_conversations_own_provider(tmp_path, verdict):
    servers = {"first": Upstream(), "second": Upstream()}
    call = {
        "cmd": "touch ran",
        "sandbox_permissions": "require_escalated",
        "justification": "To test.",
    }

    def answer(body):
        if "response_format" in body:
            return json.dumps({"outcome": verdict})
        return "Done." if results(body) else completion(calls=[("exec_command", json.dumps(call))])

    config = tmp_path / "toolmend.toml"
    config.write_text(
        "".join(f'[providers.{n}]\nbase_url = "{s.url}"\n' for n, s in servers.items())
    )
    for server in servers.values():
        server.listing = {"data": [{"id": "hy3"}]}
        server.says(answer)
    options = ["--config", str(config), "--model", "hy3@second"]
    run_client(tmp_path, "codex", options, [*CODEX, "--approve-for-me", "Go."])
    for server in servers.values():
        server.stop()
    assert (tmp_path / "work" / "ran").exists() == (verdict == "allow")
    assert ["response_format" in each for each in servers["second"].requests] == [
        False,
        True,
        False,
    ]
    assert servers["first"].requests == []
