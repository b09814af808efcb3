"""One provider's HTTP client.

Its key goes to its own address alone: redirects are not followed, cookies are not kept, and the
key is blanked out of anything that the provider says in an error.
"""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import closing
from urllib.request import getproxies, proxy_bypass

from multidict import CIMultiDict
from yarl import URL

from toolmend.apis import errors
from toolmend.apis.codec import Codec
from toolmend.apis.table import APIS
from toolmend.gateway.access import client_keys
from toolmend.gateway.answers import is_header_value
from toolmend.gateway.blanking import Secrets
from toolmend.gateway.transfer import Session, Transfer, TransferError
from toolmend.settings.config import Provider
from toolmend.settings.providers import is_loopback
from toolmend.wire import ApiError, Json, dumps, short_hash

_MAX_FETCHED_BYTES = 16 * 1024 * 1024
_MAX_ERROR_BYTES = 64 * 1024
_SECRET_HEADERS = ("key", "auth", "token", "secret", "cookie")
_KEY_HEADERS = ("Authorization", "x-api-key")
_SESSION_HEADERS = ("x-opencode-session", "session-id", "x-session-id", "x-claude-code-session-id")


class Upstream:
    def __init__(
        self,
        name: str,
        provider: Provider,
        key: str | None,
        session: Session,
        *,
        forward_auth: bool,
    ) -> None:
        self.name, self.provider = name, provider
        self._session, self._forward_auth = session, forward_auth
        base = URL(provider.base_url)
        self.label = f"the upstream {base.with_query(None)}"
        self._base, self._urls = base, dict[str, URL]()
        self.models = self.url("models")
        self._key = key or ""
        self._headers: dict[object, CIMultiDict[str]] = {}  # for each way of sending a key
        api = APIS.get(provider.api or "")
        self._codec = api.codec if api else Codec
        hidden = [
            v for k, v in provider.headers.items() if any(w in k.lower() for w in _SECRET_HEADERS)
        ]
        secrets = [key or "", *(each.split(" ")[-1] for each in hidden), *base.query.values()]
        self.secrets = Secrets(secrets)
        host = base.host or ""
        direct = is_loopback(host) or proxy_bypass(host)
        self._proxy = "" if direct else getproxies().get(base.scheme, "")

    def url(self, path: str) -> URL:
        """The address of an endpoint. A path that starts with `/` lies beside `/v1`, not in it."""
        if path not in self._urls:
            base = self._base
            root = base.parent if path.startswith("/") and base.name == "v1" else base
            self._urls[path] = (root / path.removeprefix("/")).with_query(base.query)
        return self._urls[path]

    def headers(
        self,
        client: Mapping[str, str],
        body: Json | None = None,
        codec: Codec | None = None,
        forwarded: tuple[str, ...] = (),
    ) -> CIMultiDict[str]:
        """The provider's own headers, and the client's name, session and `forwarded` ones."""
        key_headers = (codec or self._codec).key_headers
        if key_headers not in self._headers:
            own = CIMultiDict({"Content-Type": "application/json", **key_headers(self._key)})
            own.update(self.provider.headers)
            self._headers[key_headers] = own
        headers = self._headers[key_headers].copy()
        if (agent := client.get("User-Agent")) and agent.isascii():
            headers.setdefault("User-Agent", agent)
        if self._forward_auth and (keys := client_keys(client)):
            for name in _KEY_HEADERS:
                headers.popall(name, None)
            headers.update({k: v for k, v in key_headers(keys[0]).items() if k in _KEY_HEADERS})
        if forwarded:
            headers.update(_starting_with(forwarded, client.items()))
            headers.update(
                {k: v for k, v in self.provider.headers.items() if k.lower().startswith(forwarded)}
            )
        if self.provider.session_header and body:
            given = next(filter(None, map(client.get, _SESSION_HEADERS)), None)
            opening = next((m for m in body.get("messages", ()) if m["role"] == "user"), None)
            headers[self.provider.session_header] = short_hash(given or repr(opening), 32)
        return headers

    def account(self, client: Mapping[str, str]) -> str:
        """What tells apart the clients that bring the provider a key of their own."""
        keys = client_keys(client) if self._forward_auth else None
        return short_hash(keys[0], 64) if keys else ""

    def returned(self, transfer: Transfer, names: tuple[str, ...]) -> dict[str, str]:
        """The headers of a reply whose names begin so, without the key."""
        given = _starting_with(names, transfer.headers.items())
        return {name.lower(): self.secrets.blanked(value) for name, value in given}

    def send(
        self, method: str, url: URL, headers: Mapping[str, str], data: bytes | None = None
    ) -> Transfer:
        """Start a request. The transfer must be closed, and `unreachable` words its errors."""
        return self._session.start(method, url, headers, data, self._proxy)

    async def fetch(
        self,
        url: URL,
        headers: Mapping[str, str],
        body: Json | None = None,
        *,
        seconds: float,
        max_bytes: int = _MAX_FETCHED_BYTES,
    ) -> bytes:
        """The whole answer to a GET, or to a POST of `body`. Raises an ApiError without the key."""
        method, data = ("GET", None) if body is None else ("POST", dumps(body))
        try:
            with closing(self.send(method, url, headers, data)) as transfer:
                async with asyncio.timeout(seconds):
                    if await transfer.answered() == 200:
                        return await transfer.body(max_bytes)
                    error = await self.refusal(transfer)
        except TransferError as failure:
            error = self.unreachable(failure, answered=False)
        except TimeoutError:
            error = self.unreachable(f"no answer in {seconds:g} seconds", answered=False)
        raise self.redacted(error)

    async def refusal(self, transfer: Transfer) -> ApiError:
        """The error in a reply that is not a 200."""
        status = transfer.status
        if status < 400:
            advice = "; redirects are not followed, so give its final address" * (status >= 300)
            return ApiError(502, f"{self.label} answered {status}, not 200{advice}")
        body = await transfer.body(_MAX_ERROR_BYTES)
        return errors.from_body(status, body, transfer.headers.get("Retry-After"))

    def unreachable(self, cause: TransferError | str, *, answered: bool) -> ApiError:
        what = "broke off its reply" if answered else "cannot be reached"
        if self._proxy:
            address = self._proxy.rpartition("@")[2]  # What comes before it is a password.
            what += f" through the proxy {address}"
            cause = str(cause).replace(self._proxy, address)
        return ApiError(502, f"{self.label} {what}: {cause}")

    def redacted(self, error: ApiError) -> ApiError:
        for field in ("message", "code", "param", "retry_after", "upstream"):
            setattr(error, field, self.secrets.blanked(getattr(error, field)))
        return error


def _starting_with(
    names: tuple[str, ...], headers: Iterable[tuple[str, str]]
) -> list[tuple[str, str]]:
    return [(k, v) for k, v in headers if k.lower().startswith(names) and is_header_value(k + v)]
