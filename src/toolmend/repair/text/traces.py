"""Traces of calls that no grammar read: a damaged opener, an unknown name, a fenced call.

- A trace is a line that has a sign of call markup.
- Beside a call with no markers, a line that is merely shaped like a call is a trace too.
- Cost: one regex search of the LAST_READ characters. After _MAX_SIGNS signs, the rest
  counts as one trace.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from toolmend.repair.calls.toolbox import Toolbox
from toolmend.repair.dialects.cursor import unescaped

# The tags and tokens of any model's calls, and the key that holds the arguments in JSON.
MARKER = (
    r"<(?!/?tool_(?:res|out))[^<>\s\"'(]{0,24}?"
    r"(?:tool|TOOL|function|invoke|parameter|/param>|arg_|call|action_|_ACTION|python_|DSML"
    r"|channel|constrain|\|sep|\|message)"
    r"|◂[{/\w]|\[/?(?:TOOL_(?!RES)|ARGS|Calling tool|Tool call)|✿[FA]"
)
ENVELOPE = r"(?:arguments|parameters|args|action_input|tool_input)"
_SIGN = re.compile(rf"{MARKER}|\"{ENVELOPE}\" ?:|'{ENVELOPE}' ?:|\[\w{{1,128}}+\(\w{{1,64}}+=")
_SHAPE = re.compile(
    rf"{_SIGN.pattern}|\((?<=\w\()(?:\s{{0,16}}[\w\\]{{1,64}}+ ?=|\)[\],]|[\"'])"
    r"|\[[\w.]{0,128}+\(|\{ ?[\"']|\{\w{1,64}+:|\"\w{1,64}+\": ?[\"\d\[{]"
    r"|=(?<=\w=)[\"']|</\w|<\w{0,128}+>?\n|>>>\w"
)
_NAME_KEY = re.compile(r"(?:name|tool|action|function)[\"'] ?:")
_NAME = re.compile(r"\w[\w.-]{0,127}+")
_SENTENCE_END = re.compile(r"[.!?:。！？：]\Z|(?:[^\W\d_]{1,32}+,? ){2}[^\W\d_]{1,32}+\Z")
LONE_TAG = re.compile(r"\s*+<[^/<>=\s]{1,64}+>\s*+")
_ONLY_TAGS = re.compile(r"(?:\s*+(?:<[^<>\n]{1,64}+>|\[/?[A-Z_]{4,24}+\])){2,8}+\s*+")
_CALL_START = re.compile(
    r"[\s`\[]{0,8}+(?:(?P<call>[\w.\\-]{1,128}+)\(|<(?P<tag>[\w.-]{1,128}+) \w{1,64}+=)"
)
_PRINTED = re.compile(r" at 0x[0-9a-fA-F]|^>>> ")  # Python's prompt, or an object that it printed
LAST_READ = 65536
_MAX_SIGNS = 256
_REACH = 256


class Setting(Enum):
    BARE = auto()
    SENTENCE = auto()  # in a sentence, or in inline code
    BLOCK = auto()  # in a fence, indented code or a blockquote


class Trace(NamedTuple):
    start: int
    text: str  # its line, and some of what follows
    setting: Setting

    @property
    def is_lone_tag(self) -> bool:
        return bool(LONE_TAG.fullmatch(self.text))

    @property
    def defines(self) -> bool:
        """Whether it is a tool's definition, which is never a call."""
        return '"properties"' in self.text or '"description"' in self.text.partition('"arg')[0]

    def names(self, tools: Toolbox) -> set[str]:
        """The allowed tools that it names."""
        words = (each.removeprefix("functions.") for each in _NAME.findall(self.text))
        return {each for each in words if tools.has(each)}


def has_sign(prose: str) -> bool:
    return bool(_SIGN.search(prose))


def is_only_a_call(prose: str, tools: Toolbox) -> bool:
    """Whether the whole answer is an empty frame, or is shaped like a call to an allowed tool."""
    if _ONLY_TAGS.fullmatch(prose):
        return has_sign(prose)
    start = _CALL_START.match(prose)
    if not start or not tools.has(unescaped(start["call"] or start["tag"])):
        return False
    return "```" not in start[0] and prose.rstrip("`];\n ").endswith(")" if start["call"] else ">")


def traces(prose: str, *, weak: bool = False) -> Iterator[Trace]:
    search, fences, counted = (_SHAPE if weak else _SIGN).search, 0, 0
    position = max(len(prose) - LAST_READ, 0)
    for _ in range(_MAX_SIGNS):
        if not (sign := search(prose, position)):
            return
        around = prose[max(sign.start() - _REACH, 0) : sign.end() + _REACH]
        if not weak and sign[0][0] in "\"'" and not _NAME_KEY.search(around):
            position = sign.end()  # any JSON may have a key such as "parameters"
            continue
        start = prose.rfind("\n", 0, sign.start() + 1) + 1
        end = prose.find("\n", sign.end())
        position = len(prose) if end < 0 else end
        fences += prose.count("```", counted, start) + prose.count("\n~~~", counted, start)
        counted, line = start, prose[start:position]
        near = prose[max(start, sign.start() - _REACH) : sign.end() + _REACH]
        in_code = prose.count("`", start, sign.start()) % 2 == 1
        if fences % 2 == 1 or line.startswith(("    ", "\t", "> ")) or _PRINTED.search(near):
            yield Trace(start, near.partition("\n```\n")[0], Setting.BLOCK)
        elif not (in_code or _is_sentence(line, sign.start() - start)):
            yield Trace(start, near, Setting.BARE)
        elif weak or (not in_code and "{" in line):
            yield Trace(start, near.partition("\n")[0], Setting.SENTENCE)
    yield Trace(position, prose[-4 * _REACH :], Setting.BARE)


def _is_sentence(line: str, sign: int) -> bool:
    ends_in_mention = line[:sign].endswith(" ") and LONE_TAG.fullmatch(line[sign:].replace("=", ""))
    return bool(_SENTENCE_END.search(line.rstrip()[-100:]) or (ends_in_mention and line[0] != " "))
