"""What the prose beside call markup says about it. The phrases are the rows of `phrases.toml`.

Cost: one lookup for each word. A phrase is compiled only once its first word has been seen.
"""

import re
import tomllib
from collections.abc import Iterator
from enum import Enum
from functools import cache
from pathlib import Path

PREDICATE_LENGTH = 12

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_IDEOGRAPHS}:^]|[^\W{_IDEOGRAPHS}]++(?:'[^\W{_IDEOGRAPHS}]++)?")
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


def cues(sentence: str) -> Iterator[Cue]:
    """The kinds of phrase that a sentence has, in order."""
    words, index = _words(f"^ {sentence}"), _index()
    text, position = " ".join(words) + " ", 0
    for word in words:
        for cue, phrase in index.get(word, ()):
            if cue is not Cue.PREDICATE and (match := _compiled(phrase).match(text, position)):
                negated = cue is Cue.ACTING and text.startswith(_NEGATIONS, match.end())
                yield from () if negated else (cue,)
        position += len(word) + 1


def predicate_at(following: str) -> bool:
    """Whether this text makes what stands just before it a word of its sentence."""
    following = following[:PREDICATE_LENGTH].partition("\n")[0]
    if _PUNCTUATION.match(following):
        return True
    word = following.removeprefix(" ")
    if not (word[:1].islower() and word != following) and not is_ideograph(word[:1]):
        return False
    words = _words(word)
    rows = _index().get(words[0], ()) if words else ()
    text = " ".join(words) + " "
    return any(cue is Cue.PREDICATE and _compiled(phrase).match(text) for cue, phrase in rows)


def is_ideograph(char: str) -> bool:
    return bool(_IDEOGRAPH.match(char))


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("’", "'").replace("：", ":"))


@cache
def _index() -> dict[str, list[tuple[Cue, str]]]:
    """Each phrase, under every word that it can start with."""
    table = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text("utf-8"))
    index: dict[str, list[tuple[Cue, str]]] = {}
    for kind, languages in table.items():
        for phrase in (each for phrases in languages.values() for each in phrases):
            for first in {_words(choice)[0] for choice in phrase.split()[0].split("|")}:
                index.setdefault(first, []).append((Cue(kind), phrase))
    return index


@cache
def _compiled(phrase: str) -> re.Pattern[str]:
    def slot(written: str) -> str:
        choices = written.removesuffix("?").split("|")
        patterns = (
            _CLAUSE_END if each == "$" else re.escape(" ".join(_words(each)) + " ")
            for each in choices
        )
        return f"(?:{'|'.join(patterns)})" + "?" * written.endswith("?")

    return re.compile("".join(_SKIPS.get(each) or slot(each) for each in phrase.split()))
