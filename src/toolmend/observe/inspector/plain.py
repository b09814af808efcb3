"""Most turns are one clean reply. Such a turn is kept in this short form, which is quicker to make,
and becomes a row and a record only when the page asks.
"""

from typing import Any

import msgspec

from toolmend.observe.inspector.rows import Row
from toolmend.observe.outcomes import CLEAN
from toolmend.observe.record import VERSION, Answer, Record, Shown, Written
from toolmend.observe.recording import setting_of
from toolmend.observe.visit import Visit
from toolmend.repair.calls.candidates import Call
from toolmend.settings.config import Config
from toolmend.turn.report import Report
from toolmend.wire import Ending


class Plain(msgspec.Struct, array_like=True, gc=False):
    ended: float
    seconds: float
    api: str
    path: str
    provider: str
    model: str
    written: Written
    done: bool
    usage: Any
    calls: list[Call]  # as the client was sent them. Its text is the one that was written.
    finish_reason: str | None
    tool_choice: Any
    setting: Any

    def expanded(self, row_id: str) -> tuple[Row, Record]:
        answer = Answer([self.written], self.done, usage=self.usage)
        record = Record(VERSION, self.model, answer, api=self.api, outcome=CLEAN)
        record.tool_choice, record.profile = self.tool_choice, self.setting
        record.delivered = [Shown(self.written.content, self.calls, self.finish_reason)]
        began, route = self.ended - self.seconds, f"POST {self.path}"
        row = Row(row_id, began, self.seconds, self.api, route, self.provider, self.model, CLEAN)
        row.summarise(record)
        return row, record


def plain_of(
    visit: Visit, report: Report, config: Config, ended: float, seconds: float
) -> Plain | None:
    """None if there is anything more to tell of this turn."""
    delivery, only = report.delivery, report.tries[0]
    if not delivery or delivery.error or delivery.repairs or report.notes or report.doubts:
        return None
    reply = only.reply
    if len(reply.choices) != 1 or len(reply.finish_reasons) > 1 or reply.said_more:
        return None
    [(index, choice)], [outcome] = reply.choices.items(), only.outcomes
    text, parting = "".join(choice.text), delivery.partings[index]
    if outcome.repairs or outcome.ending is not Ending.CLEAN or not (parting.calls or text.strip()):
        return None
    if (delivery.text(index) if parting.deltas else "".join(choice.sent)) != text:
        return None
    return Plain(
        ended,
        seconds,
        visit.api,
        visit.path,
        visit.provider,
        report.offer.model,
        Written(text, "".join(choice.reasoning), choice.drafts, choice.finish_reason),
        only.done,
        reply.usage,
        parting.calls,
        parting.finish_reason,
        report.offer.request.get("tool_choice"),
        setting_of(report, config),
    )
