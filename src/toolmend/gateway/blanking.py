"""Blank a provider's secrets out of its errors, however they are escaped.

An error may quote another's JSON, so an escape may itself have been escaped, a few times over.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

_SHORTEST_SECRET = 6
_BLANK = "[key]"
_BACKSLASHES = r"\\{1,16}"


class Secrets:
    def __init__(self, secrets: Iterable[str]) -> None:
        kept = {each for each in secrets if len(each) >= _SHORTEST_SECRET}
        self._secrets = sorted(kept, key=len, reverse=True)  # One may be the start of another.

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join("".join(map(_spellings, each)) for each in self._secrets))

    def blanked(self, value: Any) -> Any:
        """A copy of some bytes or of a JSON value, with the keys of its objects blanked too."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self._pattern.sub(_BLANK, value)
        if isinstance(value, bytes):
            text = self._pattern.sub(_BLANK, value.decode(errors="surrogateescape"))
            return text.encode(errors="surrogateescape")
        if isinstance(value, dict):
            return {self.blanked(key): self.blanked(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.blanked(each) for each in value]
        return value


def _spellings(character: str) -> str:
    """A pattern for the character as itself, as a JSON escape, or as it is written in a URL."""
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    in_json = "".join(f"{_BACKSLASHES}u{unit}" for unit in units)
    in_url = "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogatepass"))
    short = f"|{_BACKSLASHES}{re.escape(character)}" if character in "\"'/\\" else ""
    return f"(?:(?i:{in_json}|{in_url}){short}|{re.escape(character)})"
