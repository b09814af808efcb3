"""HTTP requests through libcurl, whose replies go to a plain function as they arrive.

- The pieces of one socket read are joined into one call, and no task wakes for it.
- A transfer that nobody is reading holds a little of its reply, and then leaves the rest unread.
- libcurl sends a request again if a reused connection dies before any reply.
- It speaks only HTTP and HTTPS, follows no redirect, and reads no cookie, .netrc or proxy variable.
"""

import asyncio
import os
import ssl
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Self

import pycurl
from multidict import CIMultiDict
from yarl import URL

_MAX_HELD_BYTES = 256 * 1024
_MAX_IDLE = 256  # handles, and also connections
_LINGER_S = 0.5
_LULL_S = 0.0002
_BLANK_LINES = (b"\r\n", b"\n")
_OPTIONS: dict[int, int | str] = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    # HTTP/2 would buffer megabytes for each paused stream.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.ACCEPT_ENCODING: "gzip, deflate",
    pycurl.USERAGENT: "toolmend",
    pycurl.NOPROXY: "",
    pycurl.NOSIGNAL: 1,
    pycurl.CONNECTTIMEOUT: 30,
    pycurl.TCP_KEEPALIVE: 1,
    pycurl.BUFFERSIZE: _MAX_HELD_BYTES,
    pycurl.SSL_OPTIONS: pycurl.SSLOPT_NATIVE_CA if sys.platform == "win32" else 0,
}


class TransferError(Exception):
    """The network failed, or the server broke the protocol."""


@dataclass(slots=True)
class _Handle:
    curl: pycurl.Curl
    aimed_at: object = None  # its last request, apart from the body


class Session:
    """The connections and handles that transfers share. Use it with `async with`."""

    def __init__(self) -> None:
        self._multi = pycurl.AsyncCurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _MAX_IDLE)
        self._options = _OPTIONS | _trusted_certificates()
        self._idle: list[_Handle] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._multi.aclose()

    def start(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, proxy: str = ""
    ) -> "Transfer":
        """Send a request. The transfer must be closed."""
        handle = self._idle.pop() if self._idle else self._new_handle()
        curl, aim = handle.curl, (method, url, proxy, *headers.items())
        if aim != handle.aimed_at:
            curl.setopt(pycurl.HTTPHEADER, _header_lines(headers))
            curl.setopt(pycurl.URL, str(url))
            curl.setopt(pycurl.CUSTOMREQUEST, method)
            curl.setopt(pycurl.NOBODY, method == "HEAD")
            curl.setopt(pycurl.PROXY, proxy.encode(errors="replace"))
            handle.aimed_at = aim
        if body is not None:
            curl.setopt(pycurl.POSTFIELDS, body)
        elif method != "HEAD":
            curl.setopt(pycurl.HTTPGET, True)
        return Transfer(handle, self._multi.add_handle(curl), self._take_back)

    def _new_handle(self) -> _Handle:
        curl = pycurl.Curl()
        curl.unsetopt(pycurl.CAPATH)
        for option, value in self._options.items():
            curl.setopt(option, os.fsencode(value) if isinstance(value, str) else value)
        return _Handle(curl)

    def _take_back(self, handle: _Handle, done: "asyncio.Future[pycurl.Curl]") -> None:
        if not done.done():
            self._multi.remove_handle(handle.curl)  # This closes its connection.
        if not done.cancelled() and not done.exception() and len(self._idle) < _MAX_IDLE:
            handle.curl.setopt(pycurl.POSTFIELDS, b"")  # An idle handle must not keep a large body.
            # The finished future's callbacks must run first, or they would end the next transfer.
            done.get_loop().call_soon(self._idle.append, handle)
        else:
            handle.curl.close()


