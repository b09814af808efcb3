"""One exchange with a model, as a state machine. Every driver is the same loop:

    while True:
        match turn.next_event():
            case Send(body): ...      # send it
            case NeedData(): ...      # read, and call receive, receive_whole or end
            case Emit(chunks): ...    # pass them on
            case Done(delivery): ...  # give the client the rest, and stop

- Only the first try streams. A later one is held until it is known to stand.
- If no later try stands, the first goes out as it would have.
- Cost: one call to the mender for each chunk. Nothing is copied for a reply that needs no repair.
"""

from typing import cast

from msgspec.structs import replace

from toolmend.offer import Offer
from toolmend.prepare import prepare
from toolmend.prepare.traits import fitted
from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.choice import Choice
from toolmend.settings.config import Config
from toolmend.settings.profiles import Profile, profile_for
from toolmend.turn.asking import Question, question_after
from toolmend.turn.delivery import Delivery
from toolmend.turn.forms import as_chunk
from toolmend.turn.lessons import Refusals
from toolmend.turn.loops import loop_note
from toolmend.turn.report import Report
from toolmend.turn.states import (
    NEED_DATA,
    STEPS,
    Done,
    Emit,
    Event,
    IllegalStep,
    Send,
    State,
    Step,
)
from toolmend.turn.tries import Try, token_limit_of
from toolmend.turn.weighing import weigh
from toolmend.wire import OVERFLOW, PARSER_FAILED, ApiError, Json, Repair, Reply

_AS_THE_CLIENT_ASKED = Question()


