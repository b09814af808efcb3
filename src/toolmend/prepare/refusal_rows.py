"""Every refusal that has a safe answer: its words, its remedy, and whom the remedy is for.

Rows are tried in order, the mildest remedy first. A remedy for any client leaves the meaning of the
request as it was, or as near as the model allows. One that takes away what the client asked for
needs the trait `translated`: a Chat Completions client chose its fields, and should hear of it.
"""

from collections.abc import Callable
from typing import NamedTuple

from toolmend.prepare import remedies
from toolmend.prepare.remedies import Refused, named, without
from toolmend.wire import Json


class Row(NamedTuple):
    words: str  # a pattern for the error, in lower case
    remedy: Json | Callable[[Refused], Json | None]  # changes to the profile
    detail: str
    scope: tuple[str, ...] = ()  # the traits of the requests that the remedy is for
    beside: tuple[str, ...] = ()  # traits that narrow the scope, if the error names them
    unless: str = ""
    lasting: bool = True


_UNKNOWN = (
    r"(?:n't|not|no longer) (?:\w+ )?(?:support|permit|allow|accept|enabled|available|implemented)"
    r"|unsupported|unknown|unrecogni[sz]ed|unexpected|extra.(?:inputs|forbidden)|unavailable"
    r"|deprecated|incompatible|no endpoints found"
)
_INVALID = rf"{_UNKNOWN}|invalid|not a valid|(?:must|should) be|only|expected"


def _about(subject: str, complaint: str = _UNKNOWN) -> str:
    return rf"(?:{subject}).{{0,160}}?(?:{complaint})|(?:{complaint}).{{0,160}}?(?:{subject})"


def _schema(words: str, rule: str, what: str) -> Row:
    return Row(words, {"schema_rules": [rule]}, f"refuses {what}, so schemas are rewritten")


def _field(field: str, scope: tuple[str, ...] = (), complaint: str = _UNKNOWN) -> Row:
    return Row(
        _about(rf"\b{field}\b", complaint),
        lambda refused: without(refused, field),
        f"refuses {field}, so it is left out",
        scope,
        beside=("thinking",),
    )


def _message_key(key: str) -> Row:
    words = _about(rf"messages?\b.{{0,60}}?\b{key}\b|property '{key}'")
    return Row(
        words, {"drop_message_keys": [key]}, f"refuses {key} in the history, so it is left out"
    )


_NO_TOOLS = (
    r"(?:n't|not) support (?:the use of )?[`'\"]?(?:tools\b|tool[ _-](?:use|call)|function.call)"
    r"|\b(?:tools|tool[ _-](?:use|call\w*)|function.call\w*)[`'\"]? (?:is|are) (?:not |un)supported"
    r"|tool use has not been enabled|no endpoints found that support tool use"
    r"|requires --enable-auto-tool-choice|param requires --jinja"
    r"|(?:unsupported|unrecognized|unknown) (?:request )?(?:param|argument|field|key)[\w ]{0,20}:?"
    r" [`'\"]?tools[`'\"]?(?:[ ,]|\.? *$)"
)
_SOME_TOOLS = (
    r"parallel|forc|(?:custom|strict|built.in|server|hosted|search|multiple)[`'\"]? (?:tool|func)"
)
_CHOICE = r"tool.choice|forc\w+ (?:\w+ )?(?:tool|function)"
_LIMIT = r"max_(?:completion_|output_|new_)?tokens"
_TOO_HIGH = (
    r"too (?:large|high|big)|exceed|range|at most|less than|be greater than max|<|\d > \d|between"
)
_EFFORT = r"reasoning.(?:effort|value)|think value|\beffort\b"
_MUST_THINK = (
    r"reasoning is mandatory|requires adaptive thinking"
    r"|(?:reasoning|thinking).{0,40}(?:cannot|can't) be (?:disabled|turned off)"
)
_ID = r"tool.(?:call|use).id|tool_calls\[\d+\]\.id"

