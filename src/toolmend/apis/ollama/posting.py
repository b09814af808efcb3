"""A Chat Completions request, as the body that Ollama's `/api/chat` takes.

- Truncation is off, so a conversation that does not fit is an error and not a silent loss.
- Of two values for one field, the provider's `body` wins, then an Ollama client's own field.
- Cost: one pass over the messages, and one decode for each call.
"""

from toolmend.apis.checks import bad_field
from toolmend.apis.ollama.fields import OWN_FIELDS, SHARED_FIELDS, SHARED_OPTIONS, picked
from toolmend.offer import Offer
from toolmend.repair.calls.candidates import parse_object
from toolmend.wire import REASONING_FIELDS, Json, text_of

# Options that other servers take at the top of a request, as a provider's `body` may give them.
_LOOSE_OPTIONS = ("num_ctx", "top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n")
_OTHER_SPELLINGS = {"num_predict": "max_completion_tokens", "repeat_penalty": "repetition_penalty"}
_THINK: dict[object, bool | str] = {
    **dict.fromkeys(["none", "off", "disabled", "no_think"], False),
    **dict.fromkeys(["minimal", "low"], "low"),
    "medium": "medium",
    **dict.fromkeys(["high", "xhigh"], "high"),
    "max": "max",
}
_LEFT_OUT = "[A file was left out: this server reads only text and images.]"


def posted(chat: Json, window: int | None, own_fields: Json, own_options: Json) -> Json:
    body = {
        "model": chat["model"],
        "messages": _messages(chat["messages"]),
        "stream": bool(chat.get("stream")),
        "truncate": False,
        "shift": False,
        "options": ({"num_ctx": window} if window else {}) | own_options | _options(chat),
    }
    # There is no `tool_choice`, so the model is shown only what it may call.
    if allowed := Offer(picked(chat, ("tools", "tool_choice"))).tools:
        body["tools"] = [{"type": "function", "function": each} for each in allowed.values()]
    mapped = picked({"think": _think(chat), "format": _format(chat)}, OWN_FIELDS)
    return body | mapped | own_fields | picked(chat, OWN_FIELDS + SHARED_FIELDS)


def _options(chat: Json) -> Json:
    options = picked(chat, _LOOSE_OPTIONS)
    for names in (_OTHER_SPELLINGS, SHARED_OPTIONS):
        options |= {own: chat[name] for own, name in names.items() if chat.get(name) is not None}
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    return options | _object(chat.get("options"))


def _think(chat: Json) -> bool | str | None:
    effort = _object(chat.get("reasoning")).get("effort") or chat.get("reasoning_effort")
    if isinstance(effort, str):
        return _THINK.get(effort, True)
    # A model that can think does so unless it is told not to, and any other refuses to be told to.
    is_off = _object(chat.get("chat_template_kwargs")).get("enable_thinking") is False
    return False if is_off else None


def _format(chat: Json) -> object:
    wanted = _object(chat.get("response_format"))
    if wanted.get("type") not in ("json_schema", "json_object"):
        return None
    return _object(wanted.get("json_schema")).get("schema") or "json"


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _messages(messages: list[Json]) -> list[Json]:
    out = []
    tools: dict[str, str] = {}  # by the id of each call
    for given in messages:
        role, content = given["role"], given.get("content")
        message = {"role": "system" if role == "developer" else role, "content": text_of(content)}
        if isinstance(content, list):
            message |= _attachments(content, message["content"])
        if thinking := next(filter(None, map(given.get, REASONING_FIELDS)), None):
            message["thinking"] = thinking
        if calls := given.get("tool_calls"):
            message["tool_calls"] = calls = [_call(call) for call in calls]
            tools |= {call["id"]: call["function"]["name"] for call in calls}
        elif (call_id := given.get("tool_call_id")) in tools:
            message |= {"tool_name": tools[call_id], "tool_call_id": call_id}
        out.append(message)
    return out


def _attachments(parts: list[Json], text: str) -> Json:
    others = [_data(part) for part in parts if part.get("type") not in ("text", "refusal")]
    fields: Json = {"images": images} if (images := [each for each in others if each]) else {}
    return fields if all(others) else fields | {"content": f"{text}\n{_LEFT_OUT}".lstrip("\n")}


def _data(part: Json) -> object:
    """The base64 of an image or a sound. Ollama takes both as images."""
    if part.get("type") != "image_url":
        return _object(part.get("input_audio")).get("data")
    image = part.get("image_url")
    head, comma, data = str(_object(image).get("url", image)).partition(",")
    if not (comma and head.startswith("data:") and head.endswith(";base64")):
        raise bad_field("messages", "Ollama takes an image only as base64 data, not by its address")
    return data if head.startswith(("data:image/", "data:;")) else None


def _call(call: Json) -> Json:
    if "function" in call:
        name, arguments = call["function"]["name"], parse_object(call["function"]["arguments"])
    else:
        custom = _object(call.get("custom"))
        name, arguments = custom.get("name", ""), {"input": custom.get("input")}
    return {"id": call["id"], "function": {"name": name, "arguments": arguments or {}}}