class Transfer:
    """One request. Await `answered`, then `read` until it returns True, then `close`."""

    def __init__(
        self,
        handle: _Handle,
        done: "asyncio.Future[pycurl.Curl]",
        give_back: Callable[[_Handle, "asyncio.Future[pycurl.Curl]"], None],
    ) -> None:
        self.status = 0  # until the reply's headers have come
        self._handle: _Handle | None = handle  # until it is closed
        self._done, self._give_back, self._loop = done, give_back, done.get_loop()
        self._lines: list[bytes] = []
        self._held = bytearray()
        self._paused = False
        self._last_piece = inf  # The first piece may be the start of a whole reply.
        self._reader: Callable[[bytes], bool] | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._failure: Exception | None = None
        handle.curl.setopt(pycurl.HEADERFUNCTION, self._on_header)
        handle.curl.setopt(pycurl.WRITEFUNCTION, self._on_piece)
        done.add_done_callback(self._wake)

    @property
    def headers(self) -> CIMultiDict[str]:
        """The reply's headers as they were sent, although its body arrives decompressed."""
        headers: CIMultiDict[str] = CIMultiDict()
        for line in self._lines:
            name, colon, value = line.decode("latin-1").partition(":")
            if line.startswith(b"HTTP/"):
                headers.clear()  # Those so far were a proxy's, or an interim reply's.
            elif colon:
                headers.add(name, value.strip())
        return headers

    @property
    def is_awaited(self) -> bool:
        return self._waiter is not None

    async def answered(self) -> int:
        """The status, once the headers have come."""
        while not self.status:
            if self._has_ended():
                if not self._read_status():
                    raise TransferError("it sent no final status")
            else:
                await self._next_change()
        return self.status

    async def read(self, reader: Callable[[bytes], bool]) -> bool:
        """Give the body to `reader`. True at its end.

        A reader that returns False pauses the transfer, and another `read` resumes it. What the
        reader raises is raised here.
        """
        self._reader = reader
        try:
            self._flush()
            while self._reader is not None or self._failure:
                if self._has_ended():
                    return True
                await self._next_change()
                self._flush()
            return False
        finally:
            self._reader = None

    async def body(self, limit: int) -> bytes:
        """The whole body, or a start of it that is longer than `limit`."""
        body = bytearray()

        def keep(data: bytes) -> bool:
            body.extend(data)
            return len(body) <= limit

        await self.read(keep)
        return bytes(body)

    def fail(self, error: Exception) -> None:
        """Make whoever waits for this transfer, now or later, raise `error`."""
        self._failure, self._reader = error, None
        self._wake()

    def close(self, *, linger: bool = False) -> None:
        """`linger` gives a reply that is all but over a moment to end, to save its connection."""
        if linger and not self._done.done():
            timer = self._loop.call_later(_LINGER_S, self.close)
            self._done.add_done_callback(lambda _: timer.cancel())
            self._done.add_done_callback(lambda _: self.close())
        elif handle := self._handle:
            self._handle = None
            self._held.clear()
            self._give_back(handle, self._done)

    def _on_header(self, line: bytes) -> None:
        self._lines.append(line)
        if line in _BLANK_LINES:
            self._loop.call_soon(self._on_headers_end)  # libcurl answers nothing from a callback.

    def _on_headers_end(self) -> None:
        if not self.status and self._read_status():
            self._wake()

    def _read_status(self) -> int:
        if self._handle and (self._held or self._done.done() or self._lines[-1] in _BLANK_LINES):
            status = self._handle.curl.getinfo(pycurl.RESPONSE_CODE)
            self.status = status if status >= 200 else 0
        return self.status

    def _on_piece(self, data: bytes) -> int | None:
        held = self._held
        if held:
            if len(held) >= _MAX_HELD_BYTES:
                self._paused = True
                return pycurl.WRITEFUNC_PAUSE
        elif self._reader:
            # A piece that comes after a lull is probably alone, so there is none to wait for.
            if monotonic() - self._last_piece > _LULL_S:
                self._give(self._reader, data)
                return None
            self._loop.call_soon(self._flush)
        held += data
        return None

    def _flush(self) -> None:
        if not (self._reader and self._held):
            return
        data = bytes(self._held)
        self._held.clear()
        self._give(self._reader, data)
        if self._paused and self._handle and not (self._done.done() or self._failure):
            self._paused = False
            try:
                self._handle.curl.pause(pycurl.PAUSE_CONT)
            except pycurl.error as error:
                self.fail(TransferError(error.args[-1]))

    def _give(self, reader: Callable[[bytes], bool], data: bytes) -> None:
        try:
            if not reader(data):
                self._reader = None
                self._wake()
        except Exception as error:
            self.fail(error)
        self._last_piece = monotonic()

    def _has_ended(self) -> bool:
        """Raises if it ended badly."""
        if self._failure:
            raise self._failure
        if not self._done.done():
            return False
        if error := self._done.exception():
            raise TransferError(error.args[-1])
        return True

    async def _next_change(self) -> None:
        self._waiter = self._loop.create_future()
        try:
            await self._waiter
        finally:
            self._waiter = None

    def _wake(self, _: object = None) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


def _header_lines(headers: Mapping[str, str]) -> list[bytes]:
    # To libcurl, `Name:` means to leave out a header of its own, and `Name;` to send an empty one.
    lines = [f"{name}: {value}" if value else f"{name};" for name, value in headers.items()]
    if any(sign in line for line in lines for sign in "\r\n\0"):
        raise TransferError("a header of the request holds a control character")
    given = {name.lower() for name in headers}
    lines += [f"{name}:" for name in ("expect", "content-type") if name not in given]
    return [line.encode(errors="surrogateescape") for line in lines]


def _trusted_certificates() -> dict[int, str]:
    """What Python's `ssl` trusts: the system's store, SSL_CERT_FILE and SSL_CERT_DIR."""
    paths = ssl.get_default_verify_paths()
    options: dict[int, str] = {}
    if paths.cafile:
        options |= {pycurl.CAINFO: paths.cafile, pycurl.PROXY_CAINFO: paths.cafile}
    # Given a directory, libcurl parses the file anew for each connection. The system's own
    # directory only repeats its file.
    chosen = paths.openssl_cafile_env in os.environ or paths.openssl_capath_env in os.environ
    if paths.capath and (chosen or not paths.cafile):
        options |= {pycurl.CAPATH: paths.capath, pycurl.PROXY_CAPATH: paths.capath}
    return options
