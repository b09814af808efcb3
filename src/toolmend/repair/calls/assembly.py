"""Join the pieces of structured calls.

- A new index, or a new id with a name, opens a call. Blank means absent. A new id alone continues.
- Pieces of a name join until the arguments begin. After that, another name voids the call.
- Cost: constant per piece.
"""

from itertools import pairwise

import msgspec

from toolmend.jsontext.spans import quote
from toolmend.wire import Fragments, Json

_OWN_FIELDS = frozenset({"index", "id", "type", "function", "custom"})


class Draft(msgspec.Struct):
    """A structured call as the upstream sent it."""

    name: str = ""
    fragments: list[str] = []
    id: str = ""
    void: bool = False  # its name changed after its arguments began
    fields: Json = {}  # the provider's own, such as a thought signature

    def last_snapshot(self) -> str | None:
        """The last fragment, if the others only lead up to it."""
        fragments = self.fragments[1:] if self.fragments[:1] == ["{}"] else self.fragments
        *earlier, last = fragments or [""]
        growing = all(later.startswith(before) for before, later in pairwise(fragments))
        return last if earlier and (growing or last.startswith("".join(earlier))) else None


class Assembly:
    def __init__(self) -> None:
        self.drafts: list[Draft] = []
        self._by_index: dict[int | None, Draft] = {}
        self._by_id: dict[tuple[int | None, str], Draft] = {}

    @property
    def latest(self) -> Draft:
        """The call that the last piece belonged to."""
        return self._by_index[None]

    def add(self, pieces: list[Json], *, whole: bool = False) -> None:
        """Take one delta's pieces or, if `whole`, the complete calls of a message."""
        for position, piece in enumerate(pieces):
            custom = piece.get("custom")
            function = custom or piece.get("function") or {}
            name, arguments = function.get("name"), function.get("input" if custom else "arguments")
            name = name if isinstance(name, str) and name.strip() else ""
            draft = self._open() if whole else self._owner(piece, name, position)
            if not draft.id and piece.get("id"):
                draft.id = str(piece["id"]).strip()
            if name and name != draft.name:
                draft.void |= bool(draft.name and draft.fragments)
                draft.name += name
            if type(arguments) is Fragments:
                draft.fragments += filter(None, arguments)
            elif arguments is not None and arguments != "":
                draft.fragments.append(arguments if type(arguments) is str else quote(arguments))
            if not _OWN_FIELDS.issuperset(piece):
                draft.fields |= {
                    k: v for k, v in piece.items() if k not in _OWN_FIELDS and v is not None
                }
            if custom:
                draft.fields["type"] = "custom"

    def _open(self) -> Draft:
        self.drafts.append(Draft())
        return self.drafts[-1]

    def _owner(self, piece: Json, name: str, position: int) -> Draft:
        index, call_id = piece.get("index"), piece.get("id")
        draft = self._by_index.get(index)
        if index is None and self.drafts:
            draft = draft or self.drafts[-1]
        if call_id and (call_id := str(call_id).strip()):
            known = self._by_id.get((index, call_id))
            if known:
                draft = known
            elif draft and draft.id != call_id and name and draft.name:
                draft = None if draft.id or draft.fragments else draft
            draft = self._by_id[index, call_id] = draft or self._open()
        elif not draft or (index is None and name and position):
            draft = self._open()  # named entries of one delta are separate calls
        self._by_index[index] = self._by_index[None] = draft
        return draft
