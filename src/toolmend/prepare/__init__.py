"""The request side: what a client sent goes in, and what this upstream accepts comes out.

Every step is deterministic and looks only backwards, so a growing conversation keeps its prefix.
The client's request is never changed.
"""

from typing import cast

from toolmend.offer import Offer
from toolmend.prepare import earlier_turns, emulation, fields, history, roles, tools
from toolmend.settings.profiles import Profile
from toolmend.wire import Json, Request


def prepare(request: Request, offer: Offer, profile: Profile) -> Json:
    body = request.copy()
    # A second try may name a tool of its own.
    forces_call = offer.forces_call or request.get("tool_choice") != offer.request.get(
        "tool_choice"
    )
    body["messages"] = history.mended(body["messages"])
    if profile.emulate_tools:
        emulation.emulate(body, offer, profile.emulation_tag)
    else:
        tools.adapt(body, offer, profile)
    sent = cast(Json, body)  # a profile may name any field
    if profile.structured_output != "json_schema":
        fields.weaken_structured_output(sent, profile)
    single_system = profile.single_system or profile.emulate_tools or offer.hints.translated
    body["messages"] = roles.arranged(body["messages"], profile, single_system=single_system)
    body["messages"] = earlier_turns.adapted(body["messages"], profile)
    fields.adapt(sent, profile, forces_call=forces_call)
    return sent
