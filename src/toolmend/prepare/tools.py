"""Offer tools under names and schemas that the upstream accepts.

A reply is still checked against the client's own schema, and comes back under the client's name.
"""

from typing import TypeVar

from toolmend.offer import Offer
from toolmend.prepare import schema_rules
from toolmend.settings.profiles import Profile
from toolmend.wire import Json, Request, Tool, ToolCall

_Holder = TypeVar("_Holder", Tool, ToolCall, Json)


def adapt(body: Request, offer: Offer, profile: Profile) -> None:
    if profile.tool_choice != "any":
        _choose_by_leaving_out(body, offer, profile)
    has_rules = profile.schema_rules or profile.drop_schema_keywords or profile.refused_values
    if has_rules and (tools := body.get("tools")) and (rules := schema_rules.rules_of(profile)):
        body["tools"] = [_with_schema(tool, rules) for tool in tools]
    if not (limit := profile.tool_name_limit):
        return
    if tools := body.get("tools"):
        body["tools"] = [_named(tool, offer, limit) for tool in tools]
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = _named(choice, offer, limit)
    body["messages"] = [
        {**message, "tool_calls": [_named(call, offer, limit) for call in message["tool_calls"]]}
        if message["role"] == "assistant" and "tool_calls" in message
        else message
        for message in body["messages"]
    ]


def _choose_by_leaving_out(body: Request, offer: Offer, profile: Profile) -> None:
    """Where a choice cannot name tools, the model is offered only those that it would name."""
    choice = body.get("tool_choice")
    if choice == "none" and profile.tool_choice == "ignored":
        body["tools"] = None
    elif isinstance(choice, dict):
        # A second try names a tool of its own, which the offer knows nothing about.
        names = [choice["function"]["name"]] if "function" in choice else offer.tools
        tools = body.get("tools") or ()
        if chosen := [tool for tool in tools if tool.get("function", {}).get("name") in names]:
            forced = "function" in choice or offer.forces_call
            body["tools"], body["tool_choice"] = chosen, "required" if forced else "auto"


def _named(holder: _Holder, offer: Offer, limit: int) -> _Holder:
    function = holder.get("function")
    name = function.get("name") if isinstance(function, dict) else None
    if not isinstance(name, str) or (safe := offer.sent_name(name, limit)) == name:
        return holder
    renamed = holder.copy()
    renamed["function"] = holder["function"].copy()
    renamed["function"]["name"] = safe
    return renamed


def _with_schema(tool: Tool, rules: schema_rules.Rules) -> Tool:
    if "function" not in tool:
        return tool
    parameters = schema_rules.adapted(tool["function"].get("parameters"), rules)
    return {**tool, "function": {**tool["function"], "parameters": parameters}}
