"""Anthropic's Messages API, as Claude Code and the SDK use it."""

from toolmend.apis.api import Api
from toolmend.apis.exchange import Exchange
from toolmend.apis.messages.passthrough import MessagesPassthrough
from toolmend.apis.messages.reply import MessagesExchange
from toolmend.apis.messages.upstream import MessagesCodec
from toolmend.apis.translation import estimated_tokens
from toolmend.wire import Json


def _count_tokens(exchange: Exchange) -> Json:
    return {"input_tokens": estimated_tokens(exchange.request)}


MESSAGES = Api(
    "messages",
    "/v1/messages",
    MessagesExchange,
    MessagesCodec,
    passthrough=MessagesPassthrough,
    lookups={"/v1/messages/count_tokens": _count_tokens},
    telltale_header="anthropic-version",
)
