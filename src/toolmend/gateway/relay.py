"""Drive one turn over HTTP: each read from the upstream is one call, and at most one write.

If the client hangs up, the handler is cancelled, which closes the upstream connection.
"""

from time import perf_counter

from aiohttp import web

from toolmend.apis.exchange import Exchange
from toolmend.gateway.answers import error_response, json_response
from toolmend.gateway.outlet import Outlet
from toolmend.gateway.transfer import TransferError
from toolmend.gateway.upstream import Upstream
from toolmend.gateway.watched import Watched
from toolmend.settings.config import Server
from toolmend.turn.turn import Turn
from toolmend.wire import ApiError, dumps

_HELD_SHARE = 1 / 3  # of keep_alive_s, once no status can be lost by speaking


class Relay(Watched):
    def __init__(
        self,
        request: web.BaseRequest,
        upstream: Upstream,
        limits: Server,
        exchange: Exchange,
        turn: Turn,
    ) -> None:
        super().__init__(request, upstream, limits)
        self._exchange, self._turn = exchange, turn
        self._outlet = Outlet(request, exchange)
        self._answered = False  # whether the current try got a 200

    def tick(self, seconds: float) -> None:
        super().tick(seconds)
        if self._turn.streams:
            share = _HELD_SHARE if self._answered or self._outlet.has_begun else 1
            self._outlet.tick(seconds, self._limits.keep_alive_s * share)

    async def run(self) -> web.StreamResponse:
        turn = self._turn
        try:
            while True:
                error = await self._attempt()
                began = perf_counter()
                again = (error and not self._answered and turn.refused(error)) or turn.end(error)
                self.added += perf_counter() - began
                self._release(linger=not (error or turn.error))
                if not again:
                    return await self._deliver()
                await self._outlet.flush()
        finally:
            self._outlet.close()
            self._release()

    async def _attempt(self) -> ApiError | None:
        upstream, body = self._upstream, self._turn.body
        self._answered = False
        try:
            headers = upstream.headers(self._request.headers, body)
            transfer = self._post(upstream.chat, headers, dumps(body))
            if await transfer.answered() != 200:
                return await upstream.refusal(transfer)
            self._answered = True
            while not (await transfer.read(self._take) or self._turn.over):
                await self._outlet.flush()
        except ApiError as error:
            return error
        except TransferError as failure:
            return upstream.unreachable(failure, answered=self._answered)
        return None

    def _take(self, data: bytes) -> bool:
        """Pass on one read. False hands back to `_attempt`, to end or to wait for the client."""
        began = perf_counter()
        self._heard(data)
        chunks = self._turn.receive(data)
        out = self._exchange.events(chunks) if chunks else b""
        self.added += perf_counter() - began
        if self._turn.over:
            self._outlet.unsent += out  # It shares a write with the ending.
            return False
        return not out or self._outlet.offer(out)

    async def _deliver(self) -> web.StreamResponse:
        turn, exchange, outlet = self._turn, self._exchange, self._outlet
        began = perf_counter()
        error = turn.error and self._upstream.redacted(turn.error)
        silent = not (outlet.has_begun or outlet.unsent or turn.first.choices)
        if error and (not turn.streams or (silent and not exchange.fails_in_stream(error))):
            return error_response(type(exchange), error)
        if not turn.streams:
            response = json_response(exchange.whole(turn.completion()))
            self.added += perf_counter() - began
            return response
        last = exchange.events(turn.last_chunks())
        last += exchange.fail(error) if error else exchange.end()
        self.added += perf_counter() - began
        return await outlet.end(last)
