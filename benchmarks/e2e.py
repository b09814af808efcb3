"""A real coding client, set up by hand, through a gateway to an upstream that damages its call.

    python -m benchmarks.e2e FOLDER [--clients codex ...] [--faults clean ...] [--gateway NAME]

FOLDER holds the clients' programs. A run passes if each command ran exactly once, the upstream
never had to reject the history, and the client exited 0 showing the final text. Linux only.
"""

import argparse
import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import psutil

from benchmarks.harness.cases import Json
from benchmarks.harness.processes import gateway, launched
from tests.support.replies import completion
from tests.support.upstream import Raw, Upstream, refusal

CLIENTS = ("codex", "claude", "opencode")
FAULTS = ("clean", "text-xml", "concatenated", "aliased")
MODEL, KEY, FINAL = "hy3", "sk-dummy", "E2E_FINISHED"
PROMPT = "Create the marker files."
SHELL_TOOLS = ("exec_command", "shell_command", "bash")
PATIENCE_S = 90


def isolate() -> None:
    """Re-execute in a network namespace that has only loopback, when that is allowed."""
    if [name for _, name in socket.if_nameindex()] == ["lo"] or os.getenv("E2E_ISOLATED"):
        with contextlib.suppress(PermissionError), socket.socket() as sock:
            fcntl.ioctl(sock, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
        return
    for flag in ("-n", "-rn") if shutil.which("unshare") else ():
        probe = subprocess.run(["unshare", flag, "true"], capture_output=True, check=False)
        if probe.returncode == 0:
            os.environ["E2E_ISOLATED"] = "1"
            os.execvp("unshare", ["unshare", flag, sys.executable, *sys.orig_argv[1:]])
    print("warning: unshare is unavailable, so the network is not isolated", flush=True)


def history_error(messages: list[Json]) -> str | None:
    """Say what a strict provider would reject in the replayed tool history."""
    seen: set[str] = set()
    pending: set[str] = set()
    for message in messages:
        if message.get("role") == "tool":
            if message.get("tool_call_id") not in pending:
                return f"orphan tool result {message.get('tool_call_id')!r}"
            pending.remove(message["tool_call_id"])
        elif pending:
            break
        for call in message.get("tool_calls") or []:
            if not call.get("id") or call["id"] in seen:
                return f"missing or duplicate tool call id {call.get('id')!r}"
            seen.add(call["id"])
            pending.add(call["id"])
            try:
                parsed = json.loads(call["function"]["arguments"])
            except (KeyError, TypeError, ValueError):
                parsed = None
            if not isinstance(parsed, dict):
                return f"arguments of {call['id']!r} are not a JSON object"
    return f"tool calls not followed by results: {sorted(pending)}" if pending else None


class Model:
    """Asks for the marker files in one faulty form, and is strict about the history."""

    def __init__(self, fault: str) -> None:
        self.fault = fault
        self.markers = ["marker1", "marker2"] if fault == "concatenated" else ["marker1"]
        self.asked = False
        self.rejections: list[str] = []

    def __call__(self, request: Json) -> str | Json | Raw:
        try:
            if not (error := history_error(request["messages"])):
                return self.reply(request)
        except (AttributeError, KeyError, TypeError) as cause:
            error = f"malformed request: {cause!r}"
        self.rejections.append(error)
        return refusal(400, error, type="invalid_request_error")

    def reply(self, request: Json) -> str | Json:
        tools = [tool.get("function") or {} for tool in request.get("tools") or []]
        shell = next((t for t in tools if t.get("name", "").lower().endswith(SHELL_TOOLS)), None)
        if shell is None:
            return "A title or a summary"
        if any(message.get("role") == "tool" for message in request["messages"]):
            return FINAL
        self.asked = True
        name, schema = shell["name"], shell.get("parameters") or {}
        key, alias = "command", "cmd"
        if "cmd" in schema.get("properties", {}):
            key, alias = alias, key
        if self.fault == "aliased":
            name, key = "shell", alias
        extra = {"description": "marker"} if "description" in schema.get("required", []) else {}
        calls = [{key: f"echo ran >> {marker}", **extra} for marker in self.markers]
        if self.fault == "text-xml":
            body = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in calls[0].items())
            return f"On it.\n<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"
        return completion(calls=[(name, "".join(map(json.dumps, calls)))])


