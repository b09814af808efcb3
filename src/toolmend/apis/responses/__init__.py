"""OpenAI's Responses API, as Codex and the SDK use it."""

from toolmend.apis.api import Api
from toolmend.apis.responses.passthrough import ResponsesPassthrough
from toolmend.apis.responses.reply import ResponsesExchange
from toolmend.apis.responses.upstream import ResponsesCodec

RESPONSES = Api(
    "responses",
    "/v1/responses",
    ResponsesExchange,
    ResponsesCodec,
    passthrough=ResponsesPassthrough,
)
