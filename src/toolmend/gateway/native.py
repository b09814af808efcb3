"""Forward a Responses request to a provider that speaks Responses itself, and its reply back."""

import re

from aiohttp import web

from toolmend.apis.responses.reply import ResponsesExchange
from toolmend.gateway.answers import error_response, is_header_value, retry_after
from toolmend.gateway.transfer import Transfer, TransferError
from toolmend.gateway.watched import Watched
from toolmend.settings.config import MEGABYTE
from toolmend.wire import ApiError

_REQUEST_HEADERS = ("accept", "openai-beta", "originator", "session-id", "thread-id")
_REQUEST_PREFIXES = ("x-codex-", "x-openai-subagent", "x-client-request-id")
_REPLY_HEADERS = ("content-type", "retry-after", "x-request-id")
_REPLY_PREFIXES = ("x-ratelimit-", "x-codex-", "openai-")
_EVENT_END = re.compile(rb"(\n\r?\n|\r\r)")
_OUTPUT = re.compile(rb'"(?:type|object)": ?"response|"output": ?\[')
_FAILURE = re.compile(rb'"type": ?"(?:error|response\.failed)"|"error": ?["{]')


class NativeRelay(Watched):
    status = 0
    _stream: web.StreamResponse | None = None

    async def run(self, data: bytes) -> web.StreamResponse:
        request, upstream = self._request, self._upstream
        headers = upstream.headers(request.headers, {"messages": ()})
        for name, value in request.headers.items():
            if name.lower().startswith(_REQUEST_HEADERS + _REQUEST_PREFIXES) and value.isascii():
                headers.setdefault(name, value)
        try:
            transfer = self._post(upstream.url("responses"), headers, data)
            self.status = status = await transfer.answered()
            if 300 <= status < 400:
                raise await upstream.refusal(transfer)
            passed = {
                name.lower(): upstream.secrets.blanked(value)
                for name, value in transfer.headers.items()
                if name.lower().startswith(_REPLY_HEADERS + _REPLY_PREFIXES)
                and is_header_value(name + value)
            }
            if status >= 400:
                if wait := retry_after(ResponsesExchange, status, passed.get("retry-after")):
                    passed["retry-after"] = wait
                body = upstream.secrets.blanked(await transfer.body(MEGABYTE))
                return web.Response(body=body, status=status, headers=passed)
            self._stream = web.StreamResponse(status=status, headers=passed)
            await self._stream.prepare(request)
            await self._copy(transfer, self._stream)
            return self._stream
        except ApiError as refusal:
            error = refusal
        except TransferError as failure:
            error = upstream.unreachable(failure, answered=self._stream is not None)
        finally:
            self._release()
        self.status = error.status
        if self._stream is None:
            return error_response(ResponsesExchange, upstream.redacted(error))
        if request.transport:
            request.transport.close()  # a reply that was cut must look cut
        return self._stream

    async def _copy(self, transfer: Transfer, stream: web.StreamResponse) -> None:
        """Write whole events, so that a key is never split between two reads."""
        held = bytearray()

        def hold(data: bytes) -> bool:
            self._heard(data)
            held.extend(data)
            return not _EVENT_END.search(held, max(len(held) - len(data) - 2, 0))

        while not await transfer.read(hold):
            *events, rest = _EVENT_END.split(bytes(held))
            held[:] = rest
            await stream.write(b"".join(map(self._blanked, events)))
        await stream.write(self._blanked(bytes(held)))

    def _blanked(self, event: bytes) -> bytes:
        """The model's output stays as it is. Anything else may be an error."""
        is_output = _OUTPUT.search(event) and not _FAILURE.search(event)
        return event if is_output else bytes(self._upstream.secrets.blanked(event))
