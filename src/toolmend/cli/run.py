"""`toolmend run`."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from msgspec.structs import replace

from toolmend.cli.clients import ANY_PROGRAM, CLIENTS, OTHER_NAMES, Client, client_for
from toolmend.cli.options import (
    gateway_config,
    model_options,
    new_key,
    record_option,
    run_async,
    upstream_options,
)
from toolmend.cli.target import Launch, Model, Target
from toolmend.observe.log import log_to
from toolmend.settings.config import Config
from toolmend.settings.providers import suggestion
from toolmend.wire import printable

if TYPE_CHECKING:
    from toolmend.gateway.server import Gateway
    from toolmend.observe.metrics import Metrics

# opencode takes its models in one variable, and Linux limits a variable to 128 KiB.
_MAX_CHOICES = 500
# Clients expand `{file:…}` and `$NAME` in their settings, and a server chooses these names.
_PLAIN_NAME = re.compile(r"[\w .:/@+~=-]{1,100}", re.ASCII)


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = f"The client's own options go after `--`: toolmend run … -- {error.option_name}"
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


class _Job(NamedTuple):
    client: Client
    word: str  # the program, as the user named it
    command: list[str]
    model: str | None
    check: bool
    record: Path | None


@click.command(cls=_RunCommand, epilog=f"The clients are {', '.join(CLIENTS)}.")
@click.argument(
    "command", nargs=-1, type=click.UNPROCESSED, metavar="CLIENT [-- ARGS] | -- COMMAND"
)
@upstream_options
@model_options
@record_option
def run(
    command: tuple[str, ...],
    upstream: str | None,
    api_key_env: str | None,
    config: Path | None,
    model: str | None,
    no_check: bool,
    record: Path | None,
) -> None:
    """Run a coding client, or any command, through a gateway of its own.

    ARGS go to the client. A COMMAND gets the usual OpenAI, Anthropic and Ollama variables. The
    gateway stops with the program, and its exit status is passed on.
    """
    if not command:
        raise click.UsageError(f"Name a client ({', '.join(CLIENTS)}), or a command after `--`.")
    word = OTHER_NAMES.get(command[0], command[0])
    client, loaded = client_for(word), gateway_config(config, upstream, api_key_env)
    if not (program := shutil.which(word)):
        if os.sep in word:
            raise click.ClickException(f"{printable(word)} is not a file that can be run.")
        install = f"`npm install -g {client.package}` adds it."
        hint = install if client.package else suggestion(word, list(CLIENTS))
        raise click.ClickException(f"{printable(word)} is not on your PATH. {hint}")
    loaded = replace(loaded, server=replace(loaded.server, shutdown_timeout_s=1))
    job = _Job(client, word, [program, *command[1:]], model, not no_check, record)
    descriptor, name = tempfile.mkstemp(prefix="toolmend-", suffix=".log")
    status = None
    try:
        with open(descriptor, "w", encoding="utf-8") as log:
            log_to(log)
            status = run_async(_run(loaded, job))
    finally:
        if status is not None and Path(name).stat().st_size:
            _say(f"the log is in {name}")
        else:
            Path(name).unlink()
    sys.exit(status)


async def _run(config: Config, job: _Job) -> int:
    from toolmend.cli.checks import Refused, offered
    from toolmend.gateway.server import Options, serving

    key = new_key()
    async with serving(config, Options(record=job.record, client_key=key)) as gateway:
        model = await _prepared(gateway, key, job)
        own_requests = sum(gateway.observer.metrics.requests.values())
        plain = {each.name: each for each in offered(gateway) if _PLAIN_NAME.fullmatch(each.name)}
        if model and not job.model and model.name not in plain:
            raise Refused(f"give --model: the server's only one has the odd name `{model.name}`")
        others = [each for each in plain.values() if model and each.route != model.route]
        choices = [model, *others][:_MAX_CHOICES] if model else []
        with tempfile.TemporaryDirectory(prefix="toolmend-") as scratch:
            target = Target(gateway.url, key, model, choices, Path(scratch))
            launch = job.client.launch(target, job.command[1:], os.environ)
            guess = "" if model and model.profile.context_window else " (a guess)"
            about = f"{printable(model.name)}, {model.window:,} tokens{guess}; " if model else ""
            _say(f"{about}the inspector is at {gateway.url}/#key={key}")
            status = await _finished(job.command[0], launch)
    requests = sum(gateway.observer.metrics.requests.values()) - own_requests
    _say(_summary(requests, gateway.observer.metrics))
    if requests and model and job.client.resume:
        _say(f"to resume: {_resume_command(job, model)}")
    return status if status >= 0 else 128 - status


async def _prepared(gateway: "Gateway", key: str, job: _Job) -> Model | None:
    from rich.console import Console

    from toolmend.cli.checks import Refused, chosen, larger_window, loaded

    with Console(stderr=True).status("Waiting for the model's server"):
        needed = job.client is not ANY_PROGRAM
        model = await chosen(gateway, job.model, check=job.check, needed=needed)
        if not model:
            return None
        gateway.router.adopt(*model.route)
        if not job.check:
            return model
        if model.window > job.client.prompt_tokens:
            model = await loaded(gateway, key, model)
    if model.window <= job.client.prompt_tokens:
        raise Refused(
            f"{model.name} has a window of {model.window:,} tokens, and {job.word}'s own prompt "
            f"takes over {job.client.prompt_tokens:,}; {larger_window(gateway, model)}. "
            "--no-check starts it anyway."
        )
    return model


async def _finished(program: str, launch: Launch) -> int:
    import asyncio

    try:
        process = subprocess.Popen([program, *launch.arguments], env=os.environ | launch.env)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot start {program}: {error}") from None
    # The terminal sends Ctrl-C to the client itself, which may only mean "stop this turn".
    signal.signal(signal.SIGINT, lambda *_: None)
    for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
        signal.signal(number, lambda received, _: process.send_signal(received))
    return await asyncio.to_thread(process.wait)


def _resume_command(job: _Job, model: Model) -> str:
    """The client prints one too, but that one would not go through a gateway."""
    given = click.get_current_context().params | {"model": model.name}
    words = ["toolmend", "run", job.word]
    for name in ("upstream", "api_key_env", "config", "model", "record"):
        words += [f"--{name.replace('_', '-')}", str(given[name])] if given[name] else []
    words += [] if job.check else ["--no-check"]
    return printable(shlex.join([*words, "--", *job.client.resume]))


def _say(line: str) -> None:
    click.echo(f"toolmend: {line}", err=True)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _summary(requests: int, metrics: "Metrics") -> str:
    parts = [_counted(requests, "request")]
    for word, counts in (("repair", metrics.repairs), ("refusal", metrics.refusals)):
        kinds: Counter[str] = Counter()
        for (_, kind), count in counts.items():
            kinds[kind] += count
        listed = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
        parts.append(_counted(kinds.total(), word) + (f" ({listed})" if kinds else ""))
    if failed := sum(metrics.upstream_errors.values()):
        parts.append(f"{failed} failed")
    return ", ".join(parts)
