"""Read request bodies within the limits on size, time, total memory and concurrent requests.

A body that came with its headers costs no timer, and one under a megabyte is not scanned.
"""

import asyncio

from aiohttp import HttpVersion11, web

from toolmend.settings.config import MEGABYTE, Server
from toolmend.wire import ApiError, Json, loads

_MAX_UPLOAD_SILENCE_S = 60
_MAX_VALUES = 1_000_000
_SCAN_BYTES = 256 * 1024


class Intake:
    def __init__(self, limits: Server) -> None:
        self._limits = limits
        self._largest = limits.max_request_mb * MEGABYTE
        self._room = max(limits.max_buffered_mb * MEGABYTE, self._largest)
        self.uploads: set[asyncio.Timeout] = set()
        self.sizes: dict[int, int] = {}  # the bytes that each open request holds
        self._cut_by: ApiError | None = None

    async def read(self, request: web.BaseRequest) -> bytes:
        """The body. `release` must follow, even if this raises."""
        if len(self.sizes) >= self._limits.max_concurrent_requests:
            raise _busy(f"server.max_concurrent_requests ({self._limits.max_concurrent_requests})")
        if (request.content_length or 0) > self._largest:
            raise self._too_large()
        self.sizes[id(request)] = 0
        try:
            if request.content.is_eof():
                return self._counted(request, request.content.read_nowait())
            return await self._upload(request)
        except web.RequestPayloadError:
            raise ApiError(400, "The request body does not match its Content-Encoding.") from None

    async def _upload(self, request: web.BaseRequest) -> bytes:
        if "Expect" in request.headers and request.version == HttpVersion11 and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        parts, now = [], asyncio.get_running_loop().time
        longest = self._limits.upstream_timeout_s
        deadline, timer = now() + longest, asyncio.timeout(None)
        try:
            async with timer:
                self.uploads.add(timer)
                while not request.content.at_eof():
                    if self._cut_by or timer.expired():
                        raise TimeoutError
                    timer.reschedule(min(now() + _MAX_UPLOAD_SILENCE_S, deadline))
                    parts.append(self._counted(request, await request.content.readany()))
        except TimeoutError:
            limit = f"{_MAX_UPLOAD_SILENCE_S} seconds without a byte"
            if now() >= deadline - 1:
                limit = f"server.upstream_timeout_s ({longest:g} seconds)"
            raise self._cut_by or ApiError(408, f"The upload took over {limit}.") from None
        finally:
            self.uploads.discard(timer)
        return b"".join(parts)

    def _counted(self, request: web.BaseRequest, data: bytes) -> bytes:
        self.sizes[id(request)] += len(data)
        self._room -= len(data)
        if self.sizes[id(request)] > self._largest:
            raise self._too_large()
        if self._room < 0:
            raise _busy(f"server.max_buffered_mb ({self._limits.max_buffered_mb} MB)")
        return data

    def cut(self, error: ApiError) -> None:
        """End every upload with this error."""
        self._cut_by = error
        for timer in self.uploads:
            if not timer.expired():
                timer.reschedule(0)

    def release(self, request: web.BaseRequest) -> None:
        self._room += self.sizes.pop(id(request), 0)

    def _too_large(self) -> ApiError:
        limit = self._limits.max_request_mb
        return ApiError(413, f"The request is over server.max_request_mb ({limit} MB).")


def _busy(limit: str) -> ApiError:
    return ApiError(503, f"The gateway is at its limit, {limit}.", retry_after="1")


def decoded(data: bytes) -> Json:
    if len(data) > _MAX_VALUES and _has_too_many_values(data):
        raise ApiError(413, f"The request holds over {_MAX_VALUES:,} JSON values.")
    try:
        body = loads(data)
    except ValueError as error:
        raise ApiError(400, f"The request body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise ApiError(400, "The request body must be a JSON object.")
    return body


def _has_too_many_values(data: bytes) -> bool:
    """Count the commas and opening brackets outside strings, a slice at a time, to stop early."""
    values, in_string, escape = 0, 0, b""
    for start in range(0, len(data), _SCAN_BYTES):
        text = escape + data[start : start + _SCAN_BYTES]
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if text.endswith(b"\\") else b""
        parts = text.split(b'"')
        values += sum(map(b"".join(parts[in_string::2]).count, b",[{"))
        if values > _MAX_VALUES:
            return True
        in_string = (in_string + len(parts) - 1) % 2
    return False
