"""The remedies that depend on what was sent, or on what the error says. None: there is none."""

import re
from typing import NamedTuple

from toolmend.offer import Offer
from toolmend.prepare.fields import prompt_size
from toolmend.prepare.schema_rules import OPEN_KEYWORDS
from toolmend.settings.profiles import Profile
from toolmend.wire import Json, dumps, loads

# These only constrain, and a reply is checked against the client's own schema anyway.
KEYWORDS = (
    *("$schema", "$id", "additionalProperties", "patternProperties", "propertyNames", "examples"),
    *("minProperties", "maxProperties", "minItems", "maxItems", "uniqueItems", "multipleOf"),
    *("minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *OPEN_KEYWORDS,
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_USUAL_EFFORTS = {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}
_NEXT_API = {"chat": "messages", "messages": "responses", "responses": "chat"}
_WINDOW = re.compile(r"(?:context length (?:is|of)|max_model_len[\w=]{0,20}=) ?(\d{1,9})")
_OUTPUT_LIMIT = re.compile(
    r"(?:at most|less than|<=?|not exceed|greater than|\d >|[\[(][01],|between [01] and"
    r"|(?:maximum|limit)(?: allowed)?(?: value)?(?: for \S{1,30})?(?: is| of|:))"
    r"(?: or equal to)?[ `'\"(]{0,3}(\d{3,9})"
)
_SMALLEST_LIMIT = 256  # a limit below this was refused for something other than its size
_MAX_VALUE_BYTES = 1024


class Refused(NamedTuple):
    said: str  # the error's words, in lower case
    body: Json  # what was sent
    profile: Profile
    offer: Offer


def without(refused: Refused, *fields: str) -> Json | None:
    """Leave the fields out wherever they have the values that they had here."""
    values = {field: [refused.body[field]] for field in fields if field in refused.body}
    return {"refused_values": values} if 2 < len(dumps(values)) <= _MAX_VALUE_BYTES else None


def named(refused: Refused, *words: str) -> list[str]:
    found = set(re.findall(r"[\w$]+", refused.said))
    return [word for word in words if word.lower() in found]


def other_api(refused: Refused) -> Json | None:
    api, hints = refused.profile.api, refused.offer.hints
    if hints.chat_only or hints.native or api not in _NEXT_API:
        return None
    return {"api": "responses" if api == "chat" and "responses" in refused.said else _NEXT_API[api]}


def lower_limit(refused: Refused) -> Json | None:
    body, request = refused.body, refused.offer.request
    limit = body.get("max_tokens") or body.get("max_completion_tokens") or 0
    if limit < _SMALLEST_LIMIT:
        return None
    said = refused.said
    stated = [int(each) for each in _OUTPUT_LIMIT.findall(said)]
    windows = [int(each) for each in _WINDOW.findall(said)]
    counts_prompt = re.search("context|input|prompt", said) and "output" not in said
    if window := max(windows or (stated if counts_prompt else ()), default=0):
        if limit >= window:
            return {"refused_limits": [(window, 0)]}
        # Unless the room kept for the answer is most of the window, the client should compact.
        is_ours = not (request.get("max_tokens") or request.get("max_completion_tokens"))
        crowds = str(limit) in said and (is_ours or limit > window / 2)
        return {"refused_limits": [(limit, prompt_size(body))]} if crowds else None
    if not stated:
        return {"refused_limits": [(limit, prompt_size(body) if counts_prompt else 0)]}
    lower = [each for each in stated if _SMALLEST_LIMIT <= each < limit]
    return {"max_output_tokens": max(lower)} if lower else None


def nearest_effort(refused: Refused) -> Json | None:
    """The nearest effort that the error lists, or else the nearest that most servers take."""
    asked, sent = (
        refused.offer.request.get("reasoning_effort"),
        refused.body.get("reasoning_effort"),
    )
    if asked not in _EFFORTS or sent not in _EFFORTS:
        return None
    listed = [each for each in named(refused, *_EFFORTS[1:]) if each != sent]
    place = _EFFORTS.index(sent)
    nearest = min(listed, key=lambda each: abs(_EFFORTS.index(each) - place), default=None)
    if not (nearest := nearest or _USUAL_EFFORTS.get(sent)):
        return None
    return {"efforts": {asked: nearest}}


def weaker_output(refused: Refused) -> Json | None:
    if not refused.offer.wants_json or "response_format" not in refused.body:
        return None
    has_schema = refused.body["response_format"].get("type") == "json_schema"
    return {"structured_output": "json_object" if has_schema else "prompt"}


def without_keywords(refused: Refused) -> Json | None:
    tools = dumps(refused.body.get("tools"))
    used = [each for each in named(refused, *KEYWORDS) if f'"{each}":'.encode() in tools]
    if "unknown name" not in refused.said and "keyword" not in refused.said:
        used = [each for each in used if each not in OPEN_KEYWORDS]
    return {"drop_schema_keywords": used} if used else None


def without_keyword_values(refused: Refused) -> Json | None:
    """Drop the formats or patterns that the error names, or else those of this request."""
    tools, values = dumps(refused.body.get("tools")), {}
    for keyword in named(refused, *OPEN_KEYWORDS):
        strings = re.findall(rb'"%b":("(?:[^"\\]|\\.){0,1024}+")' % keyword.encode(), tools)
        used = [loads(each) for each in dict.fromkeys(strings)]
        quoted = {each for each in used if f"'{each.lower()}'" in refused.said.replace('"', "'")}
        is_allowed_list = "only" in refused.said
        if faulty := [each for each in used if (each in quoted) != is_allowed_list] or used:
            values[keyword] = faulty[:64]
    return {"refused_values": values} if values else None
