"""How to tell a server by its list of models, and what to ask it about one of them.

- A server is asked at its own endpoints only once its list or its preset has named it.
- An interview yields questions and is sent each answer, or `{}` if there was none. It does no I/O.
- A question makes the server load a model only if that model is about to be used.
"""

import re
from collections.abc import Callable, Generator
from itertools import pairwise
from typing import NamedTuple

from toolmend.routing.facts import Facts, at, first_size, flag, objects
from toolmend.wire import Json

AGENT_WINDOW = 65_536  # what Ollama is asked for, unless the model or the server says otherwise
SMALLEST_DEFAULT = 4096  # what Ollama and LM Studio load a model with, unless they are set up
_NUM_CTX = re.compile(r"^num_ctx +(\d{1,9})$", re.MULTILINE)


class Question(NamedTuple):
    path: str  # from the server's root, above /v1
    body: Json | None = None  # None: a GET
    query: dict[str, str] | None = None
    loads: bool = False


Interview = Generator[Question, Json, Facts | None]


class Kind(NamedTuple):
    suggested_by: Callable[[str, Json], bool]  # holds for every entry of its list
    interview: Callable[[str, Json, bool], Interview] | None = None
    proof: Question | None = None  # a proxy may pass on the list, but not the server's own API


def _is_ollamas(model: str, entry: Json) -> bool:
    namespace = ["library", *model.split("/")][-2]
    owner = entry.get("owned_by")
    return owner in ("library", "ollama") or (":" in model and owner == namespace)


_OLLAMA_LOADED = Question("api/ps")


def _ollama(model: str, entry: Json, will_use: bool) -> Interview:
    shown = yield Question("api/show", {"model": model})
    info = shown.get("model_info")
    if not shown:
        return None
    sizes = info if isinstance(info, dict) else {}
    trained = first_size([sizes.get(f"{sizes.get('general.architecture')}.context_length")])
    facts = Facts(
        images=flag(shown, {"capabilities": "vision"}),
        tools=flag(shown, {"capabilities": "tools"}),
        thinking=flag(shown, {"capabilities": "thinking"}),
        chats=flag(shown, {"capabilities": "completion"}),
        trained_window=trained,
    )
    if shown.get("remote_host"):
        return facts._replace(window=trained)  # a cloud model always has its whole window
    own = [int(each) for each in _NUM_CTX.findall(str(shown.get("parameters")))]
    own += _loaded_windows((yield _OLLAMA_LOADED), model)
    if will_use and not own and facts.chats is not False and (trained or 0) > AGENT_WINDOW:
        # The server's own window may be the larger, and only a loaded model shows it.
        yield Question("api/generate", {"model": model, "stream": False}, loads=True)
        own += _loaded_windows((yield _OLLAMA_LOADED), model)
    return facts._replace(window=max(own, default=0) or None)


def _loaded_windows(answer: Json, model: str) -> list[int]:
    loaded = (e for e in objects(answer.get("models")) if e.get("name") == model)
    return [size for e in loaded if (size := first_size([e.get("context_length")]))]


def _llamacpp(model: str, entry: Json, will_use: bool) -> Interview:
    query = {"model": model} | ({} if will_use else {"autoload": "false"})
    props = yield Question("props", query=query, loads=will_use and "status" in entry)
    return Facts(
        window=first_size([at(props, "default_generation_settings.n_ctx"), _routed_window(entry)]),
        images=flag(props, {"modalities.vision": ""}),
        tools=flag(props, {"chat_template_caps.supports_tools": ""}),
    )


def _routed_window(entry: Json) -> int | None:
    """What the router's command line will give each request, once it loads the model."""
    listed = at(entry, "status.args")
    words = [str(each) for each in listed] if isinstance(listed, list) else []
    numbers = {a: int(b) for a, b in pairwise(words) if _is_number(b)}
    slots = 1 if "--kv-unified" in words else numbers.get("--parallel") or 1
    return numbers.get("--ctx-size", 0) // slots or None


def _is_number(word: str) -> bool:
    return word.isdecimal() and len(word) < 10


_LMSTUDIO_MODELS = Question("api/v1/models")


def _lmstudio(model: str, entry: Json, will_use: bool) -> Interview:
    about, window = _lmstudio_model((yield _LMSTUDIO_MODELS), model)
    if will_use and not window and about.get("type") == "llm":
        # A request loads it with the user's own settings, which no endpoint shows beforehand.
        hello = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        yield Question("v1/chat/completions", hello, loads=True)
        about, window = _lmstudio_model((yield _LMSTUDIO_MODELS), model)
    if not about:
        return None
    return Facts(
        window=window or SMALLEST_DEFAULT,
        images=flag(about, {"capabilities.vision": ""}),
        thinking=True if at(about, "capabilities.reasoning") else None,
        chats=about.get("type") != "embedding",
    )


def _lmstudio_model(answer: Json, model: str) -> tuple[Json, int | None]:
    for about in objects(answer.get("models")):
        loaded = objects(about.get("loaded_instances"))
        named = [each for each in loaded if each.get("id") == model]
        if named or about.get("key") == model:
            return about, first_size(at(each, "config.context_length") for each in named or loaded)
    return {}, None


def _owned_by(owner: str) -> Callable[[str, Json], bool]:
    return lambda _, entry: entry.get("owned_by") == owner


# The keys are the presets whose rules the servers get.
KINDS = {
    "ollama": Kind(_is_ollamas, _ollama, proof=_OLLAMA_LOADED),
    "llamacpp": Kind(_owned_by("llamacpp"), _llamacpp),
    "vllm": Kind(_owned_by("vllm")),
    "lmstudio": Kind(_owned_by("organization_owner"), _lmstudio),
    "openrouter": Kind(lambda _, entry: {"canonical_slug", "top_provider"} <= entry.keys()),
    "mlx": Kind(lambda model, entry: "/" in model and entry.keys() == {"id", "object", "created"}),
}


def recognised(listing: object, models: dict[str, Json]) -> str | None:
    if not models:
        return "ollama" if listing == {"object": "list", "data": None} else None
    for name, kind in KINDS.items():
        if all(kind.suggested_by(model, entry) for model, entry in models.items()):
            return name
    return None
