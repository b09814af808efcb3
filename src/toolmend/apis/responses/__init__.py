"""OpenAI's Responses API, as Codex and the SDK use it."""

from toolmend.apis.api import Api
from toolmend.apis.responses.reply import ResponsesExchange

RESPONSES = Api("responses", "/v1/responses", ResponsesExchange)
