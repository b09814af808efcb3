"""Repair without a gateway: `mend` for a whole completion and `Mender` for a stream."""

from dataclasses import dataclass
from typing import cast

from toolmend.apis.chat.upstream import ChatCodec, checked_chat
from toolmend.settings.loading import ConfigSource, load_config
from toolmend.turn.states import Done, Emit
from toolmend.turn.turn import Turn, turn_for_reply
from toolmend.wire import ApiError, Json, Repair, Reply


@dataclass(frozen=True)
class Mended:
    completion: Json
    repairs: list[Repair]  # what was changed; empty for a reply that needed nothing
    refusals: list[Repair]  # what was left as the model wrote it, and why


def mend(completion: Json, request: Json, config: ConfigSource = None) -> Mended:
    """Repair a Chat Completions reply to this request. Neither dict is changed.

    `config` is a path to a `toolmend.toml`, or a dict of the same shape.
    """
    _require_dict(completion, "completion")
    _require_dict(request, "request")
    turn = turn_for_reply(request, load_config(config), completion.get("model"), streams=False)
    turn.receive_whole(_checked(completion))
    delivery = cast(Done, turn.next_event()).delivery
    return Mended(cast(Json, delivery.completion()), _where(turn, True), _where(turn, False))


class Mender:
    """Repairs one streamed reply: pass on what `feed` returns, then what `finish` returns."""

    def __init__(self, request: Json, config: ConfigSource = None) -> None:
        _require_dict(request, "request")
        self.error: str | None = None  # after `finish`: why the reply failed, if it did
        self._turn = turn_for_reply(request, load_config(config), streams=True)
        self._codec = ChatCodec()
        self._done: Done | None = None
        self._finished = False

    def feed(self, chunk: Json) -> list[Json]:
        """Take a chunk. Returns the chunks that can go on now; calls are held."""
        _require_dict(chunk, "chunk")
        if self._finished:
            raise RuntimeError("this Mender has finished; make one for each reply")
        if self._done:
            return []
        if error := self._codec.error_in(chunk):
            self._turn.end(error)
            return [*self._drain(), chunk]
        self._turn.receive([_checked(chunk)])
        return self._drain()

    def finish(self, *, done: bool = False) -> list[Json]:
        """Returns what was held: text, calls, the finish reason and the usage.

        A stream without a finish reason was dropped, unless `done` says that it reached `[DONE]`.
        It then yields no call and no finish reason, and `error` is set.
        """
        if self._finished:
            return []
        self._finished = True
        if not self._done:
            self._turn.end(done=done)
        delivery = (self._done or cast(Done, self._turn.next_event())).delivery
        self.error = delivery.error.message if delivery.error else None
        return cast(list[Json], delivery.chunks())

    def _drain(self) -> list[Json]:
        event, chunks = self._turn.next_event(), []
        if isinstance(event, Emit):
            chunks, event = event.chunks, self._turn.next_event()
        self._done = event if isinstance(event, Done) else None
        return cast(list[Json], chunks)

    @property
    def repairs(self) -> list[Repair]:
        return _where(self._turn, True)

    @property
    def refusals(self) -> list[Repair]:
        return _where(self._turn, False)


def _require_dict(value: object, name: str) -> None:
    if not isinstance(value, dict):
        kind = type(value).__name__
        raise TypeError(f"{name} must be a dict, not {kind}; an SDK object has .model_dump()")


def _checked(reply: Json) -> Reply:
    try:
        return checked_chat(reply)
    except ApiError as error:
        raise ValueError(error.message) from None


def _where(turn: Turn, applied: bool) -> list[Repair]:
    return [repair for repair in turn.report().repairs if repair.applied is applied]
