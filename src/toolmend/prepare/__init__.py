"""The request side: what a client sent goes in, and what this upstream accepts comes out.

Every step is deterministic and looks only backwards, so a growing conversation keeps its prefix.
The client's request is never changed.
"""

from toolmend.offer import Offer
from toolmend.prepare import earlier_turns, emulation, fields, history, roles, tools
from toolmend.settings.profiles import Profile
from toolmend.wire import Json


def prepare(request: Json, offer: Offer, profile: Profile) -> Json:
    body = request.copy()
    body["messages"] = history.mended(body["messages"])
    if profile.emulate_tools:
        emulation.emulate(body, offer, profile.emulation_tag)
    else:
        tools.adapt(body, offer, profile)
    fields.adapt(body, profile)
    single_system = profile.single_system or profile.emulate_tools or offer.hints.translated
    body["messages"] = roles.arranged(body["messages"], profile, single_system=single_system)
    body["messages"] = earlier_turns.adapted(body["messages"], profile)
    return body
