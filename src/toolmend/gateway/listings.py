"""Ask each provider what it is and what it serves, on its own, so that an outage costs only itself.

- A caller waits briefly for what has never been asked. After that it gets the last answer at
  once, while a stale one is asked for again.
- No request fails for want of an answer. A server that gave none is asked again later.
- Cost: two dict look-ups a request, and one round of questions a minute for a model in use.
"""

import asyncio
import contextlib
import logging
from collections.abc import Collection, Mapping
from time import monotonic

from toolmend.gateway.errands import (
    FRESH_S,
    NO_SUCH_PATH,
    RETRY_S,
    Errand,
    is_unreachable,
    wait_for,
)
from toolmend.gateway.upstream import Upstream
from toolmend.routing.facts import read_listing
from toolmend.routing.knowledge import MAX_MODELS
from toolmend.routing.router import Router
from toolmend.routing.servers import KINDS, Question, recognised
from toolmend.settings.profiles import Profile
from toolmend.wire import ApiError, Json, loads, printable

_TIMEOUT_S = 10
_LOAD_TIMEOUT_S = 120
_FIRST_WAIT_S = 1.5
_INTERVIEWS_AT_ONCE = 8
_log = logging.getLogger("toolmend")
Headers = Mapping[str, str]


class Listings:
    def __init__(self, router: Router, upstreams: dict[str, Upstream]) -> None:
        self._router, self._known, self._upstreams = router, router.known, upstreams
        self._lists = {name: Errand() for name in upstreams}
        self._in_use: dict[tuple[str, str], Errand] = {}
        self._surveys = {name: Errand() for name in upstreams}
        self._born = monotonic()

    def cached(self, name: str, model: str) -> Profile | None:
        """The model's profile, unless it is time to ask the server."""
        errand = self._in_use.get((name, model))
        return self._known.profile(name, model) if errand and monotonic() < errand.due else None

    async def profile(self, name: str, model: str, headers: Headers) -> Profile:
        """The profile of a model that is about to be used. It never raises."""
        if profile := self.cached(name, model):
            return profile
        if (name, model) not in self._in_use and len(self._in_use) >= MAX_MODELS:
            self._in_use.pop(next(iter(self._in_use))).cancel()
        errand = self._in_use.setdefault((name, model), Errand())
        if not errand.is_running():
            errand.start(self._study(name, model, headers))
        if not errand.is_awaited and self._has_interview(name) and errand.follows_a_lull():
            # Its owner may have restarted it since, with another model or window.
            await wait_for([errand], errand.began + _FIRST_WAIT_S - monotonic())
        if errand.is_awaited:
            fetch = self._lists[name]
            began = min(errand.began, fetch.began) if fetch.is_running() else errand.began
            await wait_for([errand], began + _FIRST_WAIT_S - monotonic())
            if self._has_interview(name) and self._known.listed(name) is not None:
                # It is up, and may be loading the model, which the request would wait for anyway.
                await wait_for([errand], _LOAD_TIMEOUT_S)
        return self._known.profile(name, model)

    def lower_window(self, name: str, model: str, size: int) -> None:
        """The model does not load with more than this. Later profiles and catalogs keep to it."""
        self._known.lower_window(name, model, size)

    def in_use(self) -> Collection[tuple[str, str]]:
        """The provider and name of each model that has had a turn."""
        return self._in_use.keys()

    async def look_up(self, name: str, model: str, headers: Headers) -> None:
        """Learn what there is to know of one model, without loading it. It never raises."""
        is_listed = self._known.served_name(name, model)
        errand = self._start_list(name, headers, FRESH_S if is_listed else RETRY_S)
        await wait_for([errand], 0 if is_listed else _TIMEOUT_S)
        if self._known.served_name(name, model):
            await self._interview(name, model, headers, will_use=False)

    async def ask(self, name: str, question: Question, headers: Headers) -> Json:
        """The provider's answer, or `{}` if it gives none soon."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_FIRST_WAIT_S * 2):
                return await _ask(self._upstreams[name], question, headers)
        return {}

    def start(self, headers: Headers, older_than: float = FRESH_S) -> None:
        for name in filter(self._router.is_live, self._upstreams):
            age = older_than if self._router.is_known(name) else min(older_than, RETRY_S)
            self._start_list(name, headers, age)

    async def for_catalog(self, headers: Headers) -> None:
        """Raises the upstream's error only if it is the one source of models."""
        only = self._router.only
        if only and self._router.is_live(only):
            known = self._router.is_known(only)
            error = await self.refresh(only, headers, _FIRST_WAIT_S if known else _TIMEOUT_S + 1)
            if error and not (
                self._router.providers[only].models or (known and error.status >= 500)
            ):
                raise error
        else:
            for name in self._upstreams:
                self._start_list(name, headers, FRESH_S if self._known.listed(name) else RETRY_S)
            await wait_for(self._lists.values(), self._born + _FIRST_WAIT_S - monotonic())
        await self.survey(headers)

    async def for_routing(self) -> None:
        """A name has no owner, so look again."""
        self.start({}, RETRY_S)
        await wait_for(self._lists.values(), _FIRST_WAIT_S * 2)

    async def refresh(
        self, name: str, headers: Headers, seconds: float = _TIMEOUT_S + 1
    ) -> ApiError | None:
        """Fetch one provider's list now. Gives the error, if that fails within the time."""
        errand = self._start_list(name, headers, 0)
        await wait_for([errand], seconds)
        return None if errand.is_running() else errand.error

    async def survey(self, headers: Headers, seconds: float = _FIRST_WAIT_S * 2) -> None:
        """Ask about every listed model, without loading any."""
        for name, errand in self._surveys.items():
            if self._has_interview(name) and self._known.listed(name) and not errand.is_running():
                errand.start(self._survey(name, headers))
        await wait_for(self._surveys.values(), seconds)

    def close(self) -> None:
        for errands in (self._lists, self._in_use, self._surveys):
            for errand in errands.values():
                errand.cancel()

    def _has_interview(self, name: str) -> bool:
        kind = KINDS.get(self._known.kind(name) or "")
        return bool(kind and kind.interview)

    def _start_list(self, name: str, headers: Headers, older_than: float) -> Errand:
        errand = self._lists[name]
        if not errand.is_running() and monotonic() - errand.began >= older_than:
            errand.start(self._list(self._upstreams[name], headers))
        return errand

    async def _study(self, name: str, model: str, headers: Headers) -> ApiError | None:
        errand = self._lists[name]
        is_new = self._has_interview(name) and not self._known.served_name(name, model)
        if is_new or monotonic() >= errand.due:
            self._start_list(name, headers, 0)
        if errand.is_awaited or self._has_interview(name):
            await wait_for([errand], 2 * _TIMEOUT_S)
        if errand.error and (is_unreachable(errand.error) or self._known.listed(name) is None):
            return errand.error
        return await self._interview(name, model, headers, will_use=True)

    async def _survey(self, name: str, headers: Headers) -> None:
        waiting = iter(list(self._known.listed(name) or ())[:MAX_MODELS])

        async def work() -> None:
            for model in waiting:
                await self._interview(name, model, headers, will_use=False)

        await asyncio.gather(*(work() for _ in range(_INTERVIEWS_AT_ONCE)))

    async def _list(self, upstream: Upstream, headers: Headers) -> ApiError | None:
        name, preset = upstream.name, upstream.provider.preset
        try:
            data = await upstream.fetch(
                upstream.models, upstream.headers(headers), seconds=_TIMEOUT_S
            )
            listed = read_listing(listing := loads(data))
            # A hosted provider's preset stands, whatever server its list comes from.
            seen = recognised(listing, listed) if preset is None or preset in KINDS else None
            has_own_api = await self._proves(upstream, seen or preset, headers)
        except ApiError as refusal:
            error = refusal
        except (ValueError, RecursionError):
            error = ApiError(502, f"{upstream.label} answered /models with no list of models")
        else:
            kind = (seen if has_own_api else None) or preset
            self._known.learn_list(name, listed, kind, has_own_api=has_own_api)
            return None
        if not self._router.only and self._router.is_live(name) and not self._lists[name].error:
            _log.warning("%s", printable(f"no model list from {name}: status {error.status}"))
        return error

    async def _proves(self, upstream: Upstream, kind: str | None, headers: Headers) -> bool:
        proof = KINDS[kind].proof if kind in KINDS else None
        try:
            return not proof or "models" in await _ask(upstream, proof, headers)
        except ApiError as error:
            if error.status < 500 or error.status in NO_SUCH_PATH:
                return False
            # An outage proves nothing, so what was known stands.
            return self._known.kind(upstream.name) == kind

    async def _interview(
        self, name: str, model: str, headers: Headers, *, will_use: bool
    ) -> ApiError | None:
        kind, error = KINDS.get(self._known.kind(name) or ""), None
        if not kind or not kind.interview:
            return None
        model = self._known.served_name(name, model) or model
        entry = (self._known.listed(name) or {}).get(model, {})
        interview = kind.interview(model, entry, will_use)
        try:
            question = next(interview)
            while True:
                try:
                    answer = await _ask(self._upstreams[name], question, headers)
                except ApiError as refusal:
                    answer, error = {}, refusal
                question = interview.send(answer)
        except StopIteration as end:
            if end.value:
                self._known.learn_model(name, model, end.value)
        if error and not entry:
            # The model may be pulled at any moment, and its first request must know its window.
            return ApiError(404, f"{name} does not have {model}", code="model_not_found")
        return error


async def _ask(upstream: Upstream, question: Question, headers: Headers) -> Json:
    url = upstream.url(f"/{question.path}")
    data = await upstream.fetch(
        url.with_query({**upstream.models.query, **(question.query or {})}),
        upstream.headers(headers),
        question.body,
        seconds=_LOAD_TIMEOUT_S if question.loads else _TIMEOUT_S,
    )
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(answer := loads(data), dict):
            return answer
    return {}
