"""Make the record of a turn, whether it is over or not.

Cost: the reply's pieces are joined, and nothing else is copied. The tools are left for the caller.
"""

from collections.abc import Callable

from toolmend.observe.outcomes import outcome_of
from toolmend.observe.record import VERSION, Answer, Failure, Record, Setting, Shown, Written
from toolmend.settings.config import Config
from toolmend.turn.report import Report
from toolmend.turn.tries import Try
from toolmend.wire import ApiError, Ending

Describe = Callable[[ApiError], Failure]


def record_of(report: Report, config: Config, describe: Describe) -> Record:
    offer, repairs = report.offer, report.repairs
    answers = [_answer(each, describe) for each in report.tries]
    record = Record(VERSION, offer.model, answers[0], answers[1:], report.standing)
    record.outcome, record.repairs = outcome_of(report, repairs), repairs
    record.tool_choice, record.profile = (
        offer.request.get("tool_choice"),
        setting_of(report, config),
    )
    record.delivered = _delivered(report)
    record.error = answers[report.standing].error if report.delivery else None
    if repairs:
        record.notes, record.misquoted = report.notes, offer.misquoted
        for answer, doubt in zip(record.later, report.doubts, strict=False):
            answer.asked_since = doubt.findings
        outcomes = (outcome for each in report.tries for outcome in each.outcomes)
        record.echoed = [markup for outcome in outcomes for markup in outcome.echoed]
        record.discussed = sorted(offer.discussed)
        ids = {call.id for each in answers for choice in each.choices for call in choice.calls}
        record.reused_ids = [each for each in offer.used_ids if each and each in ids]
    return record


def _answer(reply: Try, describe: Describe) -> Answer:
    mender, error, choices = reply.reply, reply.error, []
    for index, choice in mender.choices.items():
        text, reasoning = "".join(choice.text), "".join(choice.reasoning)
        choices.append(Written(text, reasoning, choice.drafts, choice.finish_reason))
        if len(mender.finish_reasons) > 1:
            reasons = [reason for own, reason in mender.finish_reasons if own == index]
            choices[-1].earlier_reasons = list(dict.fromkeys(reasons[:-1]))
    answer = Answer(choices, reply.done, bool(error), mender.usage)
    answer.quoted, answer.said_more = reply.quoted, mender.said_more
    if error:
        answer.error = describe(error)
        answer.garbled = any(each.ending is not Ending.FAILED for each in reply.outcomes)
    else:
        answer.unfinished = not reply.outcomes
    return answer


def _delivered(report: Report) -> list[Shown]:
    """A stream's text has gone out whatever comes after it. A whole reply goes out or does not."""
    delivery, streams = report.delivery, report.offer.request.get("stream")
    if not delivery:
        choices = report.tries[0].reply.choices.values() if streams else ()
        return [Shown("".join(choice.sent), [], None) for choice in choices]
    if delivery.error and not streams:
        return []
    return [
        Shown(delivery.text(index), parting.calls, parting.finish_reason)
        for index, parting in delivery.partings.items()
    ]


def setting_of(report: Report, config: Config) -> Setting:
    offer, hints, first = report.offer, report.offer.hints, report.tries[0]
    request, messages, declared = offer.request, offer.messages, offer.declared
    return Setting(
        first.profile.split_calls,
        first.token_limit,
        hints.review,
        hints.whole_numbers,
        dict(hints.freeform),
        offer.renamed,
        config.tools and {name: each for name, each in config.tools.items() if name in declared},
        first.profile.ask_again,
        first.opens_in_reasoning,
        hints.object_arguments,
        offer.allows_parallel_calls,
        offer.wants_json,
        offer.unloaded,
        bool(request.get("stream")),
        request.get("n") or 1,
        bool(request.get("stop") or (messages and messages[-1].get("role") == "assistant")),
    )
