"""Every dialect that ships, as rows. Where two rows share an opener, the earlier is tried first.

Frames and bodies are separate rows, so any body is read in any frame. `templates` has the notation.
"""

from toolmend.repair.dialects.cursor import Dialect, Place
from toolmend.repair.dialects.elements import Elements
from toolmend.repair.dialects.envelope import Envelope
from toolmend.repair.dialects.frame import Frame
from toolmend.repair.dialects.gemma import gemma_object
from toolmend.repair.dialects.header import Header
from toolmend.repair.dialects.keywords import InString, Keywords
from toolmend.repair.dialects.lines import Lines
from toolmend.repair.dialects.tags import Tags

_DSML = ("｜DSML｜ ", "｜｜DSML｜｜ ", "|DSML| ", "||DSML|| ", "‖DSML‖ ", "｜GCML｜ ")
_INVOKE_PREFIXES = ("", *_DSML, "steptml:", "atem:", "minimax:")
_M3 = "]<]minimax[>["
_FRAME_TAGS = (
    *("tool_call", "tool_calls", "tool-call", "tool-calls", "toolcall", "tools", "tool_use"),
    *("function", "functions", "function_call", "function_calls", "function-call"),
    *("function-calls", "TOOLCALL", "longcat_tool_call", "zyphra_tool_call", "seed:tool_call"),
    *("minimax:tool_call", "atem:function_calls", "ifm|tool_calls", "ifm|tool_call"),
    *("invoke", "tool_code"),
)
_EVERYDAY_TAGS = ("tool", "tools", "function", "functions")
_ARGUMENT_TAGS = ("arguments", "parameters", "input")
_DEEPSEEK_SECTIONS = ("tool▁calls▁begin", "tool_calls_begin", "tool calls begin", "tool▁calls")


def _frame(name: str, opener: str, *closers: str) -> Frame:
    return Frame(name=name, open=(opener,), close=closers)


def _or_escaped(*closers: str) -> tuple[str, ...]:
    """A model that was thinking in JSON escapes the slash."""
    return (*closers, *(each.replace("</", "<\\/") for each in closers))


def _plamo(block: str) -> tuple[str, str]:
    return f"<|plamo:begin_{block}:plamo|>", f"<|plamo:end_{block}:plamo|>"


def _key_value(name: str, call: str, prefix: str = "") -> Elements:
    """GLM's grammar: a bare name, then key and value tags."""
    key, value = f"<{prefix}arg_key$suffix> $key </{prefix}arg_key$suffix>", f"{prefix}arg_value"
    kind = f"<{prefix}arg_type> $type </{prefix}arg_type>"
    opener = f"<{call}$suffix> $name "
    return Elements(
        name=name,
        open=(
            f"{opener}<tool_sep$suffix>",
            f"{opener}$ahead<{prefix}arg_key",
            f"{opener}$ahead</",
            f"{opener}$ahead$id</{prefix}arg_key>",
        ),
        close=(f"</{call}$suffix>",),
        parameter=(
            f"{key} <{value}$suffix>",
            f"{key} {kind} <{value}>",
            f"{key}$ahead$text",
            f"$word</{prefix}arg_key> <{value}>",
        ),
        parameter_end=(f"</{value}$suffix>",),
        unclosed=(f"</{call}$suffix>",),
    )


def _invoke(name: str, tag: str, prefix: str = "") -> Elements:
    """MiniMax's and DeepSeek's grammar: `name` attributes."""
    parameter = f"<{prefix}parameter name = $q$key$q"
    # A server may strip only the openers' marks.
    closing = (prefix,) if prefix else ("", *_DSML[:4])
    ends = dict.fromkeys([f"</{prefix}{tag}>", *(f"</{each}invoke>" for each in closing)])
    named = () if prefix else (f"<{tag}> <name> $name </name> $ahead<parameter name",)
    return Elements(
        name=name,
        open=(f"<{prefix}{tag} name = $q$name$q >", f"<{prefix}{tag} name = $q$name$q />", *named),
        close=_or_escaped(*ends),
        everyday=tag in _EVERYDAY_TAGS,
        empty=("/>",),
        unclosed=(f"</{prefix}{tag}> $ahead</",),
        parameter=(
            f"{parameter} >",
            f"{parameter} string = $q$type$q >",
            f"{parameter} type = $q$type$q >",
        ),
        parameter_end=_or_escaped(*(f"</{each}parameter>" for each in closing)),
    )


