"""Drive one turn over HTTP: each read from the upstream is one call, and at most one write.

If the client hangs up, the handler is cancelled, which closes the upstream connection.
"""

from time import perf_counter

from aiohttp import web

from toolmend.apis.bridge import Bridge, Finish, Post
from toolmend.apis.codec import Codec
from toolmend.apis.exchange import Exchange
from toolmend.apis.table import APIS
from toolmend.gateway.answers import error_response, json_response
from toolmend.gateway.outlet import Outlet
from toolmend.gateway.transfer import TransferError
from toolmend.gateway.upstream import Upstream
from toolmend.gateway.watched import Watched
from toolmend.settings.config import Server
from toolmend.settings.profiles import Profile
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
        as_sent: bytes = b"",
    ) -> None:
        """`as_sent` is the exchange's request as the client encoded it, if that is at hand."""
        super().__init__(request, upstream, limits)
        self._exchange, self._as_sent = exchange, as_sent
        self._bridge = Bridge(exchange, turn, _codec_for, upstream.redacted)
        self._outlet = Outlet(request, exchange, self._bridge.keep_alive)
        self._answered = False  # whether the current try got a 200
        self._returned: dict[str, str] = {}  # the upstream's headers that the client gets

    def tick(self, seconds: float) -> None:
        super().tick(seconds)
        if self._exchange.request.get("stream"):
            share = _HELD_SHARE if self._answered or self._outlet.has_begun else 1
            self._outlet.tick(seconds, self._limits.keep_alive_s * share)

    async def run(self) -> web.StreamResponse:
        bridge, outlet = self._bridge, self._outlet
        try:
            while isinstance(event := self._next_event(), Post):
                if outlet.unsent:
                    await outlet.flush()
                error = await self._attempt(event)
                if bridge.needs_data:
                    began = perf_counter()
                    outlet.unsent += bridge.end(error)
                    self.added += perf_counter() - began
                self._release(linger=not error and event.codec.body.done)
            if event.streamed:
                return await outlet.end(event.data)
            error = event.refusal
            whole = (
                error_response(type(self._exchange), error) if error else json_response(event.data)
            )
            if self._returned:
                whole.headers.update(self._returned)
            return whole
        finally:
            outlet.close()
            self._release()

    async def _attempt(self, post: Post) -> ApiError | None:
        upstream, bridge = self._upstream, self._bridge
        self._answered = False
        try:
            client, exchange = self._request.headers, self._exchange
            headers = upstream.headers(
                client, exchange.request, post.codec, exchange.forwarded_headers
            )
            is_unchanged = self._as_sent and post.body == exchange.request
            data = self._as_sent if is_unchanged else dumps(post.body)
            transfer = self._post(upstream.url(post.codec.path), headers, data)
            status = await transfer.answered()
            if exchange.returned_headers:
                self._returned = upstream.returned(transfer, exchange.returned_headers)
                self._outlet.headers |= self._returned
            if status != 200:
                return await upstream.refusal(transfer)
            self._answered = True
            while not await transfer.read(self._take) and bridge.needs_data:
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
        out = self._bridge.receive(data)
        self.added += perf_counter() - began
        if not self._bridge.needs_data:
            self._outlet.unsent += out  # It shares a write with the ending.
            return False
        return not out or self._outlet.offer(out)

    def _next_event(self) -> Post | Finish:
        began = perf_counter()
        event = self._bridge.next_event()
        self.added += perf_counter() - began
        return event


def _codec_for(profile: Profile) -> Codec:
    return APIS[profile.api].codec()
