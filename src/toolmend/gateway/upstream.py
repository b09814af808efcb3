"""One provider's HTTP client.

Its key goes to its own address alone: redirects are not followed, cookies are not kept, and the
key is blanked out of anything that the provider says in an error.
"""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from toolmend.gateway.access import client_keys
from toolmend.gateway.connection import Connector
from toolmend.replies import errors
from toolmend.settings.config import Provider
from toolmend.settings.providers import is_loopback
from toolmend.wire import ApiError, Json, dumps, short_hash

NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_CONNECT_TIMEOUT_S = 30
_MAX_FETCHED_BYTES = 16 * 1024 * 1024
_MAX_ERROR_BYTES = 64 * 1024
_SECRET_HEADERS = ("key", "auth", "token", "secret", "cookie")
_SESSION_HEADERS = ("x-opencode-session", "session-id", "x-session-id", "x-claude-code-session-id")
_SHORTEST_SECRET = 6
_BLANK = "[key]"


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=Connector(),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
        read_bufsize=256 * 1024,
    )


class Upstream:
    def __init__(
        self,
        name: str,
        provider: Provider,
        key: str | None,
        session: aiohttp.ClientSession,
        *,
        forward_auth: bool,
    ) -> None:
        self.name, self.provider = name, provider
        self._session, self._forward_auth = session, forward_auth
        base = URL(provider.base_url)
        self.label = f"the upstream {base.with_query(None)}"
        self.chat, self.responses, self.models = (
            (base / path).with_query(base.query)
            for path in ("chat/completions", "responses", "models")
        )
        self._headers = CIMultiDict({"Content-Type": "application/json"})
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._headers.update(provider.headers)
        hidden = [
            v for k, v in provider.headers.items() if any(w in k.lower() for w in _SECRET_HEADERS)
        ]
        secrets = [key or "", *(each.split(" ")[-1] for each in hidden), *base.query.values()]
        self._secrets = [each for each in secrets if len(each) >= _SHORTEST_SECRET]
        host = base.host or ""
        direct = is_loopback(host) or proxy_bypass(host)
        self._proxy = None if direct else getproxies().get(base.scheme)

    def headers(self, client: Mapping[str, str], body: Json | None = None) -> CIMultiDict[str]:
        """The provider's own headers. Of the client's, only its name and session go on."""
        headers = self._headers.copy()
        if (agent := client.get("User-Agent")) and agent.isascii():
            headers.setdefault("User-Agent", agent)
        if self._forward_auth and (keys := client_keys(client)):
            headers["Authorization"] = f"Bearer {keys[0]}"
        if self.provider.session_header and body:
            given = next(filter(None, map(client.get, _SESSION_HEADERS)), None)
            opening = next((m for m in body.get("messages", ()) if m["role"] == "user"), None)
            headers[self.provider.session_header] = short_hash(given or repr(opening), 32)
        return headers

    def post(
        self, url: URL, data: bytes, headers: CIMultiDict[str]
    ) -> Awaitable[aiohttp.ClientResponse]:
        return self._session.post(
            url, data=data, headers=headers, allow_redirects=False, proxy=self._proxy
        )

    async def fetch(
        self, url: URL, headers: CIMultiDict[str], body: Json | None = None, *, seconds: float
    ) -> bytes:
        """The whole answer to a GET, or to a POST of `body`. Raises an ApiError without the key."""
        method, data = ("GET", None) if body is None else ("POST", dumps(body))
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method,
                    url,
                    data=data,
                    headers=headers,
                    allow_redirects=False,
                    proxy=self._proxy,
                ) as response,
            ):
                if response.status == 200:
                    return await read_up_to(response, _MAX_FETCHED_BYTES)
                error = await self.refusal(response)
        except NETWORK_ERRORS as failure:
            error = self.unreachable(failure, answered=False)
        raise self.redacted(error)

    async def refusal(self, response: aiohttp.ClientResponse) -> ApiError:
        """The error in a response that is not a 200."""
        if response.status < 400:
            advice = "; redirects are not followed, so give its final address" * (
                response.status >= 300
            )
            return ApiError(502, f"{self.label} answered {response.status}, not 200{advice}")
        body = await read_up_to(response, _MAX_ERROR_BYTES)
        return errors.from_body(response.status, body, response.headers.get("Retry-After"))

    def unreachable(self, failure: BaseException, *, answered: bool) -> ApiError:
        what = "broke off its reply" if answered else "cannot be reached"
        cause = getattr(failure, "os_error", None)
        return ApiError(502, f"{self.label} {what}: {cause or type(failure).__name__}")

    def redacted(self, error: ApiError) -> ApiError:
        def clean(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: clean(each) for key, each in value.items()}
            if isinstance(value, list):
                return [clean(each) for each in value]
            for secret in self._secrets if isinstance(value, str) else ():
                value = value.replace(secret, _BLANK)
            return value

        fields = [error.message, error.code, error.param, error.upstream]
        error.message, error.code, error.param, error.upstream = clean(fields)
        return error

    def blanked(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(dumps(secret)[1:-1], _BLANK.encode())
        return data


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    parts, size = [], 0
    while size <= limit and (data := await response.content.readany()):
        parts.append(data)
        size += len(data)
    return b"".join(parts)
