"""What the prose beside call markup says about it. The phrases are the rows of `phrases.toml`.

Cost: one lookup for each word. A phrase is compiled only once its first word has been seen.
"""

import re
import tomllib
from collections.abc import Iterator
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import Generic, TypeVar

Kind = TypeVar("Kind", bound=Enum)

PREDICATE_LENGTH = 12

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_STEM = 3  # the shortest stem or ending
_WORD = re.compile(
    rf"[{_IDEOGRAPHS}:^]|(?:[cdjlmns]|qu)'|[^\W{_IDEOGRAPHS}]++(?:'[^\W{_IDEOGRAPHS}]++)?"
)
_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
_SKIPS = {"*": r"(?:[^ :]++ ){0,4}?", "**": r"(?:[^ :]++ ){0,16}?"}
_NEGATIONS = ("not ", "never ", "nicht ")
_CLAUSE_END = r"(?=:|\Z)"
_PUNCTUATION = re.compile(r"[,;，。、；）」]|[.)](?:\s|\Z)| [—–] |-[A-Z]")


class Cue(Enum):
    ACTING = "acting"
    EXAMPLE = "example"
    WARNING = "warning"
    HYPOTHETICAL = "hypothetical"
    REFUSAL = "refusal"
    HINT = "hint"
    QUESTION = "question"
    PREDICATE = "predicate"
    RECAP = "recap"
    UNCLEAR = "unclear"  # it has signs of both showing and acting


class Phrases(Generic[Kind]):
    """One table of phrases, whose sections are named by the values of an enum."""

    def __init__(self, file: str, kinds: type[Kind]) -> None:
        self._file, self._kinds = file, kinds

    def within(self, words: list[str]) -> Iterator[Kind]:
        """The kind of each phrase that these words have, in order."""
        words, index = ["^", *words], self.index
        text, position = " ".join(words) + " ", 0
        for word in words:
            for key in (word, f"{word[:_STEM]}-", f"-{word[-_STEM:]}")[: self._keys]:
                for kind, phrase in index.get(key, ()):
                    if match := _compiled(phrase).match(text, position):
                        negated = text.startswith(_NEGATIONS, match.end())
                        yield from () if negated and kind.name == "ACTING" else (kind,)
            position += len(word) + 1

    @cached_property
    def index(self) -> dict[str, list[tuple[Kind, str]]]:
        """Each phrase, under every word, stem or ending that it can start with."""
        table = tomllib.loads(Path(__file__).with_name(self._file).read_text("utf-8"))
        index: dict[str, list[tuple[Kind, str]]] = {}
        for kind, languages in table.items():
            for phrase in (each for phrases in languages.values() for each in phrases):
                for first in set(map(_key, phrase.split()[0].split("|"))):
                    index.setdefault(first, []).append((self._kinds(kind), phrase))
        return index

    @cached_property
    def _keys(self) -> int:
        return 3 if any("-" in key for key in self.index) else 1


_CUES = Phrases("phrases.toml", Cue)


def cues(sentence: str) -> Iterator[Cue]:
    """The kinds of phrase that a sentence has, in order."""
    return (cue for cue in _CUES.within(words_of(sentence)) if cue is not Cue.PREDICATE)


def predicate_at(following: str) -> bool:
    """Whether this text makes what stands just before it a word of its sentence."""
    following = following[:PREDICATE_LENGTH].partition("\n")[0]
    if _PUNCTUATION.match(following):
        return True
    word = following.removeprefix(" ")
    if not (word[:1].islower() and word != following) and not is_ideograph(word[:1]):
        return False
    words = words_of(word)
    rows = _CUES.index.get(words[0], ()) if words else ()
    text = " ".join(words) + " "
    return any(cue is Cue.PREDICATE and _compiled(phrase).match(text) for cue, phrase in rows)


def is_ideograph(char: str) -> bool:
    return bool(_IDEOGRAPH.match(char))


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("’", "'").replace("：", ":"))


def _key(choice: str) -> str:
    if choice.startswith("-"):
        return f"-{choice[-_STEM:]}"
    return f"{choice[:_STEM]}-" if choice.endswith("-") else words_of(choice)[0]


def _pattern(choice: str) -> str:
    if choice == "$":
        return _CLAUSE_END
    words = re.escape(" ".join(words_of(choice)))
    return "[^ ]+?" * choice.startswith("-") + words + "[^ ]*+" * choice.endswith("-") + " "


@cache
def _compiled(phrase: str) -> re.Pattern[str]:
    def slot(written: str) -> str:
        patterns = map(_pattern, written.removesuffix("?").split("|"))
        return f"(?:{'|'.join(patterns)})" + "?" * written.endswith("?")

    return re.compile("".join(_SKIPS.get(each) or slot(each) for each in phrase.split()))
