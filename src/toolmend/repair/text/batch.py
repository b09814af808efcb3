"""The calls of one choice, each with the facts that the verdict needs. Nothing is decided here.

- Structured calls win over text. Text calls count only in a reply that has none.
- The calls that end the reasoning count if no answer follows them.
- Equal calls in a row are one, if there are too many or the client allows only one.
"""

from dataclasses import dataclass, field
from functools import cached_property

from toolmend.repair.calls.assembly import Draft
from toolmend.repair.calls.candidates import Call, CallMender, Candidate, label
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.dialects.cursor import TextCall
from toolmend.repair.text.echo import Echoes, Undecided
from toolmend.repair.text.embedded import embedded_call
from toolmend.repair.text.layout import DRAFT, Group, asks, groups_of, introduction, shows
from toolmend.repair.text.phrases import Cue
from toolmend.repair.text.repeats import MAX_EQUAL, Written, equal, equal_runs
from toolmend.repair.text.runs import CUT, QUOTED, Refusal
from toolmend.repair.text.scanner import Said, Scanner, State
from toolmend.repair.text.traces import Setting, is_only_a_call, traces
from toolmend.wire import Repair, loads

ECHO = "it repeats a user or tool message, or another part of the prompt"
UNREADABLE = "it is in no form that can be read"
_NO_STEP = (Cue.EXAMPLE, Cue.HINT, Cue.RECAP)  # no later call depends on what these introduce
_REMOVED = {
    "reasoning": "moved a reasoning block to the reasoning field",
    "closer": "removed a reasoning closer that had no opener",
    "tokens": "removed message tokens from the text",
}


@dataclass
class Attempt:
    """One written call."""

    candidate: Candidate
    markup: list[TextCall] = field(default_factory=list)  # with its copies; none if structured
    group: Group | None = None
    shown: str | None = None  # why it is text
    unsure: str | None = None  # why it may be an echo


@dataclass
class Batch:
    entries: list[Attempt] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)
    echoed: list[str] = field(default_factory=list)
    gap: bool = False  # before the entries stands a call that was refused or could not be read
    stray: bool = False  # markup that was probably meant went out as prose


