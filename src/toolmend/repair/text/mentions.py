"""Whether a token or a reasoning closer is the model's own, or is being talked about.

Real markers are glued to their text or stand at the edge of a line. A mention is set off by a space
or a quote, with its sentence going on after it.
"""

import re

from toolmend.repair.dialects.cursor import Cursor
from toolmend.repair.dialects.marks import Reasoning
from toolmend.repair.dialects.templates import NeedMore
from toolmend.repair.text.quoting import Quoting
from toolmend.repair.text.runs import text_follows

_SETS_OFF = " \t'\"`(“‘«*"
_LOOK_AHEAD = 8192


def token_is_mention(cursor: Cursor, token: re.Match[str], quoting: Quoting) -> bool:
    if not quoting.mid_sentence:
        return False
    if _set_off(cursor, token):
        return text_follows(cursor, token.end()) is not None
    # Glued to the text before it, only a word straight after it makes it part of a sentence.
    cursor.at = token.end()
    is_end = "end" in token[0] or "eo" in token[0]
    return is_end and not cursor.at_end() and cursor.text[cursor.at].isalnum()


def closer_is_mention(
    cursor: Cursor, closer: re.Match[str], quoting: Quoting, *, paired: bool
) -> bool:
    """For a closer outside a block. A quote that reasoning left open does not make it one."""
    if quoting.fence:
        return paired or _fence_closes_later(cursor, closer.end(), quoting.fence)
    if quoting.inline:
        return paired or _closes_on_line(cursor, closer.end(), quoting.inline)
    if quoting.quoted_line and (paired or _set_off(cursor, closer)):
        return True
    return _in_sentence(cursor, closer, quoting)


def ends_block(cursor: Cursor, closer: re.Match[str], block: Reasoning, quoting: Quoting) -> bool:
    """A closer that looks like a mention still ends the block, if no other one does."""
    quoting.catch_up()
    after = max(closer.end(), closer.start() + 1)
    in_span = quoting.inline and _closes_on_line(cursor, after, quoting.inline)
    if block.words or not (in_span or _in_sentence(cursor, closer, quoting)):
        return True
    return not any(block.closers.scan(cursor.text, after, cursor.final))


def _set_off(cursor: Cursor, marker: re.Match[str]) -> bool:
    return cursor.text[marker.start() - 1] in _SETS_OFF


def _in_sentence(cursor: Cursor, closer: re.Match[str], quoting: Quoting) -> bool:
    if not (quoting.mid_sentence and _set_off(cursor, closer)):
        return False
    position = text_follows(cursor, closer.end())
    following = "<" if position is None else cursor.text[position]
    return following not in "<[" and not following.isupper()


def _closes_on_line(cursor: Cursor, position: int, closing: str) -> bool:
    window = cursor.text[position : position + _LOOK_AHEAD]
    line, newline, _ = window.partition("\n")
    return closing in line or (not newline and _is_full(cursor, window))


def _fence_closes_later(cursor: Cursor, position: int, fence: str) -> bool:
    """Later fences come in pairs, unless one of them closes this one."""
    window = cursor.text[position : position + _LOOK_AHEAD]
    if _is_full(cursor, window) or fence[0] not in "`~":
        return fence in window
    return sum(line.lstrip().startswith(fence) for line in window.split("\n")) % 2 == 1


def _is_full(cursor: Cursor, window: str) -> bool:
    """Whether the look ahead stopped short of the end."""
    if len(window) < _LOOK_AHEAD and not cursor.final:
        raise NeedMore
    return len(window) == _LOOK_AHEAD
