"""What to change when an upstream refuses a request, from the words of its error.

Tools are emulated for any client. The other rows apply only to a request that we translated: a
Chat Completions client chose its own fields, and should hear that they were refused.
"""

import re
from typing import NamedTuple

from toolmend.prepare.windows import step_down
from toolmend.settings.profiles import Profile
from toolmend.wire import ApiError, Hints, Json

_NO_TOOLS = re.compile(
    r"(?:n't|not) support (?:the use of )?[`'\"]?(?:tools\b|tool[ _-](?:use|call)|function.call)"
    r"|\b(?:tools|tool[ _-](?:use|call\w*)|function.call\w*)[`'\"]? (?:is|are) (?:not |un)supported"
    r"|tool use has not been enabled|no endpoints found that support tool use"
    r"|requires --enable-auto-tool-choice|param requires --jinja"
    r"|(?:unsupported|unrecognized|unknown) [\w ]{1,30}:? [`'\"]?tools[`'\"]?(?:[ ,]|\.? *$)"
)
_OTHER_FEATURES = ("response_format", "json", "stream", "thinking", "reasoning")
_WINDOW = re.compile(r"maximum context length (?:is|of) (\d{1,9})")
_NO_SCHEMA = re.compile(r"json_schema|json_object|response.format|structured.output")
_LIMIT_TOO_HIGH = re.compile(
    r"max_(?:completion_)?tokens[`'\"]? (?:is too large|should be|must be|value, the valid range)"
)
_OPTIONAL_FIELDS = {
    "reasoning_effort": ("reasoning_effort", "reasoning effort", "does not support thinking"),
    "stream_options": ("stream_options",),
    "parallel_tool_calls": ("parallel_tool_calls",),
}


class Lesson(NamedTuple):
    changes: Json  # to the profile's fields
    detail: str
    lasting: bool = True  # it holds for later requests too


def learn(error: ApiError, body: Json, profile: Profile, hints: Hints) -> Lesson | None:
    if error.status not in (400, 404, 422, 500, 501):
        return None
    if smaller := step_down(error, body, profile, hints):
        return Lesson(*smaller)
    said = f"{error.message} {error.param or ''}".lower().strip()
    if body.get("tools") and _NO_TOOLS.search(said) and "parallel" not in said:
        detail = "the upstream does not support tools for this model, so they are emulated"
        lasting = not any(word in said for word in _OTHER_FEATURES)
        return Lesson({"emulate_tools": True}, detail, lasting)
    if not (hints.translated or hints.review):
        return None
    if "response_format" in body and _NO_SCHEMA.search(said):
        weaker = {"json_schema": "json_object", "json_object": "prompt"}.get(
            profile.structured_output
        )
        if weaker:
            detail = f"the upstream refuses {profile.structured_output}, so it gets {weaker}"
            return Lesson({"structured_output": weaker}, detail, lasting=False)
    refused = [name for name, words in _OPTIONAL_FIELDS.items() if any(w in said for w in words)]
    # If the room kept for the answer is most of the window, compacting would not help.
    window, limit = _WINDOW.search(said), body.get("max_tokens") or 0
    if _LIMIT_TOO_HIGH.search(said) or (
        window and str(limit) in said and limit > int(window[1]) / 2
    ):
        refused += ["max_tokens", "max_completion_tokens"]
    if dropped := [name for name in refused if name in body]:
        detail = f"the upstream refuses {dropped[0]}, so it is left out"
        changed = {"drop_fields": [*profile.drop_fields, *dropped]}
        return Lesson(changed, detail, lasting=dropped == ["stream_options"])
    return None
