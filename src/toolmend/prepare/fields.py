"""The top-level fields of a request: reasoning, token limits, structured output, and leftovers."""

from toolmend.prepare.roles import with_system_text
from toolmend.settings.profiles import Profile
from toolmend.wire import Json, dumps

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
_NEED_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")
_NO_THINKING = ("none", "off", "disabled", "no_think")


def adapt(body: Json, profile: Profile, *, forces_call: bool) -> None:
    if not body.get("tools"):
        for field in _NEED_TOOLS:
            body.pop(field, None)
    if not body.get("stream"):
        body.pop("stream_options", None)
    if "reasoning_effort" in body or profile.forced_choice_stops_thinking:
        _reasoning(body, profile, forces_call=forces_call and "tools" in body)
    if profile.default_output_tokens and not any(map(body.get, _TOKEN_LIMITS)):
        room = (profile.context_window or 0) // 2 or profile.default_output_tokens
        body.pop("max_completion_tokens", None)
        body["max_tokens"] = min(profile.default_output_tokens, room)
    if profile.token_limit_field or profile.max_output_tokens or profile.refused_limits:
        _token_limit(body, profile)
    for field in profile.drop_fields:
        body.pop(field, None)
    for field, values in profile.refused_values.items():
        if field in body and body[field] in values:
            del body[field]


def _reasoning(body: Json, profile: Profile, *, forces_call: bool) -> None:
    effort = body.pop("reasoning_effort", None)
    if profile.forced_choice_stops_thinking and profile.thinking_off and forces_call:
        body |= profile.thinking_off  # falling back to `auto` would lose the caller's guarantee
        return
    if not isinstance(effort, str):
        return
    toggle = profile.thinking_off if effort in _NO_THINKING else profile.thinking_on
    for field, setting in toggle.items():
        body.setdefault(field, setting)
    value = profile.efforts.get(effort, effort)
    parent, _, field = profile.effort_field.rpartition(".")
    if value and parent:
        body[parent] = {field: value, **(body.get(parent) or {})}
    elif value and field:
        body[field] = value


def _token_limit(body: Json, profile: Profile) -> None:
    for field, limit in [(field, body.pop(field, None)) for field in _TOKEN_LIMITS]:
        if isinstance(limit, int):
            limit = min(limit, profile.max_output_tokens or limit)
            sizes = [size for refused, size in profile.refused_limits if limit >= refused]
            if not sizes or 0 < min(sizes) > prompt_size(body):
                body[profile.token_limit_field or field] = limit


def prompt_size(body: Json) -> int:
    return len(dumps([body["messages"], body.get("tools")]))


def weaken_structured_output(body: Json, profile: Profile) -> None:
    wanted = body.get("response_format")
    if not isinstance(wanted, dict) or wanted.get("type") != "json_schema":
        return
    schema = dumps((wanted.get("json_schema") or {}).get("schema") or {}).decode()
    rule = f"Give your final answer as one JSON object that fits this JSON Schema:\n{schema}"
    body["messages"] = with_system_text(body["messages"], rule)
    del body["response_format"]
    if profile.structured_output == "json_object":
        body["response_format"] = {"type": "json_object"}
