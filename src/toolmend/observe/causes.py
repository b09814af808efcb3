"""An error's cause, in words that may be kept: an upstream's own may quote the prompt or a key.

- The gateway's own messages are kept whole.
- Of an upstream's, a word is left out if the request holds it, even as part of another, unless
  errors commonly use it. Four words in a row that the request holds are left out in any case.
- So is whatever is escaped or looks like a token, since that cannot be compared.
- Cost: a few searches of the request for each word that is kept, on a failed request only. Past
  2 MB it is not searched, and only the common words are kept.
"""

import re
from collections.abc import Iterable, Mapping

from toolmend.observe.record import Failure
from toolmend.wire import NOT_A_COMPLETION, OVERFLOW, PARSER_FAILED, ApiError, dumps

_MAX_CAUSE = 400
_MAX_SEARCHED = 2 * 1024 * 1024
_RUN = 4  # words, or characters of a script that may have no spaces
_GAP = "…"
_OUR_CODES = (OVERFLOW, PARSER_FAILED, NOT_A_COMPLETION)
_WORD = re.compile(r"[^\W_]+")
_BREAK = re.compile(r"\\+[nrt]|\s+")
_OPAQUE = re.compile(
    r"[\w-]*+(?:(?:\\++[ux]|&#x?|%(?=[0-9a-f]{2})|\*{2,}+)[\w-]*+;?)++"
    r"|\b(?=[\w-]*?[a-z]\d++[a-z])[\w-]{12,}+",
    re.IGNORECASE,
)
_GAPS = re.compile(rf"{_GAP}[\W_]*{_GAP}")
_COMMON_WORDS = """
    a access account after again all allowed an and api are argument arguments array assistant at
    authentication available bad balance be because been before billing body busy but by call calls
    can cannot capacity character check closed code completion connection content context could
    credit credits current currently day denied detail details did disabled do does down end
    endpoint error exceed exceeded exceeds exhausted exist expected expired failed failure field
    filter for forbidden format found from function gateway got gpu has have header however id if
    image in incorrect input insufficient internal invalid is it json key later length limit limits
    load loaded loading long low many max maximum memory message messages min minimum minute
    missing model models more must name no not number object of on one only or out output overloaded
    parameter parse parsing per permission permitted plan please policy prompt provided provider
    quota rate reached reduce refused request requested requests required requires response retry
    returned role s schema second seconds server service should size status stream string support
    supported system t temporarily than that the this time timed timeout to token tokens too tool
    tools try type unable unauthorized unavailable unexpected unknown unsupported upstream usage
    use used user valid validation value wait was were while window with you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())


def failure_of(
    error: ApiError, request: Mapping[str, object] | None, keys: Iterable[str] = ()
) -> Failure:
    """`error` has had the provider's key blanked. `request` is None if it is not at hand."""
    if error.upstream is None:
        return Failure(error.status, error.message[: 2 * _MAX_CAUSE], error.code)
    private, public = None, _COMMON
    if request is not None:
        kept_anyway = ("model", "tools")
        text = dumps([*keys, *(v for name, v in request.items() if name not in kept_anyway)])
        private = text.decode().lower() if len(text) <= _MAX_SEARCHED else None
        public |= set(_WORD.findall(f"{request.get('model')}".lower()))
    code = error.code
    if code and code not in _OUR_CODES and _without(code, private, public) != code:
        code = None
    return Failure(error.status, _without(error.message, private, public), code, True)


def _without(message: str, private: str | None, public: frozenset[str]) -> str:
    is_long = len(message) > _MAX_CAUSE
    text = _OPAQUE.sub(_GAP, _BREAK.sub(" ", message[:_MAX_CAUSE]))
    words = list(_WORD.finditer(text))
    hidden = {n for n, word in enumerate(words) if _is_private(word[0].lower(), private, public)}
    for n, (first, last) in enumerate(zip(words, words[_RUN - 1 :], strict=False)):
        if private and text[first.start() : last.end()].lower() in private:
            hidden.update(range(n, n + _RUN))
    for n in sorted(hidden, reverse=True):
        text = text[: words[n].start()] + _GAP + text[words[n].end() :]
    return _GAPS.sub(_GAP, text + _GAP * is_long)


def _is_private(word: str, private: str | None, public: frozenset[str]) -> bool:
    if word in public or (word.isdecimal() and len(word) <= 3):
        return False
    if private is None:
        return True
    if word.isascii() or len(word) <= _RUN:
        return word in private
    return any(word[at : at + _RUN] in private for at in range(len(word) - _RUN + 1))
