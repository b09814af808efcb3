"""Give qwen-code the gateway's models, with their windows.

A model that the user's `modelProviders` lists goes to the address given there, whatever the flags
say. Only the system's settings outrank that, so the run gets a copy of those with our models added.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import click

from toolmend.cli.target import KEY_VARIABLE, Launch, Target

_SETTINGS, _DEFAULTS = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_FOLDERS = {"darwin": "/Library/Application Support/QwenCode", "win32": "C:/ProgramData/qwen-code"}


def pinned(target: Target, launch: Launch, environ: Mapping[str, str]) -> Launch:
    folder = _FOLDERS.get(sys.platform, "/etc/qwen-code")
    system = Path(environ.get(_SETTINGS) or f"{folder}/settings.json")
    try:
        settings = dict(json.loads(system.read_bytes())) if system.exists() else {}
    except (OSError, ValueError, TypeError):
        raise click.ClickException(f"cannot read {system} as a plain JSON object") from None
    if settings.get("modelProviders"):
        raise click.ClickException(
            f"{system} sets modelProviders, so qwen-code would not use the gateway; "
            "only its administrator can change that"
        )
    models = [
        {
            "id": each.name,
            "baseUrl": f"{target.url}/v1",
            "envKey": KEY_VARIABLE,
            "generationConfig": {
                "contextWindowSize": each.window,
                "samplingParams": {"max_tokens": each.output_tokens},
                "modalities": {"image": each.profile.attachments},
            },
        }
        for each in target.choices
    ]
    path = target.scratch / "settings.json"
    path.write_text(json.dumps(settings | {"modelProviders": {"openai": models}}))
    defaults = environ.get(_DEFAULTS) or str(system.with_name("system-defaults.json"))
    return Launch(launch.arguments, launch.env | {_SETTINGS: str(path), _DEFAULTS: defaults})
