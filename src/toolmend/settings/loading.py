"""Read a config from a file or a dict. An unknown key is an error, with a suggestion."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec

from toolmend.settings.config import (
    DEFAULT_CONFIG,
    Config,
    ConfigError,
    Provider,
    Server,
    ToolRules,
)
from toolmend.settings.profiles import ModelSettings
from toolmend.settings.providers import check_variable, completed, suggestion
from toolmend.wire import Json

ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None
S = TypeVar("S", bound=msgspec.Struct)


def load_config(source: ConfigSource) -> Config:
    if source is None or isinstance(source, Config):
        return source or DEFAULT_CONFIG
    if isinstance(source, Mapping):
        return _config(dict(source))
    try:
        text = Path(source).read_text("utf-8-sig")
        return _config(tomllib.loads(text))
    except OSError as error:
        raise ConfigError(f"cannot read {source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{source} is not UTF-8, which TOML requires; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{source} is not valid TOML: {error}{_culprit(text, error)}") from None
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None


def _culprit(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Name the character at the error, since a pasted space or quote looks like the right one."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    found = place and text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if not found or (found.isascii() and found != "`"):
        return ""
    return f"; the character there is {unicodedata.name(found, 'invisible').lower()}"


def _config(data: Json) -> Config:
    _check_keys(data, Config, "")
    server = _table(data.get("server", {}), Server, "server")
    check_variable("server.client_key_env", server.client_key_env)
    providers = {
        name: completed(name, _table(table, Provider, f"providers.{name}"))
        for name, table in _tables(data, "providers").items()
    }
    models = _tables(data, "models")
    reviewers = {f"providers.{name}": each.review_model for name, each in providers.items()}
    for pattern, table in models.items():
        where = f'models."{pattern}"'
        reviewers[where] = _table(table, ModelSettings, where).review_model
    for where, reviewer in reviewers.items():
        if reviewer and "@" in reviewer and reviewer.rpartition("@")[2] in providers:
            raise ConfigError(f"{where}.review_model takes no provider: a review stays on its own")
    tools = {
        name: _table(table, ToolRules, f"tools.{name}")
        for name, table in _tables(data, "tools").items()
    }
    return Config(server, providers, models, tools)


def _tables(data: Json, section: str) -> Json:
    tables = data.get(section, {})
    if not isinstance(tables, dict):
        raise ConfigError(f"`{section}` must hold named tables, such as [{section}.NAME]")
    return tables


def _table(table: object, shape: type[S], where: str) -> S:
    if not isinstance(table, dict):
        raise ConfigError(f"{where} must be a table, such as [{where}]")
    _check_keys(table, shape, f"{where}.")
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$")
        key = field.strip(".`")
        if problem.startswith("Invalid enum") and key in table:
            choices = _choices(get_type_hints(shape)[key])
            problem += f". {suggestion(str(table[key]), choices)}"
        raise ConfigError(f"{where}{field.rstrip('`')}: {problem}") from None


def _choices(kind: object) -> list[str]:
    """The words that a `Literal` allows, wherever it stands in a type."""
    if isinstance(kind, str):
        return [kind]
    return [word for each in get_args(kind) for word in _choices(each)]


def _check_keys(table: Json, shape: type[msgspec.Struct], where: str) -> None:
    known = list(shape.__struct_fields__)
    for key, value in table.items():
        if key not in known:
            dotted = where and isinstance(value, dict) and key[:1].isdigit()
            hint = "A name with a dot needs quotes." if dotted else suggestion(str(key), known)
            raise ConfigError(f"unknown key `{where}{key}`. {hint}")
