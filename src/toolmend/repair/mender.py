"""One reply in, as chunks or whole. Text and reasoning pass as they come, and calls are held.

- Fields that it does not know pass through, and its input is never changed.
- The finish reasons and the usage are held too, since they must follow the calls.
- Cost: one call to its choice for each chunk. A chunk that can pass whole is not copied.
"""

from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.choice import Choice
from toolmend.wire import REASONING_FIELDS, ApiError, Entry, Json, Message, Reply

_OWN_FIELDS = frozenset({"index", "delta", "message", "finish_reason"})
_TEXT_AND_CALLS = frozenset(
    {"role", "content", "tool_calls", "reasoning_details", "native", *REASONING_FIELDS}
)
_MAX_CHOICES = 128


class ReplyMender:
    def __init__(self, tools: Toolbox, *, opens_in_reasoning: bool) -> None:
        self._tools, self._opens_in_reasoning = tools, opens_in_reasoning
        self.choices: dict[int, Choice] = {}
        self.finish_reasons: list[tuple[int, str]] = []  # a stream may give a choice several
        self.said_more = False  # it holds something else for a client to show, such as audio
        self.usage: Json | None = None
        self.usage_sent: Json | None = None  # clients may add up what they are sent twice
        self.envelope: Reply = {}  # what stands around the choices
        self.trailer: Reply | None = None  # the upstream's own chunk for the usage
        self.messages: list[Message] = []  # what passed of each choice of a whole reply

    def feed(self, chunk: Reply) -> Reply | None:
        """What can go out of this chunk now."""
        entries = chunk.get("choices")
        if usage := chunk.get("usage"):
            self.usage = usage
        if not entries:
            if usage:
                self.trailer = chunk
            return None if usage else chunk
        out: list[Entry] = []
        same = True
        for entry in entries:
            index = entry.get("index") or 0
            choice = self.choices.get(index) or self._new_choice(index)
            delta = entry.get("delta")
            passed = self._take(choice, delta) if delta else delta
            if passed is delta and not entry.get("finish_reason"):
                out.append(entry)
                continue
            same = False
            if entry.get("finish_reason"):
                self._note_finish(index, entry)
                entry = {"index": index, "finish_reason": None}
            if (passed and any(passed.values())) or any(_other_fields(entry).values()):
                out.append({**entry, "delta": passed or {}})
        if same:
            self.envelope = self.envelope or chunk.copy()
            self.usage_sent = usage or self.usage_sent
            return chunk
        self.envelope.update(chunk)
        if not out:
            return None
        return {**chunk, "choices": out, "usage": None} if usage else {**chunk, "choices": out}

    def take_whole(self, completion: Reply) -> None:
        """A whole reply is a stream of one chunk, but for its calls being complete."""
        self.envelope, self.usage = completion, completion.get("usage")
        for index, entry in enumerate(completion.get("choices") or ()):
            choice, message = self._new_choice(index), entry.get("message") or {}
            self.messages.append(self._take(choice, message, whole=True))
            if entry.get("finish_reason"):
                self._note_finish(index, entry)

    def _take(self, choice: Choice, delta: Message, *, whole: bool = False) -> Message:
        if not _TEXT_AND_CALLS.issuperset(delta):
            self.said_more |= any(v for key, v in delta.items() if key not in _TEXT_AND_CALLS)
        return choice.take(delta, whole=whole)

    def _note_finish(self, index: int, entry: Entry) -> None:
        choice = self.choices[index]
        choice.finish_reason = str(entry["finish_reason"])
        self.finish_reasons.append((index, choice.finish_reason))
        choice.fields |= _other_fields(entry)

    def _new_choice(self, index: int) -> Choice:
        offer = self._tools.offer
        if len(self.choices) >= max(_MAX_CHOICES, offer.request.get("n") or 1):
            raise ApiError(502, "the upstream's reply has more choices than were asked for")
        scan = bool(offer.tools) and not offer.hints.review
        self.choices[index] = Choice(
            self._tools, offer.model, scan=scan, opens_in_reasoning=self._opens_in_reasoning
        )
        return self.choices[index]


def _other_fields(entry: Entry) -> Json:
    if entry.keys() <= _OWN_FIELDS:
        return {}
    return {key: value for key, value in entry.items() if key not in _OWN_FIELDS}