ROWS = (
    Row(
        r"not supported for format|only (?:supported|available) (?:in|on|via) (?:the )?\S*responses"
        r"|not (?:accessible|supported) (?:via|in|on) the \S*chat/completions endpoint",
        remedies.other_api,
        "serves this model only on another API, so that is used",
    ),
    # Tools
    Row(
        _about(_CHOICE, rf"{_UNKNOWN}|invalid tool_choice type|supported string values"),
        {"tool_choice": "unnamed"},
        "refuses a named tool_choice, so that tool is offered alone",
        unless="forc",
    ),
    Row(
        _about(_CHOICE, rf"{_UNKNOWN}|not compatible|requires --tool-call-parser"),
        lambda refused: {"emulate_tools": True} if refused.offer.tools else None,
        "cannot force a call, so the prompt asks for one",
        scope=("forced",),
        beside=("thinking", "stream", "json"),
    ),
    Row(
        _NO_TOOLS,
        lambda refused: {"emulate_tools": True} if refused.body.get("tools") else None,
        "does not support tools for this model, so they are emulated",
        beside=("json", "stream", "thinking", "attachment"),
        unless=_SOME_TOOLS,
    ),
    Row(
        _about("tool_choice"),
        {"refused_values": {"tool_choice": ["auto"]}},
        "refuses tool_choice, so `auto` is left out",
    ),
    Row(
        r"(?:function.name|function name|tool name).{0,120}?"
        r"(?:too long|maximum length|match (?:the )?pattern|must start with|at most 64)",
        {"tool_name_limit": 64},
        "refuses a tool's name, so it gets a plain one",
    ),
    # Schemas
    _schema("pattern must start with", "anchored_patterns", "an unanchored pattern"),
    _schema(r"failed to parse grammar|error parsing grammar", "portable_patterns", "a pattern"),
    _schema(
        r"unrecognized schema: (?:true|false)|unmarshal bool into .{0,80}tool",
        "no_booleans",
        "a boolean schema",
    ),
    _schema(
        rf"to type: nullvalue|{_about('default.{0,20}null|null.{0,20}default', _INVALID)}",
        "no_null_defaults",
        "a null default",
    ),
    _schema(_about(r"\$ref|\$defs"), "inline_refs", "references"),
    _schema(_about(r"\bconst\b"), "const_as_enum", "const"),
    _schema(r"array schema missing items|items: missing field", "array_items", "a bare array"),
    _schema(r"(?:any|one|all)of.{0,60}at the top level", "object_root", "alternatives at the root"),
    _schema(
        r"required.{0,40}(?:property is not defined|not defined in properties)",
        "declared_required",
        "a required key that is not declared",
    ),
    _schema("moonshot flavored json schema", "explicit_types", "a schema without plain types"),
    Row(
        _about("|".join(each.lower().replace("$", r"\$") for each in remedies.KEYWORDS)),
        remedies.without_keywords,
        "refuses a keyword of a schema, so it is left out",
        unless="response.format",
    ),
    Row(
        _about(r"\bformat\b|\bpattern\b", _INVALID),
        remedies.without_keyword_values,
        "refuses a format or pattern of a schema, so it is left out",
        unless=r"^(?!.*(?:schema|parameters|properties))|response.format",
    ),
    # Top-level fields
    Row(
        _about(r"\bmax_tokens", rf"{_UNKNOWN}|use .?max_completion_tokens"),
        {"token_limit_field": "max_completion_tokens"},
        "refuses max_tokens, so it is renamed",
        unless=_TOO_HIGH,
    ),
    Row(
        _about("max_completion_tokens"),
        {"token_limit_field": "max_tokens"},
        "refuses max_completion_tokens, so it is renamed",
        unless=_TOO_HIGH,
    ),
    Row(
        rf"{_about(_LIMIT, _TOO_HIGH)}|maximum context length (?:is|of) \d+",
        remedies.lower_limit,
        "refuses so high a token limit, so it is lowered or left out",
    ),
    Row(
        rf"{_MUST_THINK}|{_about(_EFFORT, _INVALID)}",
        remedies.nearest_effort,
        "refuses this effort, so it gets the nearest",
        beside=("tools",),
        unless=r"(?:parameter|argument|field|property)\b(?!.*\b(?:low|high)\b)|extra.inputs",
    ),
    Row(
        _MUST_THINK,
        lambda refused: without(refused, "reasoning", "thinking", "reasoning_effort"),
        "cannot switch reasoning off, so it is left on",
    ),
    Row(
        rf"does not support thinking|{_about(_EFFORT, _INVALID)}",
        lambda refused: without(refused, "reasoning_effort"),
        "refuses reasoning_effort, so it is left out",
        scope=("translated",),
        beside=("tools",),
    ),
    Row(
        _about("temperature|top_p", rf"{_UNKNOWN}|only (?:the default|[\d.]+ is allowed)"),
        lambda refused: without(refused, *named(refused, "temperature", "top_p")[:1]),
        "takes only its own sampling settings, so the client's is left out",
        beside=("thinking",),
        unless=r"range|between|(?:less|greater) than",
    ),
    _field("stream_options", complaint=_INVALID),
    _field("store"),
    _field("parallel_tool_calls", ("translated",), _INVALID),
    Row(
        _about("prompt_cache_key"),
        {"drop_fields": ["prompt_cache_key"]},
        "refuses prompt_cache_key, so it is left out",
    ),
    Row(
        _about(r"json_schema|json_object|response.format|structured.output"),
        remedies.weaker_output,
        "refuses this form of structured output, so the prompt has the schema",
        scope=("translated",),
        beside=("tools", "stream"),
        unless=r"schema for|in context|keyword|propert",
    ),
    Row(
        r"json_schema|json_object|response.format|structured.output",
        remedies.weaker_output,
        "refuses this schema for the answer, so the prompt has it",
        scope=("translated",),
        lasting=False,
    ),
    # The history
    Row(
        r"system message must be (?:at the beginning|(?:the )?first)|invalid message role: system"
        r"|unexpected role .?system|(?:one|single) system message|system message.{0,40}only",
        {"single_system": True},
        "refuses a late system message, so it is sent as user text",
        scope=("late_system",),
    ),
    Row(
        r"roles must alternate|unexpected role 'user' after role 'tool'",
        {"alternate_roles": True},
        "wants roles to alternate, so they are made to",
    ),
    Row(
        r"must have either content or tool_calls|role 'assistant' must not be empty",
        {"drop_empty_turns": True},
        "refuses an empty turn, so it is left out",
    ),
    Row(
        "to type: nullvalue",
        {"text_beside_calls": ""},
        "refuses null beside calls, so it gets empty text",
    ),
    Row(
        _about(_ID, r"length of 9|length 9"),
        {"call_ids": "nine"},
        "refuses a call's id, so it gets another",
    ),
    Row(
        _about(_ID, r"too long|match pattern"),
        {"call_ids": "short"},
        "refuses a call's id, so it gets another",
    ),
    Row(
        r"missing a .?thought.signature",
        {"thought_signatures": True},
        "wants calls signed, so they get the placeholder",
    ),
    Row(
        r"function_response\.name: name cannot be empty",
        {"name_results": True},
        "wants results named, so they are",
    ),
    Row(
        _about("reasoning_content", r"missing|must be passed back|is required"),
        {"reasoning_replay": "require", "reasoning_placeholder": " "},
        "wants reasoning replayed, so every turn has some",
        beside=("earlier_calls",),
    ),
    Row(
        _about("reasoning_content"),
        {"reasoning_replay": "reasoning"},
        "refuses reasoning_content, so it is renamed",
    ),
    Row(
        r"reasoning input is not enabled|thinking chunks? (?:is|are) not",
        {"reasoning_replay": "strip"},
        "refuses replayed reasoning, so it is left out",
    ),
    _message_key("reasoning_details"),
    _message_key("reasoning"),
    Row(
        r"image inputs? (?:is|are) not (?:supported|enabled)|(?:not|n't) support (?:images?|vision)"
        r"(?: input|[.,]|$| for)|not a multi.?modal model|that support image input"
        r"|image_url is only supported by|unknown variant .image_url|at most 0 image",
        {"drop_parts": ["image_url"]},
        "cannot read images, so a note takes their place",
    ),
    Row(
        r"unsupported content\[\]\.type|invalid message format"
        r"|unknown (?:part type:|variant) .?file",
        {"drop_parts": ["file"]},
        "cannot read files, so a note takes their place",
    ),
)
