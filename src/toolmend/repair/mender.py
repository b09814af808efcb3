"""The Mender: one reply in, as chunks or whole, and the same reply out with its calls repaired.

- Text and reasoning pass as they come. Calls are held until the reply ends, then each leaves in
  one piece, followed by the finish reason and the usage.
- Fields that it does not know pass through, and its input is never changed.
- If a repair raises, the reply goes out as the model wrote it.
"""

from hashlib import blake2b

from toolmend.offer import Offer
from toolmend.repair.calls.candidates import Call, label
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.choice import Choice
from toolmend.repair.endings import ending_of
from toolmend.repair.verdict import Outcome, settle
from toolmend.settings.config import Config
from toolmend.settings.profiles import profile_for
from toolmend.wire import ApiError, Ending, Json, Repair

_CHOICE_FIELDS = frozenset({"index", "delta", "message", "finish_reason"})
_MAX_CHOICES = 128


class ReplyMender:
    def __init__(
        self,
        offer: Offer,
        config: Config,
        *,
        split_calls: bool,
        token_limit: int | None = None,
    ) -> None:
        self.request, self.split_calls = offer.request, split_calls
        self.token_limit = token_limit or limit_of(offer.request)
        self.offer, self.tools = offer, Toolbox(offer, config)
        self.choices: dict[int, Choice] = {}
        self.outcomes: dict[int, Outcome] = {}
        self.repairs: list[Repair] = []
        self.echoed: list[str] = []
        self.usage: Json | None = None
        self.failed = False
        self.done = False
        self._scan = bool(offer.tools) and not offer.hints.review
        self._details: list[Json] = []  # those of the later try whose calls were adopted
        self._envelope: Json = {}  # the fields beside `choices`
        self._usage_sent: Json | None = None  # clients may add up what they are sent twice
        self._trailer: Json | None = None  # the upstream's own chunk for the usage
        self.whole: list[tuple[Json, Json]] = []

    def feed(self, chunk: Json) -> list[Json]:
        """The chunks that can go out now."""
        entries = chunk.get("choices")
        if usage := chunk.get("usage"):
            self.usage = usage
        if "error" in chunk:
            self.failed |= bool(chunk["error"])
        if not entries:
            if usage:
                self._trailer = chunk
            return [] if usage else [chunk]
        out = []
        same = True
        for entry in entries:
            choice = self.choices.get(entry.get("index") or 0) or self._new_choice(entry)
            delta = entry.get("delta")
            passed = choice.take(delta) if delta else delta
            if passed is delta and not entry.get("finish_reason"):
                out.append(entry)
                continue
            same = False
            says = passed and any(passed.values())
            if entry.get("finish_reason"):
                _note_finish(choice, entry)
                entry = {"index": entry.get("index", 0), "finish_reason": None}
            if says or (not entry.keys() <= _CHOICE_FIELDS and _has_more(entry)):
                out.append({**entry, "delta": passed})
        if same:
            self._envelope = self._envelope or chunk.copy()
            self._usage_sent = usage or self._usage_sent
            return [chunk]
        self._envelope |= chunk
        if not out:
            return []
        return [{**chunk, "choices": out, "usage": None} if usage else {**chunk, "choices": out}]

    def take_whole(self, completion: Json) -> None:
        """A whole reply is a stream of one chunk, but for its calls being complete."""
        self._envelope, self.usage = completion, completion.get("usage")
        for position, entry in enumerate(completion.get("choices") or ()):
            choice = self._new_choice({"index": position})
            reason = entry.get("finish_reason")
            choice.finish_reason = str(reason) if reason else None
            self.whole.append((entry, choice.take(entry.get("message") or {}, whole=True)))

    def _new_choice(self, entry: Json) -> Choice:
        if len(self.choices) >= _MAX_CHOICES and len(self.choices) >= (self.request.get("n") or 1):
            raise ValueError("it has more choices than were asked for")
        choice = Choice(self.tools, self.request.get("model") or "", scan=self._scan)
        self.choices[entry.get("index") or 0] = choice
        return choice

    def failure(self, *, done: bool) -> ApiError | None:
        """The error that the reply's ending amounts to, if it is one."""
        for choice in self.choices.values():
            if not choice.finish_reason and not done:
                return ApiError(502, "the upstream's stream ended before the reply did")
            if choice.finish_reason and ending_of(choice.finish_reason) is Ending.FAILED:
                return ApiError(502, f"the upstream ended the reply with `{choice.finish_reason}`")
        return None if self.choices else ApiError(502, "the upstream's reply has no choices")

    def settle(self, *, done: bool) -> None:
        """Decide. `done` says that the reply is known to be complete even without a reason."""
        self.done = done
        choices = list(self.choices.values())
        outcomes = settle(
            choices, [*map(self._ending, choices)], self.tools, split=self.split_calls
        )
        self.outcomes = dict(zip(self.choices, outcomes, strict=True))
        for index, outcome in self.outcomes.items():
            self.echoed += outcome.echoed
            if outcome.calls:
                _assign_ids(outcome, self.offer, index)
            self.repairs += outcome.repairs

    def finish_reason(self, index: int) -> str:
        outcome = self.outcomes[index]
        if self.choices[index].finish_reason == "function_call" and not outcome.calls:
            return "function_call"  # the API before tools, which passes through
        if outcome.ending in (Ending.CLEAN, Ending.AT_LIMIT, Ending.UNKNOWN):
            return "tool_calls" if outcome.calls else "stop"
        return outcome.ending.value

    def _ending(self, choice: Choice) -> Ending:
        if self.failed:
            return Ending.FAILED
        ending = Ending.CLEAN if self.done else Ending.UNKNOWN
        ending = ending_of(choice.finish_reason) if choice.finish_reason else ending
        return Ending.AT_LIMIT if ending is Ending.CLEAN and self._at_limit() else ending

    def _at_limit(self) -> bool:
        used = self.usage.get("completion_tokens") if isinstance(self.usage, dict) else None
        if not self.token_limit or not isinstance(used, int):
            return False
        return used >= self.token_limit * len(self.choices)  # usage is summed over the choices

    def adopt(self, second: "ReplyMender") -> None:
        """Take the calls of a second try in place of this reply's, and drop their markup."""
        [outcome], [better] = self.outcomes.values(), second.outcomes.values()
        outcome.text, outcome.calls = outcome.prose, better.calls
        self._details = next(iter(second.choices.values())).details
        self.repairs += better.repairs

    def last_chunks(self) -> list[Json]:
        """What was held: text, calls, finish reasons and usage."""
        head = {key: value for key, value in self._envelope.items() if key != "usage"}
        chunks = []
        for index, outcome in self.outcomes.items():
            choice = self.choices[index]
            deltas: list[Json] = []
            if outcome.reasoning:
                deltas.append({choice.reasoning_field: outcome.reasoning})
            if self._details:
                deltas.append({"reasoning_details": self._details})
            if outcome.text:
                deltas.append({"content": outcome.text})
            deltas += [
                {"tool_calls": [{"index": position, **_as_json(call)}]}
                for position, call in enumerate(outcome.calls)
            ]
            entries: list[Json] = [
                {"index": index, "delta": each, "finish_reason": None} for each in deltas
            ]
            if not self.failed:
                last = {"index": index, "delta": {}, "finish_reason": self.finish_reason(index)}
                entries.append(choice.fields | last)
            chunks += [{**head, "choices": [entry]} for entry in entries]
        if self._trailer:
            chunks.append({**self._trailer, "usage": self.usage})
        elif self.usage and chunks and self.usage is not self._usage_sent:
            chunks[-1]["usage"] = self.usage
        return chunks

    def completion(self) -> Json:
        """The whole reply that was given to `take_whole`, mended."""
        entries = []
        for index, (entry, passed) in enumerate(self.whole):
            outcome, message = self.outcomes[index], passed.copy()
            if outcome.reasoning:
                name = self.choices[index].reasoning_field
                message[name] = (message.get(name) or "") + outcome.reasoning
            if self._details:
                message["reasoning_details"] = self._details
            if outcome.text:
                message["content"] = (message.get("content") or "") + outcome.text
            if outcome.calls:
                message["tool_calls"] = [_as_json(call) for call in outcome.calls]
                if message.get("content") != (entry.get("message") or {}).get("content"):
                    message["content"] = message.get("content") or None
            entries.append(
                {**entry, "message": message, "finish_reason": self.finish_reason(index)}
            )
        if not entries:
            return self._envelope
        mended = {**self._envelope, "choices": entries}
        return mended | {"usage": self.usage} if self.usage else mended


