"""From the model that a request names to the one provider that may see it.

- With one provider, any name goes to it. With several, `model@provider` names it.
- A bare name routes by an alias, or if every provider's list is known and exactly one has it.
- A review goes to the provider of the conversation under review, or nowhere.
- Cost: a few dict look-ups. Conversations are kept as hashes, in a bounded map.
"""

from collections import OrderedDict
from collections.abc import Mapping
from hashlib import blake2b
from typing import NamedTuple

from toolmend.routing.knowledge import Knowledge
from toolmend.settings.config import Config
from toolmend.settings.profiles import configured, matches
from toolmend.wire import ApiError, Json

AUTO_REVIEW = "codex-auto-review"
_MAX_MARKS = 2 * 8192  # a conversation leaves at most two
_REVIEW_PREFIX = "guardian:"


class Route(NamedTuple):
    provider: str
    model: str
    review: bool = False


class Unrouted(ApiError):
    """A bare name has no single owner. Fresher lists may give it one."""


class Router:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.providers = config.providers
        self.only = next(iter(self.providers)) if len(self.providers) == 1 else None
        self.known = Knowledge(config)
        self._adopted: Route | None = None
        self._conversations: OrderedDict[bytes, Route | None] = OrderedDict()

    def is_live(self, name: str) -> bool:
        return self.providers[name].models is None or self.providers[name].discover

    def adopt(self, name: str, model: str) -> None:
        """List this model even if its provider does not, and send Claude's own names to it."""
        self._adopted = Route(name, model)

    def is_known(self, name: str) -> bool:
        return self.known.listed(name) is not None or not self.is_live(name)

    def models(self, name: str) -> dict[str, Json]:
        """The provider's models, each with what its own list says of it."""
        static: dict[str, Json] = {model: {} for model in self.providers[name].models or ()}
        if self._adopted and self._adopted.provider == name:
            static[self._adopted.model] = {}
        listed = (self.known.listed(name) if self.is_live(name) else None) or {}
        spelled = {self.known.listed_name(name, model) for model in static} - static.keys()
        return static | {model: entry for model, entry in listed.items() if model not in spelled}

    def may_serve(self, name: str, model: str) -> bool:
        """False only if its list is known, and neither that nor the config has the model."""
        provider = self.providers[name]
        if model in (*(provider.models or ()), *provider.aliases.values()):
            return True
        if self.known.kind(name) == "openrouter" and model.startswith("@preset/"):
            return True
        return self.known.listed(name) is None or bool(self.known.served_name(name, model))

    def owners(self, model: str) -> list[str]:
        return [
            name
            for name, provider in self.providers.items()
            if model in (provider.models or ())
            or (self.is_live(name) and self.known.listed_name(name, model))
        ]

    def claimants(self, model: str) -> list[str]:
        """The providers that a bare name could mean: by an alias, or else by their lists."""
        return [name for name in self.providers if self._alias(name, model)] or self.owners(model)

    def reviewer(self, name: str, model: str) -> str:
        provider = self.providers[name]
        chosen = configured(model, self.config).get("review_model") or provider.review_model
        return chosen or self.known.profile(name, model).review_model or model

    def route(self, model: str, cache_key: object, headers: Mapping[str, str]) -> Route:
        key = cache_key if isinstance(cache_key, str) else ""
        subagent = headers.get("x-openai-subagent")
        if key.startswith(_REVIEW_PREFIX) or subagent == "guardian" or model == AUTO_REVIEW:
            thread = headers.get("x-codex-parent-thread-id")
            return self._review(model, thread, key.removeprefix(_REVIEW_PREFIX))
        return self._qualified(model) or self._bare(model)

    def remember(self, route: Route, cache_key: object, headers: Mapping[str, str]) -> None:
        """Note that a conversation's request is going to this provider."""
        if route.review:
            return
        if thread := headers.get("thread-id"):
            self._note(_mark("thread", thread), route)
        if isinstance(cache_key, str) and cache_key:
            known = self._conversations.get(_mark("key", cache_key), route)
            # A subagent may share its parent's key. With two providers, the key names neither.
            is_shared = "x-openai-subagent" in headers and (
                not known or known.provider != route.provider
            )
            self._note(_mark("key", cache_key), None if is_shared else route)
            if not thread:
                self._note(_mark("key alone", cache_key), None if is_shared else route)

    def _note(self, mark: bytes, route: Route | None) -> None:
        self._conversations[mark] = route
        self._conversations.move_to_end(mark)
        if len(self._conversations) > _MAX_MARKS:
            self._conversations.popitem(last=False)

    def _review(self, model: str, thread: str | None, key: str) -> Route:
        marks = [("thread", thread), ("key alone", key)] if thread else [("key", key)]
        parent = next(filter(None, (self._conversations.get(_mark(*each)) for each in marks)), None)
        home = self.only or (parent and parent.provider)
        if route := self._qualified(model):
            if home and route.provider != home:
                raise _refused(f"its conversation is with {home}, not {route.provider}")
        elif not home:
            raise _refused(f"its conversation is not known here, and `{model}` names no provider")
        elif model == AUTO_REVIEW:
            fallback = self.providers[home].review_model or model
            route = self._aliased(home, self.reviewer(home, parent.model) if parent else fallback)
        else:
            owners = self.owners(model)
            is_own = home in owners or self.only or (parent and parent.model == model)
            if owners and not is_own:
                raise _refused(f"its conversation is with {home}, which does not list `{model}`")
            route = self._aliased(home, model)
        return Route(route.provider, route.model, review=True)

    def _qualified(self, model: str) -> Route | None:
        if "@" not in model:
            return None
        bare, _, name = model.rpartition("@")
        return self._aliased(name, bare) if bare and name in self.providers else None

    def _alias(self, name: str, model: str) -> str | None:
        aliases = self.providers[name].aliases
        if not aliases or model in aliases:
            return aliases.get(model)
        return next((meant for each, meant in aliases.items() if matches(each, model)), None)

    def _aliased(self, name: str, model: str) -> Route:
        return Route(name, self._alias(name, model) or model)

    def _bare(self, model: str) -> Route:
        if self._adopted and model.startswith("claude-") and not self.claimants(model):
            return self._adopted
        if self.only:
            return self._aliased(self.only, model)
        owners = self.claimants(model)
        is_alias = owners and self._alias(owners[0], model)
        unknown = [name for name in self.providers if not (is_alias or self.is_known(name))]
        if len(owners) == 1 and not unknown:
            return self._aliased(owners[0], model)
        if len(owners) > 1:
            why = "more than one provider has it"
        else:
            why = (
                f"the list of {', '.join(unknown)} is not known"
                if unknown
                else "no provider lists it"
            )
        names = dict.fromkeys(owners + unknown) or self.providers
        choices = ", ".join(f"{model}@{name}" for name in names)
        raise Unrouted(
            400 if owners or unknown else 404,
            f"model: `{model}` has no single provider, since {why}. Name one of: {choices}",
            code="model_not_found",
            param="model",
        )


def _mark(kind: str, name: str) -> bytes:
    return blake2b(f"{kind}:{name}".encode(errors="replace"), digest_size=16).digest()


def _refused(why: str) -> ApiError:
    return ApiError(400, f"This review was not sent to any provider: {why}.", code="review_refused")
