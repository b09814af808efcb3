"""`wrap`: an OpenAI client whose Chat Completions go through a turn.

The turn sits in the client's HTTP transport, below the SDK, so every helper (`create`, `stream`,
`parse`, raw responses) and every framework built on them sees only the mended reply.
"""

import logging
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from types import ModuleType
from typing import Any, TypeVar

from toolmend.apis.chat import ChatExchange
from toolmend.replies import errors
from toolmend.settings.config import Config, Provider
from toolmend.settings.loading import ConfigSource, load_config
from toolmend.settings.providers import host_of
from toolmend.turn.turn import Lessons, Turn
from toolmend.wire import ApiError, dumps, loads, printable

Client = TypeVar("Client")
_BODY_HEADERS = ("content-length", "content-encoding", "content-type", "transfer-encoding")
_log = logging.getLogger("toolmend")


def wrap(client: Client, config: ConfigSource = None) -> Client:
    """A copy of an `OpenAI` or `AsyncOpenAI` client that repairs tool calls.

    `config` is a path to a `toolmend.toml`, or a dict of the same shape.
    """
    sdk: Any = client
    inner: Any = getattr(sdk, "_client", None)
    if not hasattr(sdk, "chat") or not hasattr(inner, "send"):
        raise TypeError(f"wrap takes an OpenAI or AsyncOpenAI client, not {type(client).__name__}")
    # The SDK's releases differ in which httpx they are built on, so ask the client.
    base = next(kind for kind in type(inner).__mro__ if kind.__module__.startswith("httpx"))
    http = sys.modules[base.__module__.partition(".")[0]]
    kind = _AsyncTransport if isinstance(inner, http.AsyncClient) else _Transport
    provider = Provider(preset=host_of(str(sdk.base_url)))
    outer = base(
        transport=kind(http, inner, load_config(config), provider),
        headers=inner.headers,
        params=inner.params,
        timeout=inner.timeout,
        trust_env=False,
    )
    wrapped: Client = sdk.copy(http_client=outer)
    return wrapped


class _Call:
    """One request, and all that its handling needs apart from the I/O."""

    def __init__(self, transport: "_Shared", request: Any, exchange: ChatExchange) -> None:
        self._transport, self._request, self._exchange = transport, request, exchange
        model, config, provider = exchange.request["model"], transport.config, transport.provider
        self.turn = Turn(
            exchange.request, config, transport.lessons.profile(model, config, provider)
        )

    def request(self) -> Any:
        request = self._request
        headers = [each for each in request.headers.multi_items() if each[0] != "content-length"]
        return self._transport.http.Request(
            "POST",
            request.url,
            headers=headers,
            content=dumps(self.turn.body),
            extensions=request.extensions,
        )

    def retries(self, refusal: Any) -> bool:
        return self.turn.refused(errors.from_body(refusal.status_code, refusal.content))

    def receive(self, data: bytes) -> bytes:
        return self._exchange.events(self.turn.receive(data)) if data else b""

    def last(self) -> bytes:
        turn, exchange = self.turn, self._exchange
        self._transport.lessons.keep(turn, self._transport.provider)
        for repair in turn.repairs:
            _log.info("%s", printable(str(repair)))
        if not turn.streams:
            return (
                exchange.refusal(turn.error)[1] if turn.error else exchange.whole(turn.completion())
            )
        ending = exchange.fail(turn.error) if turn.error else exchange.end()
        return exchange.events(turn.last_chunks()) + ending

    def response(self, upstream: Any, **body: Any) -> Any:
        headers = [each for each in upstream.headers.multi_items() if each[0] not in _BODY_HEADERS]
        kind = "text/event-stream" if self.turn.streams else "application/json"
        status = self.turn.error.status if self.turn.error else 200
        return self._transport.http.Response(
            status, headers=[*headers, ("content-type", kind)], **body
        )


class _Shared:
    def __init__(self, http: ModuleType, inner: Any, config: Config, provider: Provider) -> None:
        self.http: Any = http
        self.inner, self.config, self.provider = inner, config, provider
        self.lessons = Lessons()

    def call_for(self, request: Any) -> _Call | None:
        if request.method != "POST" or not request.url.path.endswith("/chat/completions"):
            return None
        try:
            return _Call(self, request, ChatExchange(loads(request.content), {}, 0))
        except (ApiError, ValueError):
            return None  # the server has the last word on a request that we cannot read


class _Transport(_Shared):
    def handle_request(self, request: Any) -> Any:
        call = self.call_for(request)
        if not call:
            return self.inner.send(request, stream=True)
        upstream = self._send(call)
        if upstream.status_code != 200:
            return upstream
        body = self._body(call, upstream)
        if not call.turn.streams:
            return call.response(upstream, content=b"".join(body))

        class Stream(self.http.SyncByteStream):  # type: ignore[misc,name-defined]
            def __iter__(self) -> Iterator[bytes]:
                return body

            def close(self) -> None:
                body.close()
                upstream.close()

        return call.response(upstream, stream=Stream())

    def _send(self, call: _Call) -> Any:
        while True:
            upstream = self.inner.send(call.request(), stream=True)
            if upstream.status_code != 200:
                upstream.read()
            if upstream.status_code == 200 or not call.retries(upstream):
                return upstream

    def _body(self, call: _Call, upstream: Any) -> Generator[bytes, None, None]:
        while True:
            error = None
            try:
                upstream = upstream or self._send(call)
                for data in upstream.iter_bytes():
                    yield call.receive(data)
                    if call.turn.over:
                        break
            except self.http.TransportError as failure:
                if call.turn.tries == 1:
                    raise
                error = ApiError(502, str(failure))
            finally:
                if upstream:
                    upstream.close()
            if not call.turn.end(error):
                break
            upstream = None
        yield call.last()

    def close(self) -> None:
        self.inner.close()


class _AsyncTransport(_Shared):
    async def handle_async_request(self, request: Any) -> Any:
        call = self.call_for(request)
        if not call:
            return await self.inner.send(request, stream=True)
        upstream = await self._send(call)
        if upstream.status_code != 200:
            return upstream
        body = self._body(call, upstream)
        if not call.turn.streams:
            return call.response(upstream, content=b"".join([data async for data in body]))

        class Stream(self.http.AsyncByteStream):  # type: ignore[misc,name-defined]
            def __aiter__(self) -> AsyncIterator[bytes]:
                return body

            async def aclose(self) -> None:
                await body.aclose()
                await upstream.aclose()

        return call.response(upstream, stream=Stream())

    async def _send(self, call: _Call) -> Any:
        while True:
            upstream = await self.inner.send(call.request(), stream=True)
            if upstream.status_code != 200:
                await upstream.aread()
            if upstream.status_code == 200 or not call.retries(upstream):
                return upstream

    async def _body(self, call: _Call, upstream: Any) -> AsyncGenerator[bytes, None]:
        while True:
            error = None
            try:
                upstream = upstream or await self._send(call)
                async for data in upstream.aiter_bytes():
                    yield call.receive(data)
                    if call.turn.over:
                        break
            except self.http.TransportError as failure:
                if call.turn.tries == 1:
                    raise
                error = ApiError(502, str(failure))
            finally:
                if upstream:
                    await upstream.aclose()
            if not call.turn.end(error):
                break
            upstream = None
        yield call.last()

    async def aclose(self) -> None:
        await self.inner.aclose()
