"""run and models, as a user types them, with a stand-in for the client."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support.gateway import TOOLMEND, environment
from tests.support.replies import HERMES
from tests.support.upstream import Upstream, refusal
from toolmend import load_config
from toolmend.cli.clients import CLIENTS
from toolmend.cli.target import Model, Target
from toolmend.routing.facts import Facts
from toolmend.settings.profiles import Profile
from toolmend.settings.providers import with_scheme

FAKE_CLAUDE = f"""#!{sys.executable}
import json, os, sys, time, urllib.request
env = os.environ
body = {{"model": "claude-haiku-5", "messages": [{{"role": "user", "content": "Go."}}],
         "tools": [{{"name": "run", "input_schema": {{}}}}]}}
key = {{"Authorization": "Bearer " + env["ANTHROPIC_AUTH_TOKEN"]}}
url = env["ANTHROPIC_BASE_URL"] + "/v1/messages"
reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), key))
window = env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"]
print(json.load(reply)["stop_reason"], window, *sys.argv[3:], flush=True)
if "picker" in sys.argv:
    print(json.dumps(json.load(open(sys.argv[2]))["modelPicker"]["options"]))
time.sleep(30 if "wait" in sys.argv else 0)
sys.exit(7)
"""


@pytest.fixture
def claude(toolmend, tmp_path, upstream):
    """`toolmend run claude`, in front of `upstream` unless the options name another."""
    (tmp_path / "claude").write_text(FAKE_CLAUDE)
    (tmp_path / "claude").chmod(0o755)
    upstream.listing = {"data": [{"id": "hy3"}]}
    upstream.says(HERMES)

    def run(*arguments, **env):
        start = ["run", "claude", "--upstream", upstream.url]
        return toolmend(*start, *arguments, PATH=str(tmp_path), TMPDIR=str(tmp_path), **env)

    return run


def refused(done):
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


def test_arguments_and_status_are_passed_on_and_the_log_is_kept_away(claude, upstream):
    done = claude("--", "-p", "--model")
    assert (done.returncode, done.stdout) == (7, "tool_use 256000 -p --model\n")
    opening, summary, resume, log = done.stderr.splitlines()
    assert re.search(r"hy3, 256,000 tokens; the inspector is at http://[\d.:]+/#key=\w+$", opening)
    assert summary == "toolmend: 1 request, 1 repair (text 1), 0 refusals"
    assert "recovered a call" in Path(log.split()[-1]).read_text()
    assert upstream.requests[0]["model"] == "hy3"
    again = claude(*shlex.split(resume.partition("toolmend run claude")[2]))
    assert again.stdout == "tool_use 256000 --continue\n"


def test_a_signal_is_handed_to_the_client(claude, upstream, tmp_path):
    env = environment(tmp_path, PATH=str(tmp_path), TMPDIR=str(tmp_path))
    command = [*TOOLMEND, "run", "claude", "--upstream", upstream.url, "wait"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(20) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["codex"], "npm install -g @openai/codex"),
        (["qwen-code"], "npm install -g @qwen-code/qwen-code"),
        (["cluade"], "Did you mean `claude`?"),
        (["claude", "-p", "Hi"], "go after `--`"),
        ([], "Name a client"),
    ],
)
def test_a_mistake_on_the_command_line(toolmend, upstream, tmp_path, arguments, message):
    done = toolmend("run", "--upstream", upstream.url, *arguments, PATH=str(tmp_path))
    assert done.returncode
    assert message in done.stderr


def test_with_no_upstream_it_says_what_to_type(toolmend, tmp_path):
    said = toolmend("run", "claude").stderr
    for part in ("--upstream ollama", "openrouter, ", str(tmp_path), "toolmend.toml"):
        assert part in said


def test_a_dead_server_or_a_refused_key_is_one_line(claude, upstream):
    gone = Upstream()
    gone.stop()
    assert "cannot be reached" in refused(claude("--upstream", gone.url, "--model", "hy3"))
    upstream.listing = refusal(401, "No key\n\x1b[2J")
    assert refused(claude()).endswith(r"\x1b[2J. Name its key's variable with --api-key-env.")


def test_a_missing_or_mistyped_model_is_one_line_with_the_real_ones(claude, upstream):
    upstream.listing = {"data": [{"id": f"other-{n}"} for n in range(9)] + [{"id": "coder:latest"}]}
    assert "give --model. The models are other-0, " in refused(claude())
    assert re.search("`codr`. The models are coder, .* 2 more", refused(claude("--model", "codr")))
    assert claude("--model", "coder").returncode == 7
    assert claude("--model", "unlisted", "--no-check").returncode == 7


def test_a_server_without_a_list_is_taken_at_its_word(claude, upstream):
    upstream.listing = refusal(404, "Not found")
    assert claude("--model", "hy3").stdout == "tool_use 256000\n"


def test_a_window_that_is_too_small_is_one_line_with_the_fix(claude, llama):
    assert re.search(
        "smol has a window of 4,096 .*--ctx-size", refused(claude("--upstream", llama))
    )


def test_the_picker_has_the_servers_models_but_no_name_that_a_client_would_expand(claude, upstream):
    names = ["a", "{file:~/notes}", "$HOME", "b"]
    upstream.listing = {"data": [{"id": name, "context_length": 50_000} for name in names]}
    rows = json.loads(claude("--model", "b", "picker").stdout.splitlines()[1])
    assert [(each["model"], each["description"]) for each in rows] == [
        ("b", "50,000 tokens"),
        ("a", "50,000 tokens"),
    ]


SDKS = """
import os, anthropic, openai
hello = {"model": os.environ["OPENAI_MODEL"], "messages": [{"role": "user", "content": "Hi"}]}
print(openai.OpenAI().chat.completions.create(**hello).choices[0].message.content)
print(anthropic.Anthropic().messages.create(**hello, max_tokens=9).content[0].text)
print(repr(os.environ["CLAUDE_CODE_USE_NEW_CLOUD"]))
"""


def test_any_command_finds_the_gateway_by_the_usual_variables(toolmend, upstream):
    address = upstream.url.removeprefix("http://").removesuffix("/v1")
    own = {"OPENAI_API_KEY": "sk-own", "CLAUDE_CODE_USE_NEW_CLOUD": "1"}
    done = toolmend("run", "--upstream", address, "--", sys.executable, "-c", SDKS, **own)
    assert (done.returncode, done.stdout) == (0, "ok\nok\n''\n")
    assert "resume" not in done.stderr


def test_models_on_the_real_ollama_found_by_its_variable(toolmend, ollama):
    host = ollama.removeprefix("http://").removesuffix("/v1")
    done = toolmend("models", "--upstream", "ollama", OLLAMA_HOST=host)
    assert {" ".join(line.split()) for line in done.stdout.splitlines()} >= {
        "model window output tools images thinking api",
        "smol-tools:latest 8,192 ? yes no no ollama",
        "smol:latest 8,192 ? emulated no no ollama",
    }


def test_ollama_has_loaded_the_model_when_the_command_starts(toolmend, ollama):
    show = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read())"
    command = [sys.executable, "-c", show, ollama.replace("/v1", "/api/ps")]
    done = toolmend("run", "--upstream", ollama, "--model", "smol-tools", "--", *command)
    assert '"name":"smol-tools:latest"' in done.stdout
    assert ("8,192 tokens" in done.stderr, "0 requests" in done.stderr) == (True, True)


def test_an_administrators_choice_of_server_stops_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr("toolmend.cli.claude_settings._MANAGED_FOLDERS", [str(tmp_path)])
    settings = {"env": {"CLAUDE_CODE_USE_NEW_CLOUD": "1"}, "modelProviders": {"openai": []}}
    (tmp_path / "managed-settings.json").write_text(json.dumps(settings))
    environ = {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path / "managed-settings.json")}
    model = Model("m", "p", "m", Profile(), Facts())
    for name in ("claude", "qwen"):
        with pytest.raises(click.ClickException, match="only its administrator"):
            CLIENTS[name].launch(Target("http://h", "k", model, [model], tmp_path), [], environ)


def test_models_lists_what_it_can_and_names_a_provider_that_is_down(toolmend, upstream, tmp_path):
    gone = Upstream()
    gone.stop()
    tables = (f'[providers.{n}]\nbase_url = "{s.url}"\n' for n, s in (("a", upstream), ("b", gone)))
    (tmp_path / "c").write_text("".join(tables))
    done = toolmend("models", "--config", "c")
    assert (done.returncode, done.stdout.splitlines()[1].split()[:2]) == (1, ["m@a", "?"])
    assert "no list from b" in done.stderr


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("0.0.0.0", "http://localhost:11434/v1"),
        (":9000", "http://localhost:9000/v1"),
        ("[::1]:9000", "http://[::1]:9000/v1"),
        ("box", "http://box:11434/v1"),
        ('"https://box.example/llm/"', "https://box.example/llm/v1"),
    ],
)
def test_ollama_host(monkeypatch, written, url):
    monkeypatch.setenv("OLLAMA_HOST", written)
    assert load_config({"providers": {"ollama": {}}}).providers["ollama"].base_url == url


@pytest.mark.parametrize(
    "url",
    ["http://localhost:8080", "http://192.168.1.2:1/v1", "http://[::1]:1", "https://a.example/v1"],
)
def test_an_address_without_a_scheme_is_plain_only_nearby(url):
    assert with_scheme(url.partition("://")[2]) == url
