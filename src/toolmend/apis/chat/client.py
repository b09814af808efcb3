"""A Chat Completions client. It speaks the inner form, so only what repair relies on is checked."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from toolmend.apis.checks import ModelName, checked
from toolmend.apis.exchange import Exchange
from toolmend.wire import ApiError, Json, Reply, dumps

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class _Function(msgspec.Struct, gc=False):
    name: str | None = None


class _Call(msgspec.Struct, gc=False):
    id: str | None = None
    function: _Function | None = None


class _Part(msgspec.Struct, gc=False):
    pass


class _Message(msgspec.Struct, gc=False):
    role: str
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None


class _Definition(msgspec.Struct, gc=False):
    name: str


class _Tool(msgspec.Struct, gc=False):
    function: _Definition | msgspec.UnsetType = msgspec.UNSET


class _Request(msgspec.Struct, gc=False):
    model: ModelName
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    tools: list[_Tool] | None = None
    tool_choice: str | _Tool | None = None
    stream: bool | None = None
    n: int | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    chat_template_kwargs: _Part | None = None


class ChatExchange(Exchange):
    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        checked(body, _Request)
        self.request = body

    def whole(self, completion: Reply) -> bytes:
        return dumps(completion)

    def events(self, chunks: list[Reply]) -> bytes:
        if len(chunks) == 1:
            return b"data: %b\n\n" % dumps(chunks[0])
        return b"".join([b"data: %b\n\n" % dumps(chunk) for chunk in chunks])

    def end(self) -> bytes:
        return b"data: [DONE]\n\n"

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def fail(self, error: ApiError) -> bytes:
        return b"data: %b\n\n" % self.refusal(error)[1]

    @staticmethod
    def refusal(error: ApiError) -> tuple[int, bytes]:
        status = error.status
        kind = _ERROR_TYPES.get(
            status, "server_error" if status >= 500 else "invalid_request_error"
        )
        fields = {"type": kind, "param": error.param, "code": None, **(error.upstream or {})}
        fields |= {"message": error.message, "code": error.code or fields["code"]}
        return status, dumps({"error": fields})
