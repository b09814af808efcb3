"""One request of a turn, and its reply."""

from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.choice import Choice
from toolmend.repair.mender import ReplyMender
from toolmend.repair.verdict import Outcome, settle
from toolmend.settings.profiles import Profile
from toolmend.turn.endings import judge
from toolmend.wire import ApiError, Json, Message, Reply, Request

REPLACEMENT = "\ufffd"  # what stands in a reply for a byte that was not UTF-8


class Try:
    def __init__(self, tools: Toolbox, profile: Profile, token_limit: int | None) -> None:
        self.tools, self.profile, self.token_limit = tools, profile, token_limit
        thinks = tools.offer.request.get("reasoning_effort") != "none"
        told = profile.opens_in_reasoning
        self.opens_in_reasoning = thinks and (
            profile.seen_opening_in_reasoning if told is None else told
        )
        self.reply = ReplyMender(tools, opens_in_reasoning=self.opens_in_reasoning)
        self.held: list[Reply] = []  # chunks that passed, but that the client has not been sent
        self.outcomes: list[Outcome] = []
        self.error: ApiError | None = None
        self.done = False  # its stream said so
        self.quoted = False  # no request was made: this is the reply that an error quotes
        self.doubted = False  # a reason to ask again was seen in it

    def settle(self, error: ApiError | None, *, done: bool, garbled: bool = False) -> None:
        self.done = done
        endings, self.error = judge(self.reply, error, done=done, token_limit=self.token_limit)
        choices = list(self.reply.choices.values())
        self.outcomes = settle(choices, endings, self.tools, split=self.profile.split_calls)
        if garbled and any(REPLACEMENT in c.arguments for o in self.outcomes for c in o.calls):
            self.error = ApiError(502, "the upstream sent a call with bytes that are not UTF-8")
            for outcome in self.outcomes:
                outcome.calls = []

    @property
    def choice(self) -> Choice | None:
        """The first choice. A reply with several is never asked about."""
        return next(iter(self.reply.choices.values()), None)

    @property
    def prose(self) -> str:
        """What it said, without the markup of its calls."""
        return "".join(self.choice.sent) + self.outcomes[0].prose if self.choice else ""

    @property
    def is_empty(self) -> bool:
        """Whether a client would have nothing to show or run, reasoning aside."""
        if not self.choice:
            return True
        outcome, said = self.outcomes[0], self.reply.said_more
        return not (outcome.calls or said or ("".join(self.choice.sent) + outcome.text).strip())

    @property
    def deltas(self) -> list[Message]:
        """What passed of it and has not been sent."""
        entries = (entry for chunk in self.held for entry in chunk.get("choices") or ())
        return self.reply.messages or [entry.get("delta") or {} for entry in entries]


def token_limit_of(request: Request | Json) -> int | None:
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    return limit if isinstance(limit, int) and limit > 0 else None
