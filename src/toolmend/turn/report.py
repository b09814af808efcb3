"""What happened in a turn, for the log, the metrics, records and the inspector."""

import msgspec

from toolmend.offer import Offer
from toolmend.turn.delivery import Delivery
from toolmend.turn.reasons import Doubt
from toolmend.turn.tries import Try
from toolmend.wire import Ending, Json, Repair

_CUTS = {
    Ending.LENGTH: "its answer hit the token limit",
    Ending.FILTERED: "its answer was filtered",
}


class Report(msgspec.Struct):
    """A turn fills this in as it goes, so it can be read at any time."""

    offer: Offer
    tries: list[Try] = []
    doubts: list[Doubt] = []  # why each try after the first was made
    standing: int = 0  # the try whose calls the client gets
    notes: list[Repair] = []  # about the requests
    learned: Json = {}  # the profile's fields that later requests to this model should start from
    delivery: Delivery | None = None  # None while it runs, and if the client left

    @property
    def repairs(self) -> list[Repair]:
        """Every step, in order. What was done to a try that does not stand is left out."""
        repairs = self.notes.copy()
        for number, each in enumerate(self.tries):
            if number:
                repairs.append(self._asked(number))
            for outcome in each.outcomes:
                if number == self.standing:
                    repairs += outcome.repairs
                elif number == 0:
                    repairs += [
                        step for step in outcome.repairs if not (step.applied and step.tool)
                    ]
        return repairs + self.delivery.repairs if self.delivery else repairs

    def _asked(self, number: int) -> Repair:
        later = self.tries[number]
        if later.quoted:
            return Repair("parser", "read the call that the server's error quotes")
        helped = number == self.standing and not later.doubted
        if later.error:
            result, helped = f"that failed with status {later.error.status}", False
        elif not later.outcomes:
            result = "no answer has come"
        elif (ending := later.outcomes[0].ending) in _CUTS:
            result, helped = _CUTS[ending], False
        elif later.doubted:
            result = "its answer was faulty too"
        elif later.outcomes[0].calls:
            result = "it made the call" if helped else "its calls could not replace the first's"
        else:
            result = "it answered in words" if helped else "it made no call"
        why = self.doubts[number - 1].findings[0]
        return Repair("ask_again", f"asked again, since {why}; {result}", applied=helped)
