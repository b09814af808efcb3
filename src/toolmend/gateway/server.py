"""The gateway: it listens, routes each HTTP request, and stops."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from toolmend.apis.api import Api
from toolmend.apis.chat import CHAT
from toolmend.apis.ollama import OLLAMA
from toolmend.apis.table import APIS, ROUTES
from toolmend.gateway.access import Access
from toolmend.gateway.answers import error_response
from toolmend.gateway.clock import Clock
from toolmend.gateway.intake import Intake
from toolmend.gateway.listings import Listings
from toolmend.gateway.ollama import METHODS, OllamaPages
from toolmend.gateway.outlet import BEGUN
from toolmend.gateway.pages import Pages
from toolmend.gateway.passing import Passing
from toolmend.gateway.paths import respelled
from toolmend.gateway.transfer import Session
from toolmend.gateway.turns import Turns
from toolmend.gateway.upstream import Upstream
from toolmend.observe.observer import Observer
from toolmend.observe.recorder import Recorder
from toolmend.observe.visit import Visit
from toolmend.routing.endpoints import PASSED, why_withheld
from toolmend.routing.router import Router
from toolmend.settings.config import Config, ConfigError
from toolmend.settings.providers import key_of, secret
from toolmend.turn.lessons import Lessons
from toolmend.wire import ApiError, printable

_GRACE_S = 1  # for clients to read the error that ends their request
_POLL_S = 0.05
_log = logging.getLogger("toolmend")


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 0
    forward_auth: bool = False
    record: Path | None = None
    client_key: str | None = None  # in place of the config's


class Gateway:
    def __init__(self, config: Config, options: Options, session: Session) -> None:
        variable, key = config.server.client_key_env, options.client_key
        if variable and not key:
            key = secret(variable, os.environ, "the key that clients must send")
        if options.forward_auth and len(config.providers) != 1:
            raise ConfigError(
                "--forward-auth needs exactly one provider, so a key has one place to go"
            )
        if options.forward_auth and key:
            raise ConfigError("--forward-auth would send server.client_key_env's key upstream")
        self.url = ""
        self.config, self.router = config, Router(config)
        self.access = Access(options.host, key, config.server)
        self.upstreams: dict[str, Upstream] = {}
        for name, provider in config.providers.items():
            keyless = options.forward_auth and not os.environ.get(provider.api_key_env or "")
            own_key = None if keyless else key_of(name, provider, os.environ)
            self.upstreams[name] = Upstream(
                name, provider, own_key, session, forward_auth=options.forward_auth
            )
        self.listings = Listings(self.router, self.upstreams)
        self.observer = Observer(config, Recorder(options.record) if options.record else None)
        self.intake, self.lessons = Intake(config.server), Lessons()
        self._pages = Pages(self.access, self.router, self.listings, self.observer)
        self.clock = Clock(config.server)
        self._turns = Turns(
            config,
            self.router,
            self.upstreams,
            self.listings,
            self.lessons,
            self.intake,
            self.clock,
            self.observer,
        )
        self._passing = Passing(self._turns)
        self._ollama = OllamaPages(self._turns, self._passing)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path not in ROUTES:
            request = respelled(request)
        path, headers = request.path, request.headers
        api = ROUTES.get(path)
        self.clock.watch(request)
        visit = self.observer.begin(api.name if api else "", request.method, path, headers)
        try:
            self.access.check_origin(headers)
            if not api or api is OLLAMA:
                return await self._other(request, visit)
            self.access.check_key(headers)
            if request.method != "POST":
                raise ApiError(405, f"{path} takes POST.")
            return await self._turns.answer(request, api, visit)
        except ConnectionError:
            raise asyncio.CancelledError from None  # the client has gone
        except Exception as failure:
            error = _as_api_error(failure, path)
            visit.fail(error)
            outlet = request.get(BEGUN)
            return (
                await outlet.fail(error)
                if outlet
                else error_response((api or _spoken_by(request)).exchange, error)
            )
        finally:
            self.intake.release(request)
            self.observer.end(visit)
            request.pop(BEGUN, None)  # A cycle would keep the whole conversation in memory.

    async def _other(self, request: web.BaseRequest, visit: Visit) -> web.StreamResponse:
        path, method = request.path, METHODS.get(request.path) or PASSED.get(request.path)
        is_allowed = request.method == method or (request.method, method) == ("HEAD", "GET")
        if not is_allowed and (not method or why_withheld(path)):
            return await self._pages.answer(request, len(self.intake.sizes))
        self.access.check_key(request.headers)
        if not is_allowed:
            raise ApiError(405, f"{path} takes {method}.")
        return await (self._ollama if path in METHODS else self._passing).answer(request, visit)


def _as_api_error(failure: Exception, path: str) -> ApiError:
    if isinstance(failure, ApiError):
        return failure
    if isinstance(failure, RecursionError):
        return ApiError(400, "The request is nested too deeply.")
    _log.error("a fault in toolmend while answering %s", printable(path), exc_info=failure)
    kind = type(failure).__name__
    return ApiError(500, f"A fault in toolmend ({kind}). Its log has the traceback.")


def _spoken_by(request: web.BaseRequest) -> Api:
    """The API in whose shape a client expects an error on a route that belongs to none."""
    if request.path.startswith("/api/"):
        return OLLAMA
    return next(
        (api for api in APIS.values() if (api.telltale_header or "") in request.headers), CHAT
    )


@contextlib.asynccontextmanager
async def serving(config: Config, options: Options) -> AsyncIterator[Gateway]:
    """Listen until the block ends, then let the open requests finish."""
    async with contextlib.AsyncExitStack() as stack:
        gateway = Gateway(config, options, await stack.enter_async_context(Session()))
        if gateway.observer.recorder:
            stack.callback(gateway.observer.recorder.close)
        stack.callback(gateway.listings.close)
        stack.callback(asyncio.create_task(gateway.clock.run()).cancel)
        runner = _runner(gateway)
        await runner.setup()
        stack.push_async_callback(_stop, gateway, runner)
        site = web.TCPSite(runner, options.host, options.port, backlog=4096)
        try:
            await site.start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise ConfigError(f"cannot listen on {options.host}:{options.port}: {reason}") from None
        host = f"[{options.host}]" if ":" in options.host else options.host
        gateway.url = f"http://{host}:{runner.addresses[0][1]}"
        if not gateway.router.only:
            gateway.listings.start({})
        yield gateway


def _runner(gateway: Gateway) -> web.ServerRunner | web.AppRunner:
    seconds = gateway.config.server.shutdown_timeout_s + _GRACE_S
    if gateway.config.server.allowed_origins:
        application = gateway.access.origins.application(gateway.handle)
        return web.AppRunner(
            application, handler_cancellation=True, access_log=None, shutdown_timeout=seconds
        )
    server = web.Server(gateway.handle, handler_cancellation=True, access_log=None)
    return web.ServerRunner(server, shutdown_timeout=seconds)


async def _stop(gateway: Gateway, runner: web.ServerRunner | web.AppRunner) -> None:
    """Let open requests finish. At the timeout they get an error, and then lose their sockets."""
    loop, seconds = asyncio.get_running_loop(), gateway.config.server.shutdown_timeout_s
    message = f"The gateway is stopping, and server.shutdown_timeout_s ({seconds:g}) has passed."
    error = ApiError(503, message, retry_after="1")
    timers = [
        loop.call_later(seconds, gateway.intake.cut, error),
        loop.call_later(seconds, gateway.clock.cut, error),
        loop.call_later(seconds + _GRACE_S, gateway.clock.drop_clients),
    ]
    for site in runner.sites:
        await site.stop()
    # aiohttp stops reading once it shuts down, which would strand a request in mid-upload.
    while gateway.intake.uploads:
        await asyncio.sleep(_POLL_S)
    await runner.cleanup()
    while gateway.clock.has_unsent():
        await asyncio.sleep(_POLL_S)
    for timer in timers:
        timer.cancel()