class BatchBuilder:
    def __init__(self, tools: Toolbox, *, split: bool) -> None:
        self._tools, self._offer = tools, tools.offer
        self._mender = CallMender(tools, split=split)

    @cached_property
    def _echoes(self) -> Echoes:
        return Echoes(self._offer)

    def read(self, drafts: list[Draft], scanner: Scanner | None, reasoning: list[str]) -> Batch:
        batch = Batch()
        if drafts:
            self._structured(batch, drafts)
        if not scanner:
            return batch
        if scanner.failure:
            raise scanner.failure
        batch.repairs += [Repair("text", _REMOVED[kind]) for kind in sorted(scanner.removed)]
        if drafts:
            if scanner.held:
                _refuse(batch, "the reply also has structured calls")
            return batch
        for reason in dict.fromkeys(each.reason for each in scanner.refusals):
            _refuse(batch, reason)
        if scanner.held:
            invented = scanner.invented_at is not None
            held = scanner.held[: scanner.invented_at]
            self._text(batch, groups_of(scanner.lead, held, invented=invented), scanner.refusals)
        elif scanner.said is Said.NOTHING:
            self._text(batch, self._ending(scanner.last_reasoning or reasoning), [])
        else:
            self._unread(batch, scanner)
        return batch

    def _runs(self, batch: Batch, calls: list[Written]) -> list[range]:
        """The positions of the calls, with those that are one call in one range."""
        most = MAX_EQUAL if self._offer.allows_parallel_calls else 1
        runs = []
        for run in equal_runs(calls) if len(calls) > most else [range(len(calls))]:
            if len(run) > most:
                detail = f"kept one of {len(run)} equal calls in a row"
                batch.repairs.append(Repair("repeat", detail, label(calls[run[0]][0])))
            runs += [run] if len(run) > most else [range(at, at + 1) for at in run]
        return runs

    def _structured(self, batch: Batch, drafts: list[Draft]) -> None:
        written = [(draft.name, "".join(draft.fragments)) for draft in drafts]
        for run in self._runs(batch, written):
            draft, (name, arguments) = drafts[run[0]], written[run[0]]
            candidate = self._mender.structured(draft)
            plain = candidate.valid or draft.void or draft.fields.get("type") == "custom"
            if not plain and (call := embedded_call(name, arguments, self._tools)):
                mended = self._candidate(call, draft)
                if not mended.problem:
                    mended.written, candidate = candidate.written, mended
            batch.entries.append(Attempt(candidate))

    def _candidate(self, call: TextCall, draft: Draft | None = None) -> Candidate:
        written = Call(self._offer.own_name(call.name), call.arguments)
        if draft:
            written.id, written.fields = draft.id, draft.fields
        candidate = Candidate(
            written, [], cut=call.problem == CUT, tool=call.tool.name if call.tool else None
        )
        if call.tool and not call.problem:
            detail = f"recovered a call written as {call.dialect}"
            candidate.calls, candidate.repairs = (
                [written],
                [Repair("text", detail, label(written.name))],
            )
            self._mender.mend_object(candidate, call.arguments, loads(call.arguments), call.body)
        return candidate

    def _text(self, batch: Batch, groups: list[Group], refusals: list[Refusal]) -> None:
        placed = [(call, group) for group in groups for call in group.calls]
        has_prose = any(group.before.strip() or group.trailing for group in groups)
        written = [
            (call.name, call.written) if call.problem else call.identity for call, _ in placed
        ]
        for run in self._runs(batch, written):
            (call, group), last = placed[run[0]], placed[run[-1]][1]
            if last is not group:  # the prose between the copies is part of the loop
                group.after = group.trailing = ""
            entry = Attempt(self._candidate(call), [placed[at][0] for at in run], group)
            earlier = batch.entries[-1] if batch.entries else None
            entry.shown = group.shown or self._follows_shown(group, earlier)
            if not entry.shown:
                self._compare_with_prompt(batch, entry, has_prose=has_prose)
            if not (entry.shown or call.insists):
                entry.shown = "no tool's name could be read in it, so it may be ordinary markup"
            batch.entries.append(entry)
            if entry.shown != DRAFT and not (batch.groups and batch.groups[-1] is group):
                batch.groups.append(group)
        if batch.groups:
            calls = [call for group in batch.groups for call in group.calls]
            batch.gap = self._has_gap(batch.groups[0].before, calls, refusals)

    @staticmethod
    def _follows_shown(group: Group, earlier: Attempt | None) -> str | None:
        """What goes on from a shown call is shown too, unless the model says that it now acts."""
        if not earlier or not earlier.shown or earlier.shown == DRAFT or not earlier.candidate.tool:
            return None
        acts = earlier.group is not group and introduction(group.before, weak=False) is Cue.ACTING
        return None if acts else "it goes on from markup that is only shown"

    def _compare_with_prompt(self, batch: Batch, entry: Attempt, *, has_prose: bool) -> None:
        call, discussed = entry.markup[0], self._tools.offer.discussed
        markup = call.opener + call.body
        try:
            if self._echoes.found(call, has_prose=has_prose):
                entry.shown = ECHO
                batch.echoed.append(markup)
            elif has_prose and (markup in discussed or self._echoes.discussed(call)):
                entry.unsure = "it may be a form of the markup in the user's message"
                discussed.add(markup)
        except Undecided:
            entry.unsure = "the prompt has too much call markup to rule out an echo"
            batch.echoed.append(markup)

    def _has_gap(self, lead: str, calls: list[TextCall], refusals: list[Refusal]) -> bool:
        """An earlier call leaves no gap if it is made again, or was only an example."""
        weak, made = calls[0].weak, [(call.name, call.arguments) for call in calls]

        def is_example(before: str) -> bool:
            return not weak and introduction(before, weak=False) in _NO_STEP

        for refusal in refusals:
            lost = [(each.name, each.arguments) for each in refusal.calls]
            if not all(any(equal(each, call) for call in made) for each in lost):
                broken_mention = refusal.calls[0].problem and not refusal.calls[0].weak
                if not (broken_mention or is_example(refusal.lead)):
                    return True
        if weak and _opens_before(lead, calls[0]):
            return True
        fenced = -1
        for trace in traces(lead, weak=weak):
            if trace.setting is Setting.BARE:
                return True
            start = (
                lead.rfind("```", 0, trace.start) if trace.setting is Setting.BLOCK else trace.start
            )
            if start > fenced:
                fenced, others = start, trace.names(self._tools) - {name for name, _ in made}
                if others and not is_example(lead[:start]):
                    return True
        return False

    def _ending(self, reasoning: list[str]) -> list[Group]:
        """The calls that end the reasoning."""
        if not reasoning:
            return []
        inner = Scanner(self._tools, self._offer.model)
        inner.feed("".join(reasoning))
        inner.finish()
        groups = groups_of(inner.lead, inner.held, invented=False)
        return groups[-1:] if groups and not (groups[-1].after.strip() or groups[-1].shown) else []

    def _unread(self, batch: Batch, scanner: Scanner) -> None:
        """For an answer in which no call was held."""
        prose = scanner.prose()
        if not (scanner.refusals or self._offer.wants_json) and is_only_a_call(prose, self._tools):
            batch.stray = True
            _refuse(batch, UNREADABLE, "text")
            return
        if not (scanner.refusals or scanner.met_markup):
            return
        if scanner.refusals and scanner.state is not State.VERBATIM:
            batch.stray = any(each.doubt for each in scanner.refusals) and not asks(prose)
            return
        named = [trace for trace in traces(prose) if trace.names(self._tools) and not trace.defines]
        if named and named[0].setting is not Setting.BARE:
            _refuse(batch, QUOTED)
        elif named:
            shown = shows(prose[: named[0].start])
            batch.stray = not (shown or self._offer.wants_json or asks(prose[named[0].start :]))
            _refuse(batch, UNREADABLE, "text" if batch.stray else "quoted")


def _opens_before(lead: str, call: TextCall) -> bool:
    """Whether a line of the lead starts as this call does, up to the tool's name."""
    head = call.written.lstrip().partition(call.name)[0].partition("\n")[0]
    return len(head) > 3 and f"\n{head}" in f"\n{lead}"


def _refuse(batch: Batch, reason: str, kind: str = "quoted") -> None:
    batch.repairs.append(Repair(kind, reason, "call markup", applied=False))
