"""Forward a Responses request to a provider that speaks Responses itself, and its reply back."""

import asyncio
import re

from aiohttp import web

from toolmend.apis.chat import ChatExchange
from toolmend.gateway.answers import error_response
from toolmend.gateway.upstream import NETWORK_ERRORS, read_up_to
from toolmend.gateway.watched import Watched
from toolmend.settings.config import MEGABYTE
from toolmend.wire import ApiError

_REQUEST_HEADERS = ("accept", "openai-beta", "originator", "session-id", "thread-id")
_REQUEST_PREFIXES = ("x-codex-", "x-openai-subagent", "x-client-request-id")
_REPLY_HEADERS = ("content-type", "retry-after", "x-request-id")
_REPLY_PREFIXES = ("x-ratelimit-", "x-codex-", "openai-")
_FAILURE = re.compile(rb'"type": ?"(?:error|response\.failed)"')


class NativeRelay(Watched):
    status = 0

    async def run(self, data: bytes) -> web.StreamResponse:
        request, upstream = self._request, self._upstream
        headers = upstream.headers(request.headers, {"messages": ()})
        for name, value in request.headers.items():
            if name.lower().startswith(_REQUEST_HEADERS + _REQUEST_PREFIXES) and value.isascii():
                headers.setdefault(name, value)
        stream, room = None, self._limits.max_reply_mb * MEGABYTE
        try:
            async with await upstream.post(upstream.responses, data, headers) as response:
                self.status = response.status
                passed = {
                    name: value
                    for name, value in response.headers.items()
                    if name.lower().startswith(_REPLY_HEADERS + _REPLY_PREFIXES)
                }
                if 300 <= response.status < 400:
                    raise await upstream.refusal(response)
                if response.status >= 400:
                    body = upstream.blanked(await read_up_to(response, MEGABYTE))
                    return web.Response(body=body, status=response.status, headers=passed)
                stream = web.StreamResponse(status=response.status, headers=passed)
                await stream.prepare(request)
                while data := await response.content.readany():
                    self._unheard = 0
                    if (room := room - len(data)) < 0:
                        raise self._too_large()
                    failed = _FAILURE.search(
                        data
                    )  # anything else is the model's, and stays as it is
                    await stream.write(upstream.blanked(data) if failed else data)
                return stream
        except ApiError as refusal:
            error = refusal
        except NETWORK_ERRORS as failure:
            error = upstream.unreachable(failure, answered=stream is not None)
        except asyncio.CancelledError:
            error = self._timed_out()
        self.status = error.status
        if stream is None:
            return error_response(ChatExchange, error)
        if request.transport:
            request.transport.close()  # a reply that was cut must look cut
        return stream
