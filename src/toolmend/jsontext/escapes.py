r"""What the backslashes in a string mean, when it is not valid JSON.

- An escape that the notation does not have, such as `\d`, is stray and keeps its backslash.
- Without a stray escape, the others mean what JSON or Python says.
- With one, the writer was not escaping, so `\t` may be a tab or the start of `\temp`. The string
  then gains no control character but the line breaks of a file. It is read only if it is plainly
  a file's lines, or plainly means every backslash.
- Cost: a few passes over the string.
"""

import re

_ESCAPE = re.compile(
    r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[0-7]{2,3}|.)", re.S
)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_JSON = _CONTROLS | {'"': '"', "\\": "\\", "/": "/"}
_PYTHON = _CONTROLS | {'"': '"', "\\": "\\", "'": "'", "\n": ""}
_QUOTES = re.compile(r"""\\([\\"'])""")

_DRIVE = re.compile(r"(?<![\w\\])[A-Za-z]:\\")
_WHOLE_PATH = re.compile(r'[A-Za-z]:(?:\\{1,2}+[^\\<>"|?\n]*+)++')
_SHARE = re.compile(r"""(?<![^\s"'=])\\\\[\w.-]{2,64}+\\(?!n)\w""")  # \\server\share
_PATH_SIGN = re.compile(r"(?<!\\)\w\\[ac-eg-mo-qsu-zA-Z0-9_][\w.]")
_ROW_END = re.compile(r"\\\\(?:\s|\\n)")  # TeX ends a row with two backslashes.
# A `\t` or `\r` that is not between two parts of a path.
_LOOSE_CONTROL = re.compile(r"(?<![\w.:%])\\[tr]|\\[tr](?![a-z])")
_N_IN_PATH = re.compile(r"[\w.:%~]\\n[a-z0-9_]")
# A word that begins with `\n`: a folder before a further backslash, a file, or a TeX command.
_N_WORD = re.compile(
    r"\\n(?:[a-z]\w{0,64}+\\[^nr\"']|(?<= \\n)[a-z]"
    r"|[a-z][\w-]{0,64}+\.[a-z]{1,4}+(?![^ \"'])(?! ?[=(])"
    r"|(?:e|eq|u|i|ot|otin|eg|abla|ode|mid|leq|geq|exists|umber|ame|ull|atural|orm[a-z]{0,8}"
    r"|o(?:indent|number|limits|cite|break)|ew(?:line|page|command|theorem|environment))\b)"
)
_NOT_A_QUOTE = re.compile(r"""\"{3}|'{3}|(?<=\w\w)'(?=[a-z]{1,2}\b)|(?<=\bI)'""")


class TwoReadings(ValueError):
    """A backslash may be an escape, or part of the value."""


def unescape(body: str, *, python: bool) -> tuple[str, bool]:
    """The value of a string's body, and whether it has a stray escape. Raises TwoReadings."""
    table = _PYTHON if python else _JSON
    if not python and body.count("'") == body.count("\\'"):
        table = table | {"'": "'"}  # A writer that escapes every apostrophe means no backslash.
    parts = _ESCAPE.split(body)
    codes = set(parts[1::2])
    meanings = {code: _meaning(code, table, python=python) for code in codes}
    stray = None in meanings.values()
    if stray and _means_every_backslash(body, codes):
        return _QUOTES.sub(r"\1", body), True
    if python and _has_doubtful_python(body, codes):
        raise TwoReadings
    if stray:
        if "/" in codes and body.count("/") > body.count("\\/"):
            meanings["/"] = None  # Other slashes are bare, so these backslashes are meant.
        if _is_doubtful(body, meanings):
            raise TwoReadings
    elif not python and "\n" in body and "n" in codes and _breaks_a_quote(body):
        raise TwoReadings
    texts = {code: f"\\{code}" if text is None else text for code, text in meanings.items()}
    parts[1::2] = map(texts.__getitem__, parts[1::2])
    # The round trip joins the halves of an escaped surrogate pair.
    halves = "".join(parts).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "surrogatepass"), stray


def _meaning(code: str, table: dict[str, str], *, python: bool) -> str | None:
    r"""None for a stray escape. So are Python's `\1`, `\a` and `\v`, as in `\1` and `src\app`."""
    if len(code) > 1 and code[0] in ("uxU" if python else "u"):
        return chr(int(code[1:], 16))
    return "\x1b" if python and code == "033" else table.get(code)


def _has_doubtful_python(body: str, codes: set[str]) -> bool:
    """Whether it has an escape that Python reads one way, and a shell or a path another."""
    octal = any(code[0] == "0" or (len(code) > 1 and code.isdigit()) for code in codes - {"033"})
    return octal or bool(re.search(r"\\(?:N\{|[av](?!\w))", body.replace("\\\\", "")))


def _means_every_backslash(body: str, codes: set[str]) -> bool:
    """Whether it is a Windows path, or one line in which no control character makes sense."""
    if _WHOLE_PATH.fullmatch(body):
        rest = body.replace("\\\\", "/").partition("\\n")[2]
        return "n" not in codes or (rest[:1].islower() and " " not in rest)
    if codes & {"n", "\\", "/", "\n"} or any(len(code) > 3 for code in codes):
        return False
    if _DRIVE.search(body):
        return not _LOOSE_CONTROL.search(body)
    return bool(codes & {"b", "f"}) and not codes & {"t", "r"} and "'" not in codes


def _is_doubtful(body: str, meanings: dict[str, str | None]) -> bool:
    """Whether a string with a stray escape has another that may not be an escape either."""
    plain = body.replace("\\\\", "__").replace("\\r\\n", "\\n")
    for code, text in meanings.items():
        is_line_break = code == "n" or (code == "r" and "\\r" not in plain)
        if text and not is_line_break and (text < " " or code[0] in "x/"):
            return True
    if _SHARE.search(body) or _ROW_END.search(body):
        return True
    return "n" in meanings and not _has_lines(plain)


def _has_lines(body: str) -> bool:
    r"""Whether each `\n` plainly stands between the lines of a file."""
    if "\n" in body or " " not in body or _N_WORD.search(body):
        return False
    if (_DRIVE.search(body) or _PATH_SIGN.search(body)) and _N_IN_PATH.search(body):
        return False
    return not _breaks_a_quote(body)


def _breaks_a_quote(body: str) -> bool:
    r"""Whether a `\n` stands in a quotation, where it may belong to the code that is written."""
    pieces = _NOT_A_QUOTE.sub("", body.replace("\\\\", "").replace('\\"', '"').replace("\\'", "'"))
    lines = (piece.rpartition("\n")[2] for piece in pieces.split("\\n")[:-1])
    return any(line.count('"') % 2 or line.count("'") % 2 for line in lines)