class Turn:
    def __init__(
        self, offer: Offer, config: Config, profile: Profile, extra: Json | None = None
    ) -> None:
        """`extra` holds the provider's own body fields, which override the request's."""
        self._offer, self._tools = offer, Toolbox(offer, config)
        self._profile, self._extra = profile, extra
        self._streams = bool(offer.request.get("stream"))
        self._state = State.READY
        self._report = Report(offer)
        self._question = _AS_THE_CLIENT_ASKED
        self._sent: Send | None = None
        self._refusals: Refusals | None = None
        self._emit: Emit | None = None
        self._text_ended = False
        self._streaming: Choice | None = None  # the choice that the client is being sent

    def report(self) -> Report:
        return self._report

    def next_event(self) -> Event:
        if emit := self._emit:
            self._emit = None
            return emit
        if self._state is State.READING:
            return NEED_DATA
        return Done(self._report.delivery) if self._report.delivery else self._send()

    def assume_sent(self, token_limit: int | None = None) -> None:
        """For a driver whose reply answers a request that someone else has made."""
        self._step(Step.SEND)
        self._begin(token_limit or token_limit_of(self._offer.request))

    def receive(self, chunks: list[Reply]) -> None:
        self._step(Step.RECEIVE)
        current = self._try
        try:
            passed = [each for chunk in chunks if (each := current.reply.feed(chunk))]
        except ApiError as error:
            return self.end(error)
        choice = current.choice
        writing_call = bool(choice and choice.writing_call)
        if self._streams and len(self._report.tries) == 1:
            self._say(passed, ends_text=writing_call)
            self._streaming = current.reply.choices.get(0)
        else:
            current.held += passed
        if choice and writing_call and choice.repeating and len(current.reply.choices) == 1:
            choice.drop_unfinished()
            self._report.notes.append(
                Repair("repeat", "stopped a reply that kept repeating a call")
            )
            self.end(done=True)
        return None

    def continues(self, key: str, piece: str) -> bool:
        """A short cut for a chunk like the last, with only more of this string in it.

        If true, it has been taken: text can go on as it came, and arguments are held. Otherwise it
        must be given to `receive`.
        """
        choice = self._streaming
        return choice is not None and choice.continues(key, piece)

    def receive_whole(self, completion: Reply, *, garbled: bool = False) -> None:
        """Take a reply that came in one piece, which ends it."""
        if self._streams:
            self.receive([as_chunk(completion)])
            return self.end(done=True, garbled=garbled) if self._state is State.READING else None
        self._step(Step.RECEIVE)
        try:
            self._try.reply.take_whole(completion)
        except ApiError as error:
            return self.end(error)
        return self.end(done=True, garbled=garbled)

    def end(
        self, error: ApiError | None = None, *, done: bool = False, garbled: bool = False
    ) -> None:
        """Take the end of the reply, or the error that took its place.

        `done` says that the stream marked its end, and `garbled` that a byte of it was not UTF-8.
        """
        current, report, self._streaming = self._try, self._report, None
        if error and not current.reply.choices and self._learns_from(error):
            report.tries.pop()
            return self._step(Step.SEND_AGAIN)
        self._step(Step.RECEIVE)
        current.settle(error, done=done, garbled=garbled)
        doubt = weigh(report) if self._profile.ask_again else None
        if doubt and len(report.tries) <= self._profile.ask_again:
            report.doubts.append(doubt)
            self._question = question_after(current, report.doubts, self._question)
            self._say([], ends_text=self._streams)
            return self._step(Step.ASK_AGAIN)
        self._learn_reasoning(report.tries[0])
        report.delivery = Delivery(report.tries[0], report.tries[report.standing])
        if report.delivery.error and report.delivery.error.code != OVERFLOW:
            report.learned.pop("context_window", None)  # the smaller window did not help
        return self._step(Step.DELIVER)

    def _step(self, step: Step) -> None:
        try:
            self._state = STEPS[self._state][step]
        except KeyError:
            raise IllegalStep(f"a turn that is {self._state.name} cannot {step.name}") from None

    def _say(self, chunks: list[Reply], *, ends_text: bool) -> None:
        ends_text, self._text_ended = ends_text > self._text_ended, ends_text
        if self._emit:
            self._emit = Emit(self._emit.chunks + chunks, ends_text or self._emit.ends_text)
        elif chunks or ends_text:
            self._emit = Emit(chunks, ends_text)

    def _send(self) -> Send:
        self._step(Step.SEND)
        offer, question = self._offer, self._question
        may_add = self._profile.ask_again and offer.tools and not offer.hints.review
        if may_add and question is _AS_THE_CLIENT_ASKED and (note := loop_note(offer.messages)):
            self._question = Question([note])
            self._report.notes.append(Repair("loop", "told the model that it repeats itself"))
        sent = self._sent = self._prepared(self._profile)
        self._begin(token_limit_of(sent.body) or token_limit_of(offer.request))
        return sent

    def _prepared(self, base: Profile) -> Send:
        offer, question = self._offer, self._question
        request, profile = offer.request, fitted(base, offer)
        if question.added:
            request = {**request, "messages": [*offer.messages, *question.added]}
        if question.bypass:
            profile = replace(profile, emulate_tools=True, emulation_tag="tool_use")
        elif question.forced and not fitted(base, offer, forced=True).emulate_tools:
            choice = {"type": "function", "function": {"name": question.forced}}
            request = {**request, "tool_choice": choice}
        is_as_given = offer.hints.native and not profile.emulate_tools
        body = cast(Json, request) if is_as_given else prepare(request, offer, profile)
        extra = self._extra or {}
        return Send(body | extra if extra else body, question, profile, extra)

    def _begin(self, token_limit: int | None) -> None:
        self._try = Try(self._tools, self._profile, token_limit)
        self._report.tries.append(self._try)

    def _learns_from(self, error: ApiError) -> bool:
        """Whether the request was refused for something that can be changed."""
        if not self._sent or error.code == PARSER_FAILED:
            return False
        refusals = self._refusals = self._refusals or Refusals(self._report)
        if taught := refusals.remedied(error, self._sent, self._profile, self._prepared):
            self._profile = taught
        elif self._question.forced and 400 <= error.status < 429:
            forced, self._question = self._sent.body, replace(self._question, forced=None)
            return self._prepared(self._profile).body != forced
        return bool(taught)

    def _learn_reasoning(self, first: Try) -> None:
        """A closer with no opener shows that the model's prompt opens its reasoning."""
        choice = first.choice
        is_unknown = self._profile.opens_in_reasoning is None
        if choice and is_unknown and (choice.lone_closer or choice.never_closed):
            self._report.learned["seen_opening_in_reasoning"] = choice.lone_closer


def turn_for_reply(
    request: Json, config: Config, reply_model: object = None, *, streams: bool
) -> Turn:
    """A turn that only mends a reply which is at hand. It cannot ask again."""
    model = str(request.get("model") or reply_model or "")
    offer = Offer({**request, "model": model, "stream": streams})
    turn = Turn(offer, config, replace(profile_for(model, config), ask_again=0))
    turn.assume_sent()
    return turn
