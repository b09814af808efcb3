"""OpenAI's Chat Completions API, which is also the inner form."""

from toolmend.apis.api import Api
from toolmend.apis.chat.client import ChatExchange
from toolmend.apis.chat.upstream import ChatCodec

CHAT = Api("chat", "/v1/chat/completions", ChatExchange, ChatCodec)