_ELEMENTS: tuple[Dialect, ...] = (
    Elements(
        name="Qwen XML",
        open=(
            "<function = $q$name$q >",
            "<tool_call> $name $ahead<parameter=",
            "<tool_call> function=$name>",
            "<tool_call> $name>",
            "<tool_call> <function $name>",
        ),
        close=_or_escaped("</function>"),
        parameter=("<parameter = $q$key$q >", '<parameter name="$key">'),
        parameter_end=_or_escaped("</parameter>"),
        unclosed=tuple(f"</function> </{frame}tool_call>" for frame in ("", "seed:", "zyphra_")),
        layout="own line",
        verbatim_for="mimo",
    ),
    *(_invoke("DSML" if each in _DSML else "invoke", "invoke", each) for each in _INVOKE_PREFIXES),
    _invoke("function element", "function"),
    *(
        _invoke("invoke", tag)
        for tag in ("xai:function_call", "function_call", "tool_call", "tool")
    ),
    Elements(
        name="MiniCPM",
        open=("<function name = $q$name$q >",),
        close=("</function>",),
        parameter=("<param name = $q$key$q >",),
        parameter_end=("</param>",),
        layout="cdata",
        everyday=True,
    ),
    _key_value("GLM", "tool_call"),
    _key_value("IQuest", "iquest_tool_call"),
    _key_value("K2 Horizon", "ifm|tool_call", "ifm|"),
    Elements(
        name="Kimi K3",
        open=(
            '<|open|> call tool="$name" index="$id" <|sep|>',
            '<|open|> call tool="$name" <|sep|>',
        ),
        close=("<|close|> call <|sep|>",),
        parameter=('<|open|> argument key="$key" type="$type" <|sep|>',),
        parameter_end=("<|close|> argument <|sep|>",),
        escaped_keys=True,
    ),
    Elements(
        name="Kimi K3, stripped",
        open=('call tool="$name" index="$id"',),
        close=("call$aheadtools", 'call$aheadcall tool="'),
        parameter=('argument key="$key" type="$type"',),
        parameter_end=("argument",),
        escaped_keys=True,
        weak=True,
        place=Place.FRAME,
    ),
    Tags(
        name="MiniMax M3",
        open=(f"{_M3}<invoke name = $q$name$q >",),
        close=(f"{_M3}</invoke>",),
        prefix=_M3,
        element="invoke",
    ),
    Tags(
        name="name element",
        open=tuple(
            f"<{name}> $name </{name}> <parameters>" for name in ("tool_name", "invoke_name")
        ),
        element="parameters",
        weak=True,
        place=Place.FRAME,
    ),
    Tags(name="tool as tag", open=("<$name>",), weak=True, exact=True, place=Place.SENTENCE),
    Lines(
        name="YAML tag", open=("<$name>",), yaml=True, weak=True, exact=True, place=Place.SENTENCE
    ),
)

