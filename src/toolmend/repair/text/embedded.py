"""A structured call that still holds a dialect's markup, because the server parsed half of it.

- The name may hold the whole call, or the argument text may be its tags or keywords.
- What the server took off is put back, and the ordinary grammars must read all of it as one call.
- Cost: two short checks for an ordinary call.
"""

import re

from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.dialects.cursor import Cursor, Cut, Mismatch, Place, TextCall
from toolmend.repair.dialects.registry import registry
from toolmend.repair.dialects.templates import TooMuchMarkup

_AROUND_NAME: tuple[str, ...] = (
    "{name}",
    "<tool_call>{name}</tool_call>",
    "<tool_call>{name}</function></tool_call>",
    "<function={name}</function>",
    '<invoke name="{name}</invoke>',
    "<|tool_call>call:{name}<tool_call|>",
)
_AROUND_ARGUMENTS = (
    "<function={name}>{body}</function>",
    '<invoke name="{name}">{body}</invoke>',
    '<｜DSML｜invoke name="{name}">{body}</｜DSML｜invoke>',
    '<function name="{name}">{body}</function>',
    "<tool_call>{name}{body}</tool_call>",
    "<{name}>{body}</{name}>",
    "<|tool_call>call:{name}{body}<tool_call|>",
    "{body}",
    "{name}({body})",
)
_TAG_OR_KEYWORD = re.compile(r"\s{0,16}+(?:<|\w{1,64}+ ?=)")


def embedded_call(name: str, arguments: str, tools: Toolbox) -> TextCall | None:
    if name.rstrip().endswith((">", ")", "}")) and arguments.strip() in ("", "{}"):
        forms, named = _AROUND_NAME, None
    elif _TAG_OR_KEYWORD.match(arguments) or '<|"|>' in arguments[:144].partition(":")[2][:6]:
        forms, named = _AROUND_ARGUMENTS, tools.resolve(name)
        if not named or named.name in tools.offer.hints.freeform:
            return None
    else:
        return None
    for form in forms:
        call = _only_call(form.format(name=name, body=arguments), tools)
        if call and call.tool and named in (None, call.tool) and call.arguments != "{}":
            return call
    return None


def _only_call(text: str, tools: Toolbox) -> TextCall | None:
    cursor = Cursor(text, True, registry(), tools, tools.offer.model)
    cursor.skip_space()
    try:
        calls = cursor.calls(Place.ANSWER)
    except (Mismatch, Cut, TooMuchMarkup):
        return None
    while cursor.take(cursor.known.stray_closers):
        pass
    return calls[0] if len(calls) == 1 and not cursor.peek() else None
