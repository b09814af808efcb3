"""What turns have learned about each model, so that a refusal is met only once."""

from msgspec.structs import replace

from toolmend.settings.profiles import Profile
from toolmend.turn.report import Report

_MAX_PROFILES = 1024


class Lessons:
    def __init__(self) -> None:
        self._learned: dict[Profile, Profile] = {}

    def applied_to(self, profile: Profile) -> Profile:
        return self._learned.get(profile, profile)

    def keep(self, profile: Profile, report: Report) -> None:
        """A change counts only if the turn that made it then succeeded."""
        if report.learned and report.delivery and not report.delivery.error:
            self._learned[profile] = replace(self._learned.pop(profile, profile), **report.learned)
            if len(self._learned) > _MAX_PROFILES:
                del self._learned[next(iter(self._learned))]
