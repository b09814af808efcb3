"""A client whose upstream speaks its own API. What repair does not touch arrives as it was sent.

- The upstream's blocks go out in their order, with their own fields and events.
- Mended text is matched against the upstream's, so unchanged text keeps its blocks. Where the two
  differ, the block at hand takes all the rest.
- A call waits for the end of the turn, and so does every block behind it.
- Cost: constant for each event, and one comparison of each block's text.
"""

from abc import abstractmethod
from collections import deque
from enum import Enum, auto

import msgspec

from toolmend.apis.translation import Translation
from toolmend.turn.asking import Question
from toolmend.wire import ApiError, Json, Message


class Kind(Enum):
    HEAD = auto()  # what stands around the blocks of one try
    TEXT = auto()
    REASONING = auto()
    CALL = auto()
    ACTION = auto()  # a call that the client runs, but that has no Chat form
    OTHER = auto()


class Block(msgspec.Struct, eq=False):
    """One block or item of the upstream's reply. The codec fills it in as its events come."""

    kind: Kind
    start: Json
    end: Json | None = None
    parts: list[str] = []  # of its text, reasoning or arguments
    events: list[Json] = []  # that are still to be passed on
    call_id: str = ""
    call_index: int = 0

    @property
    def text(self) -> str:
        return "".join(self.parts)


class Notice(msgspec.Struct):
    """A block has begun or changed."""

    block: Block
    reasoning: str = ""  # the part of the delta's reasoning that the block itself says


