"""The markers around calls: reasoning blocks, the message layer, and invented results."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from toolmend.repair.dialects.cursor import Place
from toolmend.repair.dialects.templates import Markers, markers


@dataclass(frozen=True, eq=False, kw_only=True)
class Reasoning:
    """A block whose text belongs in the reasoning field."""

    open: tuple[str, ...]
    close: tuple[str, ...]
    prefilled: bool = True  # the prompt may have opened it, so a lone closer is real
    message: bool = False  # a message of its own: it may follow text, and holds no call
    words: bool = False  # its opener is plain words, so only its closer proves it

    @cached_property
    def closers(self) -> Markers[None]:
        return markers(*self.close)

    @property
    def place(self) -> Place:
        if self.words:
            return Place.ANSWER
        return Place.LINE if self.open[0].startswith("to=") else Place.ANYWHERE


class Mark(Enum):
    TOKEN = auto()  # removed
    END = auto()  # removed; it ends a turn or a message, so no sentence goes on after it
    TEXT_MESSAGE = auto()  # removed; call markup in the message that it opens is text
    REASONING_END = auto()
    RESULT = auto()  # after a call, the model goes on as if the tool had answered
    TURN = auto()  # the model goes on as the user or a tool, with or without a call before it
    RESULT_TOKEN = auto()  # the same, by a stop token, which is removed


def _tag(name: str) -> Reasoning:
    return Reasoning(open=(f"<{name}>",), close=(f"</{name}>",))


def _message(*openers: str, close: tuple[str, ...]) -> Reasoning:
    return Reasoning(open=openers, close=close, prefilled=False, message=True)


_MESSAGE_ENDS = ("<|end|>", "<|eom|>", "<|eot|>", "<|call|>", "<|return|>", "$ahead<|start|>")

REASONING = (
    *map(_tag, ("think$suffix", "thinking", "seed:think", "mm:think")),
    *map(_tag, ("ifm|think", "ifm|think_fast", "ifm|think_faster")),
    Reasoning(open=("[THINK]",), close=("[/THINK]",)),
    Reasoning(open=("◁think▷",), close=("◁/think▷",)),
    Reasoning(
        open=("<|channel>thought\n", "<|channel>thought", "<|channel>"), close=("<channel|>",)
    ),
    Reasoning(open=("<|START_THINKING|>",), close=("<|END_THINKING|>",)),
    Reasoning(open=("<|inner_prefix|>",), close=("<|inner_suffix|>",)),
    Reasoning(open=("<ctrl1>",), close=("<ctrl2>",)),
    Reasoning(open=("<|open|> think <|sep|>",), close=("<|close|> think <|sep|>",)),
    Reasoning(open=("<|plamo:begin_think:plamo|>",), close=("<|plamo:end_think:plamo|>",)),
    Reasoning(
        open=("Here are my reasoning steps:",), close=("[BEGIN FINAL RESPONSE]",), words=True
    ),
    Reasoning(
        open=("Here is my thought process:",),
        close=("Here is my response:",),
        prefilled=False,
        words=True,
    ),
    Reasoning(
        open=("analysis$ahead$capital",),
        close=(
            "$aheadassistantfinal",
            "$aheadassistantcommentary to=",
            "$aheadassistantanalysis to=",
            "$aheadassistant to=functions.",
            "assistantcommentary",
        ),
        prefilled=False,
        words=True,
    ),
    _message("<|channel|> analysis <|message|>", close=(*_MESSAGE_ENDS, "$ahead<|channel|>")),
    _message("to=self <|message|>", "to=developer <|message|>", close=_MESSAGE_ENDS),
    _message("<|think|>", close=("<|end|>",)),
    _message("<|content_thinking|>", close=("<|end_message|>", "<|content_model_end_sampling|>")),
)

_ENDS = (
    *("<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>"),
    *("<end_of_turn>", "<turn|>", "<｜end▁of▁sentence｜>", "[e~[", "<seed:eos>", "<|role_end|>"),
    *("<|end|>", "<|call|>", "<|return|>", "<|eom|>", "<|calls|>", "<|flush|>", "<eos>"),
    *("<|end_message|>", "[END FINAL RESPONSE]", "<|content_model_end_sampling|>"),
    *("<|END_OF_TURN_TOKEN|>", "<|assistant_end|>", "<|END_RESPONSE|>", "<|END_TEXT|>"),
    *("<|close|> response <|sep|>", "<|close|> message <|sep|>", "<|end_of_msg|>"),
)
_TOKENS = (
    *("<|start|> assistant", "<|channel|>$id to=assistant$ahead<|channel|>", "<|begin|>assistant"),
    *("<|content|>", "<|message_model|>", "<|START_RESPONSE|>", "<|START_TEXT|>"),
    *("<|open|> response <|sep|>", "<|open|> tools <|sep|> <|close|> tools <|sep|>"),
)
_TEXT_MESSAGES = ("<|channel|> final$header<|message|>", "<|channel|> commentary <|message|>")
_TEXT_RECIPIENTS = ("to=user <|message|>", "to=commentary <|message|>", "to=user$ahead<atem:")
_RESULTS = (
    *("<tool_response$suffix>", "<tool_response $word=", "<tool_result $word=", "<tool_output>"),
    "<tool_responses>",
    *("<tool_result>", "<function_results>", "<function_response>", "<start_function_response>"),
    *("[TOOL_RESULTS]", "<｜tool▁outputs▁begin｜>", "<｜tool▁output▁begin｜>", "✿RESULT✿"),
    "<|START_TOOL_RESULT|>",
)
_TURNS = (
    *("<|start|>functions.", "<|im_start|>", "<|start_header_id|>ipython"),
    *("<|start_header_id|> user", "<|header_start|> user", "<start_of_turn> user", "<|turn> user"),
    *("<｜User｜>", "[INST]", "<|start|> user", "<|begin|> user", "<|USER_TOKEN|>", "<|im_user|>"),
    *("]~b]user", "<seed:bos> user", "<|start_of_role|> user", "<role>HUMAN", "<|message_user|>"),
    *("<|user_start|>", "<SPECIAL_11>User", "<｜hy_User｜>", "[|user|]"),
)
_OBSERVATIONS = (
    *("Observation:", "**Observation", "Tool result:", "Tool output:", "Tool response:"),
    *("<observation>", "<result>", "<output>", "[Tool result", "[Tool Result"),
)

# Each template, what it is, and where it counts.
MARKS: tuple[tuple[str, Mark, Place], ...] = (
    *((each, Mark.TOKEN, Place.ANYWHERE) for each in _TOKENS),
    *((each, Mark.END, Place.ANYWHERE) for each in _ENDS),
    ("</s>$end", Mark.END, Place.SENTENCE),  # elsewhere it is HTML
    (">>>all\n", Mark.TOKEN, Place.LINE),
    *((each, Mark.TEXT_MESSAGE, Place.ANYWHERE) for each in (*_TEXT_MESSAGES, "<|content_text|>")),
    *((each, Mark.TEXT_MESSAGE, Place.LINE) for each in _TEXT_RECIPIENTS),
    ("assistantfinal", Mark.TEXT_MESSAGE, Place.ANSWER),
    *(
        (each, Mark.RESULT_TOKEN, Place.ANYWHERE)
        for each in ("<|observation|>", "<|tool_response>", "<|user|>")
    ),
    *((each, Mark.RESULT, Place.ANYWHERE) for each in _RESULTS),
    *((each, Mark.TURN, Place.ANYWHERE) for each in _TURNS),
    *((each, Mark.RESULT, Place.LINE) for each in _OBSERVATIONS),
)
