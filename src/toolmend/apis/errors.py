"""An upstream's error, in any of the shapes that servers use, as an ApiError."""

import contextlib
import re

from toolmend.wire import OVERFLOW, PARSER_FAILED, ApiError, Json, loads

# What a server sends to keep the connection open before its body begins.
PADDING = re.compile(rb"(?:[ \t\r\n\xef\xbb\xbf]++|(?::[^\r\n]*+|ping|keep-alive)[\r\n])*+")
_MAX_MESSAGE = 4096
_OVERFLOW_WORDINGS = (
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "maximum prompt length",
    "max context length",
    "max context size",
    "exceeds the context window",
    "exceeds the available context",
    "exceeds the model's context",
    "exceed context limit",
    "context size has been exceeded",
    "context window exceeds",
    "context length exceeded",
    "context window exceeded",
    "than the context length",
    "than the model's context length",
    "loaded with context length",
    "reached context length",
    "cannot truncate prompt",
    "than the maximum model length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the context length",
    "prompt exceeds max length",
    "exceeded model token limit",
    "input token length too long",
    "exceeds the model specification",
    "more than max tokens allowed",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "range of input length",
    "while limit is",
)
# The server's own parser or validator gave up on what the model wrote.
_PARSER_WORDINGS = (
    *("tool_use_failed", "output_parse_failed", "failed to call a function"),
    *("parsing tool call", "parse tool call", "parse function call", "parse arguments for tool"),
    *("tool call parsing", "tool call validation failed", "failed to generate tool"),
    *("xml syntax error", "failed to parse xml", "expected element type <"),
    *("failed to parse input at pos", "does not match the expected peg", "invalid diff:"),
    *("tokens remaining in message header", "while expecting start token", "parse fc related"),
    *("invalid sequence as part of tooluse", "malformed function call", "malformed_function_call"),
    *("malformed tool call", "unexpected tool call", "repair failed to produce valid json"),
    *("model generated an invalid tool call", "model produced an invalid tool call"),
)
# Some of Ollama's parsers pass on the bare error of Go's JSON decoder.
_BARE_DECODER_ERROR = re.compile(
    r"(?:unexpected )?EOF$|unexpected end of JSON input$|invalid character '|json: cannot unmarshal"
)
_NOT_THE_REQUESTS_FAULT = (401, 402, 403, 429)
_TAG = re.compile(r"<[^<>]{0,200}>")


def from_body(status: int, body: bytes, retry_after: str | None = None) -> ApiError:
    try:
        return from_json(loads(PADDING.sub(b"", body, count=1)), status, retry_after)
    except ValueError:
        message = excerpt(body) or f"the upstream answered {status} with no message"
        return from_json(message, status, retry_after)


def excerpt(body: bytes) -> str:
    """The start of a body that is not JSON, such as a proxy's error page, as plain words."""
    text = body[: _MAX_MESSAGE * 4].decode(errors="replace")
    return _clipped(
        " ".join((_TAG.sub(" ", text) if text.lstrip()[:1] == "<" else text).split()), 500
    )


def _clipped(text: str, length: int) -> str:
    """Cut between words, since half a key could no longer be blanked out."""
    return text if len(text) <= length else text[:length].rpartition(" ")[0] + " ..."


def _cause(raw: object) -> str:
    with contextlib.suppress(ValueError):
        raw = loads(raw) if isinstance(raw, str) else raw
    raw = raw[0] if isinstance(raw, list) and raw else raw
    error = (raw.get("error") or raw) if isinstance(raw, dict) else raw
    return str((error.get("message") or error) if isinstance(error, dict) else error)


def from_json(value: object, status: int | None = None, retry_after: str | None = None) -> ApiError:
    """Without a status, the error came inside a stream or under a 200."""
    if isinstance(value, list) and value:
        value = value[0]
    error = (value.get("error") or value) if isinstance(value, dict) else value
    fields: Json = error if isinstance(error, dict) else {"message": error}
    message = _clipped(str(fields.get("message") or fields.get("detail") or error), _MAX_MESSAGE)
    code, param = fields.get("code"), fields.get("param")
    if status is None:
        status = int(str(code)) if re.fullmatch("[45][0-9][0-9]", str(code)) else 502
    # Only its own words count: a validation error also quotes the prompt.
    words = [*map(fields.get, ("message", "detail", "code", "type"))]
    if isinstance(metadata := fields.get("metadata"), dict) and (raw := metadata.get("raw")):
        cause = _cause(raw)  # a router wraps the error of the host that it chose
        message = message if cause in message else _clipped(f"{message}: {cause}", _MAX_MESSAGE)
        words.append(raw if isinstance(raw, str) else cause)
    words.append(metadata.get("error_type") if isinstance(metadata, dict) else None)
    said = " ".join(each[:_MAX_MESSAGE] for each in words if isinstance(each, str)).lower()
    # A parser's error quotes the model, who may have written anything, so it is looked for first.
    is_parsers = any(each in said for each in _PARSER_WORDINGS)
    is_parsers |= status >= 500 and bool(_BARE_DECODER_ERROR.match(message))
    if is_parsers and status not in _NOT_THE_REQUESTS_FAULT:
        code = PARSER_FAILED
    elif status != 429 and any(wording in said for wording in _OVERFLOW_WORDINGS):
        status, code = 400, OVERFLOW
    return ApiError(
        status,
        message,
        code=code if isinstance(code, str) else None,
        param=param if isinstance(param, str) else None,
        retry_after=retry_after,
        upstream=fields,
    )