_HEADERS: tuple[Dialect, ...] = (
    *(
        row
        for bar in ("▁", "_")
        for call, separator in [(f"<｜tool{bar}call{bar}", f"<｜tool{bar}sep｜>")]
        for row in (
            Header(
                name="DeepSeek V3",
                open=(f"{call}begin｜> function {separator} $name ```json",),
                close=(f"``` {call}end｜>", f"{call}end｜>", "```"),
            ),
            Header(
                name="DeepSeek V3.1",
                open=(
                    f"{call}begin｜> function {separator} $name",
                    f"{call}begin｜> $name {separator}",
                ),
                close=(f"{call}end｜>",),
            ),
            _frame("Step 3", f"{call}begin｜> function {separator} $ahead<", f"{call}end｜>"),
        )
    ),
    Header(
        name="Kimi K2",
        open=(
            "<|tool_call_begin|> functions.$name <|tool_call_argument_begin|>",
            "<|tool_call_begin|> $name <|tool_call_argument_begin|>",
        ),
        close=("<|tool_call_end|>",),
    ),
    Header(
        name="Mistral",
        open=(
            "[TOOL_CALLS] $name [ARGS]",
            "[TOOL_CALLS] $name [CALL_ID] $id [ARGS]",
            "[TOOL_CALLS] $name $ahead{",
        ),
    ),
    Header(
        name="Llama function",
        open=("<function=$name($ahead{", "<function=$name $ahead{", "<function=$name = $ahead{"),
        close=(") > </function>", ") </function>", "> </function>", "</function>"),
    ),
    Header(
        name="PLaMo",
        open=(
            "{} $name {} ".format(*_plamo("tool_name"))
            + f"{_plamo('tool_arguments')[0]} <|plamo:constrain|> json <|plamo:msg|>",
        ),
        close=(_plamo("tool_arguments")[1],),
    ),
    Header(
        name="Solar",
        open=("<|tool_call:begin|> $id <|tool_call:name|> $name <|tool_call:args|>",),
        close=("<|tool_call:end|>",),
    ),
    Header(
        name="MCP",
        open=(
            "<use_mcp_tool> <server_name> $server </server_name> "
            "<tool_name> $name </tool_name> <arguments>",
        ),
        close=("</arguments> </use_mcp_tool>", "</arguments>"),
    ),
    Header(
        name="name element",
        open=tuple(
            f"<{name}> $name </{name}> <{arguments}>"
            for name in ("name", "tool_name", "invoke_name")
            for arguments in _ARGUMENT_TAGS
        ),
        close=tuple(f"</{arguments}>" for arguments in _ARGUMENT_TAGS),
        weak=True,
        place=Place.FRAME,
    ),
    Header(
        name="Harmony",
        open=("<|channel|>$headerto=functions.$name$header<|message|>",),
    ),
    Header(
        name="Harmony",
        open=("to=functions.$name$header<|message|>",),
        place=Place.LINE,
    ),
    # Any other recipient is one of the model's built-in tools, unless it was offered as it is.
    Header(name="Harmony", open=("<|channel|>$headerto=$name$header<|message|>",), exact=True),
    Header(name="Harmony", open=("to=$name$header<|message|>",), exact=True, place=Place.LINE),
    Header(
        name="Gemma", open=("call:$name",), notation=gemma_object, weak=True, place=Place.SENTENCE
    ),
    Header(
        name="Gemma",
        open=("<call> $name", "<call:$name"),
        close=("</call>", "/>", ">"),
        notation=gemma_object,
    ),
    Header(name="Qwen-Agent", open=("✿FUNCTION✿: $name ✿ARGS✿:",), weak=True),
    Header(name="ReAct", open=("Action: $name Action Input:",), weak=True, place=Place.LINE),
    Header(name="Functionary", open=(">>>$name$blanks\n",), weak=True, place=Place.SENTENCE),
    Header(
        name="narrated",
        open=("[Calling tool: $name with arguments:", "[Tool call: $name with arguments:"),
        close=("]",),
        weak=True,
    ),
    Header(
        name="stripped header",
        open=("function$name ```json",),
        close=("```",),
        weak=True,
        exact=True,
        place=Place.SENTENCE,
    ),
    Header(
        name="stripped header",
        open=(
            "functions.$name$ahead{",
            "assistantcommentary to=functions.$name json",
            "assistantcommentary to=functions.$name $ahead{",
            "assistantanalysis to=functions.$name json",
            "assistant to=functions.$namecommentary json",
            "assistant to=functions.$name$header $ahead{",
            "to=functions.$name$header $ahead{",
            "commentary to=functions.$name json",
            "commentary to=functions.$name $ahead{",
        ),
        weak=True,
        place=Place.SENTENCE,
    ),
    Header(
        name="stripped header",
        open=("$name [ARGS]", "$name$ahead{"),
        weak=True,
        exact=True,
        place=Place.SENTENCE,
    ),
    Header(name="name and JSON", open=("$name $ahead{",), weak=True, place=Place.FRAME),
    Header(name="Functionary", open=("$name\n$ahead{",), weak=True, exact=True, place=Place.ANSWER),
)

