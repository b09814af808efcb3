"""One exchange with a model, without I/O. Whoever drives it sends `body` and hands back the bytes.

    while True:
        status, data = send(turn.body)
        if status != 200 and turn.refused(error): continue   # the request was changed
        for each read: deliver(turn.receive(read))
        if not turn.end(): break                             # True: it is asking again
    deliver(turn.last_chunks() or turn.completion()), then turn.error if there is one

Only the first reply's prose reaches the client. A later try gives its calls and its usage, and if
it fails, the first reply goes out as it would have.
"""

from toolmend.offer import Offer
from toolmend.prepare import prepare
from toolmend.prepare.feedback import Fault, asking_again
from toolmend.prepare.fields import forces_call
from toolmend.prepare.refusals import learn
from toolmend.repair.mender import ReplyMender, limit_of
from toolmend.repair.verdict import Outcome, Verdict
from toolmend.replies.forms import as_chunk, as_completion, summed
from toolmend.replies.reader import BodyReader
from toolmend.settings.config import Config, Provider
from toolmend.settings.profiles import Profile, profile_for
from toolmend.wire import NO_HINTS, ApiError, Ending, Hints, Json, Repair

_MISSHAPEN = (AttributeError, TypeError, LookupError, ValueError, RecursionError)
_MAX_LESSONS = 1024


class Turn:
    def __init__(
        self,
        request: Json,
        config: Config,
        profile: Profile,
        hints: Hints = NO_HINTS,
        extra: Json | None = None,
    ) -> None:
        """`extra` holds the provider's own body fields, which override the request's."""
        self._extra = extra
        self.request, self.config, self.profile, self.hints = request, config, profile, hints
        self.streams = bool(request.get("stream"))
        self.error: ApiError | None = None
        self.notes: list[Repair] = []  # about the request, and about asking again
        self.learned: Profile | None = None  # what later requests to this model should start from
        self.tries = 1
        self.ended = False
        self.first_usage: Json | None = None  # before later tries were added to it
        self._folded: list[Json] = []  # chunks that go out only with the ending
        self._ask(request)
        self.first = self._mender

    def _ask(self, request: Json) -> None:
        self._asked = request
        offer = Offer(self.request, self.hints)
        self.body = prepare(request, offer, self.profile)
        if self._extra:
            self.body |= self._extra
        self._reader = BodyReader()
        self.over = False  # the rest of this body can be ignored
        self._mender = ReplyMender(
            offer,
            self.config,
            split_calls=self.profile.split_calls,
            token_limit=limit_of(self.body),
        )

    @property
    def repairs(self) -> list[Repair]:
        return self.notes + self.first.repairs

    def refused(self, error: ApiError) -> bool:
        """Take an error status. True if `body` was changed and is worth sending again."""
        ours = {key: value for key, value in self.body.items() if key not in (self._extra or ())}
        lesson = learn(error, ours, self.profile, self.hints)
        if not lesson:
            return False
        self.profile = lesson.profile
        if lesson.lasting and not self.notes:
            self.learned = lesson.profile
        self.notes.append(Repair("request", lesson.detail))
        self._ask(self._asked)
        if self.tries == 1:
            self.first = self._mender
        return True

    def receive(self, data: bytes) -> list[Json]:
        """The chunks that the client can have now."""
        chunks = self._reader.feed(data)
        self.over = self._reader.over
        return self._mend(chunks) if chunks else chunks

    def _mend(self, chunks: list[Json]) -> list[Json]:
        out: list[Json] = []
        try:
            for chunk in chunks:
                out += self._mender.feed(chunk)
        except _MISSHAPEN as error:
            self._reader.error, self.over = _misshapen(error), True
        if self.streams:
            return out if self.tries == 1 else []
        self._folded += out if self.tries == 1 else ()
        return []

    def end(self, error: ApiError | None = None) -> bool:
        """Take the end of the body, or the error that took its place. True to ask again."""
        reader, mender = self._reader, self._mender
        try:
            if not error:
                self._read_rest()
        except ApiError as failure:
            error = failure
        except _MISSHAPEN as failure:
            error = _misshapen(failure)
        done = reader.done or not reader.streamed
        error = error or reader.error or mender.failure(done=done)
        mender.failed = error is not None
        mender.settle(done=done)
        if mender is self.first:
            self.error, self.first_usage = error, mender.usage
        else:
            self._weigh(mender)
        self.ended = bool(error) or not self._asks_again(mender)
        return not self.ended

    def _read_rest(self) -> None:
        reader = self._reader
        if reader.streamed:
            chunks = reader.close()
        elif self.streams:
            chunks = [as_chunk(reader.completion())]
        else:
            return self._mender.take_whole(reader.completion())
        self._folded += self._mend(chunks)
        return None

    def _asks_again(self, mender: ReplyMender) -> bool:
        if len(mender.outcomes) != 1 or self.tries > self.profile.ask_again:
            return False
        [outcome], [choice] = mender.outcomes.values(), mender.choices.values()
        failed = outcome.verdict is Verdict.IN_DOUBT or (
            not outcome.calls and forces_call(self.request)
        )
        if (
            not failed
            or _is_final(outcome)
            or self.hints.review
            or self.request.get("tool_choice") == "none"
        ):
            return False
        faults = []
        for each in outcome.problems:
            name, arguments = each.written.name, each.written.arguments if choice.assembly else None
            unknown = bool(name) and not mender.tools.resolve(name)
            faults.append(Fault(name, each.problem or "", arguments, unknown))
        why = faults[0].problem if faults else "a call was required and there was none"
        self.notes.append(Repair("ask_again", f"asked the model again: {why}"))
        self.tries += 1
        text, offered = "".join(choice.text), list(mender.offer.tools)
        self._ask(asking_again(self._asked, text, faults, offered))
        return True

    def _weigh(self, second: ReplyMender) -> None:
        usage = summed(self.first.usage, second.usage)
        self.first.usage = usage if isinstance(usage, dict) else None
        sound = [
            each.calls and not (each.problems or _is_final(each))
            for each in second.outcomes.values()
        ]
        if sound == [True]:
            self.first.adopt(second)
        else:
            self.notes.append(Repair("ask_again", "the next try failed too", applied=False))

    def last_chunks(self) -> list[Json]:
        return self._folded + self.first.last_chunks()

    def completion(self) -> Json:
        return self.first.completion() if self.first.whole else as_completion(self.last_chunks())


class Lessons:
    """Profiles, as changed by what upstreams have refused, so that each refusal is met once."""

    def __init__(self) -> None:
        self._learned: dict[tuple[str, Provider], Profile] = {}

    def profile(self, model: str, config: Config, provider: Provider) -> Profile:
        return self._learned.get((model, provider)) or profile_for(model, config, provider)

    def keep(self, turn: Turn, provider: Provider) -> None:
        if turn.learned and not turn.error and len(self._learned) < _MAX_LESSONS:
            self._learned[turn.request["model"], provider] = turn.learned


def _is_final(outcome: Outcome) -> bool:
    return (
        outcome.ending is not Ending.CLEAN or outcome.over_budget or outcome.verdict is Verdict.TEXT
    )


def _misshapen(error: Exception) -> ApiError:
    kind = type(error).__name__
    return ApiError(502, f"the upstream's reply does not have the shape of a completion ({kind})")