def mender_for(request: Json, config: Config, reply_model: object = None) -> ReplyMender:
    """A mender for use outside a turn. If the request names no model, the reply's is used."""
    model = str(request.get("model") or reply_model or "")
    split_calls = profile_for(model, config).split_calls
    return ReplyMender(Offer({**request, "model": model}), config, split_calls=split_calls)


def limit_of(request: Json) -> int | None:
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    return limit if isinstance(limit, int) and limit > 0 else None


def _note_finish(choice: Choice, entry: Json) -> None:
    """Keep the finish reason, unless an earlier one said that the reply was cut."""
    if not choice.finish_reason or ending_of(choice.finish_reason) is Ending.CLEAN:
        choice.finish_reason = str(entry["finish_reason"])
    choice.fields |= {key: value for key, value in entry.items() if key not in _CHOICE_FIELDS}


def _has_more(entry: Json) -> bool:
    return any(entry[key] for key in entry.keys() - _CHOICE_FIELDS)


def _as_json(call: Call) -> Json:
    if call.fields.get("type") == "custom":
        return {
            "id": call.id,
            **call.fields,
            "custom": {"name": call.name, "input": call.arguments},
        }
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **call.fields}


def _assign_ids(outcome: Outcome, offer: Offer, choice: int) -> None:
    used = set(offer.used_ids)
    for position, call in enumerate(outcome.calls):
        if not call.id or call.id in used:
            if call.id:
                detail = "replaced an id that was already used"
                outcome.repairs.append(Repair("assembly", detail, label(call.name)))
            seed = repr((offer.used_ids, choice, position, call.name, call.arguments))
            call.id = "call_" + blake2b(seed.encode(), digest_size=12).hexdigest()
        used.add(call.id)
