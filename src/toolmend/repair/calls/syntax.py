"""Make argument text a JSON object, by changes that lose and invent nothing.

- Blank or `null` is `{}`. Double encoding is undone, and so is an array around one object.
- A code fence, its label, leaked tokens and surplus closing braces around the object go.
- Inside the object, `literals` decides. Nothing is ever closed here.
- Cost: one pass per layer of encoding.
"""

import re
from itertools import islice

from toolmend.jsontext.literals import Malformed, read_literal
from toolmend.jsontext.spans import elements, members
from toolmend.wire import loads

LEAKED_TOKEN = (
    r"<[|｜][^<>\s]{1,48}>|<[^<>\s]{1,48}[|｜]>|</[^<>]{1,48}>|</?tool_calls?>|\[/?[A-Z_]{4,24}\]"
)
# Some tokens match in two ways, so a repeat that could backtrack would take exponential time.
_BEFORE = re.compile(rf"(?:\s+|`+|json|JSON|python|\ufeff|{LEAKED_TOKEN}){{0,16}}+")
_AFTER = re.compile(rf"(?:[\s`}}]|{LEAKED_TOKEN})*+")
_MAX_ENCODINGS = 3


def as_object(text: str) -> str:
    """The text of the object that `text` stands for. Raises Unfinished or Malformed."""
    for _ in range(_MAX_ENCODINGS):
        if text.strip() in ("", "null", "None"):
            return "{}"
        before = _BEFORE.match(text)
        value, end = read_literal(text + "\n", before.end() if before else 0)
        if not _AFTER.fullmatch(text, end):
            raise Malformed(end)
        if value[0] == "[" and len(items := list(islice(elements(value), 2))) == 1:
            value = items[0] if items[0][0] == "{" else value
        if value[0] == "{":
            pairs = set(members(value))
            if len(dict(pairs)) < len(pairs):
                break  # a key with two values has two readings
            return value
        if value[0] != '"':
            break
        text = loads(value)
    raise Malformed(0)
