"""The incremental scanner: text in, and out come prose, reasoning, and the calls that it holds.

- Prose streams at once. A possible call is held back, and released unchanged if it is none.
- From the first call on, everything is held: if the reply is cut, it goes out as it was written.
- A reasoning block before any visible text moves to the reasoning. A closer with no opener is
  removed and cancels the calls before it. Message tokens are removed unless they are mentioned.
- Nothing after an invented result or user turn is a call.
- Cost: one regex search for a piece of prose. Held text is read again only once it has grown by a
  fixed share, so the total is linear however the text is cut. After MAX_MARKERS, the rest is prose.
"""

import re
from collections.abc import Callable
from enum import Enum, auto

from toolmend.jsontext.spans import skip_space
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.dialects.cursor import Cursor, Place, TextCall
from toolmend.repair.dialects.marks import Mark, Reasoning
from toolmend.repair.dialects.registry import registry
from toolmend.repair.dialects.templates import NeedMore, TooMuchMarkup
from toolmend.repair.text import mentions
from toolmend.repair.text.quoting import Quoting
from toolmend.repair.text.repeats import MAX_EQUAL, is_loop
from toolmend.repair.text.runs import FIRST_READ, Refusal, read_run, share_out

MAX_MARKERS = 1024
_FALSE_START = 256  # so many characters that were read in vain count as one marker
_MAX_LOOKS = 20_000  # at places that only start like a marker
_TAG = re.compile(r"<[^\s=]")
_CONTEXT = 2  # characters kept from before the undecided text
_NAME = re.compile(r"[\w.-]{1,128}")
_NOTHING = re.compile("(?!)")
_MAX_REFUSALS = 64


class State(Enum):
    """What the scanner is reading."""

    START = auto()  # nothing has come yet
    OPENING = auto()  # the start of the answer or of a message
    PROSE = auto()
    FENCE = auto()  # a code fence, in which only its end and the markers of reasoning matter
    REASONING = auto()
    PRESUMED = auto()  # reasoning that the prompt is thought to have opened
    VERBATIM = auto()  # everything is prose from here on, after a fault or past a limit


class Said(Enum):
    """What the visible text so far amounts to."""

    NOTHING = auto()
    REASONING = auto()  # a closer with no opener showed that it was reasoning
    ANSWER = auto()


class Section(Enum):
    """The part of the reply. The value says why call markup in it is text."""

    ANSWER = ""
    TEXT_MESSAGE = "it is in a text message"
    INVENTED = "it follows an invented result or user turn"


class Opener(Enum):
    """A reasoning opener that stayed in the text, and so pairs with the next closer."""

    NONE = auto()
    QUOTED = auto()
    LATE = auto()


