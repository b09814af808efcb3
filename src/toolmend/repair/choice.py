"""One choice of a reply: what streams out at once, and what is decided when it ends.

- Structured calls win over text. Text calls count only in a reply that has none.
- The run of calls that ends the reasoning counts if no answer follows it.
"""

import msgspec

from toolmend.repair.calls.assembly import Assembly, Draft
from toolmend.repair.calls.candidates import Call, CallMender, Candidate, label
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.dialects.cursor import TextCall
from toolmend.repair.text.echo import Echoes
from toolmend.repair.text.runs import CUT
from toolmend.repair.text.scanner import Scanner
from toolmend.wire import REASONING_FIELDS, Json, Repair, loads, text_of

_MAX_TEXT_CALLS = 256  # well past the budget, which refuses them all
_REMOVED = {
    "reasoning": "moved a reasoning block to the reasoning field",
    "tokens": "removed message tokens from the text",
}


class Findings(msgspec.Struct):
    """The calls of one choice, before the ending and the budget have had their say."""

    candidates: list[Candidate] = []
    repairs: list[Repair] = []
    structured: bool = False
    taken: set[int] = set()  # the ids of the text calls that became calls
    failed: set[int] = set()  # and of those that were meant to
    echoed: list[str] = []
    refused: bool = False  # some call was quoted, an echo, or without a clear identity


class Choice:
    def __init__(self, tools: Toolbox, model: str, *, scan: bool) -> None:
        self.text: list[str] = []
        self.sent: list[str] = []  # the part of the text that has gone out
        self.reasoning: list[str] = []
        self.details: list[Json] = []  # `reasoning_details`, which may sign the calls
        self.finish_reason: str | None = None
        self.fields: Json = {}  # what stood beside the finish reason
        self.reasoning_field = REASONING_FIELDS[0]
        self.assembly: Assembly | None = None
        self.scanner = Scanner(tools, model) if scan else None
        self._tools, self._model = tools, model

    @property
    def drafts(self) -> list[Draft]:
        return self.assembly.drafts if self.assembly else []

    def take(self, delta: Json, *, whole: bool = False) -> Json:
        """What can go out of this delta now: the very same dict, if all of it can."""
        content = delta.get("content")
        if type(content) is str and len(delta) == 1 and self.scanner:
            self.text.append(content)
            text, thought = self.scanner.feed(content)
            self.sent.append(text)
            if text is content and not thought:
                return delta
            return self._with_text({}, text, thought)
        out = delta
        if pieces := delta.get("tool_calls"):
            self.assembly = self.assembly or Assembly()
            self.assembly.add(pieces, whole=whole)
            out = delta.copy()
            del out["tool_calls"]
            if not out:
                return out
        for name in REASONING_FIELDS:
            if (thinking := delta.get(name)) and isinstance(thinking, str):
                self.reasoning_field = name
                self.reasoning.append(thinking)
                break
        if isinstance(details := delta.get("reasoning_details"), list):
            self.details += details
        if isinstance(content, list) and all(map(_is_text_part, content)):
            thoughts = "".join(text_of(part.get("thinking")) for part in content)
            content = "".join(part.get("text") or "" for part in content)
            out = self._with_text({**out, "content": ""}, content, thoughts)
        if content and isinstance(content, str):
            self.text.append(content)
            text, thought = self.scanner.feed(content) if self.scanner else (content, "")
            self.sent.append(text)
            if text != content or thought:
                out = self._with_text({**out, "content": ""}, text, thought)
        return out

    def _with_text(self, delta: Json, text: str, thought: str) -> Json:
        if text:
            delta["content"] = text
        if thought:
            delta[self.reasoning_field] = (delta.get(self.reasoning_field) or "") + thought
        return delta

    def find_calls(self, mender: CallMender, echoes: Echoes) -> Findings:
        findings, scanner = Findings(), self.scanner
        if self.assembly:
            findings.structured = True
            for draft in self.assembly.drafts:
                findings.candidates.append(mender.structured(draft))
                findings.refused |= draft.void
        if not scanner:
            return findings
        if scanner.failure:
            raise scanner.failure
        marked = scanner.held or scanner.removed or scanner.refusals
        if not marked and (scanner.spoken or findings.structured):
            return findings
        findings.repairs += [Repair("text", _REMOVED[kind]) for kind in sorted(scanner.removed)]
        calls = [each for each in scanner.held if isinstance(each, TextCall)]
        refusals = scanner.refusals
        if findings.structured:
            refusals = ["the reply also has structured calls"] if calls else []
        else:
            if not calls and not scanner.spoken:
                calls = self._ending_reasoning(scanner)
            for call in calls[:_MAX_TEXT_CALLS]:
                _judge(call, findings, mender, echoes)
            if len(calls) > _MAX_TEXT_CALLS:
                findings.candidates.append(Candidate(Call("", ""), [], recovered=len(calls)))
            findings.refused |= bool(refusals)
        findings.repairs += [Repair("quoted", each, "call markup", False) for each in refusals]
        return findings

    def _ending_reasoning(self, scanner: Scanner) -> list[TextCall]:
        inner = Scanner(self._tools, self._model)
        inner.feed("".join(scanner.last_reasoning or self.reasoning))
        inner.finish()
        calls: list[TextCall] = []
        for each in inner.held:
            if isinstance(each, TextCall):
                calls.append(each)
            elif not each.isspace():
                calls.clear()
        return calls

    def held_text(self, without: set[int]) -> str:
        """The text that was held back, without the markup of the given calls."""
        if not self.scanner or not self.scanner.held:
            return ""
        text = "".join(
            each if isinstance(each, str) else "" if id(each) in without else each.written
            for each in self.scanner.held
        )
        return "" if without and text.isspace() else text


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in ("text", "thinking")


def _judge(call: TextCall, findings: Findings, mender: CallMender, echoes: Echoes) -> None:
    name = label(call.name)
    if echoes.found(call.name, call.opener, call.body) and not (
        call.tool and not call.problem and echoes.made_before(call.tool.name, call.arguments)
    ):
        findings.echoed.append(call.opener + call.body)
        findings.refused = True
        findings.repairs.append(Repair("echo", "it repeats a user or tool message", name, False))
        return
    candidate = Candidate(Call(call.name, call.arguments), [], cut=call.problem == CUT)
    candidate.tool = call.tool and call.tool.name
    findings.candidates.append(candidate)
    if call.tool and not call.problem:
        candidate.calls = [candidate.written]
        candidate.repairs.append(
            Repair("text", f"recovered a call written as {call.dialect}", name)
        )
        mender.mend_object(candidate, call.arguments, loads(call.arguments), call.body)
        if candidate.calls and candidate.calls[0].name == call.tool.name:
            findings.taken.add(id(call))
            return
        candidate.calls, candidate.repairs, candidate.recovered = [], [], 0
    problem = call.problem or candidate.problem or "it does not name exactly one offered tool"
    candidate.repairs.append(Repair("text", problem, name, applied=False))
    if call.insists:
        candidate.problem, candidate.written.arguments = problem, call.written
        findings.failed.add(id(call))
