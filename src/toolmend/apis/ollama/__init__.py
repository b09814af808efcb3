"""Ollama's own API."""

from toolmend.apis.api import Api
from toolmend.apis.ollama.client import OllamaExchange
from toolmend.apis.ollama.upstream import OllamaCodec

OLLAMA = Api("ollama", "/api/chat", OllamaExchange, OllamaCodec)