def client_setup(client: str, url: str, home: Path) -> tuple[list[str], dict[str, str]]:
    """Configure the client under `home`; return its arguments and its whole environment."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(home), "LANG": "C.UTF-8"}
    if client == "codex":
        (home / ".codex").mkdir()
        (home / ".codex" / "config.toml").write_text(
            f'model = "{MODEL}"\nmodel_provider = "e2e"\ncheck_for_update_on_startup = false\n'
            '[analytics]\nenabled = false\n[model_providers.e2e]\nname = "e2e"\n'
            f'base_url = "{url}/v1"\nmodel_catalog_url = "{url}/v1/models"\nenv_key = "E2E_KEY"\n'
            'wire_api = "responses"\nrequest_max_retries = 1\nstream_max_retries = 1\n'
        )
        env["E2E_KEY"] = KEY
        return ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write", PROMPT], env
    if client == "claude":
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_MODEL": MODEL}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "1"}
        env |= {"DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1"}
        return ["-p", PROMPT, "--allowedTools", "Bash"], env
    options = {"baseURL": f"{url}/v1", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {MODEL: {}}}
    config = {"provider": {"e2e": provider}, "enabled_providers": ["e2e"], "share": "disabled"}
    env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}
    for feature in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
        env[f"OPENCODE_DISABLE_{feature}"] = "1"
    return ["run", "--model", f"e2e/{MODEL}", PROMPT], env


def check(program: Path, fault: str, gateway_name: str, root: Path) -> list[str]:
    """Run one scenario and return the reasons that it failed."""
    home, work, problems = root / "home", root / "work", []
    home.mkdir()
    work.mkdir()
    upstream, model = Upstream(), Model(fault)
    upstream.listing = {"object": "list", "data": [{"id": MODEL, "object": "model"}]}
    upstream.says(model)
    with contextlib.ExitStack() as stack:
        stack.callback(upstream.stop)
        url = stack.enter_context(gateway(gateway_name, upstream.url)).url
        arguments, env = client_setup(program.name, url, home)
        logs = {
            n: stack.enter_context((root / f"client.{n}").open("w")) for n in ("stdout", "stderr")
        }
        client = stack.enter_context(launched([program, *arguments], cwd=work, env=env, **logs))
        try:
            if status := client.wait(PATIENCE_S):
                problems.append(f"the client exited {status}")
        except psutil.TimeoutExpired:
            problems.append(f"the client still ran after {PATIENCE_S} s")
    problems += [f"the upstream answered: {reason}" for reason in model.rejections[:1]]
    if strays := {path for path, _ in upstream.raw_requests} - {"/v1/chat/completions"}:
        problems.append(f"the upstream has no route {min(strays)}")
    if not model.asked:
        problems.append("no request with a shell tool reached the upstream")
    for marker in model.markers:
        if not (work / marker).exists():
            problems.append(f"{marker} was not written")
        elif (work / marker).read_text() != "ran\n":
            problems.append(f"the command for {marker} was altered or ran more than once")
    if FINAL not in (root / "client.stdout").read_text(errors="replace"):
        problems.append("the final text was not shown")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clients", nargs="+", choices=CLIENTS, default=CLIENTS)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--gateway", default="toolmend", help="as for benchmarks.score")
    options = parser.parse_args()
    isolate()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("fail: terminated"))
    failed = False
    for client, fault in product(options.clients, options.faults):
        with tempfile.TemporaryDirectory(prefix="e2e-", ignore_cleanup_errors=True) as root:
            problems = check(options.folder.absolute() / client, fault, options.gateway, Path(root))
            for log in sorted(Path(root).glob("client.*")) if problems else []:
                print(f"--- {log.name}\n{log.read_text(errors='replace')[-1500:]}")
        label, failed = f"{client} {fault}", failed or bool(problems)
        print(f"fail: {label}: {'; '.join(problems)}" if problems else f"pass: {label}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
