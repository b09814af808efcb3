"""How to point each client at a gateway for one run.

- A client is a row. Its flags and variables are templates over the fields of `Target`. A client
  that needs a settings file or a list of models has a function too.
- Everything goes through flags, the environment and a scratch folder. No file of the user's is
  edited, and no permission is widened.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import click

from toolmend.cli import claude_settings, qwen_settings
from toolmend.cli.target import KEY_VARIABLE, Launch, Target, without_proxy


class Client(NamedTuple):
    package: str = ""  # on npm
    prompt_tokens: int = 0  # of its first request in an empty folder, rounded down
    resume: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    finish: Callable[[Target, Launch, Mapping[str, str]], Launch] | None = None

    def launch(self, target: Target, arguments: list[str], environ: Mapping[str, str]) -> Launch:
        fields = target.fields()
        flags = [each.format_map(fields) for each in self.flags]
        env = {name: each.format_map(fields) for name, each in self.env.items()}
        if not target.model:
            env = {name: each for name, each in env.items() if self.env[name] != "{model}"}
        launch = Launch([*flags, *arguments], env | without_proxy([environ]))
        return self.finish(target, launch, environ) if self.finish else launch


def _opencode(target: Target, launch: Launch, environ: Mapping[str, str]) -> Launch:
    try:
        config = dict(json.loads(environ.get("OPENCODE_CONFIG_CONTENT") or "{}"))
        providers = dict(config.get("provider", {}))
    except (ValueError, TypeError):
        raise click.ClickException("OPENCODE_CONFIG_CONTENT is not a JSON object") from None
    models = {
        each.name: {
            "limit": {"context": each.window, "output": each.output_tokens},
            "attachment": each.profile.attachments,
            "modalities": {
                "input": ["text", "image"] if each.profile.attachments else ["text"],
                "output": ["text"],
            },
        }
        for each in target.choices
    }
    providers["toolmend"] = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{target.url}/v1", "apiKey": f"{{env:{KEY_VARIABLE}}}"},
        "models": models,
    }
    config |= {"provider": providers, "enabled_providers": ["toolmend"]}
    config |= dict.fromkeys(["model", "small_model"], f"toolmend/{target.choices[0].name}")
    text = json.dumps(config, separators=(",", ":"))
    return Launch(launch.arguments, launch.env | {"OPENCODE_CONFIG_CONTENT": text})


def _any_program(target: Target, launch: Launch, environ: Mapping[str, str]) -> Launch:
    """It may be built on Claude Code, as the Agent SDK is."""
    return Launch(launch.arguments, launch.env | claude_settings.switched_off([environ]))


_CODEX_SETTINGS = (
    "model={model_json}",
    'model_provider="toolmend"',
    'model_providers.toolmend.name="toolmend"',
    'model_providers.toolmend.base_url="{url}/v1"',
    'model_providers.toolmend.model_catalog_url="{url}/v1/models"',
    f'model_providers.toolmend.env_key="{KEY_VARIABLE}"',
    'model_providers.toolmend.wire_api="responses"',
)
_OPENAI = {"OPENAI_BASE_URL": "{url}/v1", "OPENAI_API_KEY": "{key}", "OPENAI_MODEL": "{model}"}
_ANTHROPIC = {
    "ANTHROPIC_BASE_URL": "{url}",
    "ANTHROPIC_AUTH_TOKEN": "{key}",
    "ANTHROPIC_MODEL": "{model}",
}

CLIENTS = {
    "codex": Client(
        package="@openai/codex",
        prompt_tokens=5_500,
        resume=("resume", "--last", "--include-non-interactive"),
        flags=tuple(part for setting in _CODEX_SETTINGS for part in ("-c", setting)),
        env={KEY_VARIABLE: "{key}"},
    ),
    "claude": Client(
        package="@anthropic-ai/claude-code",
        prompt_tokens=10_500,
        resume=("--continue",),
        env={
            **_ANTHROPIC,
            "ANTHROPIC_API_KEY": "",
            "ANTHROPIC_DEFAULT_MODEL": "{model}",
            "ANTHROPIC_DEFAULT_HAIKU_MODEL": "{model}",
            "ANTHROPIC_DEFAULT_SONNET_MODEL": "{model}",
            "ANTHROPIC_DEFAULT_OPUS_MODEL": "{model}",
            "ANTHROPIC_DEFAULT_FABLE_MODEL": "{model}",
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "{window}",
        },
        finish=claude_settings.pinned,
    ),
    "opencode": Client(
        package="opencode-ai",
        prompt_tokens=6_500,
        resume=("--continue",),
        env={KEY_VARIABLE: "{key}"},
        finish=_opencode,
    ),
    "qwen": Client(
        package="@qwen-code/qwen-code",
        prompt_tokens=15_500,
        resume=("--continue",),
        flags=("--auth-type=openai", "--model={model}"),
        env={**_OPENAI, KEY_VARIABLE: "{key}"},
        finish=qwen_settings.pinned,
    ),
    "copilot": Client(
        package="@github/copilot",
        prompt_tokens=10_000,
        resume=("--continue",),
        env={
            "COPILOT_OFFLINE": "true",
            "COPILOT_MODEL": "{model}",
            "COPILOT_PROVIDER_TYPE": "openai",
            "COPILOT_PROVIDER_WIRE_API": "completions",
            "COPILOT_PROVIDER_TRANSPORT": "http",
            "COPILOT_PROVIDER_BASE_URL": "{url}/v1",
            "COPILOT_PROVIDER_API_KEY": "{key}",
            "COPILOT_PROVIDER_API_KEY_COMMAND": "",
            "COPILOT_PROVIDER_HEADERS": "",
            "COPILOT_PROVIDER_BEARER_TOKEN": "",
            "COPILOT_PROVIDER_WIRE_MODEL": "",
            "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "{prompt_tokens}",
            "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS": "{output_tokens}",
        },
    ),
}
ANY_PROGRAM = Client(
    env={
        **_OPENAI,
        "OPENAI_API_BASE": "{url}/v1",
        **_ANTHROPIC,
        "ANTHROPIC_API_BASE": "{url}",
        "ANTHROPIC_API_KEY": "{key}",
        # Ollama's own clients send no key, but keep the path of their address.
        "OLLAMA_HOST": "{url}/key/{key}",
        "OLLAMA_API_BASE": "{url}/key/{key}",
        "OLLAMA_API_KEY": "{key}",
        "OLLAMA_MODEL": "{model}",
    },
    finish=_any_program,
)
OTHER_NAMES = {"claude-code": "claude", "qwen-code": "qwen", "copilot-cli": "copilot"}


def client_for(program: str) -> Client:
    """By the program's own name, since Codex for one would ignore the usual variables."""
    path = Path(program)
    return CLIENTS.get(path.stem if path.suffix in (".exe", ".cmd") else path.name, ANY_PROGRAM)
