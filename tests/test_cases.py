"""Every case of cases/ through the real gateway, on each API, whole and in chunks."""

import asyncio

import pytest

from benchmarks.harness.cases import SETS, load
from benchmarks.harness.replay import WHOLE, replay


def failures(cases, skips=0, **options):
    results = asyncio.run(replay(cases, **options))
    assert sum(result.grade == "skipped" for result in results) <= skips
    return "\n".join(str(result) for result in results if result.grade not in ("exact", "skipped"))


@pytest.mark.parametrize("name", SETS)
def test_every_case_is_exact_on_every_api(name):
    failed = failures(load(name))
    assert not failed, failed


@pytest.mark.parametrize(
    ("upstream_api", "other_api", "skips"),
    [("responses", "ollama", 19), ("messages", "chat", 18), ("ollama", "messages", 72)],
)
def test_the_cases_pass_through_each_upstream_api(upstream_api, other_api, skips):
    cases = [case for name in SETS for case in load(name)]
    apis = [upstream_api, other_api]
    failed = failures(cases, skips, apis=apis, chunks=[WHOLE, 5], upstream_api=upstream_api)
    assert not failed, failed


def test_damage_that_nothing_repairs_is_not_graded_exact():
    assert "missed  split-two " in failures(load("core"), gateway=None, apis=["chat"])
