"""`toolmend serve`."""

import contextlib
import gc
import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from toolmend.cli.options import gateway_config, record_option, run_async, upstream_options
from toolmend.observe.log import log_to
from toolmend.settings.config import Config

if TYPE_CHECKING:
    from toolmend.gateway.server import Options

_log = logging.getLogger("toolmend")


@click.command()
@upstream_options
@click.option("--port", type=click.IntRange(0, 65535), default=8787, show_default=True)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Beyond loopback, needs a client key."
)
@click.option("--forward-auth", is_flag=True, help="Send each client's own key to the upstream.")
@record_option
@click.option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def serve(
    upstream: str | None,
    api_key_env: str | None,
    config: Path | None,
    port: int,
    host: str,
    forward_auth: bool,
    record: Path | None,
    log_format: str,
) -> None:
    """Run the gateway.

    It serves Chat Completions, Responses, Messages and Ollama's API, and an inspector at /.
    """
    loaded = gateway_config(config, upstream, api_key_env)
    from toolmend.gateway.server import Options

    log_to(sys.stderr, as_json=log_format == "json")
    _allow_many_sockets()
    with contextlib.suppress(KeyboardInterrupt):
        run_async(_serve(loaded, Options(host, port, forward_auth, record)))


async def _serve(config: Config, options: "Options") -> None:
    import asyncio

    from toolmend.gateway.server import serving

    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    signals = () if sys.platform == "win32" else (signal.SIGINT, signal.SIGTERM)
    for number in signals:
        loop.add_signal_handler(number, stop.set)
    async with serving(config, options) as gateway:
        targets = ", ".join(each.base_url.partition("?")[0] for each in config.providers.values())
        _log.info(
            "serving %s/v1 for %s; the inspector is at %s/", gateway.url, targets, gateway.url
        )
        # A request makes thousands of short-lived dicts and no cycles worth hunting that often.
        gc.freeze()
        gc.set_threshold(20_000)
        # After freeing one large block, glibc keeps a request's pages for the next request.
        bytes(1024 * 1024)
        await stop.wait()
        _log.info("stopping when the open requests have finished; signal again to stop now")
        for number in signals:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)


def _allow_many_sockets() -> None:
    """Each stream takes two, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
