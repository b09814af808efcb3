"""What is known of each provider and its models, and the profile that follows from it.

- The user's config comes first, then what the server says, then the shipped tables.
- A profile is the same object until a fact that it rests on changes.
- Cost: one dict look-up for a profile that has been worked out before.
"""

from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import asdict, replace

from toolmend.prepare.windows import Resizable
from toolmend.routing.facts import Facts, at, first_size, listed_facts
from toolmend.routing.servers import AGENT_WINDOW, SMALLEST_DEFAULT
from toolmend.settings.config import Config, Provider
from toolmend.settings.profiles import Profile, configured, profile_for
from toolmend.wire import Json

DEFAULT_WINDOW = 128_000  # what clients are told where nothing gives a window
PLAIN_EFFORTS = ["none", "low", "medium", "high"]  # of a model that is only known to think
MAX_MODELS = 1024  # clients choose the names, so every table of them is bounded


@dataclass
class _Server:
    provider: Provider  # with the preset that its list has shown
    listed: dict[str, Json] | None = None
    told: dict[str, Facts] = field(default_factory=dict)
    ceilings: dict[str, int] = field(default_factory=dict)


class Knowledge:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._servers = {name: _Server(each) for name, each in config.providers.items()}
        self._profiles: dict[tuple[str, str], Profile] = {}

    def kind(self, name: str) -> str | None:
        """The preset whose rules the provider gets."""
        return self._servers[name].provider.preset

    def listed(self, name: str) -> dict[str, Json] | None:
        return self._servers[name].listed

    def listed_name(self, name: str, model: str) -> str | None:
        """The model's id in the provider's own list, which may spell it out further."""
        listed = self._servers[name].listed or {}
        spellings = (model, f"{model}:latest", f"models/{model}")
        return next((each for each in spellings if each in listed), None)

    def served_name(self, name: str, model: str) -> str | None:
        """The listed model that answers to this name. A plain llama-server answers to any."""
        found = self.listed_name(name, model)
        if not found and self.kind(name) == "openrouter":
            return self.listed_name(name, model.rpartition(":")[0])  # a variant, such as `:nitro`
        if found or self.kind(name) != "llamacpp":
            return found
        for each, entry in (self._servers[name].listed or {}).items():
            aliases = entry.get("aliases")
            if "status" not in entry or (isinstance(aliases, list) and model in aliases):
                return each
        return None

    def learn_list(
        self, name: str, listed: dict[str, Json], kind: str | None, *, has_own_api: bool = True
    ) -> None:
        server, given = self._servers[name], self._config.providers[name]
        api = given.api or (None if has_own_api else "chat")
        if (kind, api) != (server.provider.preset, server.provider.api):
            server.provider, server.told = replace(given, preset=kind, api=api), {}
        server.listed = listed
        self._profiles.clear()

    def learn_model(self, name: str, model: str, facts: Facts) -> None:
        told, model = self._servers[name].told, self.served_name(name, model) or model
        before = told.get(model, Facts())
        if facts.trained_window and facts.trained_window == before.trained_window:
            # The server's own window shows only while the model is loaded with it, and not ours.
            profile = self.profile(name, model)
            is_ours = profile.api == "ollama" and facts.window == profile.context_window
            seen = 0 if is_ours else facts.window or 0
            facts = facts._replace(window=max(seen, before.window or 0) or None)
        if model in told or len(told) < MAX_MODELS:
            told[model] = facts.over(before)
            self._profiles.clear()

    def lower_window(self, name: str, model: str, size: int) -> None:
        ceilings, model = self._servers[name].ceilings, self.served_name(name, model) or model
        if model in ceilings or len(ceilings) < MAX_MODELS:
            ceilings[model] = min(size, ceilings.get(model, size))
            self._profiles.clear()

    def facts(self, name: str, model: str) -> Facts:
        server, model = self._servers[name], self.served_name(name, model) or model
        entry = (server.listed or {}).get(model, {})
        return server.told.get(model, Facts()).over(listed_facts(entry))

    def profile(self, name: str, model: str) -> Profile:
        if profile := self._profiles.get((name, model)):
            return profile
        if len(self._profiles) >= MAX_MODELS:
            self._profiles.clear()
        server, served = self._servers[name], self.served_name(name, model) or model
        spelled = served if served == f"{model}:latest" else model
        ceiling = server.ceilings.get(served) or server.ceilings.get(model)
        profile = _profile(spelled, self._config, server.provider, self.facts(name, model), ceiling)
        self._profiles[name, model] = profile
        return profile


def _profile(
    model: str, config: Config, provider: Provider, facts: Facts, ceiling: int | None
) -> Profile:
    base, given = profile_for(model, config, provider), configured(model, config)
    window = given.get("context_window") or facts.window or base.context_window
    if base.api == "ollama":
        fixed = first_size(at(provider.body, place) for place in ("options.num_ctx", "num_ctx"))
        window = fixed or given.get("context_window") or max(AGENT_WINDOW, facts.window or 0)
        base = _resizable(base, fixed or facts.window or SMALLEST_DEFAULT)
        ceiling = min(ceiling or window, facts.trained_window or window)
    elif facts.trained_window:
        window = given.get("context_window") or facts.window or SMALLEST_DEFAULT
    window = min(window, ceiling) if window and ceiling else window or ceiling
    return _amended(base, frozenset(given), facts._replace(window=window, trained_window=None))


@lru_cache(maxsize=MAX_MODELS)
def _resizable(base: Profile, smallest_window: int) -> Resizable:
    return Resizable(**asdict(base), smallest_window=smallest_window)


@lru_cache(maxsize=4 * MAX_MODELS)
def _amended(base: Profile, given: frozenset[str], facts: Facts) -> Profile:
    fields: Json = {}
    if facts.output_limit:
        fields["max_output_tokens"] = facts.output_limit
    if facts.images is not None:
        fields["attachments"] = facts.images
    if facts.tools is False:
        fields["emulate_tools"] = True
    if facts.thinking:
        fields["reasoning_levels"] = base.reasoning_levels or PLAIN_EFFORTS
    elif facts.thinking is False:
        fields |= {"reasoning_levels": [], "effort_field": "", "thinking_on": {}}
    fields = {key: value for key, value in fields.items() if key not in given}
    fields["context_window"] = facts.window
    changes = {key: value for key, value in fields.items() if getattr(base, key) != value}
    return replace(base, **changes) if changes else base
