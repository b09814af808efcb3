"""One list of every provider's models, in the shapes that OpenAI's SDK, Codex and Claude Code read.

With several providers every id is qualified, so an outage never changes what a listed name means.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from toolmend.routing.facts import listed_facts
from toolmend.routing.knowledge import DEFAULT_WINDOW, PLAIN_EFFORTS
from toolmend.routing.router import Router
from toolmend.wire import Json


class Listed(NamedTuple):
    route: str  # what a client asks for
    name: str  # the same, without the provider
    provider: str
    model: str  # what the provider knows it by
    said: Json  # by the provider's own list


def entries(router: Router) -> list[Listed]:
    out = []
    for name, provider in router.providers.items():
        models = router.models(name)
        named = [(model, model) for model in models]
        named += [(alias, meant) for alias, meant in provider.aliases.items() if "*" not in alias]
        for public, model in dict(named).items():
            route = public if router.only else f"{public}@{name}"
            out.append(Listed(route, public, name, model, models.get(model, {})))
    return out


def catalog(router: Router, *, anthropic: bool) -> Json:
    data: list[Json] = []
    codex: list[Json] = []
    models = {name: router.models(name) for name in router.providers}
    for route, public, name, model, listed in entries(router):
        window = router.known.profile(name, model).context_window
        if window and (anthropic or window != listed_facts(listed).window):
            listed = listed | {"max_input_tokens" if anthropic else "context_window": window}
        data.append({"object": "model", "created": 0, "owned_by": name, **listed, "id": route})
        if anthropic:
            continue
        entry = _codex_entry(router, name, model)
        codex.append(entry | {"slug": route, "display_name": route, "priority": len(codex)})
        for slug in dict.fromkeys([public, short_name(public)]):
            is_ours = router.only or router.claimants(slug) == [name]
            if slug != route and is_ours and (slug == public or slug not in models[name]):
                codex.append(codex[-1] | {"slug": slug, "visibility": "hide"})
    if not anthropic:
        return {"object": "list", "data": data, "models": codex}
    shared = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    data = [entry | shared | {"display_name": entry["id"]} for entry in data]
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {"object": "list", "data": data, "has_more": False, "first_id": first, "last_id": last}


def short_name(model: str) -> str:
    """What people type for a model that Ollama or Gemini lists."""
    return model.removesuffix(":latest").removeprefix("models/")


def _codex_entry(router: Router, name: str, model: str) -> Json:
    profile = router.known.profile(name, model)
    levels = profile.reasoning_levels
    usual = "medium" if levels == PLAIN_EFFORTS else "high"
    return {
        "supported_reasoning_levels": [{"effort": each, "description": each} for each in levels],
        "default_reasoning_level": usual if usual in levels else None,
        "shell_type": "unified_exec",
        "visibility": "list",
        "supported_in_api": True,
        "base_instructions": _instructions(),
        "support_verbosity": False,
        "supports_parallel_tool_calls": True,
        "supports_reasoning_summaries": True,
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "experimental_supported_tools": [],
        "apply_patch_tool_type": "freeform",
        "input_modalities": ["text", "image"] if profile.attachments else ["text"],
        "context_window": profile.context_window or DEFAULT_WINDOW,
        "auto_review_model_override": f"{router.reviewer(name, model)}@{name}",
    }


@cache
def _instructions() -> str:
    """A catalog entry replaces Codex's own system prompt, so it must bring one."""
    return Path(__file__).with_name("codex_prompt.md").read_text("utf-8")
