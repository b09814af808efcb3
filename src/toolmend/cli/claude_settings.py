"""Keep Claude Code on the gateway, whatever its environment and settings files say.

- Claude Code picks a cloud by a `CLAUDE_CODE_USE_*` switch, and gains new ones. So every such
  switch is blanked, except the few that are known to choose something else.
- A settings file's `env` outranks the environment, and only `--settings` outranks the user's and
  the project's files. Claude Code takes one `--settings`, so the user's own is merged into ours.
- An administrator's settings outrank everything. If they choose a server, the run is refused.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import click

from toolmend.cli.target import Launch, Target, without_proxy
from toolmend.wire import Json

_REROUTES = re.compile(r"CLAUDE_CODE_USE_\w+|(ANTHROPIC|CLAUDE_CODE)_\w*(UNIX|MODEL)_SOCKET", re.I)
_HARMLESS = {
    f"CLAUDE_CODE_USE_{each}"
    for each in ("POWERSHELL_TOOL", "NATIVE_FILE_SEARCH", "COWORK_PLUGINS")
}
# These are blanked even where no file that is read here names them.
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_OUTPUT_LIMIT = "CLAUDE_CODE_MAX_OUTPUT_TOKENS"
_MANAGED_FOLDERS = (
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    "C:/Program Files/ClaudeCode",
)


def pinned(target: Target, launch: Launch, environ: Mapping[str, str]) -> Launch:
    _check_managed()
    given, arguments = _without_settings(launch.arguments)
    tables = [environ, *map(_env_of, _user_files(environ)), _table(given, "env")]
    env = launch.env | switched_off(tables) | without_proxy(tables)
    env[_OUTPUT_LIMIT] = environ.get(_OUTPUT_LIMIT) or str(target.choices[0].output_tokens)
    rows = [
        {"model": each.name, "label": each.name, "description": f"{each.window:,} tokens"}
        for each in target.choices
    ]
    settings = given | {
        "env": _table(given, "env") | env,
        # Auto mode needs Anthropic's servers to judge each call, so the user is asked instead.
        "permissions": _table(given, "permissions") | {"disableAutoMode": "disable"},
        "modelPicker": {"options": rows, "replaceBuiltInOptions": True},
    }
    path = target.scratch / "settings.json"
    path.write_text(json.dumps(settings))
    return Launch(["--settings", str(path), *arguments], env)


def switched_off(environments: Iterable[Mapping[str, object]]) -> dict[str, str]:
    names = [f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS]
    names += [name for each in environments for name in each if _reroutes(name)]
    return dict.fromkeys(names, "")


def _reroutes(name: str) -> bool:
    return bool(_REROUTES.fullmatch(name)) and name.upper() not in _HARMLESS


def _without_settings(arguments: list[str]) -> tuple[Json, list[str]]:
    """The user's own `--settings`, and the other arguments."""
    value, kept, rest = "{}", [], iter(arguments)
    for argument in rest:
        if argument == "--":
            kept += [argument, *rest]
        elif argument == "--settings":
            value = next(rest, "")
        elif argument.startswith("--settings="):
            value = argument.partition("=")[2]
        else:
            kept.append(argument)
    try:
        given = json.loads(value if value.lstrip().startswith("{") else Path(value).read_bytes())
    except (OSError, ValueError):
        given = None
    if not isinstance(given, dict):
        raise click.ClickException("--settings takes a JSON object, or a file that holds one")
    return given, kept


def _user_files(environ: Mapping[str, str]) -> Iterator[Path]:
    moved = environ.get("CLAUDE_CONFIG_DIR")
    yield Path(moved or Path.home()) / ".claude.json"
    yield from Path(moved or Path.home() / ".claude").glob("*settings*.json")
    for folder in (Path.cwd(), *Path.cwd().parents):
        yield from (folder / ".claude" / name for name in ("settings.json", "settings.local.json"))


def _check_managed() -> None:
    for folder in filter(Path.is_absolute, map(Path, _MANAGED_FOLDERS)):
        for path in (folder / "managed-settings.json", *folder.glob("managed-settings.d/*.json")):
            for name, value in _env_of(path).items():
                is_on = str(value).lower() not in ("", "0", "false")
                if is_on and (_reroutes(name) or name == "ANTHROPIC_BASE_URL"):
                    raise click.ClickException(
                        f"{path} sets {name}, so Claude Code would not use the gateway; "
                        "only its administrator can change that"
                    )


def _env_of(path: Path) -> Json:
    try:
        return _table(json.loads(path.read_bytes()), "env")
    except (OSError, ValueError):
        return {}  # Claude Code cannot read it either


def _table(settings: object, key: str) -> Json:
    table = settings.get(key) if isinstance(settings, dict) else None
    return table if isinstance(table, dict) else {}
