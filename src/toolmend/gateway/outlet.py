"""The client's side of a streamed reply.

- The response begins with the first bytes to send, so an earlier error keeps its status.
- While the client keeps up, `offer` writes to its socket at once, and no task wakes.
"""

import asyncio
import contextlib
from collections.abc import Callable
from enum import Enum, auto

from aiohttp import web

from toolmend.apis.exchange import Exchange
from toolmend.wire import ApiError

_MAX_BACKLOG_BYTES = 64 * 1024
_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class _State(Enum):
    UNBEGUN = auto()
    FLOWING = auto()
    WRITING = auto()  # A task is writing, and may be waiting for the client.
    ENDED = auto()


class Outlet:
    def __init__(
        self, request: web.BaseRequest, exchange: Exchange, keep_alive: Callable[[], bytes]
    ) -> None:
        self.unsent = b""  # goes out with the next `flush`, or with the ending
        self._request, self._exchange = request, exchange
        self._keep_alive_event = keep_alive
        self.headers = {"Content-Type": exchange.stream_type, **_UNBUFFERED}
        self._state = _State.UNBEGUN
        self._stream: web.StreamResponse | None = None
        self._client = request.transport
        self._chunked = False
        self._unsaid_s = 0.0
        self._keeper: asyncio.Task[None] | None = None

    @property
    def has_begun(self) -> bool:
        return self._stream is not None

    def offer(self, data: bytes) -> bool:
        """Send without waiting. If it cannot, it keeps the data for `flush` and returns False."""
        self._unsaid_s, client = 0.0, self._client
        if (
            self._state is not _State.FLOWING
            or self.unsent
            or not client
            or client.is_closing()
            or client.get_write_buffer_size() > _MAX_BACKLOG_BYTES
        ):
            self.unsent += data
            return False
        client.write(b"%x\r\n%b\r\n" % (len(data), data) if self._chunked else data)
        return True

    async def flush(self) -> None:
        """Send what is unsent, and wait if the client is behind."""
        if self.unsent:
            self._state = _State.WRITING
            stream = self._stream or await self._begin()
            data, self.unsent = self.unsent, b""
            await stream.write(data)
            self._state = _State.FLOWING

    async def end(self, data: bytes) -> web.StreamResponse:
        self.close()
        data, self.unsent = self.unsent + data, b""
        if self._stream is None:
            return web.Response(body=data, headers=self.headers)
        await self._stream.write_eof(data)
        return self._stream

    async def fail(self, error: ApiError) -> web.StreamResponse:
        """End a stream that has begun with an error event, unless it has ended already."""
        assert self._stream is not None
        with contextlib.suppress(ConnectionError):
            await self._stream.write_eof(self.unsent + self._exchange.fail(error))
        return self._stream

    def close(self) -> None:
        """Send no more keep-alives."""
        self._state = _State.ENDED
        if self._keeper:
            self._keeper.cancel()

    def tick(self, seconds: float, keep_alive_s: float) -> None:
        self._unsaid_s += seconds
        if self._unsaid_s >= keep_alive_s and (not self._keeper or self._keeper.done()):
            self._unsaid_s = 0.0
            self._keeper = asyncio.create_task(self._keep_alive())

    async def _keep_alive(self) -> None:
        is_idle = self._state in (_State.UNBEGUN, _State.FLOWING) and not self.unsent
        if is_idle and self._client and not self._client.get_write_buffer_size():
            with contextlib.suppress(ConnectionError):
                self.unsent = self._keep_alive_event()
                await self.flush()

    async def _begin(self) -> web.StreamResponse:
        stream = self._stream = web.StreamResponse(headers=self.headers)
        self._request[BEGUN] = self
        await stream.prepare(self._request)
        self._chunked = "Transfer-Encoding" in stream.headers
        return stream


BEGUN = web.RequestKey("begun", Outlet)  # Once a request has it, an error can only be an event.