_FRAMES: tuple[Dialect, ...] = (
    *(
        Frame(
            name=tag,
            open=(f"<{tag}$suffix>",),
            close=_or_escaped(f"</{tag}$suffix>"),
            everyday=tag in _EVERYDAY_TAGS,
            inline_values=tag == "seed:tool_call",
        )
        for tag in _FRAME_TAGS
    ),
    *(
        _frame("DSML", f"<{prefix}{section}>", f"</{prefix}{section}>")
        for prefix in _DSML
        for section in ("tool_calls", "function_calls", "calls", "toolcalls", "tool")
    ),
    Frame(
        name="DeepSeek",
        open=tuple(f"<｜{each}｜>" for each in (*_DEEPSEEK_SECTIONS, r"tool\_calls\_begin")),
        close=("<｜tool▁calls▁end｜>", "<｜tool_calls_end｜>"),
    ),
    Frame(
        name="Dots", open=("<dots_function_call>",), close=("</dots_function_call>",), trims=True
    ),
    _frame("triangles", "◂ $ahead{", "▸"),
    _frame("Hunyuan", "<answer> $ahead<tool_calls>", "</answer>"),
    _frame("MiniMax M3", f"{_M3}<tool_call>", f"{_M3}</tool_call>"),
    _frame("MiniMax", "[TOOL_CALL]", "[/TOOL_CALL]"),
    _frame("LM Studio", "[TOOL_REQUEST]", "[END_TOOL_REQUEST]"),
    _frame("Mistral", "[TOOL_CALLS] $ahead["),
    _frame("Mistral", "[TOOL_CALLS] $ahead{"),
    _frame("Kimi K2", "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    _frame("Kimi K2", "<|tool_call_section_begin|>", "<|tool_call_section_end|>"),
    _frame("Kimi K3", "<|open|> tools <|sep|>", "<|close|> tools <|sep|>"),
    _frame("Llama", "<|python_tag|>"),
    _frame("Llama", "<|python_start|>", "<|python_end|>"),
    _frame("LFM", "<|tool_call_start|>", "<|tool_call_end|>"),
    _frame("Granite", "<|tool_call|>", "<|/tool_call|>"),
    _frame("Gemma", "<|tool_call>", "<tool_call|>"),
    Header(
        name="Gemma",
        open=("<|tool_call> :$name", "<|tool_call> $name$ahead{"),
        close=("<tool_call|>",),
        notation=gemma_object,
    ),
    _frame("FunctionGemma", "<start_function_call>", "<end_function_call>"),
    _frame("InternLM", "<|action_start|> <|plugin|>", "<|action_end|>"),
    _frame("GigaChat", "<|message_sep|> function call<|role_sep|>"),
    _frame("GigaChat", "<|function_call|>"),
    _frame("Ergo", "<ctrl3>", "<ctrl4>"),
    _frame("Cohere", "<|START_ACTION|>", "<|END_ACTION|>"),
    _frame("Apertus", "<|tools_prefix|>", "<|tools_suffix|>"),
    _frame("Solar", "<|tool_calls|>"),
    _frame("PLaMo", *_plamo("tool_requests")),
    _frame("PLaMo", *_plamo("tool_request")),
    _frame("Inkling", "<|message_model|>$id<|content_invoke_tool_json|>", "<|end_message|>"),
    _frame("Inkling", "<|content_invoke_tool_json|>", "<|end_message|>"),
    Frame(name="Phi", open=("functools $ahead[ {",), place=Place.SENTENCE),
    Frame(
        name="Muse",
        open=("to=$name <|message|> $ahead<atem:", "to=$name $ahead<atem:"),
        exact=True,
        place=Place.LINE,
    ),
    Frame(
        name="stripped frame",
        open=("function$ahead<steptml:", "function call\n"),
        weak=True,
        place=Place.SENTENCE,
    ),
    Frame(
        name="Kimi K3, stripped",
        open=('tools$aheadcall tool="',),
        close=("toolsmessage", "tools"),
        weak=True,
        place=Place.SENTENCE,
    ),
)

_CALL_SYNTAX = Keywords(
    name="Python",
    open=("default_api.$name(", "$callee("),
    close=(")",),
    weak=True,
    place=Place.ANSWER,
)
_JSON = Envelope(name="JSON", open=("$ahead{ $quote",), weak=True)


def _weak_frame(
    name: str, opener: str, closer: str, place: Place, *holds: type[Dialect], is_list: bool = False
) -> Frame:
    close = (closer,) if closer else ()
    return Frame(
        name=name, open=(opener,), close=close, weak=True, place=place, holds=holds, is_list=is_list
    )


_WEAK: tuple[Dialect, ...] = (
    _weak_frame("message", '{ "tool_calls" : $ahead[', "}", Place.ANYWHERE, Frame, is_list=True),
    _JSON,
    _weak_frame("list", "[ $ahead{", "]", Place.ANYWHERE, Envelope, is_list=True),
    _weak_frame("list", "[ $ahead$callee(", "]", Place.ANYWHERE, Keywords, is_list=True),
    _weak_frame("list", "[ $ahead$quote$name(", "]", Place.ANSWER, InString, is_list=True),
    InString(name="Python", open=("$quote$name(",), weak=True, place=Place.FRAME),
    _weak_frame("narrated", "[Calling tool:", "]", Place.ANYWHERE, Keywords, is_list=True),
    _weak_frame("narrated", "[Tool call:", "]", Place.ANYWHERE, Keywords, is_list=True),
    _weak_frame("Command R+", "Action: ```json $ahead[", "```", Place.LINE, Frame),
    _weak_frame("UI-TARS", "Action: $ahead$name(", "", Place.LINE, Keywords),
    _weak_frame("print", "print(", ")", Place.ANSWER, Keywords, is_list=True),
    *(
        _weak_frame("fence", f"```{label} $ahead{start}", "```", Place.ANSWER, Envelope, Frame)
        for label in ("json", "", "tool_call")
        for start in "{["
    ),
    _weak_frame("fence", "```tool_code $ahead$text", "```", Place.ANSWER, Keywords, Frame),
    # A list of calls is no Python program. A lone call may be one, so its fence has no label.
    *(
        _weak_frame("fence", f"```{label} $ahead[", "```", Place.ANSWER, Frame)
        for label in ("python", "py", "plaintext", "text", "function", "tool")
    ),
    _weak_frame("fence", "```$blanks\n $ahead$name(", "```", Place.ANSWER, Keywords),
    _weak_frame("fence", "`$ahead[ $callee(", "`", Place.ANSWER, Frame),
    _CALL_SYNTAX,
    Keywords(
        name="MiniMax",
        open=("{ tool => $q$name$q , args => {",),
        close=("} }",),
        keyword=("--$word", "$word =>", "$word :"),
        commas=False,
        weak=True,
        place=Place.FRAME,
    ),
    Lines(name="_execute", open=("_execute tool_name: $name",), weak=True, place=Place.LINE),
)

DIALECTS = (*_ELEMENTS, *_HEADERS, *_FRAMES, *_WEAK)
