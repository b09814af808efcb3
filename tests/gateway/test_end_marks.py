"""A reply ends at its API's end mark, even when more comes in the same read."""

import pytest

from benchmarks.harness.cases import deltas, plain, whole
from benchmarks.harness.mocks import MOCKS
from tests.support.upstream import Raw


@pytest.mark.parametrize("name", MOCKS)
def test_nothing_after_the_end_mark_is_read(name, start, upstream):
    first, second = (
        b"".join(MOCKS[name].stream("m", list(deltas(whole(plain(text))))))
        for text in ("The answer.", "A stray.")
    )
    upstream.says(Raw([first + second + b"data: {broken\n\n"]))
    gateway = start(config=f'[providers.p]\nbase_url = "{upstream.url}"\napi = "{name}"')
    reply = gateway.ask("chat", stream=True)
    assert (reply.text, reply.finish) == ("The answer.", "stop")
