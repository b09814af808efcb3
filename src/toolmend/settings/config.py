"""The shape of `toolmend.toml`."""

from typing import Annotated, Any, Literal

import msgspec

MEGABYTE = 1024 * 1024
Api = Literal["chat", "responses", "messages", "ollama"]
Positive = Annotated[int, msgspec.Meta(gt=0)]


class Server(msgspec.Struct, frozen=True):
    client_key_env: str | None = None
    allowed_hosts: list[str] = []  # Host headers besides loopback's, for a proxy in front
    allowed_origins: list[str] = []  # web pages and editor webviews that may call it
    max_request_mb: Positive = 64
    max_reply_mb: Positive = 256
    max_buffered_mb: Positive = 1024
    max_concurrent_requests: Positive = 2048
    upstream_timeout_s: Annotated[float, msgspec.Meta(gt=0)] = 3600
    keep_alive_s: Annotated[float, msgspec.Meta(gt=0)] = 15
    shutdown_timeout_s: Annotated[float, msgspec.Meta(gt=0)] = 600


class Provider(msgspec.Struct, frozen=True, eq=False):
    """A model server. Compared by identity, so that it can key a cache."""

    base_url: str = ""
    preset: str | None = None
    api_key_env: str | None = None
    api: Api | None = None  # None: as its preset or its list shows, or else Chat Completions
    models: list[str] | None = None  # None: ask its /models
    discover: bool = False  # ask its /models although `models` is given
    aliases: dict[str, str] = {}  # a name or pattern that clients ask for, and the model it means
    headers: dict[str, str] = {}
    body: dict[str, Any] = {}
    review_model: str | None = None
    session_header: str | None = None  # a header in which it wants the conversation's id


class ToolRules(msgspec.Struct, frozen=True):
    aliases: dict[str, str] = {}  # what the model writes, and the property it means
    defaults: dict[str, Any] = {}


class Config(msgspec.Struct, frozen=True, eq=False):
    """A whole configuration. Compared by identity, so that it can key a cache."""

    server: Server = Server()
    providers: dict[str, Provider] = {}
    models: dict[str, dict[str, Any]] = {}  # a pattern, and the profile fields that it sets
    tools: dict[str, ToolRules] = {}


DEFAULT_CONFIG = Config()


class ConfigError(ValueError):
    """A config that cannot be used. The message names the field."""
