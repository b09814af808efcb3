"""From a request on an API's route to a turn with the provider that owns its model."""

from dataclasses import dataclass
from time import perf_counter, time

from aiohttp import web
from msgspec.structs import replace

from toolmend.apis.api import Api
from toolmend.apis.checks import bad_field
from toolmend.apis.exchange import Exchange
from toolmend.apis.responses.reply import ResponsesExchange
from toolmend.apis.responses.store import Keeper, Store
from toolmend.gateway.answers import json_response
from toolmend.gateway.clock import Clock
from toolmend.gateway.intake import Intake, decoded
from toolmend.gateway.listings import Listings
from toolmend.gateway.relay import Relay
from toolmend.gateway.upstream import Upstream
from toolmend.observe.observer import Observer
from toolmend.observe.visit import Visit
from toolmend.offer import Offer
from toolmend.routing.router import Route, Router, Unrouted
from toolmend.settings.config import MEGABYTE, Config
from toolmend.settings.profiles import Profile
from toolmend.turn.lessons import Lessons
from toolmend.turn.turn import Turn
from toolmend.wire import Json, dumps

_MAX_MODEL_NAME = 512


@dataclass
class Turns:
    config: Config
    router: Router
    upstreams: dict[str, Upstream]
    listings: Listings
    lessons: Lessons
    intake: Intake
    clock: Clock
    observer: Observer

    def __post_init__(self) -> None:
        self.store = Store(self.config.server.max_request_mb * MEGABYTE)

    async def answer(
        self, request: web.BaseRequest, api: Api, visit: Visit, data: bytes | None = None
    ) -> web.StreamResponse:
        """`data` is the request's body, if that has been read already."""
        data = data or await self.intake.read(request)
        began = perf_counter()
        body = decoded(data)
        if lookup := api.lookups.get(request.path):
            return json_response(dumps(lookup(api.exchange(body, request.headers, 0))))
        route = await self.route(request, body)
        upstream = self.upstreams[route.provider]
        visit.routed(route.model, route.provider, upstream.redacted)
        known = self.listings.cached(route.provider, route.model)
        if not known:
            known = await self.listings.profile(route.provider, route.model, request.headers)
            began = perf_counter()
        profile = self.lessons.applied_to(known)
        exchange = self._exchange(request, api, body, upstream, profile)
        self.router.remember(route, body.get("prompt_cache_key"), request.headers)
        visit.own_body = body if exchange.hints.native else None
        is_as_sent = exchange.request is body and body["model"] == route.model
        as_sent = data if is_as_sent and data.startswith(b'{"') else b""
        del data, body  # a stream may stay open for minutes
        exchange.request["model"] = route.model
        hints = replace(exchange.hints, review=True) if route.review else exchange.hints
        turn = Turn(Offer(exchange.request, hints), self.config, profile, upstream.provider.body)
        visit.report = report = turn.report()
        relay = Relay(request, upstream, self.config.server, exchange, turn, as_sent)
        relay.added = perf_counter() - began
        self.clock.relays.add(relay)
        try:
            return await relay.run()
        finally:
            self.clock.relays.remove(relay)
            visit.added = relay.added
            self.lessons.keep(known, report)
            if window := report.learned.get("context_window"):
                self.listings.lower_window(route.provider, route.model, window)

    def _exchange(
        self, request: web.BaseRequest, api: Api, body: Json, upstream: Upstream, profile: Profile
    ) -> Exchange:
        passthrough = api.passthrough if api.name == profile.api else None
        exchange_type, headers, now = passthrough or api.exchange, request.headers, int(time())
        if not issubclass(exchange_type, ResponsesExchange):
            return exchange_type(body, headers, now)
        stores = passthrough and profile.stores_replies and not profile.emulate_tools
        keeper = Keeper.UPSTREAM if stores else Keeper.GATEWAY
        recalled = self.store.recall(body, (upstream.name, upstream.account(headers)), keeper)
        exchange = exchange_type(recalled.body, headers, now)
        exchange.go_on_from(recalled)
        return exchange

    async def route(self, request: web.BaseRequest, body: Json) -> Route:
        model = body.get("model")
        if not isinstance(model, str) or not 0 < len(model) <= _MAX_MODEL_NAME:
            raise bad_field("model", "this field is required, as the name of a model")
        try:
            return self.router.route(model, body.get("prompt_cache_key"), request.headers)
        except Unrouted:
            await self.listings.for_routing()
            return self.router.route(model, body.get("prompt_cache_key"), request.headers)
