"""Fit what was learned to one request, so that a lesson changes only the requests that it is about.

- A lesson's changes add to a profile: tables merge, lists grow to a bound, the rest is replaced.
- Changes under `scoped` apply only to a request that has every trait in their key.
- Cost: nothing for a profile without such changes.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any, cast

from msgspec.structs import replace

from toolmend.offer import Offer
from toolmend.settings.profiles import Profile
from toolmend.wire import Json

_MAX_REMEMBERED = 64


def _thinks(offer: Offer) -> bool:
    request = cast(Json, offer.request)
    is_off = request.get("thinking") == {"type": "disabled"}
    return not is_off and request.get("reasoning_effort") != "none"


def _has_late_system(offer: Offer) -> bool:
    return any(each["role"] in ("system", "developer") for each in islice(offer.messages, 1, None))


def _has_attachment(offer: Offer) -> bool:
    contents = (each.get("content") for each in offer.messages)
    return any(p.get("type") != "text" for each in contents if isinstance(each, list) for p in each)


TRAITS: dict[str, Callable[[Offer], object]] = {
    "forced": lambda offer: offer.forces_call,
    "tools": lambda offer: offer.request.get("tools"),
    "json": lambda offer: offer.wants_json,
    "stream": lambda offer: offer.request.get("stream"),
    "thinking": _thinks,
    "attachment": _has_attachment,
    "late_system": _has_late_system,
    "earlier_calls": lambda offer: offer.used_ids,
    "translated": lambda offer: offer.hints.translated or offer.hints.review,
}


def fitted(profile: Profile, offer: Offer, *, forced: bool = False) -> Profile:
    """`forced` says that we force a call, although the client did not."""
    for traits, changes in profile.scoped.items():
        if all((forced and name == "forced") or TRAITS[name](offer) for name in traits.split()):
            profile = changed(profile, changes)
    return profile


def changed(profile: Profile, changes: Json) -> Profile:
    return replace(profile, **{key: merged(getattr(profile, key), changes[key]) for key in changes})


def merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list):
        return (old + [each for each in new if each not in old])[-max(_MAX_REMEMBERED, len(old)) :]
    return new
