"""One API, as the gateway sees it. Each folder beside this file defines one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from toolmend.apis.codec import Codec
from toolmend.apis.exchange import Exchange
from toolmend.wire import Json


@dataclass(frozen=True)
class Api:
    name: str
    route: str  # where a client posts a turn
    exchange: type[Exchange]  # the client's side
    codec: type[Codec]  # the upstream's side
    # Other routes that take a turn's request, each with the answer that it gets without a model.
    lookups: Mapping[str, Callable[[Exchange], Json]] = field(default_factory=dict)
    passthrough: type[Exchange] | None = None  # the client's side, if the upstream speaks it too
    telltale_header: str | None = None  # by which its clients are known on any other route
