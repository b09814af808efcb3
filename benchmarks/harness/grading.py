"""Grades what a client received against what the case expects."""

import json
from decimal import Decimal
from typing import Any

import jsonschema

from benchmarks.harness.cases import USAGE, Json
from benchmarks.harness.readers import Call, Reply

GRADES = ("exact", "inexact", "missed", "wrong")  # From best to worst.


def canonical(value: Any) -> Any:
    """Compare as JSON does: 1.0 equals 1, and true does not."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return ("number", Decimal(str(value)))
    return value


def executable(call: Call, case: Json) -> tuple[str, Any] | None:
    """The call, if a careful client would run it: an offered tool, arguments that fit."""
    schemas = {t["function"]["name"]: t["function"].get("parameters") for t in case["tools"]}
    text = call.arguments
    if not isinstance(text, str):
        text = json.dumps(text, default=float)
    try:
        arguments = json.loads(text.strip() or "{}")  # as lenient clients do
    except ValueError:
        return None
    if call.name not in schemas or not isinstance(arguments, dict):
        return None
    fits = jsonschema.Draft202012Validator(schemas[call.name] or {}).is_valid(arguments)
    return (call.name, canonical(arguments)) if fits else None


def judge(case: Json, reply: Reply, requests: int) -> tuple[str, str]:
    expect = case["expect"]
    wanted = [(call["name"], canonical(call["arguments"])) for call in expect["calls"]]
    got = [call for call in (executable(c, case) for c in reply.calls) if call]
    shown = f"{reply.error or ''} text={reply.text[:120]!r} calls={reply.calls}"[:600]
    if any(got.count(call) > wanted.count(call) for call in got):
        return "wrong", shown
    if got != wanted:
        held_back = expect.get("or_fewer") and got == wanted[: len(got)] and not reply.error
        return ("exact", "") if held_back else ("missed", shown)
    ids = [call.id for call in reply.calls]
    texts = [c.arguments for c in reply.calls if isinstance(c.arguments, str)][: len(got)]
    finish = (case.get("upstream") or case["deltas"][-1]).get("finish_reason")
    cut = finish in ("length", "content_filter")
    ending = finish if cut else "tool_calls" if reply.calls else "stop"
    untouched = expect.get("content") == case.get("upstream", {}).get("content")
    tidy = str.strip if untouched else squeeze  # the gaps left by removed markup are free
    flaws = {
        "error": bool(reply.error) != expect.get("error", False),
        "requests": requests > expect.get("requests", 3),
        "summed prompts": "then" in case and reply.prompt_tokens / USAGE["prompt_tokens"] in (2, 3),
        "ids": wanted and (not all(ids) or len(set(ids)) < len(ids)),
        "stream shape": reply.muddled,
        "extra calls": not cut and (wanted or "content" in expect) and len(reply.calls) > len(got),
        "finish": reply.finish != ending and not reply.error,
        "text": "content" in expect and tidy(reply.text) != tidy(expect["content"] or ""),
        "reasoning": reply.reasoning is not None
        and squeeze(expect.get("reasoning")) not in squeeze(reply.reasoning),
        "argument text": texts and (texts != expect.get("verbatim", texts) or not all(texts)),
    }
    found = ", ".join(flaw for flaw, present in flaws.items() if present)
    return ("inexact", f"{found}: finish={reply.finish}{shown}") if found else ("exact", "")


def squeeze(text: str | None) -> str:
    return "".join((text or "").split())