class Scanner:
    def __init__(self, tools: Toolbox, model: str, *, opens_in_reasoning: bool = False) -> None:
        self.state, self.said = State.START, Said.NOTHING
        self.lead = ""  # the answer's prose before the first held call
        self.held: list[str | TextCall] = []
        self.invented_at: int | None = None  # where in `held` the model began to play the tool
        self.refusals: list[Refusal] = []
        self.removed: set[str] = set()  # the kinds of markup that were taken out
        self.last_reasoning: list[str] = []  # the last block, if calls may end it
        self.failure: Exception | None = None
        self.undecided: list[TextCall] = []  # the calls so far of a run that has not ended
        self.loop: list[TextCall] = []  # the latest calls, if they are one call over and over
        self._tools, self._model, self._registry = tools, model, registry()
        self._section, self._opener = Section.ANSWER, Opener.NONE
        self._block = self._registry.presumed if opens_in_reasoning else None
        self._search = self._registry.trigger.search
        # The search that clears a piece as prose. It is None while anything is held or undecided.
        self._clears: Callable[[str], re.Match[str] | None] | None = None
        self._quoting = Quoting()
        self._tail = "\n\n"
        self._pending: list[str] = []
        self._size = self._retry_at = self._markers = self._looks = 0
        self._at = self._text_until = self._before_block = 0
        self._text: list[str] = []
        self._reasoning: list[str] = []

    def passes(self, piece: str) -> bool:
        """Take the piece only if it is plain prose, which can go out as it is."""
        if not (clears := self._clears):
            return False
        window = self._tail + piece
        hit = clears(window)
        if hit and not (hit.lastindex and self._is_prose(window[hit.end() :])):
            return False
        self._tail = window[-_CONTEXT:]
        self._quoting.unread.append(piece)
        return True

    def feed(self, piece: str) -> tuple[str, str]:
        """The prose and the reasoning that can go out now."""
        if self.passes(piece):
            return piece, ""
        if not self._size and self.state is State.START and self._opens_as_prose(piece):
            self.state, self.said, self._clears = State.PROSE, Said.ANSWER, self._search
            return self.feed(piece)
        self._pending.append(piece)
        self._size += len(piece)
        return self._scan(final=False) if self._size >= self._retry_at else ("", "")

    def finish(self) -> tuple[str, str]:
        return self._scan(final=True) if self._pending else ("", "")

    def prose(self) -> str:
        """The visible text of the answer, without its calls."""
        return self._quoting.everything()

    @property
    def met_markup(self) -> bool:
        """Whether the prose may hold a trace of a call. Most answers have none of these signs."""
        return self._markers > 0 or bool(_TAG.search(self.prose()))

    def presume_nothing(self) -> None:
        """The server takes the reasoning out itself, so the text does not open in it."""
        if self.state in (State.START, State.OPENING):
            self._block = None

    def stop_loop(self) -> None:
        """End the reply at the last finished call. What was read of the next goes with it."""
        text = self._tail + "".join(self._pending)
        if self.undecided and self._pending:
            finished = [call for call in self.undecided if call.arguments_read]
            self._hold(share_out(finished, text, _CONTEXT))
        self._pending, self._size = [], 0

    def _opens_as_prose(self, piece: str) -> bool:
        may_open = self._block or self._registry.answer_trigger.match(piece)
        return not (may_open or self._search(self._tail + piece))

    def _is_prose(self, word: str) -> bool:
        """For the first word of a sentence, when the text ends in it."""
        return self._registry.is_plain_word(word) and not self._tools.has_prefix(word)

    def _scan(self, final: bool) -> tuple[str, str]:
        text = self._tail + "".join(self._pending)
        self._cursor = Cursor(text, final, self._registry, self._tools, self._model)
        self._at, self.undecided = _CONTEXT, []
        try:
            while self._at < len(text):
                _STEPS[self.state](self)
        except NeedMore:
            self.undecided = self._cursor.undecided(self._at)
        except Exception as error:  # a fault in a grammar must not cost the client its reply
            self.failure = None if isinstance(error, TooMuchMarkup) else error
            self.state, self._search = State.VERBATIM, _NOTHING.match
            self._verbatim()
        if len(self.held) + len(self.undecided) > MAX_EQUAL and self._section is Section.ANSWER:
            self._watch_for_loop()
        self._tail, rest = text[self._at - _CONTEXT : self._at], text[self._at :]
        self._pending, self._size = [rest] if rest else [], len(rest)
        committed = self.undecided and not (self.undecided[0].weak or self._quoting.mid_sentence)
        self._retry_at = _next_attempt(len(rest), committed=bool(committed))
        flows = self.state in (State.PROSE, State.FENCE, State.VERBATIM)
        self._clears = self._search if flows and not (rest or self.held) else None
        prose, reasoning = "".join(self._text), "".join(self._reasoning)
        self._text, self._reasoning = [], []
        return prose, reasoning

    def _watch_for_loop(self) -> None:
        latest = [*self.held[-8 * MAX_EQUAL :], *self.undecided]
        calls = [each for each in latest if isinstance(each, TextCall) and each.arguments_read]
        self.loop = calls if is_loop([each.identity for each in calls]) else []

    def _verbatim(self) -> None:
        self._say(len(self._cursor.text))

    def _say(self, end: int) -> None:
        """The text up to `end` is prose."""
        prose, self._at = self._cursor.text[self._at : end], end
        if prose:
            self._quoting.unread.append(prose)
            (self.held or self._text).append(prose)
            if not prose.isspace():
                self.said = Said.ANSWER

    def _skip(self, end: int, kind: str, state: State = State.OPENING) -> None:
        """The text up to `end` is markup, and what follows it starts afresh."""
        self._at, self.state, self._search = end, state, self._registry.trigger.search
        self.removed.add(kind)
        self._quoting.restart()

    def _hold(self, calls: list[TextCall]) -> None:
        if not self.held:
            self.lead = self._quoting.everything()
        self.held += calls
        self.state = State.PROSE
        self._quoting.restart()

    def _at_opening(self) -> None:
        cursor = self._cursor
        cursor.at, self.state = self._at, State.OPENING
        start = skip_space(cursor.text, self._at)
        drops_blanks = self.removed and self.said is Said.NOTHING
        if not cursor.peek():
            self._at = start if drops_blanks else self._at
            return self._say(start)
        if self._block:
            marks = self._registry.marks.at(cursor.text, start, cursor.final)
            if not any(isinstance(mark, Reasoning) for (mark, _), _ in marks):
                self.state = State.PRESUMED
                return None
            self._block = None
        blanks = cursor.text[self._at : start]
        self._quoting.restart(blanks if "\n" in blanks or not self.removed else "")
        if not self._examine(start, Place.LINE if self.said is Said.ANSWER else Place.ANSWER):
            self._quoting.restart()
            if drops_blanks:
                self._at = start - len(blanks.rpartition("\n")[2]) if "\n" in blanks else start
            self.state = State.PROSE if self.state is State.OPENING else self.state
            self._say(max(self._text_until, start + 1))
        return None

    def _in_fence(self) -> None:
        hit = self._search(self._cursor.text, self._at)
        self._say(hit.start() if hit else len(self._cursor.text))
        if hit:
            self.state, self._search = State.PROSE, self._registry.trigger.search

    def _in_prose(self) -> None:
        text = self._cursor.text
        for hit in self._registry.trigger.finditer(text, self._at - _CONTEXT):
            start = hit.end() if hit.lastindex else hit.start()
            self._looks += 1
            if self._looks > _MAX_LOOKS:
                raise TooMuchMarkup
            by_name = hit.lastindex and hit.lastindex % 2 == 0
            if start >= self._at and (not by_name or self._may_be_tool(start)):
                self._say(start)
                if not self._examine(start, _place(text, start)):
                    self._say(max(self._text_until, start + 1))
                return
        self._say(len(text))

    def _examine(self, start: int, place: Place) -> bool:
        """Take the calls or the marker that start here. If none do, set `_text_until`."""
        cursor, quoting = self._cursor, self._quoting
        self._text_until = start
        by_name = place and self._may_be_tool(start)
        if not by_name and not self._registry.may_open(cursor.text, start, place):
            return False
        if self._markers >= MAX_MARKERS:
            raise TooMuchMarkup
        quoting.catch_up()
        if quoting.fence and cursor.text[start] not in "<[◂◁":
            self._markers = self._markers or 1
            self.state = State.FENCE
            self._search = self._registry.fence_trigger(quoting.fence[0]).search
            return False
        taken = self._take(start, place)
        # A marker's first character may end a piece by chance, and that must not count.
        self._markers += taken or bool(by_name or self._registry.trigger.match(cursor.text, start))
        return taken

    def _take(self, start: int, place: Place) -> bool:
        cursor = self._cursor
        if not self._quoting.fence:
            run = read_run(cursor, start, place, self._quoting, self._section.value)
            if run.calls:
                self._hold(share_out(run.calls, cursor.text, self._at))
                self._at = run.end
                return True
            self._text_until = run.end
            self._markers += (run.end - start) // _FALSE_START
            if run.refusal:
                self._refuse(run.refusal)
                return False
        marks = self._registry.marks.at(cursor.text, start, cursor.final)
        return any(self._mark(mark, match) for (mark, needs), match in marks if needs <= place)

    def _may_be_tool(self, start: int) -> bool:
        cursor = self._cursor
        word = _NAME.match(cursor.text, start)
        if not word:
            return False
        if word.end() == len(cursor.text) and not cursor.final:
            return self._tools.has_prefix(word[0])
        return self._tools.has(word[0])

    def _mark(self, mark: Mark | Reasoning, match: re.Match[str]) -> bool:
        cursor, quoting = self._cursor, self._quoting
        if mark is Mark.REASONING_END:
            return self._lone_closer(match)
        called, quoted = bool(self.held or self.refusals), quoting.quotes_marker
        answers_call = called and mark in (Mark.RESULT, Mark.TURN)
        if quoted or (not answers_call and mentions.is_mention(cursor, mark, match, quoting)):
            if isinstance(mark, Reasoning) and mark.prefilled and self._opener is not Opener.LATE:
                self._opener = Opener.QUOTED if quoted else Opener.LATE
            return False
        if isinstance(mark, Reasoning):
            return self._open_block(mark, match)
        if mark in (Mark.TURN, Mark.RESULT_TOKEN) or answers_call:
            if self._section is not Section.INVENTED:
                self._section, self.invented_at = Section.INVENTED, len(self.held)
        elif mark is not Mark.RESULT and self._section is not Section.INVENTED:
            self._section = Section.TEXT_MESSAGE if mark is Mark.TEXT_MESSAGE else Section.ANSWER
        if mark in (Mark.RESULT, Mark.TURN):
            return False
        self._skip(match.end(), "tokens")
        return True

    def _open_block(self, block: Reasoning, opener: re.Match[str]) -> bool:
        cursor = self._cursor
        if self.said is not Said.NOTHING and not block.message:
            self._opener = Opener.LATE if block.prefilled else self._opener
            return False
        if block.words and not any(block.closers.scan(cursor.text, opener.end(), cursor.final)):
            return False
        self._block, self.last_reasoning = block, []
        self._section = self._section if self._section is Section.INVENTED else Section.ANSWER
        self._skip(opener.end(), "reasoning", State.REASONING)
        self._before_block = self._quoting.mark()
        return True

    def _lone_closer(self, closer: re.Match[str]) -> bool:
        opener, quoting = self._opener, self._quoting
        paired, late = opener is not Opener.NONE, opener is Opener.LATE
        mention = mentions.closer_is_mention(self._cursor, closer, quoting, paired=paired)
        self._opener = Opener.NONE
        if not (mention or late or self.held or self.refusals):
            self._section, self.invented_at = Section.ANSWER, None  # reasoning may speak of results
        in_code = "`" in quoting.inline or (quoting.fence and opener is Opener.QUOTED)
        if not (mention and in_code) or late:
            self._cancel()
        if late or not mention:
            self.refusals = [each._replace(calls=[], doubt=False) for each in self.refusals]
        if mention or late:
            return False
        self.said = Said.NOTHING if self.said is Said.NOTHING else Said.REASONING
        self._skip(closer.end(), "tokens" if "reasoning" in self.removed else "closer")
        quoting.forget(0)
        return True

    def _cancel(self) -> None:
        """The calls so far were drafts, so they go out as the text that they are."""
        if self.held:
            self._text += [each if isinstance(each, str) else each.written for each in self.held]
            drafts = [each for each in self.held if isinstance(each, TextCall)]
            self.held, self.loop, self.said = [], [], Said.ANSWER
            self._refuse(Refusal("it is a draft inside reasoning", drafts))

    def _refuse(self, refusal: Refusal) -> None:
        if len(self.refusals) < _MAX_REFUSALS:
            self.refusals.append(refusal._replace(calls=[]) if self.held else refusal)

    def _in_reasoning(self) -> None:
        cursor, block, presumed = self._cursor, self._block, self.state is State.PRESUMED
        assert block
        spent = self._markers >= MAX_MARKERS
        hit = None if spent and presumed else block.closers.trigger.search(cursor.text, self._at)
        self._think(block, hit.start() if hit else len(cursor.text))
        if not hit:
            return
        closer = block.closers.first(cursor.text, self._at, cursor.final)
        if closer and (
            spent or mentions.ends_block(cursor, closer, block, self._quoting, presumed=presumed)
        ):
            self._block = None
            self._skip(closer.end(), "closer" if presumed else "reasoning")
            self._quoting.forget(self._before_block)
        else:
            self._markers += bool(closer)
            self._think(block, self._at + 1)

    def _think(self, block: Reasoning, end: int) -> None:
        thought, self._at = self._cursor.text[self._at : end], end
        self._reasoning.append(thought)
        self._quoting.unread.append(thought)
        if not block.message:
            self.last_reasoning.append(thought)


_STEPS: dict[State, Callable[[Scanner], None]] = {
    State.START: Scanner._at_opening,
    State.OPENING: Scanner._at_opening,
    State.PROSE: Scanner._in_prose,
    State.FENCE: Scanner._in_fence,
    State.REASONING: Scanner._in_reasoning,
    State.PRESUMED: Scanner._in_reasoning,
    State.VERBATIM: Scanner._verbatim,
}


def _place(text: str, start: int) -> Place:
    before = text[start - _CONTEXT : start]
    if before[-1] == "\n":
        return Place.LINE
    return Place.SENTENCE if before.removesuffix(" ")[-1] in ".!?" else Place.ANYWHERE


def _next_attempt(held: int, *, committed: bool) -> int:
    """How long the undecided text must grow before it is worth reading again."""
    if committed or held >= FIRST_READ:  # a call is held to the end anyway
        return max(held * 2, FIRST_READ)
    return 0 if held < 64 else held + held // 4
