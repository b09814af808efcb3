"""What the grammar of a lead-in says about the markup after its colon, by `grammar.toml`.

- No one word decides. A mood counts beside a word about calling, or one that points at the markup.
- Only the main clause at the end is read, with those that depend on it. A wait for approval and an
  aside count wherever they stand.
- If that clause says that the model acts now, it does, unless the signs conflict.
- Cost: three lookups for each word of one sentence.
"""

import re
from enum import Enum

from toolmend.repair.text.phrases import Cue, Phrases, is_ideograph, words_of

CLAUSE_END = re.compile(r"[,;，；、—–]| - | (?=so |but |donc |así que |então |quindi )")
_FRAGMENT = 2  # a clause of so few words, such as "was:", finishes an earlier one


class Sign(Enum):
    ACTING = "acting"
    DEPENDENT = "dependent"
    CALLING = "calling"
    POINTER = "pointer"
    CONDITIONAL = "conditional"
    PAST = "past"
    REFUSAL = "refusal"
    ADVICE = "advice"
    FORM = "form"
    GENERAL = "general"
    ASIDE = "aside"
    EARLIER = "earlier"
    APPROVAL = "approval"


_SIGNS = Phrases("grammar.toml", Sign)
_OF_THE_SENTENCE = {Sign.ASIDE, Sign.APPROVAL}
_ABOUT_IT = {Sign.CALLING, Sign.POINTER}

# The first row whose signs are all there decides.
_RULES: tuple[tuple[set[Sign], Cue], ...] = (
    ({Sign.APPROVAL}, Cue.QUESTION),
    ({Sign.REFUSAL, *_ABOUT_IT}, Cue.REFUSAL),
    ({Sign.ACTING, Sign.CONDITIONAL, *_ABOUT_IT}, Cue.UNCLEAR),
    ({Sign.ACTING, Sign.ASIDE, Sign.ADVICE}, Cue.UNCLEAR),
    ({Sign.ACTING}, Cue.ACTING),
    ({Sign.CONDITIONAL, *_ABOUT_IT}, Cue.HYPOTHETICAL),
    ({Sign.ASIDE, *_ABOUT_IT}, Cue.HYPOTHETICAL),
    ({Sign.ASIDE, Sign.CONDITIONAL}, Cue.HYPOTHETICAL),
    ({Sign.ASIDE, Sign.ADVICE}, Cue.EXAMPLE),
    ({Sign.ADVICE, *_ABOUT_IT}, Cue.EXAMPLE),
    ({Sign.PAST, *_ABOUT_IT}, Cue.RECAP),
    ({Sign.PAST, Sign.EARLIER, Sign.POINTER}, Cue.RECAP),
    ({Sign.FORM, Sign.POINTER}, Cue.EXAMPLE),
    ({Sign.FORM, Sign.GENERAL}, Cue.EXAMPLE),
    ({Sign.GENERAL, *_ABOUT_IT}, Cue.EXAMPLE),
    ({Sign.PAST, Sign.EARLIER, Sign.CALLING}, Cue.UNCLEAR),
    *(
        ({mood, about}, Cue.UNCLEAR)
        for mood, about in (
            (Sign.CONDITIONAL, Sign.CALLING),
            (Sign.CONDITIONAL, Sign.POINTER),
            (Sign.REFUSAL, Sign.POINTER),
            (Sign.ADVICE, Sign.CALLING),
            (Sign.ADVICE, Sign.POINTER),
            (Sign.PAST, Sign.POINTER),
            (Sign.ASIDE, Sign.POINTER),
        )
    ),
)


def mood(sentence: str) -> Cue | None:
    """What a sentence that ends in a colon introduces, if its grammar tells."""
    clauses = [words for each in CLAUSE_END.split(sentence) if (words := _without_colon(each))]
    earlier = [set(_SIGNS.within(words)) for words in clauses]
    if not any(earlier):
        return None
    last_word = clauses[-1][-2:] if is_ideograph(clauses[-1][-1]) else clauses[-1][-1:]
    if Sign.ACTING not in earlier[-1] and Sign.CALLING in _SIGNS.within(last_word):
        earlier[-1].add(Sign.POINTER)
    main: set[Sign] = set()
    while earlier:
        signs = earlier.pop()
        main |= signs
        finishes = len(clauses[len(earlier)]) <= _FRAGMENT and bool(signs)
        if Sign.ACTING in signs or not (Sign.DEPENDENT in signs or finishes):
            break
    if cue := _ruling(main.union(*(each & _OF_THE_SENTENCE for each in earlier))):
        return cue
    # "I ran this, with no luck:" may go on to a new call, or show the old one.
    before = _ruling(earlier[-1]) if earlier else None
    return None if before in (None, Cue.ACTING, Cue.UNCLEAR) else Cue.UNCLEAR


def acts(clause: str) -> bool:
    return Sign.ACTING in _SIGNS.within(words_of(clause))


def _without_colon(clause: str) -> list[str]:
    words = words_of(clause)
    return words[:-1] if words[-1:] == [":"] else words


def _ruling(signs: set[Sign]) -> Cue | None:
    return next((cue for needed, cue in _RULES if needed <= signs), None)
