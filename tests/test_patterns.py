"""No regular expression in the package may take exponential time on repeated input.

Each is tried on runs of its own pieces, as a model in a repetition loop writes them. The limit is
on this process's own CPU time and is thousands of times what is needed, so load cannot trip it.
"""

import ast
import gc
import importlib
import inspect
import pkgutil
import re
import signal
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise, product

import pytest

import toolmend
from toolmend.jsontext.literals import NUMBER
from toolmend.repair.dialects.registry import registry

REPEATS = 60
CPU_SECONDS = 1
ENDING = '\0"\0\n\0'
SAMPLES = 'a1A _-.<>/\\"\n'
SYNTAX = re.compile(
    r"(?P<group>\((?:\?(?:P<\w+>|<?[=!]|[a-z]*[:>]))?|[)|])|(?P<skip>[*+?^$]|\{\d*,?\d*\}|\\[bBAZ])"
    r"|\[\^?\]?(?:\\.|[^\]\\])*\]|\\u\w{4}|\\x\w{2}|\\.|.",
    re.DOTALL,
)


def modules():
    found = pkgutil.walk_packages(toolmend.__path__, "toolmend.")
    return [importlib.import_module(each.name) for each in found if "__main__" not in each.name]


def held_patterns(roots):
    """The patterns that these objects hold, or compile when they are first asked."""
    waiting, seen = list(roots), {}
    while waiting:
        each = waiting.pop()
        if id(each) in seen:
            continue
        seen[id(each)] = each
        kind = each if isinstance(each, type) else type(each)
        if isinstance(each, re.Pattern):
            yield each
        elif isinstance(getattr(each, "__self__", None), re.Pattern):
            yield each.__self__
        elif isinstance(each, dict | list | tuple | set | frozenset):
            waiting += gc.get_referents(each)
        elif kind.__module__.startswith("toolmend"):
            waiting += gc.get_referents(each)
            for name, member in inspect.getmembers(kind) if each is not kind else ():
                if isinstance(member, cached_property):
                    waiting.append(getattr(each, name))
                elif getattr(member, "__annotations__", {}).get("return") == re.Pattern[str]:
                    with suppress(TypeError):  # Only those that take one fence mark are tried.
                        waiting += [member(each, mark) for mark in "`~"]


def inline_patterns(module):
    """The patterns that are written inside a call, such as `re.sub(r"…", …)`."""
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), name), [ast.Constant(source), *_]):
                if name not in ("compile", "escape"):
                    yield re.compile(source)


def every_pattern():
    found = modules()
    roots = [registry(), *(v for each in found for k, v in vars(each).items() if k[:2] != "__")]
    inline = (pattern for module in found for pattern in inline_patterns(module))
    return {*held_patterns(roots), *inline}


def pieces(pattern):
    """For each stretch of the pattern between groups and bars, characters that match it."""
    source = pattern.pattern if isinstance(pattern.pattern, str) else pattern.pattern.decode()
    if pattern.flags & re.VERBOSE:
        source = re.sub(r"(?<!\\)#.*|(?<!\\)\s", "", source)
    stretches = [""]
    for token in SYNTAX.finditer(source):
        if token["group"]:
            stretches.append("")
        elif len(token[0]) == 1 and not token["skip"]:
            stretches[-1] += token[0]
        elif not token["skip"]:
            matched = re.search(token[0], SAMPLES + token[0])
            stretches[-1] += matched[0] if matched else ""
    return list(filter(None, stretches))


def repeated_inputs(pattern):
    stretches = pieces(pattern)
    inputs = {}
    for before, stretch in pairwise(["", *stretches]):
        units = {*accumulate(stretch), *stretch, before + stretch}
        inputs |= dict.fromkeys(product({"", before, stretches[0]}, units))
    for head, unit in inputs:
        text = head + unit * REPEATS + ENDING
        yield text if isinstance(pattern.pattern, str) else text.encode()


def slow_input(pattern):
    def interrupt(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for text in repeated_inputs(pattern):
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
            pattern.search(text)
            pattern.fullmatch(text)
    except TimeoutError:
        return text
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    return None


def test_no_pattern_backtracks_without_end():
    patterns = every_pattern()
    template, _ = registry().dialects.rows[-1]
    assert {template.whole, template.started, NUMBER} <= patterns
    assert {each.pattern: text for each in patterns if (text := slow_input(each))} == {}


@pytest.mark.parametrize(
    "source",
    [r"(?:[\s`}]|</[^<>]{1,48}>|</?tool_calls?>)*", r"""<\|x\|>|"(?:\s+\w+="[^"]*"?)+$"""],
)
def test_the_check_finds_patterns_that_once_froze_the_gateway(source):
    assert slow_input(re.compile(source))
