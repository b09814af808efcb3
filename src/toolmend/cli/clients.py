"""How to point each coding client at a gateway for one run.

Everything goes through flags, the environment and a scratch folder. No file of the user's is
edited, and no permission is widened.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import click

from toolmend.cli.claude_settings import pinned

KEY_VARIABLE = "TOOLMEND_RUN_KEY"
_MAX_OUTPUT_TOKENS = 32_000


@dataclass(frozen=True)
class Target:
    url: str
    key: str
    model: str
    window: int
    scratch: Path

    @property
    def output_tokens(self) -> int:
        return min(_MAX_OUTPUT_TOKENS, self.window // 4)


Launch = tuple[list[str], dict[str, str]]  # the arguments, and what to add to the environment


def _codex(target: Target, arguments: list[str], environ: Mapping[str, str]) -> Launch:
    settings = {
        "model": target.model,
        "model_provider": "toolmend",
        "model_providers.toolmend.name": "toolmend",
        "model_providers.toolmend.base_url": f"{target.url}/v1",
        "model_providers.toolmend.model_catalog_url": f"{target.url}/v1/models",
        "model_providers.toolmend.env_key": KEY_VARIABLE,
        "model_providers.toolmend.wire_api": "responses",
    }
    flags = [
        part for key, value in settings.items() for part in ("-c", f"{key}={json.dumps(value)}")
    ]
    return [*flags, *arguments], {KEY_VARIABLE: target.key}


def _claude(target: Target, arguments: list[str], environ: Mapping[str, str]) -> Launch:
    tiers = [f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("HAIKU", "SONNET", "OPUS", "FABLE")]
    env = {
        "ANTHROPIC_BASE_URL": target.url,
        "ANTHROPIC_AUTH_TOKEN": target.key,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(target.window),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": environ.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS")
        or str(target.output_tokens),
        **dict.fromkeys(["ANTHROPIC_MODEL", *tiers], target.model),
        "ANTHROPIC_API_KEY": "",
    }
    # Auto mode needs Anthropic's servers to judge each call, so the user is asked instead.
    settings = {"env": env, "permissions": {"disableAutoMode": "disable"}}
    return pinned(settings, arguments, environ, target.scratch)


def _opencode(target: Target, arguments: list[str], environ: Mapping[str, str]) -> Launch:
    try:
        config = dict(json.loads(environ.get("OPENCODE_CONFIG_CONTENT") or "{}"))
        providers = dict(config.get("provider", {}))
    except (ValueError, TypeError):
        raise click.ClickException("OPENCODE_CONFIG_CONTENT is not a JSON object") from None
    providers["toolmend"] = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{target.url}/v1", "apiKey": target.key},
        "models": {
            target.model: {"limit": {"context": target.window, "output": target.output_tokens}}
        },
    }
    model = f"toolmend/{target.model}"
    config |= {"provider": providers, "enabled_providers": ["toolmend"]}
    config |= {"model": model, "small_model": model}
    return arguments, {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


CLIENTS: dict[str, tuple[str, Callable[[Target, list[str], Mapping[str, str]], Launch]]] = {
    "codex": ("@openai/codex", _codex),
    "claude": ("@anthropic-ai/claude-code", _claude),
    "opencode": ("opencode-ai", _opencode),
}
