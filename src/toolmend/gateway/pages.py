"""What the gateway answers by itself: health, the catalog, metrics and the inspector."""

from aiohttp import web

from toolmend.gateway import inspector
from toolmend.gateway.access import Access
from toolmend.gateway.answers import json_response
from toolmend.gateway.listings import Listings
from toolmend.observe.observer import Observer
from toolmend.routing.catalog import catalog, short_name
from toolmend.routing.endpoints import why_withheld
from toolmend.routing.router import Router
from toolmend.wire import ApiError, dumps

_HEALTH = ("/healthz", "/api/hello")  # the second is Claude Code's
_METRICS_TYPE = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
_APIS = "/v1/chat/completions, /v1/responses, /v1/messages and /api/chat"


class Pages:
    def __init__(
        self, access: Access, router: Router, listings: Listings, observer: Observer
    ) -> None:
        self._access, self._router = access, router
        self._listings, self._observer = listings, observer

    async def answer(self, request: web.BaseRequest, in_flight: int) -> web.Response:
        path = request.path
        if path in _HEALTH:
            return json_response(b'{"status":"ok"}')
        if path != "/" and (asset := inspector.file(path)):
            return asset
        try:
            self._access.check_key(request.headers)
        except ApiError:
            if locked := inspector.file(path, 401):
                return locked  # the page holds no data, and asks for the key
            raise
        if request.method in ("GET", "HEAD"):
            if path == "/v1/models" or path.startswith("/v1/models/"):
                return await self._models(request, path.removeprefix("/v1/models")[1:])
            if page := inspector.file(path):
                return page
            if path.startswith("/inspector/"):
                self._access.check_own_page(request.headers)
                return inspector.data(request, self._observer.board)
            if path == "/metrics":
                self._access.check_own_page(request.headers)
                self._observer.metrics.in_flight = in_flight
                return web.Response(body=self._observer.metrics.exposition(), headers=_METRICS_TYPE)
        if why := why_withheld(path):
            raise ApiError(403, f"{request.method} {path[:200]} does not pass the gateway: {why}.")
        raise ApiError(404, f"There is no {request.method} {path[:200]}. The APIs are {_APIS}.")

    async def _models(self, request: web.BaseRequest, wanted: str) -> web.Response:
        await self._listings.for_catalog(request.headers)
        anthropic = "anthropic-version" in request.headers or "limit" in request.query
        listing = catalog(self._router, anthropic=anthropic)
        if not wanted:
            return json_response(dumps(listing))
        for entry in listing["data"]:
            if wanted in (entry["id"], short_name(entry["id"])):
                return json_response(dumps(entry))
        raise ApiError(404, f"No provider lists `{wanted}`.", code="model_not_found")
