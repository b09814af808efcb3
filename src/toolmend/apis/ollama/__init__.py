"""Ollama's own API."""

from toolmend.apis.api import Api
from toolmend.apis.ollama.client import OllamaExchange
from toolmend.apis.ollama.generate import GenerateExchange
from toolmend.apis.ollama.upstream import OllamaCodec

OLLAMA = Api("ollama", "/api/chat", OllamaExchange, OllamaCodec)
# It is not in the table of APIs, since an Ollama upstream gets this request unchanged.
GENERATE = Api("ollama", "/api/generate", GenerateExchange, OllamaCodec)
