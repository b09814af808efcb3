"""Where calls stand in an answer, and the signs that they are shown there and not made.

- Calls with only whitespace between them are one group, and share the prose on either side.
- The prose after a call ends where the model begins to invent a result.
- Cost: only the _NEAR characters on either side of a group are read for phrases.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolmend.repair.dialects.cursor import TextCall
from toolmend.repair.dialects.registry import registry
from toolmend.repair.text.grammar import CLAUSE_END, acts, mood
from toolmend.repair.text.phrases import Cue, cues, predicate_at
from toolmend.repair.text.quoting import LIST_ITEM
from toolmend.repair.text.runs import IN_SENTENCE, QUOTED
from toolmend.repair.text.traces import LONE_TAG, has_sign

_NEAR = 320
_SHORTEST_CUT = 3
_OPENING = 16
_LEAD_SENTENCES = 3
_SENTENCE_END = re.compile(
    r"[.!?。！？\n](?<!e\.g\.)(?<!i\.e\.)(?<!z\. B\.)(?<!\bz\.)(?:\s++|\Z|(?<![.!?]))"
)
_CODE = re.compile(r"`[^`\n]{1,200}+`")
_QUESTION_MARK = re.compile(r"[?؟](?![\w=.&/])|？")
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_CLOSING_TAG = re.compile(r"</([\w:-]{1,32})>")
_TURN = re.compile(
    r"^[#* <|]{0,5}+(?:(user|human|用户)|assistant|ai|助手)[*|>]{0,2}+(?:[:：]|$)", re.I | re.M
)
_RESULT_LABEL = re.compile(r"\n[^\n]{1,24}: ?\Z")
_ANSWER_TAGS = ("answer", "response", "final", "output")
_DRAFT_TAGS = ("thought", "thoughts", "reasoning", "reflection", "scratchpad", "analysis", "plan")
_INTRODUCTIONS = {
    Cue.EXAMPLE: "it is introduced as an example",
    Cue.WARNING: "it is introduced with a warning",
    Cue.HYPOTHETICAL: "it is introduced as something that could be done",
    Cue.REFUSAL: "it follows a refusal to make a call",
    Cue.QUESTION: "it waits for the user's answer",
    Cue.RECAP: "it is introduced as an earlier call",
    Cue.HINT: "it is introduced as an example",
}
DRAFT = "it is a draft inside reasoning"
ASKS = "a question to the user follows it"


@dataclass
class Group:
    calls: list[TextCall]
    before: str  # the prose since the last group, or since the answer began
    after: str = ""  # the prose up to the next group
    asked: bool = False  # a question to the user follows, here or later

    @cached_property
    def shown(self) -> str | None:
        """Why the calls are text, if they are."""
        return next(filter(None, (sign(self) for sign in _SIGNS)), None)

    @cached_property
    def introduced(self) -> Cue | None:
        return introduction(self.before, weak=self.calls[0].weak) if self.before else None

    @cached_property
    def trailing(self) -> str:
        """The prose after the calls. The end of an element around the whole answer is none."""
        text = self.after.strip()
        if _SHORTEST_CUT <= len(text) < 32 and registry().results.cut_at(text, 0):
            return ""  # a stop string cut off the start of an invented result
        if self.calls[-1].sealed and not text.strip(".-*`\n "):
            return ""
        tag = _CLOSING_TAG.fullmatch(text)
        return "" if tag and tag[1] in _ANSWER_TAGS else text


def groups_of(lead: str, held: Sequence[str | TextCall], *, invented: bool) -> list[Group]:
    groups: list[Group] = []
    prose = [lead]
    for each in held:
        if isinstance(each, str):
            prose.append(each)
            continue
        between, prose = "".join(prose), []
        if groups and not between.strip():
            groups[-1].calls.append(each)
        else:
            if groups:
                groups[-1].after = between
            groups.append(Group([each], between))
    if groups:
        after = "".join(prose)
        groups[-1].after = after[: len(after) - _label_length(after)] if invented else after
    asked = False
    for group in reversed(groups):
        group.asked = asked = asks(group.after) or (asked and group is not groups[-1])
    return groups


def _label_length(text: str) -> int:
    label = _RESULT_LABEL.search(text[-32:])
    return len(label[0]) if label else 0


def asks(prose: str) -> bool:
    """Whether the prose puts a question to the user."""
    if not prose or prose.isspace():
        return False
    near = prose if len(prose) < 4 * _NEAR else f"{prose[: 2 * _NEAR]}\n{prose[-2 * _NEAR :]}"
    near = _CODE.sub("", _FENCED.sub("", near))
    asking = (Cue.QUESTION in cues(each) for each in _sentences(near))
    return bool(_QUESTION_MARK.search(near)) or any(asking)


def introduction(before: str, *, weak: bool) -> Cue | None:
    """What the end of this prose introduces. A listed phrase that shows outweighs the grammar."""
    near = before[-_NEAR:].rstrip()
    sentences = _sentences(near)[-_LEAD_SENTENCES:]
    cue = _nearest_phrase(near, sentences, weak=weak)
    if cue in _INTRODUCTIONS or not near.rstrip("*_").endswith((":", "：")):
        return cue
    by_grammar = mood(sentences[-1])
    if cue and by_grammar in (Cue.EXAMPLE, Cue.HYPOTHETICAL, Cue.RECAP) and _acts(sentences[-1]):
        return Cue.UNCLEAR
    return by_grammar or cue


def shows(before: str) -> bool:
    """Whether the end of this prose surely introduces markup that is only shown."""
    return introduction(before, weak=False) in _INTRODUCTIONS


def _acts(sentence: str) -> bool:
    return Cue.ACTING in cues(CLAUSE_END.split(sentence)[-1])


def _nearest_phrase(near: str, sentences: list[str], *, weak: bool) -> Cue | None:
    for distance, sentence in enumerate(reversed(sentences)):
        leads_on = sentence.endswith((":", "：")) or not (distance or near.endswith((".", "。")))
        if not leads_on and has_sign(sentence):
            continue  # it has its own sample, and introduces nothing else
        found = set(cues(sentence))
        if distance or not near.rstrip("*_").endswith(("?", "？")):
            found.discard(Cue.QUESTION)
        if not leads_on and Cue.HINT in found and Cue.HINT not in cues(sentence[:_OPENING]):
            found.remove(Cue.HINT)  # "Some are missing, for example a.py." has had its example
        if distance:  # ordinary work follows "I can't run it" too, unless the call has no markers
            found -= {Cue.HINT} if weak else {Cue.HINT, Cue.REFUSAL, Cue.HYPOTHETICAL}
        only_acts = Cue.ACTING in found and found <= {Cue.ACTING, Cue.HINT}
        if only_acts or (found and _ends_in_acting(sentence)):
            return Cue.ACTING
        if cue := next((each for each in _INTRODUCTIONS if each in found), None):
            return cue
    return None


def _sentences(prose: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE_END.split(_CODE.sub("code", prose)))))


def _ends_in_acting(sentence: str) -> bool:
    *earlier, last = CLAUSE_END.split(sentence)
    found = set(cues(last))
    return bool(earlier) and (found - {Cue.HINT} == {Cue.ACTING} if found else acts(last))


def _enclosed(group: Group) -> str | None:
    tag = _CLOSING_TAG.search(group.after)
    if not tag or tag[1] in _ANSWER_TAGS:
        return None
    if group.before.rfind(f"<{tag[1]}") <= group.before.rfind(tag[0]):
        return None
    if tag[1].lower() in _DRAFT_TAGS:
        return DRAFT
    return QUOTED if group.before.strip() != f"<{tag[1]}>" or group.trailing != tag[0] else None


def _between_fences(group: Group) -> str | None:
    """A fence counts only as the whole answer, and one inside another seems to close it."""
    if group.calls[0].opener.startswith("```") and group.after.strip():
        return QUOTED
    opens = group.before.rstrip().endswith(("```", "~~~"))
    return QUOTED if opens and group.after.lstrip().partition("\n")[0] in ("```", "~~~") else None


def _in_list(group: Group) -> str | None:
    """Some models glue a call to their last line, so only one that is set off is in the list."""
    line = group.before[-_NEAR:].rpartition("\n")[2]
    if not LIST_ITEM.match(line) or not (group.calls[0].weak or line.endswith((" ", "\t", "："))):
        return None
    words = line.strip()
    if words[:-1].isdigit() or (words.endswith((".", "!", "。")) and words[0] != "|"):
        return None  # it is a numbered step, or follows a whole sentence
    return "it is part of a list or table"


def _in_sentence(group: Group) -> str | None:
    if (
        group.trailing
        and predicate_at(group.after)
        and (group.after[0].isalpha() or not is_glued(group))
    ):
        return IN_SENTENCE
    line = group.before[-_NEAR:].rpartition("\n")[2].rstrip()
    unfinished = line[-1:].isalpha() or line.endswith(",")
    return IN_SENTENCE if unfinished and group.trailing[:1].islower() else None


def _after_invented_turn(group: Group) -> str | None:
    if "\n" not in group.before[-_NEAR:].rstrip():
        return None
    roles = [bool(turn[1]) for turn in _TURN.finditer(group.before[-_NEAR:])]
    return "it follows an invented user turn" if roles[-2:] == [True, False] else None


def _explained(group: Group) -> str | None:
    found = [cue for each in _sentences(group.trailing[:_NEAR])[:2] for cue in cues(each)]
    is_remark = found and found[0] in (Cue.EXAMPLE, Cue.WARNING, Cue.REFUSAL)
    return "the text after it says that it is only shown" if is_remark else None


def _nameless_in_prose(group: Group) -> str | None:
    """A template or a made-up name, in the middle of an explanation."""
    unknown = not any(call.tool for call in group.calls)
    in_prose = unknown and group.before.strip() and group.trailing
    return "it names no tool and has prose on both sides" if in_prose else None


_SIGNS: tuple[Callable[[Group], str | None], ...] = (
    _enclosed,
    _between_fences,
    _in_list,
    _in_sentence,
    lambda group: ASKS if group.asked else None,
    _after_invented_turn,
    lambda group: group.introduced and _INTRODUCTIONS.get(group.introduced),
    _explained,
    _nameless_in_prose,
)


def is_glued(group: Group) -> bool:
    """Whether the text after a call with no closer may be the rest of its last value."""
    if group.calls[-1].sealed or not group.trailing or LONE_TAG.fullmatch(group.trailing):
        return False
    line = group.after.partition("\n")[0].strip()
    ends_like_call = group.trailing.rstrip("})] \n").endswith(('"', "'", '<|"|>'))
    glued = line and not (line[0].isalpha() and group.after[0] == " ")
    return bool(glued or (ends_like_call and group.trailing[-1] in "})]"))
