"""What to change when an upstream refuses a request, from the words of its error.

- A lesson is for the requests that would be refused alike. If the error names another feature, it
  is only for those that have that feature too.
- Words that the request itself holds may be an echo, so what they teach does not last.
- Cost: nothing until a request is refused, and then one pass over it for each row that matches.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, cast

from toolmend.offer import Offer
from toolmend.prepare.refusal_rows import ROWS, Row
from toolmend.prepare.remedies import Refused
from toolmend.prepare.traits import TRAITS
from toolmend.prepare.windows import step_down
from toolmend.settings.profiles import Profile
from toolmend.wire import OVERFLOW, ApiError, Json, dumps

_REFUSALS = (400, 404, 422, 500, 501)
_MAX_SAID = 2048
_TRAIT_WORDS = {
    "json": "response.format|json|structured",
    "stream": r"\bstream(?:ing)?\b",
    "thinking": "thinking|reasoning",
    "attachment": "image|vision",
    "tools": r"\btools?\b|function",
    "earlier_calls": "tool.call",
}
_NOT_LETTERS = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())
# A name or value that could pass for part of a complaint, if a server quotes it.
_LOADED = re.compile(
    r"\S\s\S|^tools?$|tool.(?:use|call)|function.call|un(?:supp|known|rec)|invalid"
)


class Lesson(NamedTuple):
    changes: Json  # they add to the profile's fields
    detail: str
    lasting: bool = True  # it holds for later requests too


def learn(error: ApiError, body: Json, profile: Profile, offer: Offer) -> Iterator[Lesson]:
    """What might help, the mildest first. The caller skips one that changes nothing."""
    if smaller := step_down(error, body, profile, offer.hints):
        yield Lesson(*smaller)
    said = f"{error.message[:_MAX_SAID]} {(error.param or '')[:_MAX_SAID]}".lower()
    refused = Refused(" ".join(said.split()), body, profile, offer)
    # One host answers 401 for a model that it serves on another API, which is the first row.
    rows = ROWS if error.status in _REFUSALS else ROWS[:1] if error.status == 401 else ()
    for row in rows:
        lesson = _lesson(row, refused)
        if lesson and (error.code != OVERFLOW or "refused_limits" in lesson.changes):
            yield lesson


def _lesson(row: Row, refused: Refused) -> Lesson | None:
    found = re.search(row.words, refused.said)
    if not found or (row.unless and re.search(row.unless, refused.said)):
        return None
    if not (changes := row.remedy(refused) if callable(row.remedy) else row.remedy):
        return None
    offer = refused.offer
    said = refused.said.replace(offer.model.lower(), "") if len(offer.model) > 4 else refused.said
    named = [trait for trait in row.beside if re.search(_TRAIT_WORDS[trait], said)]
    present = [trait for trait in named if TRAITS[trait](offer)]
    if scope := " ".join([*row.scope, *present]):
        changes = {"scoped": {scope: changes}}
    is_understood = bool(present or not named)
    lasting = row.lasting and is_understood and not _may_be_echo(row, found[0], refused)
    return Lesson(changes, f"the upstream {row.detail}", lasting)


def _may_be_echo(row: Row, words: str, refused: Refused) -> bool:
    request = cast(Json, refused.offer.request)
    written = re.sub(rb"\\[nrt]", b"", dumps(request))
    if _letters(words.encode(errors="replace")) in _letters(written):
        return True
    said = refused.said
    for text in _strings([value for key, value in request.items() if key != "messages"]):
        if len(text) <= len(said) and _LOADED.search(text := " ".join(text.lower().split())):
            said = said.replace(text, "")
    return not re.search(row.words, said)


def _letters(text: bytes) -> bytes:
    return text.lower().translate(None, _NOT_LETTERS)


def _strings(pending: list[object]) -> Iterator[str]:
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
