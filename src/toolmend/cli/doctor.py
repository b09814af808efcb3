"""`toolmend doctor`: try a server directly and through toolmend, and say what to configure."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from toolmend.cli.clients import CLIENTS
from toolmend.cli.models import described
from toolmend.cli.options import gateway_config, model_options, new_key, run_async, upstream_options
from toolmend.settings.config import Config
from toolmend.wire import ApiError, Function, Message, Reply, printable, text_of

if TYPE_CHECKING:
    from toolmend.cli.probes import Probe
    from toolmend.cli.target import Model
    from toolmend.gateway.server import Gateway
    from toolmend.gateway.upstream import Upstream

_TIMEOUT_S = 600
_ROOM_TO_WORK = 32_000  # tokens: a client's own prompt, and a few files
_ROOM_TO_WRITE = 4000
_FATAL = (401, 402, 403)
Faults = list[str | None]


@click.command()
@upstream_options
@model_options
def doctor(
    upstream: str | None,
    api_key_env: str | None,
    config: Path | None,
    model: str | None,
    no_check: bool,
) -> None:
    """Report a model's window and capabilities, and probe its tool calling.

    It sends 10 to 30 requests, directly and through toolmend. The exit status is 1 if a
    probe fails through toolmend.
    """
    logging.getLogger("toolmend").setLevel(logging.ERROR)
    loaded = gateway_config(config, upstream, api_key_env)
    try:
        columns, advice = run_async(_examine(loaded, model, check=not no_check))
    except ApiError as error:
        words = printable(error.message)
        said = words if error.upstream is None else f"the server answered {error.status}: {words}"
        raise click.ClickException(said) from None
    _report(columns, advice)
    sys.exit(any(list(columns.values())[-1]))


def _describe(gateway: "Gateway", model: "Model") -> None:
    from toolmend.cli.checks import larger_window

    server = gateway.router.known.kind(model.provider) or "?"
    for key, value in {"model": model.name, "server": server, **described(model)}.items():
        click.echo(f"{key:9}{printable(value)}")
    if not model.profile.context_window:
        click.echo(
            f"\nNothing gives its window, so clients are told {model.window:,} tokens. "
            "If it has fewer, set its context_window in the config."
        )
    elif model.window < _ROOM_TO_WORK:
        unfit = [name for name, each in CLIENTS.items() if model.window <= each.prompt_tokens]
        overflows = f" It does not even hold the prompt of {', '.join(unfit)}." if unfit else ""
        click.echo(
            f"\nThe window is too small for a coding agent, which needs {_ROOM_TO_WORK:,} tokens "
            f"or more; {larger_window(gateway, model)}.{overflows}"
        )
    if (model.profile.max_output_tokens or _ROOM_TO_WRITE) < _ROOM_TO_WRITE:
        click.echo("\nThe output limit is too small for a coding agent: long files will be cut.")


async def _examine(
    config: Config, wanted: str | None, *, check: bool
) -> tuple[dict[str, Faults], list[str]]:
    from toolmend.cli.checks import check_key, chosen, loaded
    from toolmend.gateway.server import Options, serving

    key, columns = new_key(), {}
    async with serving(config, Options(client_key=key)) as gateway:
        model = await chosen(gateway, wanted, check=check)
        assert model
        model = await loaded(gateway, key, model) if check else model
        _describe(gateway, model)
        name, bare = model.route
        try:
            if model.profile.api in ("chat", "ollama"):  # the probes are in Chat Completions
                columns["direct"] = await _probe_all("direct", gateway.upstreams[name], bare)
            faults = await _through("through toolmend", gateway.url, key, model.name)
        except ApiError as error:
            check_key(gateway.upstreams[name], error)
            raise
        columns["through toolmend"] = faults
        kinds = {kind for _, kind in gateway.observer.metrics.refusals}
        learned = gateway.lessons.applied_to(model.profile)
    profile, settings = model.profile, {}
    if "split" in kinds and not profile.split_calls:
        settings["split_calls"] = True
    if not profile.emulate_tools and (learned.emulate_tools or faults[0] == "no call"):
        settings["emulate_tools"] = True
    if not settings:
        return columns, []
    if any(faults):
        changed = replace(
            config, models=config.models | {bare: config.models.get(bare, {}) | settings}
        )
        async with serving(changed, Options(client_key=key)) as gateway:
            better = await _through("with other settings", gateway.url, key, f"{bare}@{name}")
        if better.count(None) <= faults.count(None):
            return columns, []
        columns["with the settings below"] = better
    return columns, [f"[models.{json.dumps(bare)}]", *(f"{each} = true" for each in settings)]


async def _through(title: str, url: str, key: str, model: str) -> Faults:
    from toolmend.gateway.transfer import Session
    from toolmend.gateway.upstream import Upstream
    from toolmend.settings.config import Provider

    async with Session() as session:
        gateway = Upstream("toolmend", Provider(f"{url}/v1"), key, session, forward_auth=False)
        return await _probe_all(title, gateway, model)


async def _probe_all(title: str, server: "Upstream", model: str) -> Faults:
    from toolmend.cli.probes import PROBES
    from toolmend.gateway.errands import is_unreachable

    faults = []
    for number, probe in enumerate(PROBES, 1):
        click.echo(f"{title} {number}/{len(PROBES)}: {probe.title} ... ", err=True, nl=False)
        try:
            faults.append(probe.fault(await _message(server, probe, model)))
        except ApiError as error:
            if error.status in _FATAL or is_unreachable(error):
                click.echo(err=True)
                raise
            faults.append(f"HTTP {error.status}: {error.message[:120]}")
        click.echo("fails" if faults[-1] else "works", err=True)
    return faults


async def _message(server: "Upstream", probe: "Probe", model: str) -> Message:
    from toolmend.apis.chat.upstream import ChatCodec

    body, codec = probe.request(model) | server.provider.body, ChatCodec()
    url, headers = server.url(codec.path), server.headers({}, body)
    chunks = codec.feed(await server.fetch(url, headers, body, seconds=_TIMEOUT_S)) + codec.close()
    try:
        if codec.body.error:
            raise codec.body.error
        entries = [] if codec.body.streamed else codec.whole().get("choices") or []
    except ApiError as error:
        raise server.redacted(error) from None
    return (entries[0].get("message") or {}) if entries else _folded(chunks)


def _folded(chunks: list[Reply]) -> Message:
    """Put a stream together as a plain client does: by index, with every string appended."""
    text, functions = "", dict[object, Function]()
    for delta in (entry.get("delta") or {} for chunk in chunks for entry in chunk["choices"] or ()):
        text += text_of(delta.get("content"))
        for piece in delta.get("tool_calls") or ():
            function = functions.setdefault(piece.get("index"), {"name": "", "arguments": ""})
            given = piece.get("function") or {}
            function["name"] += str(given.get("name") or "")
            function["arguments"] += "".join(given.get("arguments") or "")
    return {"content": text, "tool_calls": [{"function": each} for each in functions.values()]}


def _report(columns: dict[str, Faults], advice: list[str]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from toolmend.cli.probes import PROBES

    table = Table("probe", *columns, box=None)
    for probe, *faults in zip(PROBES, *columns.values(), strict=True):
        cells = (
            Text(printable(each), "red") if each else Text("works", "green") for each in faults
        )
        table.add_row(str(probe.title), *cells)
    Console().print("", table, "")
    if advice:
        click.echo("Add this to your toolmend.toml:\n\n" + "\n".join(advice))
    elif any(list(columns.values())[-1]):
        click.echo("No setting helps with what still fails.")
    else:
        click.echo("No config is needed.")
