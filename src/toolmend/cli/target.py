"""What a client is pointed at, and what it is started with."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from toolmend.routing.facts import Facts
from toolmend.routing.knowledge import DEFAULT_WINDOW
from toolmend.settings.profiles import Profile

KEY_VARIABLE = "TOOLMEND_RUN_KEY"
_MAX_OUTPUT_TOKENS = 32_000


class Model(NamedTuple):
    name: str  # as a client asks for it
    provider: str
    upstream_name: str
    profile: Profile
    facts: Facts

    @property
    def route(self) -> tuple[str, str]:
        return self.provider, self.upstream_name

    @property
    def window(self) -> int:
        return self.profile.context_window or DEFAULT_WINDOW

    @property
    def output_tokens(self) -> int:
        return min(
            self.profile.max_output_tokens or self.window, self.window // 4, _MAX_OUTPUT_TOKENS
        )


class Target(NamedTuple):
    url: str
    key: str
    model: Model | None
    choices: list[Model]  # for a picker, with `model` first
    scratch: Path

    def fields(self) -> dict[str, object]:
        """What a client's templates may name."""
        fields: dict[str, object] = {"url": self.url, "key": self.key, "model": ""}
        if model := self.model:
            fields |= {
                "model": model.name,
                "model_json": json.dumps(model.name, ensure_ascii=False),
                "window": model.window,
                "output_tokens": model.output_tokens,
                "prompt_tokens": model.window - model.output_tokens,
            }
        return fields


class Launch(NamedTuple):
    arguments: list[str]
    env: dict[str, str]  # what to add to the environment


def without_proxy(environments: Iterable[Mapping[str, object]]) -> dict[str, str]:
    """Variables that keep the gateway, and all that was exempt before, away from a proxy."""
    names = ("NO_PROXY", "no_proxy")
    lists = [str(each.get(name, "")) for each in environments for name in names]
    if "*" in lists:
        return dict.fromkeys(names, "*")
    return dict.fromkeys(names, ",".join(dict.fromkeys(filter(None, [*lists, "127.0.0.1"]))))
