"""From one call as it was written to the calls that it stands for: rules 3 to 6, in order.

- Objects that are all equal are one call sent again, and a leading `{}` is a placeholder.
- Other objects in a row are split only if the profile allows it, all fit, and all share a key.
- Cost: one decode and one validation for a valid call.
"""

import re

import msgspec

from toolmend.jsontext import spans
from toolmend.jsontext.literals import Malformed, Unfinished
from toolmend.repair.calls.arguments import conform
from toolmend.repair.calls.assembly import Draft
from toolmend.repair.calls.syntax import as_object
from toolmend.repair.calls.toolbox import Tool, Toolbox
from toolmend.wire import Json, Repair, loads

MAX_RECOVERED_CALLS = 64
MAX_SPLIT_BYTES = 1024 * 1024
_PLAIN_NAME = re.compile(r"[\w.-]{1,64}(?::\d+)?")
_PATCH_START, _PATCH_END = "*** Begin Patch", "*** End Patch"


class Call(msgspec.Struct):
    name: str
    arguments: str
    id: str = ""
    fields: Json = {}


class Candidate(msgspec.Struct):
    """What one written call may become, if the reply as a whole allows it."""

    written: Call
    calls: list[Call]
    repairs: list[Repair] = []
    valid: bool = False  # it came complete and fits its tool, so it needs nothing
    cut: bool = False  # it ends inside its arguments
    problem: str | None = None  # why no client could answer it, in words for the model
    tool: str | None = None  # the allowed tool that it names, if it names one
    recovered: int = 0
    split_bytes: int = 0


def parse_object(text: str) -> Json | None:
    try:
        value = loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def label(name: str) -> str:
    """A name for the log. A damaged one may hold argument values."""
    return name if _PLAIN_NAME.fullmatch(name) else "a call"


