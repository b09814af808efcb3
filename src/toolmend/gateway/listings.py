"""Fetch the providers' live model lists, each on its own, so that one outage costs only itself.

A caller waits only for a list that has never been tried, and briefly. After that it gets the last
known lists at once, while stale ones are fetched again.
"""

import asyncio
import logging
from collections.abc import Mapping
from time import monotonic

from toolmend.gateway.upstream import Upstream
from toolmend.routing.catalog import read_listing
from toolmend.routing.router import Router
from toolmend.wire import ApiError, loads, printable

_TIMEOUT_S = 10
_FIRST_WAIT_S = 1.5
_FRESH_S = 60
_RETRY_S = 1
_log = logging.getLogger("toolmend")


class Listings:
    def __init__(self, router: Router, upstreams: dict[str, Upstream]) -> None:
        self._router = router
        self._upstreams = {name: each for name, each in upstreams.items() if router.is_live(name)}
        self._fetches: dict[str, tuple[float, asyncio.Task[ApiError | None]]] = {}
        self._born = monotonic()

    def start(self, headers: Mapping[str, str], older_than: float = _FRESH_S) -> None:
        now = monotonic()
        for name, upstream in self._upstreams.items():
            began, task = self._fetches.get(name, (0.0, None))
            age = older_than if self._router.is_known(name) else min(older_than, _RETRY_S)
            if not task or (task.done() and now - began >= age):
                self._fetches[name] = now, asyncio.create_task(self._fetch(upstream, headers))

    async def for_catalog(self, headers: Mapping[str, str]) -> None:
        """Raises the upstream's error only if it is the one source of models."""
        only = self._router.only
        if only and only in self._upstreams:
            self.start(headers, 0)
            known, fetch = self._router.is_known(only), self._fetches[only][1]
            await self._wait(_FIRST_WAIT_S if known else _TIMEOUT_S + 1)
            error = fetch.result() if fetch.done() else None
            if error and not (
                self._router.providers[only].models or (known and error.status >= 500)
            ):
                raise error
        else:
            self.start(headers)
            await self._wait(self._born + _FIRST_WAIT_S - monotonic())

    async def for_routing(self) -> None:
        """A name has no owner, so look again."""
        self.start({}, _RETRY_S)
        await self._wait(_FIRST_WAIT_S * 2)

    async def _wait(self, seconds: float) -> None:
        if seconds > 0 and self._fetches:
            await asyncio.wait([task for _, task in self._fetches.values()], timeout=seconds)

    def close(self) -> None:
        for _, task in self._fetches.values():
            task.cancel()

    async def _fetch(self, upstream: Upstream, headers: Mapping[str, str]) -> ApiError | None:
        try:
            data = await upstream.fetch(
                upstream.models, upstream.headers(headers), seconds=_TIMEOUT_S
            )
            self._router.learn(upstream.name, read_listing(loads(data)))
            return None
        except ApiError as refusal:
            error = refusal
        except ValueError:
            error = ApiError(502, f"{upstream.label} answered /models with no list of models")
        _log.warning("%s", printable(f"no model list from {upstream.name}: status {error.status}"))
        return error
