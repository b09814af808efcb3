"""From one call as it was written to the calls that it stands for.

- Objects that are all equal are one call sent again, and a leading `{}` is a placeholder.
- Other objects in a row are split only if the profile allows it and each is a call of its own.
- Every route reads its arguments through `_read`, which applies `conditions`.
- A call that no client could run has a `problem`, which names keys and never quotes a value.
- Cost: one decode and one validation for a valid call.
"""

import re

import msgspec

from toolmend.jsontext import spans
from toolmend.jsontext.literals import Ambiguous, Malformed, Unfinished
from toolmend.repair.calls import conditions
from toolmend.repair.calls.arguments import Reading, closest_reading, needs_nothing
from toolmend.repair.calls.assembly import Draft
from toolmend.repair.calls.misfits import misfit
from toolmend.repair.calls.syntax import as_object
from toolmend.repair.calls.toolbox import Tool, Toolbox
from toolmend.wire import Json, Repair, loads

MAX_RECOVERED_CALLS = 64
MAX_SPLIT_BYTES = 1024 * 1024
_MAX_OBJECTS = 1024  # in a row, copies included
_MAX_NOTED = 8
_PLAIN_NAME = re.compile(r"[\w.-]{1,64}(?::\d{1,9})?")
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
    problem: str | None = None  # why no client could run it, in words for the model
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


class _Refusal(msgspec.Struct):
    problem: str
    is_doubt: bool  # the arguments fit, but may not be what the model meant


