"""Who may use the gateway. It spends the user's keys.

- On loopback, a web page must not reach it, so a foreign Origin or Host is refused. An origin
  that the config allows may use the models, but not see what other clients have done.
- Beyond loopback it needs a client key. Wherever one is set, it is checked.
"""

from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest

from toolmend.gateway.origins import Origins
from toolmend.settings.config import ConfigError, Server
from toolmend.settings.providers import is_loopback
from toolmend.wire import ApiError


class Access:
    def __init__(self, host: str, key: str | None, server: Server) -> None:
        self._local = is_loopback(host)
        if not self._local and not key:
            raise ConfigError(
                f"to listen on {host or 'every address'}, set server.client_key_env in the config: "
                "anyone who can reach the gateway can spend your keys"
            )
        self._key = key.encode() if key else None
        self._allowed = frozenset(each.lower() for each in server.allowed_hosts)
        self.origins = Origins(server.allowed_origins)

    def check_origin(self, headers: Mapping[str, str]) -> None:
        if not self._local:
            return
        host = headers.get("Host", "localhost")
        if not _is_own(host, self._allowed):
            advice = "list it in server.allowed_hosts if it is your own proxy's"
            raise ApiError(403, f"The Host header does not name this machine; {advice}.")
        if (
            "Origin" in headers
            and _is_foreign(headers)
            and not self.origins.allows(headers["Origin"])
        ):
            advice = "list it in server.allowed_origins if it is your own"
            raise ApiError(403, f"The Origin header shows that another site sent this; {advice}.")

    def check_own_page(self, headers: Mapping[str, str]) -> None:
        if self.origins.allows(headers.get("Origin", "")) and _is_foreign(headers):
            raise ApiError(
                403, "server.allowed_origins does not open the inspector or the metrics."
            )

    def check_key(self, headers: Mapping[str, str]) -> None:
        if self._key and not any(
            compare_digest(each.encode(errors="replace"), self._key)
            for each in client_keys(headers)
        ):
            raise ApiError(
                401, "The gateway's client key is missing or wrong.", code="invalid_api_key"
            )


def _is_foreign(headers: Mapping[str, str]) -> bool:
    return headers["Origin"].partition("://")[2].lower() != headers.get("Host", "localhost").lower()


def client_keys(headers: Mapping[str, str]) -> list[str]:
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    keys = [token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
    return [key for key in keys if key]


@lru_cache(maxsize=64)
def _is_own(host: str, allowed: frozenset[str]) -> bool:
    name, colon, port = host.lower().rpartition(":")
    name = name if colon and port.isdigit() else host.lower()
    return is_loopback(name.removeprefix("[").removesuffix("]")) or name in allowed
