"""Repair without a gateway: `mend` for a whole completion and `Mender` for a stream."""

from dataclasses import dataclass

from toolmend.repair.mender import ReplyMender, mender_for
from toolmend.settings.loading import ConfigSource, load_config
from toolmend.wire import Json, Repair


@dataclass(frozen=True)
class Mended:
    completion: Json
    repairs: list[Repair]  # what was changed; empty for a reply that needed nothing
    refusals: list[Repair]  # what was left as the model wrote it, and why


def _mender(request: Json, config: ConfigSource, model: object = None) -> ReplyMender:
    _require_dict(request, "request")
    return mender_for(request, load_config(config), model)


def _require_dict(value: object, name: str) -> None:
    if not isinstance(value, dict):
        kind = type(value).__name__
        raise TypeError(f"{name} must be a dict, not {kind}; an SDK object has .model_dump()")


def mend(completion: Json, request: Json, config: ConfigSource = None) -> Mended:
    """Repair a Chat Completions reply to this request. Neither dict is changed.

    `config` is a path to a `toolmend.toml`, or a dict of the same shape.
    """
    _require_dict(completion, "completion")
    mender = _mender(request, config, completion.get("model"))
    mender.take_whole(completion)
    mender.settle(done=True)
    repairs = mender.repairs
    return Mended(mender.completion(), _where(repairs, True), _where(repairs, False))


class Mender:
    """Repairs one streamed reply: pass on what `feed` returns, then what `finish` returns."""

    def __init__(self, request: Json, config: ConfigSource = None) -> None:
        self._mender = _mender(request, config)
        self._finished = False

    def feed(self, chunk: Json) -> list[Json]:
        """Take a chunk. Returns the chunks that can go on now; calls are held."""
        _require_dict(chunk, "chunk")
        if self._finished:
            raise RuntimeError("this Mender has finished; make one for each reply")
        return self._mender.feed(chunk)

    def finish(self, *, done: bool = False) -> list[Json]:
        """Returns what was held: text, calls, the finish reason and the usage.

        A stream without a finish reason may have been cut, so nothing in it is repaired unless
        `done` says that it reached `[DONE]`.
        """
        if self._finished:
            return []
        self._finished = True
        self._mender.settle(done=done)
        return self._mender.last_chunks()

    @property
    def repairs(self) -> list[Repair]:
        return _where(self._mender.repairs, True)

    @property
    def refusals(self) -> list[Repair]:
        return _where(self._mender.repairs, False)


def _where(repairs: list[Repair], applied: bool) -> list[Repair]:
    return [repair for repair in repairs if repair.applied is applied]
