"""What is learned from refusals: within one turn, and from each turn for those that follow.

- No request that was refused is sent again, and a turn sends a bounded number in their place.
- A lesson is kept only if it lasts, if it changed the error, and if the turn then succeeded.
"""

from collections.abc import Callable

from toolmend.prepare.refusals import learn
from toolmend.prepare.traits import changed, merged
from toolmend.settings.profiles import Profile
from toolmend.turn.report import Report
from toolmend.turn.states import Send
from toolmend.wire import ApiError, Json, Repair

MAX_RESENDS = 8
_MAX_PROFILES = 1024


class Refusals:
    """Those of one turn."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._refused: list[object] = []
        self._last_error = ""
        self._learned_before: Json = {}  # before the last lesson

    def remedied(
        self, error: ApiError, sent: Send, profile: Profile, prepared: Callable[[Profile], Send]
    ) -> Profile | None:
        """A profile with which the request differs from each that was refused."""
        report = self._report
        if error.message == self._last_error:
            report.learned = self._learned_before
        self._refused.append(_as_received(sent))
        if len(self._refused) > MAX_RESENDS:
            return None
        for lesson in learn(error, sent.body, profile, report.offer):
            taught = changed(profile, lesson.changes)
            if _as_received(prepared(taught)) not in self._refused:
                self._last_error, self._learned_before = error.message, report.learned
                report.learned = merged(report.learned, lesson.changes if lesson.lasting else {})
                report.notes.append(Repair("request", lesson.detail))
                return taught
        return None


def _as_received(send: Send) -> object:
    return send.body, send.profile.api, send.profile.context_window


class Lessons:
    """Those of every turn, by model."""

    def __init__(self) -> None:
        self._learned: dict[Profile, Profile] = {}

    def applied_to(self, profile: Profile) -> Profile:
        return self._learned.get(profile, profile)

    def keep(self, profile: Profile, report: Report) -> None:
        if report.learned and report.delivery and not report.delivery.error:
            self._learned[profile] = changed(self._learned.pop(profile, profile), report.learned)
            if len(self._learned) > _MAX_PROFILES:
                del self._learned[next(iter(self._learned))]
