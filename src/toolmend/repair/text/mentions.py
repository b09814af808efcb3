"""Whether a token or a reasoning tag is the model's own, or is being talked about.

- A real marker is glued to its text or stands at the edge of a line. A mention is set off by a
  space or a quote, or is followed by punctuation or by a word such as "is" or "tag".
- A token that ends a turn is real only if no sentence goes on around it.
- Cost: a look ahead of a few characters, or of _LOOK_AHEAD for a quote's end.
"""

import re

from toolmend.jsontext.spans import skip_space
from toolmend.repair.dialects.cursor import Cursor
from toolmend.repair.dialects.marks import Mark, Reasoning
from toolmend.repair.dialects.templates import NeedMore
from toolmend.repair.text.phrases import PREDICATE_LENGTH, is_ideograph, predicate_at
from toolmend.repair.text.quoting import Quoting
from toolmend.repair.text.runs import text_follows

_SETS_OFF = " \t'\"`(“‘«*|（「：、，是为は"
_LOOK_AHEAD = 8192
_ENDS_IN_A_ROW = 8


def is_mention(
    cursor: Cursor, mark: Mark | Reasoning, token: re.Match[str], quoting: Quoting
) -> bool:
    if mark is Mark.END:
        return _end_is_mention(cursor, token, quoting)
    in_sentence = quoting.mid_sentence and _set_off(cursor, token)
    if in_sentence and (quoting.in_list or text_follows(cursor, token.end()) is not None):
        return True
    if mark is Mark.RESULT:  # no call stands before it
        return True
    if mark is Mark.TURN:
        return _is_subject(cursor, token) and not token[0][-1].isalpha()
    if isinstance(mark, Reasoning):
        return (
            not mark.words and _is_subject(cursor, token) and not _closes(cursor, mark, token.end())
        )
    return mark is not Mark.TEXT_MESSAGE and _is_subject(cursor, token)


def _end_is_mention(cursor: Cursor, token: re.Match[str], quoting: Quoting) -> bool:
    if token[0].startswith("</s>"):
        return quoting.recent.rfind("<s>") > quoting.recent.rfind("</s>")
    if quoting.in_list and _set_off(cursor, token) and quoting.mid_sentence:
        return True
    cursor.at = token.end()
    for _ in range(_ENDS_IN_A_ROW):
        if not cursor.take(cursor.known.ends):
            break
    glued = not (_set_off(cursor, token) or cursor.text[token.start() - 1] == "\n")
    if not cursor.peek():  # "The token is <|im_end|>" has nothing else to say
        last = quoting.recent.rstrip()[-1:]
        return not glued and (last in (":", "：") or (quoting.mid_sentence and last.isalpha()))
    if _markup_follows(cursor):
        return False
    if _is_subject(cursor, token):
        return True
    if glued:
        return quoting.mid_sentence and text_follows(cursor, token.end()) is not None
    return bool(quoting.recent.strip())


def _markup_follows(cursor: Cursor) -> bool:
    start, known = skip_space(cursor.text, cursor.at), cursor.known
    opens = any(not row.weak for row, _ in known.dialects.at(cursor.text, start, cursor.final))
    return opens or any(mark.start() < mark.end() for _, mark in cursor.marks_at(start))


def _is_subject(cursor: Cursor, marker: re.Match[str]) -> bool:
    following = cursor.text[marker.end() : marker.end() + PREDICATE_LENGTH]
    if len(following) < PREDICATE_LENGTH and "\n" not in following and not cursor.final:
        raise NeedMore
    return not marker[0].endswith("\n") and predicate_at(following)


def _closes(cursor: Cursor, block: Reasoning, position: int) -> bool:
    """Whether a closer follows that is not itself a word in a sentence."""
    closers = block.closers.scan(cursor.text, position, cursor.final)
    return any(not (_set_off(cursor, each) or _is_subject(cursor, each)) for _, each in closers)


def closer_is_mention(
    cursor: Cursor, closer: re.Match[str], quoting: Quoting, *, paired: bool
) -> bool:
    """For a closer outside a block. A quote that reasoning left open does not make it one."""
    if block_end := quoting.fence or quoting.html:
        return paired or _block_closes_later(cursor, closer.end(), block_end)
    if quoting.inline:
        return paired or _closes_on_line(cursor, closer.end(), quoting.inline)
    if (quoting.quoted_line or quoting.bare_item) and (paired or _set_off(cursor, closer)):
        return True
    if not quoting.recent.strip():
        return _is_subject(cursor, closer)
    return _in_sentence(cursor, closer, quoting)


def ends_block(
    cursor: Cursor, closer: re.Match[str], block: Reasoning, quoting: Quoting, *, presumed: bool
) -> bool:
    """A closer that looks like a mention still ends a block that surely opened, if none follows."""
    quoting.catch_up()
    if presumed:
        return not closer_is_mention(cursor, closer, quoting, paired=False)
    after = max(closer.end(), closer.start() + 1)
    in_span = quoting.inline and _closes_on_line(cursor, after, quoting.inline)
    if block.words or not (
        in_span or _in_sentence(cursor, closer, quoting) or _between_ideographs(cursor, closer)
    ):
        return True
    return not any(block.closers.scan(cursor.text, after, cursor.final))


def _set_off(cursor: Cursor, marker: re.Match[str]) -> bool:
    return cursor.text[marker.start() - 1] in _SETS_OFF


def _between_ideographs(cursor: Cursor, marker: re.Match[str]) -> bool:
    """Chinese and Japanese put no space around a word."""
    cursor.at = marker.end()
    before = cursor.text[marker.start() - 1]
    return is_ideograph(before) and not cursor.at_end() and is_ideograph(cursor.text[cursor.at])


def _in_sentence(cursor: Cursor, closer: re.Match[str], quoting: Quoting) -> bool:
    if not quoting.mid_sentence:
        return False
    if not _set_off(cursor, closer):
        return is_ideograph(cursor.text[closer.start() - 1]) and _is_subject(cursor, closer)
    position = text_follows(cursor, closer.end())
    following = "<" if position is None else cursor.text[position]
    return following not in "<[" and not following.isupper()


def _closes_on_line(cursor: Cursor, position: int, closing: str) -> bool:
    window = cursor.text[position : position + _LOOK_AHEAD]
    line, newline, _ = window.partition("\n")
    return closing in line or (not newline and _is_full(cursor, window))


def _block_closes_later(cursor: Cursor, position: int, closing: str) -> bool:
    """Later fences come in pairs, unless one of them closes this one."""
    window = cursor.text[position : position + _LOOK_AHEAD]
    if _is_full(cursor, window) or closing[0] not in "`~":
        return closing in window
    return sum(line.lstrip().startswith(closing) for line in window.split("\n")) % 2 == 1


def _is_full(cursor: Cursor, window: str) -> bool:
    """Whether the look ahead stopped short of the end."""
    if len(window) < _LOOK_AHEAD and not cursor.final:
        raise NeedMore
    return len(window) == _LOOK_AHEAD
