"""The shipped rows and those of plugins, indexed by their markers.

A plugin names a dialect, a reasoning block or a list of them in the `toolmend.dialects` entry
point group. Its rows are tried before the shipped ones. Cost: built once, for the first reply.
"""

import logging
import re
from functools import cache
from importlib.metadata import entry_points

from toolmend.repair.dialects.cursor import Dialect, Place
from toolmend.repair.dialects.marks import MARKS, REASONING, Mark, Reasoning
from toolmend.repair.dialects.table import DIALECTS
from toolmend.repair.dialects.templates import Markers, markers, trigger_for

_STRAY = ("</s>", "</response>", "</parameter>", "</arg_value>")
_BY_NAME = r"[\w.-]{1,128}+(?:[{\[(\n]|\Z)"  # a word that may be a tool's name before its arguments


class Registry:
    def __init__(self, dialects: list[Dialect], blocks: list[Reasoning]) -> None:
        self.dialects = Markers((each, row) for row in dialects for each in row.open)
        marks: list[tuple[str, Mark | Reasoning, Place]] = [*MARKS]
        for block in blocks:
            marks += [(each, block, block.place) for each in block.open]
            if block.prefilled:
                marks += [(each, Mark.REASONING_END, Place.ANYWHERE) for each in block.close]
        self.marks = Markers((each, (meaning, place)) for each, meaning, place in marks)

        def marks_of(*meanings: Mark) -> Markers[None]:
            return markers(*(each for each, meaning, _ in marks if meaning in meanings))

        self.tokens = marks_of(Mark.TOKEN, Mark.END)
        self.ends = marks_of(Mark.END)
        prefilled = tuple(each for block in blocks if block.prefilled for each in block.close)
        self.presumed = Reasoning(open=(), close=prefilled)  # whichever block the prompt opened
        self.results = marks_of(Mark.RESULT, Mark.RESULT_TOKEN, Mark.TURN)
        self.reasoning_ends = marks_of(Mark.REASONING_END)
        closers = dict.fromkeys([*(each for row in dialects for each in row.close), *_STRAY])
        self.stray_closers = markers(*(each for each in closers if each.startswith(("<", "[/"))))

        openers = [(template, row.place) for template, row in self.dialects.rows]
        openers += [(template, place) for template, (_, place) in self.marks.rows]
        self._headed = Markers((each.source, place) for each, place in openers if each.head)
        self._reasoning_marks = trigger_for(
            each
            for each, (meaning, _) in self.marks.rows
            if meaning is Mark.REASONING_END
            or (isinstance(meaning, Reasoning) and meaning.prefilled and not meaning.words)
        )
        self.fence_trigger = cache(self._fence_trigger)
        anywhere = trigger_for(each for each, place in openers if place is Place.ANYWHERE)
        placed = (Place.SENTENCE, Place.LINE)
        starts = trigger_for(each for each, place in openers if each.head and place in placed)
        self._sentence_starts = re.compile(starts)
        first = trigger_for(each for each, place in openers if each.head and place is Place.ANSWER)
        self.answer_trigger = re.compile(rf"\s|\Z|{first}")  # what else may open an answer
        # An opener that counts anywhere matches its own first character. One that must start a
        # sentence matches the characters before it and then an empty group, which is the second of
        # its pair if only a tool's name could open a call there.
        start = f"(?:(?={starts})()|(?={_BY_NAME})())"
        self.trigger = re.compile(
            "|".join([anywhere, f"\n{start}", *(rf"\{each} ?{start}" for each in ".!?")])
        )

    def is_plain_word(self, word: str) -> bool:
        """Whether no opener that must start a sentence starts with this word, or is in it."""
        return word.isalpha() and not self._sentence_starts.match(word)

    def may_open(self, text: str, position: int, place: Place) -> bool:
        """Whether the literal head of any opener that counts in this place stands here."""
        return any(needs <= place for _, needs in self._headed.candidates(text, position))

    def _fence_trigger(self, mark: str) -> re.Pattern[str]:
        """Inside a code fence, only its end and the markers of reasoning matter."""
        return re.compile(rf"{mark}(?:{mark}{mark}|{mark}?\Z)|{self._reasoning_marks}")


@cache
def registry() -> Registry:
    rows: list[Dialect | Reasoning] = []
    for plugin in entry_points(group="toolmend.dialects"):
        try:
            loaded = plugin.load()
            added = list(loaded) if isinstance(loaded, list | tuple) else [loaded]
            if not all(isinstance(row, Dialect | Reasoning) for row in added):
                raise TypeError("it must name a dialect, a reasoning block or a list of them")
            rows += added
        except Exception as error:
            logging.getLogger("toolmend").warning("skipped the plugin %s: %s", plugin.name, error)
    return Registry(
        [*(row for row in rows if isinstance(row, Dialect)), *DIALECTS],
        [*(row for row in rows if isinstance(row, Reasoning)), *REASONING],
    )
