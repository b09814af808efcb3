"""The one timer that every request shares, for keep-alives and for silences.

It also drops a client that has stopped reading, whether or not its request's handler has returned.
"""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from toolmend.gateway.watched import Watched
from toolmend.settings.config import Server
from toolmend.wire import ApiError

_LONGEST_TICK_S = 1.0
_TICKS_PER_LIMIT = 15


@dataclass(slots=True)
class _Backlog:
    size: int = 0  # bytes that the client had not taken at the last tick
    stuck_s: float = 0.0


class Clock:
    def __init__(self, limits: Server) -> None:
        self.relays: set[Watched] = set()
        self._clients: dict[asyncio.Transport, _Backlog] = {}
        self._patience_s = limits.upstream_timeout_s
        shortest = min(limits.keep_alive_s, limits.upstream_timeout_s)
        self._tick_s = min(shortest / _TICKS_PER_LIMIT, _LONGEST_TICK_S)

    def watch(self, request: web.BaseRequest) -> None:
        if (client := request.transport) and client not in self._clients:
            self._clients[client] = _Backlog()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._tick_s)
            for relay in self.relays:
                relay.tick(self._tick_s)
            for client, backlog in list(self._clients.items()):
                self._check(client, backlog)

    def _check(self, client: asyncio.Transport, backlog: _Backlog) -> None:
        size = client.get_write_buffer_size()
        backlog.stuck_s = backlog.stuck_s + self._tick_s if 0 < size == backlog.size else 0.0
        backlog.size = size
        if backlog.stuck_s > self._patience_s:
            client.abort()
        elif not size and client.is_closing():
            del self._clients[client]

    def has_unsent(self) -> bool:
        return any(client.get_write_buffer_size() for client in self._clients)

    def cut(self, error: ApiError) -> None:
        """End every relay with this error."""
        for relay in self.relays:
            relay.cut(error)

    def drop_clients(self) -> None:
        while self._clients:
            self._clients.popitem()[0].abort()
