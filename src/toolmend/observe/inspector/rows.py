"""A request as one line of the inspector's list."""

import msgspec

from toolmend.observe.outcomes import CLEAN
from toolmend.observe.record import Failure, Record

_MAX_TOOLS = 16
_MAX_NAME = 128
_MAX_GIST = 300


class Row(msgspec.Struct, gc=False):
    id: str
    time: float  # when it began
    seconds: float
    api: str
    route: str
    provider: str
    model: str
    outcome: str
    error: Failure | None = None
    tools: list[str] = []  # those that were called, or held back
    gist: str = ""  # the step that says most
    tries: int = 0
    phase: str = ""  # while it runs
    pieces: int = 0

    def summarise(self, record: Record) -> None:
        self.tries = 1 + len(record.later)
        names = [call.name for choice in record.delivered for call in choice.calls]
        if self.outcome != CLEAN:
            refused = [step.tool for step in record.repairs if not step.applied]
            names += [name for name in refused if name and " " not in name]
            names = names or [call.name for choice in record.reply.choices for call in choice.calls]
        if names:
            self.tools = [name[:_MAX_NAME] for name in dict.fromkeys(names)][:_MAX_TOOLS]
        if record.repairs:
            step = max(
                reversed(record.repairs), key=lambda s: (s.kind == "ask_again", not s.applied)
            )
            self.gist = step.detail[:_MAX_GIST]
