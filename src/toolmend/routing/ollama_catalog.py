"""The catalog in the shapes that Ollama's clients read.

Each entry is laid over what an Ollama upstream says of the model itself, which is `own`. The window
and the capabilities are always those that a client gets through the gateway.
"""

from toolmend.routing.facts import Facts
from toolmend.routing.knowledge import DEFAULT_WINDOW
from toolmend.settings.profiles import Profile
from toolmend.wire import Json, short_hash

VERSION = "0.24.0"  # of the Ollama whose API is served; clients turn features on by it
_NEVER = "0001-01-01T00:00:00Z"  # Go's zero time, which Ollama's own client shows as "Never"
_DETAILS: Json = {
    **dict.fromkeys(["parent_model", "format", "family", "parameter_size"], ""),
    "families": [],
    "quantization_level": "",
}


def tag(public: str, own: Json) -> Json:
    blank = {"modified_at": _NEVER, "size": 0, "digest": short_hash(public, 64)}
    return blank | {"details": _DETAILS} | own | {"name": public, "model": public}


def running(public: str, profile: Profile, own: Json) -> Json:
    window = profile.context_window or DEFAULT_WINDOW
    return {"expires_at": _NEVER, "size_vram": 0} | tag(public, own) | {"context_length": window}


def shown(public: str, profile: Profile, facts: Facts, own: Json) -> Json:
    info = own["model_info"] if isinstance(own.get("model_info"), dict) else {}
    info = {"general.architecture": "toolmend", "general.basename": public} | info
    info[f"{info['general.architecture']}.context_length"] = (
        profile.context_window or DEFAULT_WINDOW
    )
    chats = facts.chats is not False
    has = {
        "completion": chats,
        "tools": chats,  # they are emulated for a model that has none
        "vision": chats and profile.attachments,
        "thinking": bool(profile.reasoning_levels),
        "embedding": not chats,
    }
    listed = own["capabilities"] if isinstance(own.get("capabilities"), list) else []
    others = [each for each in listed if isinstance(each, str) and each not in has]
    blank = {"modelfile": "", "parameters": "", "template": "", "modified_at": _NEVER}
    ours = {"model_info": info, "capabilities": [*filter(has.get, has), *others]}
    return blank | {"details": _DETAILS} | own | ours
