"""What several commands share: where the config comes from, and how their coroutine is run."""

import secrets
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from toolmend.settings.config import Config, ConfigError, Provider
from toolmend.settings.loading import load_config
from toolmend.settings.profiles import shipped
from toolmend.settings.providers import check_variable, completed, preset_name, suggestion

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False, path_type=Path)

config_option = click.option(
    "--config", type=FILE, help="Config file. Default: toolmend.toml in your config folder."
)
record_option = click.option(
    "--record", type=FILE, help="Append each reply that was repaired or left broken to this file."
)


def upstream_options(command: F) -> F:
    upstream = click.option(
        "--upstream",
        metavar="URL",
        help="The model server's address, or a preset such as openrouter or ollama.",
    )
    key = click.option(
        "--api-key-env", metavar="NAME", help="Environment variable that holds the upstream's key."
    )
    return upstream(key(config_option(command)))


def model_options(command: F) -> F:
    model = click.option("--model", metavar="NAME", help="Optional if the server has only one.")
    no_check = click.option(
        "--no-check", is_flag=True, help="Go on although the server or the model looks unfit."
    )
    return model(no_check(command))


def new_key() -> str:
    """For a gateway of the command's own, which other users of the machine must not reach."""
    return secrets.token_hex(20)


def _default_path() -> Path:
    return Path(click.get_app_dir("toolmend")) / "toolmend.toml"


def user_config(path: Path | None) -> Config:
    """Never from the working directory: a cloned repository must not choose where keys go."""
    default = _default_path()
    try:
        return load_config(
            path or (default if default.is_absolute() and default.exists() else None)
        )
    except ConfigError as error:
        raise click.ClickException(str(error)) from None


def gateway_config(path: Path | None, upstream: str | None, api_key_env: str | None) -> Config:
    config = user_config(path)
    try:
        providers = _chosen(upstream, config) if upstream else config.providers
        check_variable("--api-key-env", api_key_env)
    except ConfigError as error:
        raise click.ClickException(
            str(error).replace("providers.upstream.base_url", "--upstream")
        ) from None
    if not providers:
        raise click.UsageError(
            "Give --upstream with your model server, such as `--upstream ollama` or "
            f"`--upstream localhost:8080`.\nThe presets are {', '.join(shipped('presets'))}.\n"
            f"Or name a provider in {path or _default_path()}."
        )
    if api_key_env:
        if len(providers) > 1:
            raise click.UsageError("--api-key-env needs one provider; the config has several.")
        providers = {
            name: replace(each, api_key_env=api_key_env) for name, each in providers.items()
        }
    return replace(config, providers=providers)


def _chosen(upstream: str, config: Config) -> dict[str, Provider]:
    name, presets = preset_name(upstream), shipped("presets")
    for own in [upstream, *config.providers]:
        if own in config.providers and preset_name(own) == name:
            return {own: config.providers[own]}
    if name in presets:
        return {name: completed(name, Provider())}
    if ":" not in upstream and "/" not in upstream:
        hint = suggestion(upstream, [*config.providers, *presets])
        raise ConfigError(f"--upstream: `{upstream}` is neither a URL nor a preset. {hint}")
    return {"upstream": completed("upstream", Provider(upstream))}


def run_async(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        import asyncio

        def run(main: Coroutine[Any, Any, T]) -> T:
            # libcurl's sockets need a selector, which the default loop on Windows lacks.
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                return runner.run(main)
    else:
        from uvloop import run
    try:
        return run(main)
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
