"""What Ollama's clients ask around a turn: models, the version, embeddings, and to load a model.

A request with nothing to answer asks Ollama to load its model. Here it is told yes, and the model
loads with its first turn, which has the window to load it with.
"""

import asyncio
from dataclasses import dataclass
from time import time

from aiohttp import web

from toolmend.apis.ollama import GENERATE, OLLAMA, embeddings
from toolmend.apis.ollama.client import timestamp
from toolmend.gateway.answers import json_response
from toolmend.gateway.intake import decoded
from toolmend.gateway.passing import Passing
from toolmend.gateway.turns import Turns
from toolmend.observe.visit import Visit
from toolmend.routing import ollama_catalog
from toolmend.routing.catalog import entries
from toolmend.routing.facts import objects
from toolmend.routing.servers import Question
from toolmend.settings.config import MEGABYTE
from toolmend.wire import ApiError, Json, dumps

METHODS = {
    **dict.fromkeys([OLLAMA.route, GENERATE.route, "/api/show"], "POST"),
    **dict.fromkeys([embeddings.BATCH, embeddings.SINGLE], "POST"),
    **dict.fromkeys(["/api/tags", "/api/ps", "/api/version"], "GET"),
}
_LONGEST_LOAD_BYTES = 1024  # a longer chat is not decoded a second time to look
_AT_ONCE = (0, "0", "0s", "0m", "0h")


@dataclass
class OllamaPages:
    turns: Turns
    passing: Passing

    async def answer(self, request: web.BaseRequest, visit: Visit) -> web.StreamResponse:
        match request.path:
            case "/api/version":
                answer: Json = {"version": ollama_catalog.VERSION}
            case "/api/tags" | "/api/ps":
                answer = {"models": await self._models(request)}
            case "/api/show":
                answer = await self._show(request)
            case embeddings.BATCH | embeddings.SINGLE:
                return await self._embed(request, visit)
            case OLLAMA.route if (request.content_length or 0) > _LONGEST_LOAD_BYTES:
                return await self.turns.answer(request, OLLAMA, visit)
            case _:
                return await self._run(request, visit)
        return json_response(dumps(answer))

    async def _run(self, request: web.BaseRequest, visit: Visit) -> web.StreamResponse:
        api = OLLAMA if request.path == OLLAMA.route else GENERATE
        body = decoded(data := await self.turns.intake.read(request))
        name, model, _ = await self.turns.route(request, body)
        if not any(map(body.get, ("messages", "prompt", "suffix", "images"))):
            return json_response(dumps(_loaded(body)) + b"\n")
        if api is GENERATE:
            profile = await self.turns.listings.profile(name, model, request.headers)
            if profile.api == "ollama":
                return await self.passing.forward(request, data, visit)
        visit.api = api.name
        return await self.turns.answer(request, api, visit, data)

    async def _embed(self, request: web.BaseRequest, visit: Visit) -> web.StreamResponse:
        body = visit.own_body = decoded(data := await self.turns.intake.read(request))
        name, model, _ = await self.turns.route(request, body)
        profile = await self.turns.listings.profile(name, model, request.headers)
        if "ollama" in (profile.api, self.turns.router.known.kind(name)):
            return await self.passing.forward(request, data, visit)
        upstream, limits, answer = self.turns.upstreams[name], self.turns.config.server, None
        visit.routed(model, name, upstream.redacted)
        if asked := embeddings.upstream_request(request.path, body, model):
            answer = await upstream.fetch(
                upstream.url("embeddings"),
                upstream.headers(request.headers),
                asked,
                seconds=limits.upstream_timeout_s,
                max_bytes=limits.max_reply_mb * MEGABYTE,
            )
        visit.status = 200
        return json_response(dumps(embeddings.client_reply(request.path, body, answer)))

    async def _models(self, request: web.BaseRequest) -> list[Json]:
        router, listings = self.turns.router, self.turns.listings
        await listings.for_catalog(request.headers)
        asks = (self._own(name, Question(request.path[1:]), request) for name in router.providers)
        own = {
            name: {str(each.get("name")): each for each in objects(answer.get("models"))}
            for name, answer in zip(router.providers, await asyncio.gather(*asks), strict=True)
        }
        models, known, used = [], router.known, listings.in_use()
        for entry in entries(router):
            name, model = entry.provider, entry.model
            about = own[name].get(known.served_name(name, model) or model, {})
            if request.path == "/api/tags":
                models.append(ollama_catalog.tag(entry.route, about))
            elif about or (known.kind(name) != "ollama" and (name, model) in used):
                profile = known.profile(name, model)
                models.append(ollama_catalog.running(entry.route, profile, about))
        return models

    async def _show(self, request: web.BaseRequest) -> Json:
        body = decoded(await self.turns.intake.read(request))
        public, router = body.get("model") or body.get("name"), self.turns.router
        name, model, _ = await self.turns.route(request, {"model": public})
        await self.turns.listings.look_up(name, model, request.headers)
        if not router.may_serve(name, model):
            raise ApiError(404, f"model '{public}' not found", code="model_not_found")
        question = Question("api/show", {"model": model, "verbose": bool(body.get("verbose"))})
        profile, facts = router.known.profile(name, model), router.known.facts(name, model)
        own = await self._own(name, question, request)
        return ollama_catalog.shown(str(public), profile, facts, own)

    async def _own(self, name: str, question: Question, request: web.BaseRequest) -> Json:
        """What the provider says itself, if it is an Ollama."""
        if self.turns.router.known.kind(name) != "ollama":
            return {}
        return await self.turns.listings.ask(name, question, request.headers)


def _loaded(body: Json) -> Json:
    if body.get("keep_alive") in _AT_ONCE:
        raise ApiError(403, "A request to unload a model does not pass: it manages the server.")
    nothing = {"response": "", "message": {"role": "assistant", "content": ""}}
    head = {"model": body["model"], "created_at": timestamp(int(time()))}
    return head | nothing | {"done": True, "done_reason": "load"}
