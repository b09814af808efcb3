"""The upstream side of a request in flight: one transfer at a time, within the limits.

It has no timer of its own. The clock calls `tick`, and a silence makes the transfer raise.
"""

from collections.abc import Mapping

from aiohttp import web
from yarl import URL

from toolmend.gateway.transfer import Transfer
from toolmend.gateway.upstream import Upstream
from toolmend.settings.config import MEGABYTE, Server
from toolmend.wire import ApiError


class Watched:
    def __init__(self, request: web.BaseRequest, upstream: Upstream, limits: Server) -> None:
        self.added = 0.0  # seconds spent in our own code
        self._request, self._upstream, self._limits = request, upstream, limits
        self._transfer: Transfer | None = None
        self._room = 0  # how much more of the reply may be read
        self._unheard_s = 0.0
        self._cut_by: ApiError | None = None

    def tick(self, seconds: float) -> None:
        # While the client is the one being waited for, the upstream's silence is not its fault.
        if self._transfer and self._transfer.is_awaited:
            if self._unheard_s >= (limit := self._limits.upstream_timeout_s):
                message = f"{self._upstream.label} sent nothing for {limit:g} seconds"
                self._transfer.fail(ApiError(504, message))
            self._unheard_s += seconds

    def cut(self, error: ApiError) -> None:
        """Fail the current transfer, and any later one."""
        self._cut_by = error
        if self._transfer:
            self._transfer.fail(error)

    def _post(self, url: URL, headers: Mapping[str, str], data: bytes) -> Transfer:
        """Start a transfer, which `_release` closes."""
        if self._cut_by:
            raise self._cut_by
        self._room, self._unheard_s = self._limits.max_reply_mb * MEGABYTE, 0.0
        self._transfer = self._upstream.send("POST", url, headers, data)
        return self._transfer

    def _heard(self, data: bytes) -> None:
        self._unheard_s = 0.0
        self._room -= len(data)
        if self._room < 0:
            limit = self._limits.max_reply_mb
            raise ApiError(502, f"the reply is over server.max_reply_mb ({limit} MB)")

    def _release(self, *, linger: bool = False) -> None:
        if self._transfer:
            self._transfer.close(linger=linger)
            self._transfer = None
