"""The states of a turn, the steps between them, and the events that tell a driver what to do."""

from enum import IntEnum, auto

import msgspec

from toolmend.settings.profiles import Profile
from toolmend.turn.asking import Question
from toolmend.turn.delivery import Delivery
from toolmend.wire import Json, Reply


class State(IntEnum):
    READY = auto()  # a request is waiting to be sent
    READING = auto()  # its reply is coming in
    OVER = auto()


class Step(IntEnum):
    SEND = auto()
    RECEIVE = auto()
    SEND_AGAIN = auto()  # the request was refused, and has been changed
    ASK_AGAIN = auto()
    DELIVER = auto()


STEPS = {
    State.READY: {Step.SEND: State.READING},
    State.READING: {
        Step.RECEIVE: State.READING,
        Step.SEND_AGAIN: State.READY,
        Step.ASK_AGAIN: State.READY,
        Step.DELIVER: State.OVER,
    },
    State.OVER: {},
}


class IllegalStep(RuntimeError):
    """A driver used a turn out of order."""


class Send(msgspec.Struct):
    """Send this request, and drop the reply to the one before if it is still coming."""

    body: Json  # in Chat Completions form, as the profile wants it
    question: Question  # how it differs from what the client asked
    profile: Profile
    extra: Json = {}  # the provider's own fields, which `body` has too


class Emit(msgspec.Struct):
    """Pass these chunks on now."""

    chunks: list[Reply]
    ends_text: bool = False  # the client will hear nothing more for a while


class Done(msgspec.Struct):
    """Give the client the rest."""

    delivery: Delivery


class NeedData:
    """Read on, and call `receive` or `end`."""


NEED_DATA = NeedData()
Event = Send | Emit | Done | NeedData
