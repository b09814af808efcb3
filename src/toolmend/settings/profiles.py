"""What a model, and the host that serves it, need from a request.

- Rows of `profiles.toml` apply in order, then the user's `[models]` tables.
- A pattern matches the whole id or the part after its last `/`. Case does not matter, `*` is a
  wildcard, and `_` and `.` count as `-`.
- Cost: worked out once per model and provider, in a bounded cache.
"""

import tomllib
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from toolmend.settings.config import Api, Config, Positive, Provider
from toolmend.wire import Json

SchemaRule = Literal[
    "object_root",
    "array_items",
    "inline_refs",
    "declared_required",
    "explicit_types",
    "const_as_enum",
    "anchored_patterns",
    "portable_patterns",
    "no_booleans",
    "no_null_defaults",
    "nullable_optionals",
]
_DASHES = str.maketrans({"_": "-", ".": "-", "[": "[[]", "?": "[?]"})
_ID_DASHES = str.maketrans("_.", "--")


class ModelSettings(msgspec.Struct, frozen=True, eq=False):
    """What a row or a `[models]` table can set. docs/config.md describes each field."""

    api: Api = "chat"
    split_calls: bool = False
    emulate_tools: bool = False
    emulation_tag: Literal["tool_call", "tool_use"] = "tool_call"
    ask_again: Annotated[int, msgspec.Meta(ge=0, le=8)] = 2
    context_window: Positive | None = None
    max_output_tokens: Positive | None = None
    default_output_tokens: Positive | None = None
    attachments: bool = True
    cache_marks: bool = False
    stores_replies: bool = True
    drop_parts: list[str] = []
    review_model: str | None = None

    opens_in_reasoning: bool | None = None  # None leaves it to what the model's replies show
    reasoning_levels: list[str] = []
    efforts: dict[str, str] = {}
    effort_field: str = "reasoning_effort"
    thinking_on: dict[str, Any] = {}
    thinking_off: dict[str, Any] = {}
    forced_choice_stops_thinking: bool = False
    reasoning_replay: Literal["keep", "require", "strip", "reasoning", "chunks", "tags"] = "keep"
    reasoning_placeholder: str = ""
    thought_signatures: bool = False

    call_ids: Literal["any", "short", "nine", "kimi"] = "any"
    single_system: bool = False
    alternate_roles: bool = False
    drop_empty_turns: bool = False
    text_beside_calls: str | None = None
    name_results: bool = False
    message_keys: list[str] = []
    drop_message_keys: list[str] = []

    tool_choice: Literal["any", "unnamed", "ignored"] = "any"
    tool_name_limit: Annotated[int, msgspec.Meta(ge=16)] | None = None
    schema_rules: list[SchemaRule] = []
    drop_schema_keywords: list[str] = []

    token_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    structured_output: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    drop_fields: list[str] = []


class Profile(ModelSettings, frozen=True, eq=False):
    """The settings, and what can only be learned from the upstream's replies."""

    seen_opening_in_reasoning: bool = False
    refused_values: dict[str, list[Any]] = {}  # by top-level field or schema keyword
    refused_limits: list[tuple[int, int]] = []  # a token limit, and the bytes of prompt beside it
    scoped: dict[str, Json] = {}  # changes for the requests that have all the traits in the key


def matches(pattern: str, model: str) -> bool:
    pattern, model = pattern.lower().translate(_DASHES), model.lower().translate(_ID_DASHES)
    names = (model, model.removesuffix(":latest"))
    return any(fnmatchcase(n, pattern) or fnmatchcase(n.rpartition("/")[2], pattern) for n in names)


def configured(model: str, config: Config) -> Json:
    """The fields that the user set for this model."""
    tables = [fields for pattern, fields in config.models.items() if matches(pattern, model)]
    return {key: value for fields in tables for key, value in fields.items()}


@lru_cache(maxsize=1024)
def profile_for(model: str, config: Config, provider: Provider | None = None) -> Profile:
    host = provider.preset if provider else None
    fields: Json = {}
    for row in shipped("profiles")["profile"]:
        if host in row.get("hosts", [host]) and any(
            matches(pattern, model) for pattern in row.get("models", ["*"])
        ):
            for key, value in row.items():
                adds = key in ("schema_rules", "drop_fields", "drop_message_keys")
                fields[key] = [*fields.get(key, ()), *value] if adds else value
    for api, patterns in shipped("presets").get(host or "", {}).get("apis", {}).items():
        if any(matches(pattern, model) for pattern in patterns):
            fields["api"] = api
    if provider and provider.api:
        fields["api"] = provider.api
    return msgspec.convert(fields | configured(model, config), Profile)


@cache
def shipped(name: str) -> Json:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))
