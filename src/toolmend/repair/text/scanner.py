"""The incremental scanner: text in, and out come prose, reasoning, and the calls that it holds.

- Prose streams at once. A possible call is held back, and released unchanged if it is none.
- From the first call on, everything is held: if the reply is cut, it goes out as it was written.
- A reasoning block before any visible text moves to the reasoning. A closer with no opener is
  removed and cancels the calls before it. Unquoted message tokens are removed.
- Nothing after an invented result is a call.
- Cost: one regex search for a piece of prose. Held text is read again only once it has grown by a
  fixed share, so the total is linear however the text is cut.
"""

import re

from toolmend.jsontext.spans import skip_space
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.dialects.cursor import Cursor, Place, TextCall
from toolmend.repair.dialects.marks import Mark, Reasoning
from toolmend.repair.dialects.registry import registry
from toolmend.repair.dialects.templates import NeedMore
from toolmend.repair.text.mentions import closer_is_mention, ends_block, token_is_mention
from toolmend.repair.text.quoting import Quoting
from toolmend.repair.text.runs import read_run

_CONTEXT = 2  # characters kept from before the undecided text
_ALWAYS_RETRY_BELOW = 64
_NAME = re.compile(r"[\w.-]{1,128}")
_MAX_REFUSALS = 8


class Scanner:
    def __init__(self, tools: Toolbox, model: str) -> None:
        self.held: list[str | TextCall] = []
        self.refusals: list[str] = []
        self.removed: set[str] = set()  # the kinds of markup that were taken out
        self.last_reasoning: list[str] = []  # the last block, if calls may end it
        self.spoken = False  # some visible text has come
        self.failure: Exception | None = None
        self._tools, self._model, self._registry = tools, model, registry()
        self._search = self._registry.trigger.search
        self._quoting = Quoting()
        self._tail = "\n\n"
        self._pending: list[str] = []
        self._size = self._retry_at = 0
        self._opening = True  # at the start of the answer or of a message
        self._unscanned = True
        self._fenced = False  # `_search` looks only for what matters inside a code fence
        self._flowing = False  # in plain prose, with nothing held or undecided
        self._block: Reasoning | None = None
        self._sealed = False  # in a message that holds no call
        self._invented = self._called = False
        self._after_reasoning = False  # what was said so far turned out to be reasoning
        self._late_opener = self._quoted_opener = False  # a reasoning opener stayed in the text
        self._at = self._text_until = 0  # positions in the text of the current scan
        self._text: list[str] = []
        self._reasoning: list[str] = []

    def feed(self, piece: str) -> tuple[str, str]:
        """The prose and the reasoning that can go out now."""
        if self._flowing or (self._unscanned and not self._registry.answer_trigger.match(piece)):
            window = self._tail + piece
            hit = self._search(window)
            if not hit or (self._flowing and hit.lastindex and self._is_prose(window[hit.end() :])):
                if not self._flowing:
                    self._flowing = self.spoken = True
                    self._opening = self._unscanned = False
                self._tail = window[-_CONTEXT:]
                self._quoting.unread.append(piece)
                return piece, ""
        self._unscanned = False
        self._pending.append(piece)
        self._size += len(piece)
        return self._scan(final=False) if self._size >= self._retry_at else ("", "")

    def _is_prose(self, word: str) -> bool:
        """For the first word of a sentence, when the text ends in it."""
        return self._registry.is_plain_word(word) and not self._tools.has_prefix(word)

    def finish(self) -> tuple[str, str]:
        return self._scan(final=True) if self._pending else ("", "")

    def _scan(self, final: bool) -> tuple[str, str]:
        text = self._tail + "".join(self._pending)
        self._cursor = Cursor(text, final, self._registry, self._tools, self._model)
        self._at = _CONTEXT
        try:
            while self._at < len(text):
                if self.failure:
                    self._say(len(text))
                elif self._block:
                    self._in_reasoning(self._block)
                elif self._opening:
                    self._at_opening()
                else:
                    self._in_prose()
        except NeedMore:
            pass
        except Exception as error:  # a fault in a grammar must not cost the client its reply
            self.failure = error
            self._say(len(text))
        self._tail, rest = text[self._at - _CONTEXT : self._at], text[self._at :]
        self._pending, self._size = [rest] if rest else [], len(rest)
        self._retry_at = _next_attempt(len(rest))
        self._flowing = not (rest or self.held or self._opening or self._block)
        prose, reasoning = "".join(self._text), "".join(self._reasoning)
        self._text, self._reasoning = [], []
        return prose, reasoning

    def _say(self, end: int) -> None:
        """The text up to `end` is prose."""
        prose, self._at = self._cursor.text[self._at : end], end
        if prose:
            self._quoting.unread.append(prose)
            (self.held or self._text).append(prose)
            if not prose.isspace():
                self.spoken, self._after_reasoning = True, False

    def _skip(self, end: int, kind: str) -> None:
        """The text up to `end` is markup, and what follows it starts afresh."""
        self._at = end
        self.removed.add(kind)
        self._quoting.restart()
        self._opening = True

    def _at_opening(self) -> None:
        cursor = self._cursor
        cursor.at = self._at
        start = skip_space(cursor.text, self._at)
        if not cursor.peek():
            self._at = start if self.removed and not self.spoken else self._at
            return self._say(start)
        blanks = cursor.text[self._at : start]
        self._quoting.restart()
        self._quoting.unread.append(blanks if "\n" in blanks or not self.removed else "")
        fresh = not self.spoken or self._after_reasoning
        if not self._examine(start, Place.ANSWER if fresh else Place.LINE):
            self._quoting.restart()
            if self.removed and not self.spoken:
                self._at = start - len(blanks.rpartition("\n")[2]) if "\n" in blanks else start
            self._opening = False
            self._say(max(self._text_until, start + 1))
        return None

    def _in_prose(self) -> None:
        text = self._cursor.text
        if self._fenced:
            hit = self._search(text, self._at)
            self._say(hit.start() if hit else len(text))
            if not hit:
                return None
            self._fenced, self._search = False, self._registry.trigger.search
        hit = self._search(text, self._at - _CONTEXT)
        while hit and (start := hit.end() if hit.lastindex else hit.start()) < self._at:
            hit = self._search(text, hit.start() + 1)
        if not hit:
            return self._say(len(text))
        self._say(start)
        if not self._examine(start, _place(text, start)):
            self._say(max(self._text_until, start + 1))
        return None

    def _examine(self, start: int, place: Place) -> bool:
        """Take the calls or the marker that start here. If none do, set `_text_until`."""
        cursor, quoting = self._cursor, self._quoting
        self._text_until = start
        by_name = place and self._may_be_tool(start)
        if not by_name and not self._registry.may_open(cursor.text, start, place):
            return False
        quoting.catch_up()
        if not (quoting.fence or self._sealed or self._invented):
            run = read_run(cursor, start, place, quoting)
            if run.calls:
                run.calls[0].written = cursor.text[self._at : start] + run.calls[0].written
                self.held += run.calls
                self._called, self._opening = True, False
                self._at = run.end
                quoting.restart()
                return True
            self._text_until = run.end
            if run.refusal:
                self._refuse(run.refusal)
                return False
        elif quoting.fence and cursor.text[start] not in "<[◂◁":
            if quoting.fence[0] in "`~":
                self._search = self._registry.fence_trigger(quoting.fence[0]).search
                self._fenced = True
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
        quoted = quoting.fence or quoting.inline or quoting.quoted_line
        answers_call = self._called and mark in (Mark.RESULT, Mark.OBSERVATION)
        if quoted or (not answers_call and token_is_mention(cursor, match, quoting)):
            if isinstance(mark, Reasoning) and mark.prefilled:
                self._quoted_opener |= bool(quoted)
                self._late_opener |= not quoted
            return False
        if isinstance(mark, Reasoning):
            return self._open_block(mark, match)
        if mark in (Mark.RESULT, Mark.OBSERVATION):
            self._invented |= mark is Mark.RESULT or self._called
            return False
        self._sealed = mark is Mark.TEXT_MESSAGE
        self._invented |= mark is Mark.RESULT_TOKEN
        self._skip(match.end(), "tokens")
        return True

    def _open_block(self, block: Reasoning, opener: re.Match[str]) -> bool:
        cursor = self._cursor
        if self.spoken and not block.message:
            self._late_opener |= block.prefilled
            return False
        if block.words and not any(block.closers.scan(cursor.text, opener.end(), cursor.final)):
            return False
        self._block, self._sealed, self.last_reasoning = block, False, []
        self._skip(opener.end(), "reasoning")
        return True

    def _lone_closer(self, closer: re.Match[str]) -> bool:
        late, quoted = self._late_opener, self._quoted_opener
        self._late_opener = self._quoted_opener = False
        mention = closer_is_mention(self._cursor, closer, self._quoting, paired=late or quoted)
        self._invented &= self._called or mention or late  # reasoning may speak of results
        in_code = "`" in self._quoting.inline or (self._quoting.fence and quoted)
        if not (mention and in_code) or late:
            self._cancel()
        if mention or late:
            return False
        self._after_reasoning = True
        self._skip(closer.end(), "tokens")
        return True

    def _cancel(self) -> None:
        """The calls so far were drafts, so they go out as the text that they are."""
        if self.held:
            self._refuse("it is a draft inside reasoning")
            self._text += [each if isinstance(each, str) else each.written for each in self.held]
            self.held, self.spoken = [], True

    def _refuse(self, reason: str) -> None:
        self._called = True
        if len(self.refusals) < _MAX_REFUSALS:
            self.refusals.append(reason)

    def _in_reasoning(self, block: Reasoning) -> None:
        cursor = self._cursor
        hit = block.closers.trigger.search(cursor.text, self._at)
        self._think(block, hit.start() if hit else len(cursor.text))
        closer = hit and block.closers.first(cursor.text, self._at, cursor.final)
        if closer and ends_block(cursor, closer, block, self._quoting):
            self._block = None
            self._skip(closer.end(), "reasoning")
        elif hit:
            self._think(block, self._at + 1)

    def _think(self, block: Reasoning, end: int) -> None:
        thought, self._at = self._cursor.text[self._at : end], end
        self._reasoning.append(thought)
        self._quoting.unread.append(thought)
        if not block.message:
            self.last_reasoning.append(thought)


def _place(text: str, start: int) -> Place:
    before = text[start - _CONTEXT : start]
    if before[-1] == "\n":
        return Place.LINE
    return Place.SENTENCE if before.removesuffix(" ")[-1] in ".!?" else Place.ANYWHERE


def _next_attempt(held: int) -> int:
    """How long the undecided text must grow before it is worth reading again."""
    if held < _ALWAYS_RETRY_BELOW:
        return 0
    return held + held // 4 if held < 1024 else held * 2
