"""Offer tools under names and schemas that the upstream accepts.

A reply is still checked against the client's own schema, and comes back under the client's name.
"""

from toolmend.offer import Offer
from toolmend.prepare import schema_rules
from toolmend.settings.profiles import Profile
from toolmend.wire import Json


def adapt(body: Json, offer: Offer, profile: Profile) -> None:
    if (profile.schema_rules or profile.drop_schema_keywords) and body.get("tools"):
        body["tools"] = [_with_schema(tool, profile) for tool in body["tools"]]
    if not (limit := profile.tool_name_limit):
        return

    def named(holder: Json) -> Json:
        function = holder.get("function")
        name = function.get("name") if isinstance(function, dict) else None
        if not isinstance(name, str) or (safe := offer.sent_name(name, limit)) == name:
            return holder
        return {**holder, "function": {**holder["function"], "name": safe}}

    if body.get("tools"):
        body["tools"] = [named(tool) for tool in body["tools"]]
    if isinstance(body.get("tool_choice"), dict):
        body["tool_choice"] = named(body["tool_choice"])
    body["messages"] = [
        {**message, "tool_calls": [named(call) for call in message["tool_calls"]]}
        if message["role"] == "assistant" and "tool_calls" in message
        else message
        for message in body["messages"]
    ]


def _with_schema(tool: Json, profile: Profile) -> Json:
    if "function" not in tool:
        return tool
    parameters = schema_rules.adapted(tool["function"].get("parameters"), profile)
    return {**tool, "function": {**tool["function"], "parameters": parameters}}