class Passthrough(Translation):
    """It comes before an API's own exchange among the bases of a class."""

    body: Json
    unsayable: ApiError | None  # why the Chat form is not the whole request, if it is not

    @abstractmethod
    def own_request(self, question: Question) -> Json:
        """The client's body, with what the question adds or forces."""

    @abstractmethod
    def _adopt(self, head: Json) -> None:
        """Take the upstream's id and other fields for the reply's own."""

    @abstractmethod
    def _forward(self, event: Json, index: int | None) -> None:
        """Send an event of the block that the client knows by this index, or of none."""

    def _start_reply(self) -> None:
        super()._start_reply()
        self._heads: list[Block] = []
        self._began_alone = False  # a keep-alive began the stream before the upstream did
        self._places: dict[Block, int | None] = {}  # every block, and its index once it has one
        self._waiting: deque[Block] = deque()
        self._unfinished: dict[Block, int] = {}
        self._unwritten: list[str] = []
        self._written: list[str] = []  # for the first waiting block
        self._owed: str | None = None  # the rest of that block's text, once it has ended
        self._differs = False
        self._paused_at: tuple[int, int] | None = None  # a block, and its pieces so far

    def end_text(self) -> bytes:
        """Held text may prove to be no call, so its block stays open until the wait grows long."""
        has_call = any(block.kind is Kind.CALL for block in self._waiting)
        if self._open != "text" or (has_call and not self._owed):
            return super().end_text()
        self._paused_at = (self._index, len(self._parts))
        return b""

    def _end_paused_text(self) -> None:
        if self._paused_at == (self._index, len(self._parts)):
            self._close()

    def _take(self, delta: Message) -> None:
        if len(delta) == 1 and self._is_flowing and isinstance(text := delta.get("content"), str):
            self._written.append(text)
            return self._say("text", text)
        reasoning = delta.get("reasoning_content") or ""
        notices: list[Notice] = delta.get("native") or []
        for notice in notices:
            self._notice(notice.block)
        if reasoning and (own := "".join(each.reasoning for each in notices)):
            reasoning = self._moved_reasoning(reasoning, own, notices)
        self._say("reasoning", reasoning)
        self._calls += delta.get("tool_calls") or ()
        if (text := delta.get("content")) and isinstance(text, str):
            self._unwritten.append(text)
        return self._advance(final=False)

    @property
    def _is_flowing(self) -> bool:
        """Whether the open block is the upstream's, and has not ended there."""
        return bool(self._written) and self._open == "text" and self._waiting[0].end is None

    @staticmethod
    def _moved_reasoning(reasoning: str, own: str, notices: list[Notice]) -> str:
        """What repair took out of the text. A later try's reasoning comes after a gap."""
        if reasoning.startswith(own):
            return reasoning[len(own) :]
        at, moved = 0, []
        for notice in notices:
            if (found := reasoning.find(notice.reasoning, at)) >= 0:
                moved.append(reasoning[at:found])
                at = found + len(notice.reasoning)
        return "".join([*moved, reasoning[at:]]).strip()

    def _notice(self, block: Block) -> None:
        if block.kind is Kind.HEAD:
            if not self._heads:
                self._began_alone = self._begun
                self._adopt(block.start)
            elif block not in self._heads:
                self._waiting = deque(filter(_outlives_its_try, self._waiting))
            self._heads += [] if block in self._heads else [block]
            self._ensure_begun()
            self._pass_events(block, None)
        elif block not in self._places:
            self._places[block] = None
            self._waiting.append(block)
        elif block in self._unfinished:
            self._continue(block)

    def _advance(self, *, final: bool) -> None:
        """Write what no call, and no text that is still held, stands in front of."""
        waiting = self._waiting
        if not final and waiting and waiting[0].kind in (Kind.CALL, Kind.ACTION):
            return
        text, at = "".join(self._unwritten), 0
        calls = {call["id"]: call for call in self._calls} if final else {}
        while waiting:
            block = waiting[0]
            if block.kind is Kind.TEXT:
                at, is_over = self._write_text(block, text, at, final=final)
                if not is_over:
                    break
            elif block.kind not in (Kind.CALL, Kind.ACTION):
                self._write_as_given(block)
            elif not final:
                break
            elif block.kind is Kind.ACTION:
                if block.end and self._finish.get("finish_reason") in ("stop", "tool_calls"):
                    self._write_as_given(block)
            elif call := calls.pop(block.call_id, None):
                self._close()
                while (earlier := self._calls.pop(0)) is not call:
                    calls.pop(earlier["id"], None)
                    self._call(earlier, {})
                self._call(call, block.end or block.start)
            waiting.popleft()
        self._unwritten = [text[at:]] if at < len(text) else []
        if self._unwritten and not waiting:
            self._say("text", self._unwritten.pop())

    def _write_text(self, block: Block, text: str, at: int, *, final: bool) -> tuple[int, bool]:
        """Write the block's share of the text. Returns where that ends, and if the block does."""
        if block.end is not None and self._owed is None:
            own, written = block.text, "".join(self._written)
            self._owed, self._differs = own[len(written) :], not own.startswith(written)
        share = (
            text[at:] if self._owed is None or self._differs else text[at : at + len(self._owed)]
        )
        if self._owed is not None and not self._differs:
            self._differs = not self._owed.startswith(share)
            share, self._owed = text[at:] if self._differs else share, self._owed[len(share) :]
        if share:
            is_first = self._places[block] is None
            if is_first or self._open != "text":
                self._close()
                self._given = block.start if is_first else {}
            self._say("text", share)
            self._written.append(share)
            if is_first:
                self._places[block] = self._index
        place, is_whole = self._places[block], self._owed == "" and not self._differs
        is_current = place == self._index
        if place is not None and block.events and is_current and self._open:
            self._pass_events(block, place)
        # An empty block goes out only when it is known that no later try takes its place.
        is_undecided = place is None and not block.events and len(self._waiting) == 1
        if not final and (not is_whole or is_undecided):
            return at + len(share), False
        if place is None and is_whole:
            self._write_as_given(block)
        elif place is not None:
            if is_current and is_whole and block.end:
                self._given = self._output[place] = block.end
            self._close()
        self._given, self._written, self._owed, self._differs = {}, [], None, False
        return at + len(share), True

    def _write_as_given(self, block: Block) -> None:
        self._close()
        self._places[block] = self._unfinished[block] = self._announce(block.start)
        self._continue(block)

    def _continue(self, block: Block) -> None:
        self._pass_events(block, self._unfinished[block])
        if block.end is not None:
            self._complete(self._unfinished.pop(block), block.end)

    def _pass_events(self, block: Block, index: int | None) -> None:
        for event in block.events:
            self._forward(event, index)
        block.events = []

    def _write_rest(self) -> None:
        calls = self._calls.copy()
        self._advance(final=True)
        self._close()
        for block, index in self._unfinished.items():
            self._complete(index, block.start)
        for call in self._calls:
            self._call(call, {})
        self._calls = calls


def _outlives_its_try(block: Block) -> bool:
    """The calls of a turn are one try's."""
    if block.kind is Kind.TEXT:
        return bool(block.parts)
    return block.kind not in (Kind.CALL, Kind.ACTION)
