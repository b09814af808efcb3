"""`toolmend models`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from toolmend.cli.options import gateway_config, new_key, run_async, upstream_options
from toolmend.settings.config import Config
from toolmend.wire import printable

if TYPE_CHECKING:
    from toolmend.cli.target import Model

_WORDS = {True: "yes", False: "no", None: "?"}


@click.command()
@upstream_options
def models(upstream: str | None, api_key_env: str | None, config: Path | None) -> None:
    """List the models, with each one's window and capabilities.

    A `?` is something that neither the server nor a profile says. No model is loaded.
    """
    logging.getLogger("toolmend").setLevel(logging.ERROR)
    found, problems = run_async(_find(gateway_config(config, upstream, api_key_env)))
    if found:
        rows = [{"model": printable(each.name), **described(each)} for each in found]
        widths = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0]}
        for row in ({key: key for key in widths}, *rows):
            click.echo("  ".join(row[key].ljust(width) for key, width in widths.items()).rstrip())
    for problem in problems or ([] if found else ["no models are listed"]):
        click.echo(f"toolmend: {printable(problem)}", err=True)
    sys.exit(bool(problems) or not found)


def described(model: "Model") -> dict[str, str]:
    profile, facts = model.profile, model.facts
    return {
        "window": f"{profile.context_window:,}" if profile.context_window else "?",
        "output": f"{profile.max_output_tokens:,}" if profile.max_output_tokens else "?",
        "tools": "emulated" if profile.emulate_tools else _WORDS[facts.tools],
        "images": _WORDS[profile.attachments and facts.images],
        "thinking": _WORDS[bool(profile.reasoning_levels) or facts.thinking],
        "api": profile.api,
    }


async def _find(config: Config) -> "tuple[list[Model], list[str]]":
    from toolmend.cli.checks import look_around, offered
    from toolmend.gateway.server import Options, serving

    async with serving(config, Options(client_key=new_key())) as gateway:
        errors = await look_around(gateway)
        return offered(gateway), [
            f"no list from {name}: {error.message[:200]}"
            for name, error in errors.items()
            if gateway.router.is_live(name)
        ]
