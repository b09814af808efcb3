"""`toolmend run`."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from toolmend.cli.clients import CLIENTS, Target
from toolmend.cli.options import gateway_config, record_option, run_async, upstream_options
from toolmend.observe.log import log_to
from toolmend.settings.config import Config
from toolmend.wire import ApiError

if TYPE_CHECKING:
    from toolmend.gateway.server import Gateway
    from toolmend.observe.metrics import Metrics


@click.command()
@click.argument("client", type=click.Choice(list(CLIENTS)))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGS]")
@upstream_options
@click.option("--model", required=True, metavar="NAME", help="The model that the client will use.")
@record_option
def run(
    client: str,
    arguments: tuple[str, ...],
    upstream: str | None,
    api_key_env: str | None,
    config: Path | None,
    model: str,
    record: Path | None,
) -> None:
    """Run a coding client through a gateway of its own.

    ARGS go to the client. The gateway stops with it, and its exit status is passed on.
    """
    loaded = _for_one_model(gateway_config(config, upstream, api_key_env), model)
    program = shutil.which(client)
    if not program:
        package = CLIENTS[client][0]
        raise click.ClickException(
            f"{client} is not on your PATH; `npm install -g {package}` adds it"
        )
    descriptor, name = tempfile.mkstemp(prefix="toolmend-", suffix=".log")
    try:
        with open(descriptor, "w", encoding="utf-8") as log:
            log_to(log)
            status = run_async(_run(loaded, record, client, [program, *arguments], model))
    finally:
        if Path(name).stat().st_size:
            click.echo(f"toolmend: the log is in {name}", err=True)
        else:
            Path(name).unlink()
    sys.exit(status)


def _for_one_model(config: Config, model: str) -> Config:
    """List the model even if its provider does not, and send Claude's own names to it."""
    bare, _, name = model.rpartition("@")
    if name not in config.providers:
        if len(config.providers) > 1:
            return config
        bare, name = model, next(iter(config.providers))
    provider = config.providers[name]
    aliases = provider.aliases.copy()
    if "claude" not in bare:
        aliases.setdefault("claude-*", bare)
    provider = replace(
        provider,
        models=list(dict.fromkeys([bare, *(provider.models or ())])),
        discover=provider.discover or provider.models is None,
        aliases=aliases,
    )
    server = replace(config.server, shutdown_timeout_s=1)
    return replace(config, server=server, providers=config.providers | {name: provider})


async def _run(
    config: Config, record: Path | None, client: str, command: list[str], model: str
) -> int:
    import asyncio

    from toolmend.gateway.server import Options, serving

    key = secrets.token_urlsafe(24)
    async with serving(config, Options(record=record, client_key=key)) as gateway:
        window = await _context_window(gateway, model)
        with tempfile.TemporaryDirectory(prefix="toolmend-") as scratch:
            target = Target(gateway.url, key, model, window, Path(scratch))
            arguments, env = CLIENTS[client][1](target, command[1:], os.environ)
            exempt = ",".join(
                filter(None, [os.getenv("NO_PROXY") or os.getenv("no_proxy"), "127.0.0.1"])
            )
            env = {"NO_PROXY": exempt, "no_proxy": exempt} | env
            try:
                process = subprocess.Popen([command[0], *arguments], env=os.environ | env)
            except OSError as error:
                raise click.ClickException(f"cannot start {command[0]}: {error.strerror}") from None
            # The terminal sends Ctrl-C to the client itself, which may only mean "stop this turn".
            signal.signal(signal.SIGINT, lambda *_: None)
            for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
                signal.signal(number, lambda received, _: process.send_signal(received))
            status = await asyncio.to_thread(process.wait)
    click.echo(_summary(gateway.observer.metrics), err=True)
    return status if status >= 0 else 128 - status


async def _context_window(gateway: "Gateway", model: str) -> int:
    from toolmend.routing.knowledge import DEFAULT_WINDOW

    router = gateway.router
    with contextlib.suppress(ApiError):
        await gateway.listings.for_catalog({})
    try:
        name, bare, _ = router.route(model, None, {})
    except ApiError as error:
        raise click.ClickException(error.message) from None
    return (await gateway.listings.profile(name, bare, {})).context_window or DEFAULT_WINDOW


def _summary(metrics: "Metrics") -> str:
    requests = sum(metrics.requests.values())
    parts = [f"{requests} request{'s' * (requests != 1)}"]
    for word, counts in (("repaired", metrics.repairs), ("left alone", metrics.refusals)):
        kinds: Counter[str] = Counter()
        for (_, kind), count in counts.items():
            kinds[kind] += count
        listed = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
        parts.append(f"{kinds.total()} {word}" + (f" ({listed})" if kinds else ""))
    if failed := sum(metrics.upstream_errors.values()):
        parts.append(f"{failed} failed")
    return f"toolmend: {', '.join(parts)}"
