"""`wrap`: an OpenAI client whose Chat Completions go through a turn.

The turn sits in the client's HTTP transport, below the SDK, so every helper (`create`, `stream`,
`parse`, raw responses) and every framework built on them sees only the mended reply.
"""

import logging
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from types import ModuleType
from typing import Any, TypeVar

from msgspec.structs import replace

from toolmend.apis import errors
from toolmend.apis.bridge import Bridge, Finish
from toolmend.apis.chat.client import ChatExchange
from toolmend.apis.chat.upstream import ChatCodec
from toolmend.offer import Offer
from toolmend.settings.config import Config, Provider
from toolmend.settings.loading import ConfigSource, load_config
from toolmend.settings.profiles import profile_for
from toolmend.settings.providers import host_of
from toolmend.turn.lessons import Lessons
from toolmend.turn.turn import Turn
from toolmend.wire import ApiError, Hints, dumps, loads, printable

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
        self._transport, self._request = transport, request
        self.streams = bool(exchange.request.get("stream"))
        self.finish: Finish | None = None
        self._upstream: Any = None  # the first response with a status of 200, or else the last
        known = profile_for(exchange.request["model"], transport.config, transport.provider)
        self._profile = replace(known, api="chat")  # whatever else its server speaks
        profile = transport.lessons.applied_to(self._profile)
        self._turn = Turn(Offer(exchange.request, Hints(chat_only=True)), transport.config, profile)
        self.bridge = Bridge(exchange, self._turn, lambda _: ChatCodec())

    def next_request(self) -> Any:
        """What to send, or None once `finish` is set."""
        event, request = self.bridge.next_event(), self._request
        if isinstance(event, Finish):
            self.finish, report = event, self._turn.report()
            self._transport.lessons.keep(self._profile, report)
            for repair in report.repairs:
                _log.info("%s", printable(str(repair)))
            return None
        headers = [each for each in request.headers.multi_items() if each[0] != "content-length"]
        return self._transport.http.Request(
            "POST",
            request.url,
            headers=headers,
            content=dumps(event.body),
            extensions=request.extensions,
        )

    def reads(self, upstream: Any) -> bool:
        """Take a response's head or, if it is a refusal, all of it."""
        if not self._upstream or self._upstream.status_code != 200:
            self._upstream = upstream
        if upstream.status_code != 200:
            self.bridge.end(errors.from_body(upstream.status_code, upstream.content))
        return self.bridge.needs_data

    def broke_off(self, failure: Exception) -> None:
        """The SDK hears of a first try that fails. A later one just did not help."""
        if len(self._turn.report().tries) == 1:
            raise failure
        self.bridge.end(ApiError(502, str(failure)))

    def response(self, **body: Any) -> Any:
        upstream, status = self._upstream, self.finish.status if self.finish else 200
        if status == upstream.status_code != 200:
            return upstream
        headers = [each for each in upstream.headers.multi_items() if each[0] not in _BODY_HEADERS]
        kind = "text/event-stream" if self.streams and status == 200 else "application/json"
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
        if not (call := self.call_for(request)):
            return self.inner.send(request, stream=True)
        body = self._body(call)
        first = next(body)
        if call.finish or not call.streams:
            return call.response(content=first + b"".join(body))

        class Stream(self.http.SyncByteStream):  # type: ignore[misc,name-defined]
            def __iter__(self) -> Iterator[bytes]:
                return body

            def close(self) -> None:
                body.close()

        return call.response(stream=Stream())

    def _body(self, call: _Call) -> Generator[bytes, None, None]:
        """It first yields when an upstream answers 200, or when the turn is over."""
        bridge = call.bridge
        while request := call.next_request():
            try:
                with closing(self.inner.send(request, stream=True)) as upstream:
                    if upstream.status_code != 200:
                        upstream.read()
                    if call.reads(upstream):
                        yield b""
                        for data in upstream.iter_bytes():
                            yield bridge.receive(data)
                            if not bridge.needs_data:
                                break
                        else:
                            yield bridge.end()
            except self.http.TransportError as failure:
                call.broke_off(failure)
        yield call.finish.data if call.finish else b""

    def close(self) -> None:
        self.inner.close()


class _AsyncTransport(_Shared):
    async def handle_async_request(self, request: Any) -> Any:
        if not (call := self.call_for(request)):
            return await self.inner.send(request, stream=True)
        body = self._body(call)
        first = await anext(body)
        if call.finish or not call.streams:
            return call.response(content=first + b"".join([data async for data in body]))

        class Stream(self.http.AsyncByteStream):  # type: ignore[misc,name-defined]
            def __aiter__(self) -> AsyncIterator[bytes]:
                return body

            async def aclose(self) -> None:
                await body.aclose()

        return call.response(stream=Stream())

    async def _body(self, call: _Call) -> AsyncGenerator[bytes, None]:
        bridge = call.bridge
        while request := call.next_request():
            try:
                async with aclosing(await self.inner.send(request, stream=True)) as upstream:
                    if upstream.status_code != 200:
                        await upstream.aread()
                    if call.reads(upstream):
                        yield b""
                        async for data in upstream.aiter_bytes():
                            yield bridge.receive(data)
                            if not bridge.needs_data:
                                break
                        else:
                            yield bridge.end()
            except self.http.TransportError as failure:
                call.broke_off(failure)
        yield call.finish.data if call.finish else b""

    async def aclose(self) -> None:
        await self.inner.aclose()
