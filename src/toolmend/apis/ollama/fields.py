"""The names that Ollama and Chat Completions give to the same things. Both directions read them."""

from toolmend.wire import Json

# Each of Ollama's options that Chat Completions has too, and its name there.
SHARED_OPTIONS = {
    "num_predict": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "stop": "stop",
    "frequency_penalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
}
SHARED_FIELDS = ("logprobs", "top_logprobs")
# Fields of a request that Chat Completions cannot say, or cannot say exactly.
OWN_FIELDS = ("think", "format", "keep_alive", "truncate", "shift", "_debug_render_only")
# The key in a usage under which the rest of an Ollama's last event travels to an Ollama client.
EXTRAS = "ollama"


def picked(source: Json, names: tuple[str, ...]) -> Json:
    return {name: source[name] for name in names if source.get(name) is not None}
