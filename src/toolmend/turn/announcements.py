"""Whether a reply ends by saying that it will act, as in "Now let me read the log:".

A real answer must cost one request, so only its last sentence counts, and only by the table in
`announcements.toml`. Cost: three searches of one sentence.
"""

import re
import tomllib
from functools import cache
from pathlib import Path

_MAX_SENTENCE = 400
_SENTENCE_START = re.compile(r"\n|[.!?][*_)\"]{0,3} |[。！？]")
_QUOTED = re.compile(r'`[^`\n]{1,200}`|"[^"\n]{1,200}"|“[^”\n]{1,200}”|「[^」\n]{1,200}」')
_BULLET = re.compile(r"(?:[-*+•>|]|\d{1,3}[.)]) ")
_DECORATION = re.compile(r"[ \u2190-\u2bff\ufe0f\U0001f000-\U0001faff]{1,8}\Z")  # emoji
_PLAIN = str.maketrans({"’": "'", "*": None})


def announces_a_call(prose: str) -> bool:
    tail = _QUOTED.sub("it", prose[-_MAX_SENTENCE:].rstrip())
    line = tail.rpartition("\n")[2]
    if _BULLET.match(line.lstrip()) or line.startswith(("    ", "\t")):
        return False  # the end of a list, a quotation or code
    line = line.translate(_PLAIN).strip("_ ").lower()
    line = _DECORATION.sub("", line)
    ends = _SENTENCE_START.finditer(line, 0, len(line) - 1)
    *_, before, last = [0, 0, *(each.end() for each in ends)]
    announcement, exception, aside = _patterns()
    sentence = line[before if aside.match(line, last) else last :].lstrip()
    return bool(announcement.search(sentence)) and not exception.search(sentence)


@cache
def _patterns() -> tuple[re.Pattern[str], ...]:
    table = tomllib.loads(Path(__file__).with_name("announcements.toml").read_text("utf-8"))
    intent, action, complete, exceptions, asides = (
        "|".join(table[name]) for name in ("intent", "action", "complete", "exceptions", "asides")
    )
    announcement = (
        rf"\b(?:{intent})\b(?:[,:]? [^ ,]{{1,24}}){{0,4}}?[,:]? (?:re-?)?(?:{action})|{complete}"
    )
    return re.compile(announcement), re.compile(exceptions), re.compile(asides)