class CallMender:
    def __init__(self, tools: Toolbox, *, split: bool) -> None:
        self._tools, self._hints, self._split = tools, tools.offer.hints, split

    def structured(self, draft: Draft) -> Candidate:
        name = self._tools.offer.own_name(draft.name)
        written = Call(name, "".join(draft.fragments), draft.id, draft.fields)
        candidate = Candidate(written, [written])
        if draft.fields.get("type") == "custom" and not draft.void:
            return (
                candidate  # free text for the client's own grammar: it is never known to be whole
            )
        if draft.void:
            candidate.calls = []
            _refuse(candidate, "identity", "its name changed without a new id, so it is withheld")
        elif not draft.name:
            candidate.calls, candidate.problem = [], "it names no tool"
            _refuse(candidate, "name", candidate.problem)
        elif (value := parse_object(written.arguments)) is not None:
            self.mend_object(candidate, written.arguments, value)
        else:
            self._mend_broken(candidate, draft.last_snapshot())
        return candidate

    def mend_object(self, candidate: Candidate, text: str, value: Json) -> None:
        """Rules 5 and 6, for arguments that are an object by now."""
        written, tools = candidate.written, self._tools
        exact = tools.get(written.name)
        tool = exact or tools.resolve(written.name)
        reading = tool and conform(text, value, tool, whole_numbers=self._hints.whole_numbers)
        if tool and not exact:
            # A synonym must be borne out by the arguments, and a leaked key must not be lost.
            doubtful = not reading and not tools.resolve(written.name, allow_synonym=False)
            tool = None if doubtful or ('="' in written.name and not value) else tool
        if exact and reading and not candidate.repairs:
            candidate.valid = not reading.changes or exact.schema.fits(value)
        name = written.name
        if tool:
            name = candidate.tool = tool.name
            if not exact:
                _note(candidate, "name", f"read the name as {name}")
            if reading and reading.changes:
                text = reading.text
                _note(candidate, "arguments", "; ".join(list(dict.fromkeys(reading.changes))[:8]))
        candidate.recovered = int(bool(candidate.repairs) and not candidate.valid)
        if not tool and tools.offer.declared:
            _refuse(candidate, "name", "it does not name exactly one offered tool")
        elif tool and not reading:
            _refuse(candidate, "arguments", "no reading of its arguments fits the schema")
        if name is not written.name or text is not written.arguments:
            candidate.calls = [Call(name, text, written.id, written.fields)]

    def _mend_broken(self, candidate: Candidate, snapshot: str | None) -> None:
        text = candidate.written.arguments
        tool = self._tools.resolve(candidate.written.name)
        candidate.tool = tool and tool.name
        objects, rest = spans.leading_objects(text)
        if len(objects) > 1 and not objects[0][1:-1].strip():
            del objects[0]
        try:
            if not tool:
                candidate.cut = bool(text.strip()) and _is_unfinished(rest)
                _refuse(candidate, "name", "it does not name exactly one offered tool")
                if self._tools.offer.declared:
                    candidate.problem = "it names no offered tool, and its arguments are not JSON"
                return None
            if objects and not rest:
                if not all(spans.same_value(objects[0], each) for each in objects):
                    return self._mend_objects(candidate, objects, tool)
                text, kind, detail = objects[0], "assembly", "kept one copy of its arguments"
            elif snapshot and parse_object(snapshot) is not None:
                text, kind, detail = snapshot, "assembly", "kept the last snapshot of its arguments"
            elif objects and rest[0] == "{" and _is_unfinished(rest):
                raise Unfinished
            else:
                text, kind, detail = (
                    self._as_object(text, tool),
                    "syntax",
                    "made its arguments JSON",
                )
            value = loads(text)
        except ValueError as error:
            candidate.cut = isinstance(error, Unfinished)
            candidate.problem = "its arguments are not one JSON object" + _where(error)
            return _refuse(candidate, "syntax", candidate.problem)
        _note(candidate, kind, detail)
        return self.mend_object(candidate, text, value)

    def _as_object(self, text: str, tool: Tool) -> str:
        key = self._hints.freeform.get(tool.name)
        if key is None or not text.strip():
            return as_object(text)
        try:
            return as_object(text)
        except ValueError:
            literal = parse_object(f'{{"text": {text}}}')
            raw = literal["text"] if literal and isinstance(literal["text"], str) else text
            if raw.lstrip().startswith(("{", '"')):
                raise
        if _PATCH_START in raw and _PATCH_END not in raw:
            raise Unfinished
        return spans.quote({key: raw})

    def _mend_objects(self, candidate: Candidate, objects: list[str], tool: Tool) -> None:
        """Rule 3."""
        written = candidate.written
        glued = f"its arguments are {len(objects)} JSON objects in a row"
        if not self._split:
            candidate.problem = glued
            return _refuse(candidate, "split", f"{glued}, and this model's split_calls is off")
        size = len(written.arguments.encode(errors="replace"))
        if len(objects) > MAX_RECOVERED_CALLS or size > MAX_SPLIT_BYTES:
            candidate.recovered, candidate.split_bytes = len(objects), size  # the budget refuses it
            return None
        values = [loads(each) for each in objects]
        readings = [
            conform(each, value, tool, whole_numbers=self._hints.whole_numbers)
            for each, value in zip(objects, values, strict=True)
        ]
        fitting = [reading for reading in readings if reading]
        if len(fitting) < len(objects) or not set.intersection(*map(set, values)):
            candidate.problem = glued
            return _refuse(candidate, "split", f"{glued} that are not each a whole call")
        candidate.calls = [Call(tool.name, reading.text) for reading in fitting]
        candidate.calls[0].id, candidate.calls[0].fields = written.id, written.fields
        candidate.recovered, candidate.split_bytes = len(objects), size
        _note(candidate, "split", f"split it into {len(objects)} calls")
        if not self._tools.get(written.name):
            _note(candidate, "name", f"read the name as {tool.name}")
        if changes := dict.fromkeys(change for each in fitting for change in each.changes):
            _note(candidate, "arguments", "; ".join(list(changes)[:8]))
        return None


def _is_unfinished(text: str) -> bool:
    try:
        as_object(text)
    except ValueError as error:
        return isinstance(error, Unfinished)
    return False


def _where(error: ValueError) -> str:
    if isinstance(error, Malformed):
        return f" (the fault is at character {error.position})"
    return " (they end too early)" if isinstance(error, Unfinished) else ""


def _note(candidate: Candidate, kind: str, detail: str) -> None:
    candidate.repairs.append(Repair(kind, detail, label(candidate.written.name)))


def _refuse(candidate: Candidate, kind: str, detail: str) -> None:
    candidate.repairs.append(Repair(kind, detail, label(candidate.written.name), applied=False))
