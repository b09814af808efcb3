"""Every case of cases/ through the real gateway, on each API, whole and in chunks."""

import asyncio

import pytest

from benchmarks.harness.cases import SETS, load
from benchmarks.harness.replay import replay


def failures(cases, **options):
    results = asyncio.run(replay(cases, **options))
    return "\n".join(str(result) for result in results if result.grade != "exact")


@pytest.mark.parametrize("name", SETS)
def test_every_case_is_exact_on_every_api(name):
    failed = failures(load(name))
    assert not failed, failed


def test_damage_that_nothing_repairs_is_not_graded_exact():
    assert "missed  split-two " in failures(load("core"), gateway=None, apis=["chat"])
