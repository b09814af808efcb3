"""What a server says of one model, and how to read that from an entry of its list.

- Servers name the same fact in many ways, so each fact is a row of places to look.
- A fact that is missing, or has the wrong type, is None: not known.
"""

from collections.abc import Iterable
from typing import NamedTuple

from toolmend.wire import Json

_WINDOWS = (
    "meta.n_ctx",
    "context_window",
    "max_model_len",
    "context_length",
    "max_context_length",
    "max_input_tokens",
)
_OUTPUT_LIMITS = (
    "top_provider.max_completion_tokens",
    "max_completion_tokens",
    "max_output_tokens",
)
# A place holds a boolean, or a list in which the word beside it means yes.
_IMAGES = {
    "architecture.input_modalities": "image",
    "input_modalities": "image",
    "capabilities.vision": "",
    "supports_image_in": "",
}
_TOOLS = {"supported_parameters": "tools", "capabilities.function_calling": ""}
_THINKING = {"supported_parameters": "reasoning", "supports_reasoning": ""}


class Facts(NamedTuple):
    window: int | None = None  # what a request gets unless it asks for another
    trained_window: int | None = None  # only from a server that lets a request choose
    output_limit: int | None = None
    images: bool | None = None
    tools: bool | None = None
    thinking: bool | None = None
    chats: bool | None = None  # False for one that only embeds

    def over(self, other: "Facts") -> "Facts":
        """These facts, and the other's where these are not known."""
        pairs = zip(self._fields, self, strict=True)
        known: Json = {name: value for name, value in pairs if value is not None}
        return other._replace(**known)


def read_listing(listing: object) -> dict[str, Json]:
    """A provider's reply to /models, by model id. Raises ValueError if it is no list of models."""
    entries = listing
    if isinstance(listing, dict):
        # Ollama writes an empty list as null.
        entries = (listing["data"] or []) if "data" in listing else listing.get("models")
    if not isinstance(entries, list):
        raise ValueError("it is not a list of models")
    named = ((e.get("id") or e.get("slug") or e.get("name"), e) for e in objects(entries))
    return {name: entry for name, entry in named if isinstance(name, str)}


def listed_facts(entry: Json) -> Facts:
    is_router = at(entry, "architecture.tokenizer") == "Router"
    return Facts(
        window=first_size(at(entry, place) for place in _WINDOWS),
        output_limit=first_size(at(entry, place) for place in _OUTPUT_LIMITS),
        images=flag(entry, _IMAGES),
        # OpenRouter's routers list few parameters or none, and pick a model that has the rest.
        tools=None if is_router else flag(entry, _TOOLS),
        thinking=flag(entry, _THINKING),
        chats=flag(entry, {"capabilities.completion_chat": ""}),
    )


def at(value: object, place: str) -> object:
    for key in place.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def first_size(values: Iterable[object]) -> int | None:
    return next((each for each in values if type(each) is int and 0 < each < 2**31), None)


def flag(source: Json, places: dict[str, str]) -> bool | None:
    for place, word in places.items():
        value = at(source, place)
        if isinstance(value, bool):
            return value
        if value and isinstance(value, list):
            return word in value
    return None
