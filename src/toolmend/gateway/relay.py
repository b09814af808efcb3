"""Drive one turn over HTTP: each read from the upstream is one call, and at most one write.

- Nothing is sent until there is something to say, so an early error keeps its status.
- A relay has no timer of its own. The server's clock calls `tick`, for keep-alives and stalls.
- If the client hangs up, the handler is cancelled, which closes the upstream connection.
"""

import asyncio
import contextlib
from functools import partial
from time import perf_counter

import aiohttp
from aiohttp import web

from toolmend.apis.exchange import Exchange
from toolmend.gateway.answers import error_response, json_response
from toolmend.gateway.connection import Connection
from toolmend.gateway.upstream import NETWORK_ERRORS, Upstream
from toolmend.gateway.watched import TICKS_PER_KEEP_ALIVE, Watched
from toolmend.settings.config import MEGABYTE, Server
from toolmend.turn.turn import Turn
from toolmend.wire import ApiError, dumps

_TICKS_WHILE_HELD = 5
_DRAIN_S = 0.5
_BURST_BYTES = 16 * 1024
_EVENTS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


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
        self._chunked = False
        self._room = 0  # how much more of the reply may be read
        self._stream: web.StreamResponse | None = None
        self._response: aiohttp.ClientResponse | None = None
        self._answered = False
        self._unsaid = 0  # ticks since the last write
        self._unsent = b""  # the last read's events, which go out with the ending
        self._keeper: asyncio.Task[None] | None = None

    def tick(self) -> None:
        super().tick()
        self._unsaid += 1
        due = _TICKS_WHILE_HELD if self._answered or self._stream else TICKS_PER_KEEP_ALIVE
        if self._turn.streams and self._unsaid >= due and (not self._keeper or self._keeper.done()):
            self._unsaid = 0
            self._keeper = asyncio.create_task(self._keep_alive())

    async def _keep_alive(self) -> None:
        with contextlib.suppress(ConnectionError):
            await (self._stream or await self._open()).write(self._exchange.keep_alive())

    async def _open(self) -> web.StreamResponse:
        stream = self._stream = web.StreamResponse(headers=_EVENTS)
        await stream.prepare(self._request)
        self._chunked = "Transfer-Encoding" in stream.headers
        return stream

    async def run(self) -> web.StreamResponse:
        turn = self._turn
        try:
            while True:
                error = await self._attempt()
                began = perf_counter()
                again = (error and not self._answered and turn.refused(error)) or turn.end(error)
                self.added += perf_counter() - began
                if not again:
                    return await self._deliver()
                self._release()
                if unsent := self._unsent:
                    self._unsent = b""
                    await (self._stream or await self._open()).write(unsent)
        finally:
            self._stop_keeper()
            self._release()

    def _stop_keeper(self) -> None:
        self._unsaid = -(2**30)
        if self._keeper:
            self._keeper.cancel()

    def _release(self) -> None:
        if self._response:
            self._response.release()  # it closes a connection whose body was not read to its end
            self._response = None

    async def _attempt(self) -> ApiError | None:
        upstream, body = self._upstream, self._turn.body
        self._answered = False
        try:
            data = dumps(body)
            headers = upstream.headers(self._request.headers, body)
            response = self._response = await upstream.post(upstream.chat, data, headers)
            if response.status != 200:
                return await upstream.refusal(response)
            self._answered = True
            await self._read(response)
        except ApiError as error:
            return error
        except NETWORK_ERRORS as failure:
            if not self._request.transport or self._request.transport.is_closing():
                raise asyncio.CancelledError from None
            return upstream.unreachable(failure, answered=self._answered)
        except asyncio.CancelledError:
            return self._timed_out()
        return None

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        content = response.content
        self._room = self._limits.max_reply_mb * MEGABYTE
        while data := await content.readany():
            if out := self._take(data):
                await (self._stream or await self._open()).write(out)
            if self._turn.over:
                return
            connection = response.connection and response.connection.protocol
            if (
                self._stream
                and isinstance(connection, Connection)
                and (client := self._request.transport)
            ):
                relay_read = partial(self._relay_read, content, client)
                if relay_read() and connection.connected:
                    await connection.relay(relay_read)
                if self._turn.over:
                    return
                await self._request.writer.drain()

    def _relay_read(self, content: aiohttp.StreamReader, client: asyncio.Transport) -> bool:
        """Pass on what has come. False hands back to `_read`, to end or to wait for the client."""
        data = content.read_nowait()
        if data and (out := self._take(data)):
            if client.is_closing():
                return False
            client.write(b"%x\r\n%b\r\n" % (len(out), out) if self._chunked else out)
        backed_up = len(data) > _BURST_BYTES or client.get_write_buffer_size() > _BURST_BYTES
        return not (backed_up or self._turn.over or content.is_eof())

    def _take(self, data: bytes) -> bytes:
        """What to send the client for this read."""
        began = perf_counter()
        self._unheard = 0
        self._room -= len(data)
        if self._room < 0:
            raise self._too_large()
        chunks = self._turn.receive(data)
        out = self._exchange.events(chunks) if chunks else b""
        self.added += perf_counter() - began
        if self._turn.over:
            self._unsent += out
            return b""
        if out:
            self._unsaid = 0
        return out

    async def _deliver(self) -> web.StreamResponse:
        turn, exchange = self._turn, self._exchange
        self._stop_keeper()
        began = perf_counter()
        error = turn.error and self._upstream.redacted(turn.error)
        silent = not (self._stream or self._unsent or turn.first.choices)
        if error and (not turn.streams or (silent and not exchange.fails_in_stream(error))):
            return error_response(type(exchange), error)
        if not turn.streams:
            response = json_response(exchange.whole(turn.completion()))
            self.added += perf_counter() - began
            return response
        last = self._unsent + exchange.events(turn.last_chunks())
        last += exchange.fail(error) if error else exchange.end()
        self.added += perf_counter() - began
        stream = self._stream or await self._open()
        await stream.write_eof(last)
        if not error and self._response and not self._response.content.is_eof():
            # The end of the body is usually just behind [DONE], and it saves the connection.
            with contextlib.suppress(*NETWORK_ERRORS):
                async with asyncio.timeout(_DRAIN_S):
                    await self._response.content.wait_eof()
        return stream