class CallMender:
    def __init__(self, tools: Toolbox, *, split: bool) -> None:
        self._tools, self._hints, self._split = tools, tools.offer.hints, split

    def structured(self, draft: Draft) -> Candidate:
        name = self._tools.offer.own_name(draft.name)
        written = Call(name, "".join(draft.fragments), draft.id, draft.fields)
        candidate = Candidate(written, [written])
        if draft.void:
            candidate.calls = []
            _refuse(candidate, "identity", "its name changed without a new id, so it is withheld")
        elif draft.fields.get("type") == "custom":
            pass  # It is free text in the client's own grammar, so nothing says that it is whole.
        elif not draft.name:
            candidate.calls = []
            _refuse(candidate, "name", "it names no tool")
        elif (value := parse_object(written.arguments)) is not None:
            self.mend_object(candidate, written.arguments, value)
        else:
            self._mend_broken(candidate, draft.last_snapshot())
        return candidate

    def mend_object(self, candidate: Candidate, text: str, value: Json, source: str = "") -> None:
        """Mend the name and the arguments, which are an object by now.

        `source` is the markup that the model wrote, if the call was read from any.
        """
        written = candidate.written
        exact = self._tools.get(written.name)
        if exact and not candidate.repairs and exact.schema.fits(value):
            candidate.tool, candidate.valid = exact.name, True
            if needs_nothing(value, exact.schema):
                return
        tool = exact or self._tools.resolve(written.name)
        # A name such as `read" path="a` holds a key, which must not be lost.
        if not tool or (not exact and '="' in written.name and not value):
            candidate.recovered = int(bool(candidate.repairs))
            return self._refuse_name(candidate)
        reading = self._read(candidate, tool, text, value, source or written.arguments)
        refusal = reading if isinstance(reading, _Refusal) else None
        candidate.tool = tool.name
        if refusal and (refusal.is_doubt or self._is_synonym(written.name)):
            if exact and text is written.arguments and exact.schema.fits(value):
                candidate.calls = []  # As it was read from the text, a client would run it.
            return _refuse(candidate, "arguments", refusal.problem)
        if not exact:
            _note(candidate, "name", f"read the name as {tool.name}")
        if isinstance(reading, Reading) and reading.changes:
            text = reading.text
            _note(candidate, "arguments", "; ".join(reading.changes[:_MAX_NOTED]))
        candidate.recovered = int(bool(candidate.repairs) and not candidate.valid)
        if refusal:
            _refuse(candidate, "arguments", refusal.problem)
        if tool.name != written.name or text is not written.arguments:
            candidate.calls = [Call(tool.name, text, written.id, written.fields)]
        return None

    def _read(
        self, call: Candidate, tool: Tool, text: str, value: Json, source: str, split: bool = False
    ) -> Reading | _Refusal:
        """One object as the tool's arguments, if that is sure."""
        schema, reading = tool.schema, Reading(text)
        fits = call.valid or schema.fits(value)
        if not (fits and needs_nothing(value, schema)):
            whole = self._hints.whole_numbers
            closest = closest_reading(text, value, tool, source, fits=fits, whole_numbers=whole)
            mended = loads(closest.text) if closest.changes else value
            if closest.changes and schema.fits(mended):
                reading, value = closest, mended
            elif not fits:
                return _Refusal(misfit(mended, schema), is_doubt=False)
        if call.valid:
            return reading  # It would run as it is, so it owes nothing to a repair.
        route = conditions.Route(
            synonym=self._is_synonym(call.written.name),
            alias=reading.aliased and not fits,
            split=split,
        )
        doubt = conditions.doubt(value, schema, route)
        return _Refusal(doubt, is_doubt=True) if doubt else reading

    def _is_synonym(self, name: str) -> bool:
        match = self._tools.match(name)
        return match is not None and match.is_synonym

    def _refuse_name(self, candidate: Candidate) -> None:
        """A request that declares no tools may rely on the server's own, so any name passes."""
        match = self._tools.match(candidate.written.name)
        if match and not self._tools.get(match.name):
            _refuse(candidate, "name", "the request does not allow that tool now")
        elif self._tools.offer.declared:
            _refuse(candidate, "name", "it does not name exactly one offered tool")

    def _mend_broken(self, candidate: Candidate, snapshot: str | None) -> None:
        text = candidate.written.arguments
        tool = self._tools.resolve(candidate.written.name)
        objects, rest = spans.leading_objects(text, _MAX_OBJECTS)
        if len(objects) > 1 and not objects[0][1:-1].strip():
            del objects[0]
        if not tool:
            candidate.cut = bool(text.strip()) and _is_unfinished(rest)
            return self._refuse_name(candidate)
        candidate.tool = tool.name
        try:
            if objects and not rest:
                if not all(spans.same_value(objects[0], each) for each in objects):
                    return self._mend_objects(candidate, objects, tool)
                text, kind, detail = objects[0], "assembly", "kept one copy of its arguments"
            elif snapshot and parse_object(snapshot) is not None:
                text, kind, detail = snapshot, "assembly", "kept the last snapshot of its arguments"
            elif objects and rest[0] == "{" and _is_unfinished(rest):
                raise Unfinished
            else:
                text = self._as_object(text, tool)
                kind, detail = "syntax", "made its arguments JSON"
            value = loads(text)
        except ValueError as error:
            candidate.cut = isinstance(error, Unfinished)
            return _refuse(candidate, "syntax", _syntax_problem(error))
        _note(candidate, kind, detail)
        self.mend_object(candidate, text, value)
        if candidate.problem and candidate.calls[0] is candidate.written:
            del candidate.repairs[:-1]  # It goes on as it was written, so nothing was repaired.
        return None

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
        """Split objects in a row into one call each."""
        written = candidate.written
        glued = f"its arguments are {len(objects)} JSON objects in a row"
        if not self._split:
            _refuse(candidate, "split", f"{glued}, and this model's split_calls is off")
            candidate.problem = glued
            return None
        size = len(written.arguments.encode(errors="replace"))
        if len(objects) > MAX_RECOVERED_CALLS or size > MAX_SPLIT_BYTES:
            candidate.recovered, candidate.split_bytes = len(objects), size
            candidate.problem = glued  # The reply's budget refuses it, and says so.
            return None
        readings = []
        for each in objects:
            reading = self._read(candidate, tool, each, loads(each), each, split=True)
            if isinstance(reading, _Refusal):
                return _refuse(candidate, "split", f"{glued}, and in one {reading.problem}")
            readings.append(reading)
        if doubt := conditions.doubt_of_split([loads(each.text) for each in readings]):
            return _refuse(candidate, "split", f"{glued}, and {doubt}")
        candidate.calls = [Call(tool.name, reading.text) for reading in readings]
        candidate.calls[0].id, candidate.calls[0].fields = written.id, written.fields
        candidate.recovered, candidate.split_bytes = len(objects), size
        _note(candidate, "split", f"split it into {len(objects)} calls")
        if not self._tools.get(written.name):
            _note(candidate, "name", f"read the name as {tool.name}")
        if changes := dict.fromkeys(change for each in readings for change in each.changes):
            _note(candidate, "arguments", "; ".join(list(changes)[:_MAX_NOTED]))
        return None


def _is_unfinished(text: str) -> bool:
    try:
        as_object(text)
    except ValueError as error:
        return isinstance(error, Unfinished)
    return False


def _syntax_problem(error: ValueError) -> str:
    if isinstance(error, Ambiguous):
        return conditions.two_readings(error.key)
    where = f" (the fault is at character {error.position})" if isinstance(error, Malformed) else ""
    where = " (they end too early)" if isinstance(error, Unfinished) else where
    return f"its arguments are not one JSON object{where}"


def _note(candidate: Candidate, kind: str, detail: str) -> None:
    candidate.repairs.append(Repair(kind, detail, label(candidate.written.name)))


def _refuse(candidate: Candidate, kind: str, detail: str) -> None:
    candidate.problem = detail
    candidate.repairs.append(Repair(kind, detail, label(candidate.written.name), applied=False))
