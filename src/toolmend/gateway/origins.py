"""Let the web pages and editor webviews that `server.allowed_origins` names call the gateway.

A `*` stands for one label of a host name, or for a port. So no entry can allow every site.
"""

import re
from collections.abc import Awaitable, Callable

from aiohttp import web

from toolmend.gateway.answers import is_header_value
from toolmend.settings.config import ConfigError

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[a-z0-9*.:_\[\]-]*")
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "600",
}


class Origins:
    def __init__(self, allowed: list[str]) -> None:
        allowed = [each.lower() for each in allowed]
        for each in allowed:
            if not _ORIGIN.fullmatch(each) or "**" in each:
                raise ConfigError(
                    f"server.allowed_origins: {each!r} is not an origin with no path, such as "
                    "http://localhost:3000 or vscode-webview://*"
                )
        patterns = (re.escape(each).replace(r"\*", "[a-z0-9-]{1,63}") for each in allowed)
        self._patterns = [re.compile(each, re.IGNORECASE | re.ASCII) for each in patterns]

    def allows(self, origin: str) -> bool:
        return any(each.fullmatch(origin) for each in self._patterns)

    def application(self, handle: Handler) -> web.Application:
        """aiohttp can add headers to every reply, streams included, only in an application."""

        async def answer(request: web.Request) -> web.StreamResponse:
            if request.method != "OPTIONS" or not self.allows(request.headers.get("Origin", "")):
                return await handle(request)
            # A browser sends no key with a preflight.
            asked = request.headers.get("Access-Control-Request-Headers", "")
            headers = {"Access-Control-Allow-Headers": asked if is_header_value(asked) else ""}
            return web.Response(status=204, headers=_PREFLIGHT | headers)

        async def left_to_the_intake(request: web.Request) -> None:
            """It says `100 Continue` once the request has been let in."""

        application = web.Application()
        application.router.add_route("*", "/{path:.*}", answer, expect_handler=left_to_the_intake)
        application.on_response_prepare.append(self._add_headers)
        return application

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers["Vary"] = "Origin"
        if self.allows(origin := request.headers.get("Origin", "")):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "Retry-After"
