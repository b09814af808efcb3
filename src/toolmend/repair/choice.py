"""One choice of a reply: what streams out at once, and what is kept for the verdict.

- Where the prompt opens the reasoning, text up to the first closer streams as reasoning. If no
  closer comes, all of that text is the answer too.
- Cost: that of the scanner for text, and constant for each piece of a structured call.
"""

from typing import cast

from toolmend.repair.calls.assembly import Assembly, Draft
from toolmend.repair.calls.candidates import parse_object
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.text.repeats import MAX_EQUAL, Written, equal, is_loop
from toolmend.repair.text.scanner import Scanner, State
from toolmend.wire import REASONING_FIELDS, Json, Message, ReasoningField, text_of


class Choice:
    def __init__(
        self, tools: Toolbox, model: str, *, scan: bool, opens_in_reasoning: bool = False
    ) -> None:
        self.text: list[str] = []
        self.sent: list[str] = []  # the part of the text that has gone out
        self.reasoning: list[str] = []
        self.details: list[Json] = []  # `reasoning_details`, which may sign the calls
        self.finish_reason: str | None = None
        self.fields: Json = {}  # what stood beside the finish reason
        self.reasoning_field: ReasoningField = REASONING_FIELDS[0]
        self.never_closed = False  # once settled: it was taken to open in reasoning, and did not
        self.assembly: Assembly | None = None
        self.scanner = (
            Scanner(tools, model, opens_in_reasoning=opens_in_reasoning) if scan else None
        )
        self._tools, self._model, self._presumes = tools, model, opens_in_reasoning
        self._compared = 0  # how many structured calls there were at the last look for a loop
        self._loop: Written | None = None

    @property
    def drafts(self) -> list[Draft]:
        return self.assembly.drafts if self.assembly else []

    @property
    def lone_closer(self) -> bool:
        """Whether the reply closed a reasoning block that it did not open."""
        return bool(self.scanner and "closer" in self.scanner.removed)

    @property
    def writing_call(self) -> bool:
        """Whether a call has begun, so that no more prose will stream."""
        scanner = self.scanner
        return bool(self.assembly or (scanner and (scanner.held or scanner.undecided)))

    @property
    def repeating(self) -> bool:
        """Whether the reply has finished one call more often in a row than can be meant."""
        if not self.assembly:
            return bool(self.scanner and self.scanner.loop)
        drafts = self.assembly.drafts
        if len(drafts) > max(self._compared, MAX_EQUAL + 1):
            self._compared = len(drafts)
            finished = [_written(each) for each in drafts[-MAX_EQUAL - 2 : -1]]
            whole = is_loop(finished) and parse_object(finished[0][1]) is not None
            self._loop = finished[0] if whole else None
        return self._loop is not None

    def drop_unfinished(self) -> None:
        """Forget the call that a repeating stream was writing when it was stopped."""
        if self.repeating and self._loop:
            while not equal(_written(self.drafts[-1]), self._loop):
                self.drafts.pop()
        elif self.scanner and self.scanner.loop:
            self.scanner.stop_loop()

    def continues(self, key: str, piece: str) -> bool:
        """Take more of the one string that the last delta held, unless that needs a decision."""
        if key == "content":
            if self.scanner and not self.scanner.passes(piece):
                return False
            self.text.append(piece)
            self.sent.append(piece)
        elif key == "arguments" and self.assembly:
            self.assembly.latest.fragments.append(piece)
        else:
            self.reasoning.append(piece)
        return True

    def take(self, delta: Message, *, whole: bool = False) -> Message:
        """What can go out of this delta now: the very same dict, if all of it can."""
        content, out = delta.get("content"), delta
        if pieces := delta.get("tool_calls"):
            self.assembly = self.assembly or Assembly()
            self.assembly.add(cast(list[Json], pieces), whole=whole)
            out = delta.copy()
            del out["tool_calls"]
            if not out:
                return out
        for name in REASONING_FIELDS:
            if (thinking := delta.get(name)) and isinstance(thinking, str):
                self.reasoning_field = name
                if self._presumes and self.scanner:
                    self.scanner.presume_nothing()
                self.reasoning.append(thinking)
                break
        if isinstance(details := delta.get("reasoning_details"), list):
            self.details += details
        if isinstance(content, list) and all(map(_is_text_part, content)):
            thoughts = "".join(text_of(part.get("thinking")) for part in content)
            content = "".join(part.get("text") or "" for part in content)
            out = self._with_text(out, content, thoughts)
        if content and isinstance(content, str):
            self.text.append(content)
            text, thought = self.scanner.feed(content) if self.scanner else (content, "")
            self.sent.append(text)
            if text != content or thought:
                out = self._with_text(out, text, thought)
        return out

    def _with_text(self, delta: Message, text: str, thought: str) -> Message:
        out: Message = {**delta, "content": text}
        if not text:
            del out["content"]
        if thought:
            out[self.reasoning_field] = (out.get(self.reasoning_field) or "") + thought
        return out

    def finish(self) -> tuple[str, str]:
        """The prose and the reasoning that were still undecided."""
        if not self.scanner:
            return "", ""
        prose, reasoning = self.scanner.finish()
        if self.scanner.state is State.PRESUMED:
            self.never_closed = True
            self.scanner = Scanner(self._tools, self._model)
            prose = self.scanner.feed("".join(self.text).lstrip())[0] + self.scanner.finish()[0]
        return prose, reasoning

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


def _written(draft: Draft) -> Written:
    return draft.name, "".join(draft.fragments)
