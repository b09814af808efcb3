"""A reply ends at its API's end mark, even when more comes in the same read."""

import pytest

from benchmarks.harness.cases import deltas, plain, whole
from benchmarks.harness.mocks import MOCKS
from tests.support.gateway import API_ERRORS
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


@pytest.mark.parametrize("name", MOCKS)
def test_an_error_inside_a_run_of_text_ends_the_reply(name, start, upstream):
    events = MOCKS[name].stream("m", list(deltas(whole(plain("abcXdef")), 1)))
    [at] = (n for n, event in enumerate(events) if b'"X"' in event)
    events[at] = events[at].replace(b"{", b'{"error":"out of memory",', 1)
    upstream.says(Raw([b"".join(events)]))
    gateway = start(config=f'[providers.p]\nbase_url = "{upstream.url}"\napi = "{name}"')
    with pytest.raises(API_ERRORS, match="out of memory"):
        gateway.ask("chat", stream=True)
