"""A client of `/api/generate`, for an upstream that has only chat. Its prompt is one message."""

from collections.abc import Mapping

from toolmend.apis.checks import bad_field
from toolmend.apis.ollama.client import OllamaExchange
from toolmend.wire import Json, Message, ToolCall

_NEED_OLLAMA = ("raw", "suffix", "template", "context")


class GenerateExchange(OllamaExchange):
    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        if field := next(filter(body.get, _NEED_OLLAMA), None):
            raise bad_field(field, "this needs an Ollama upstream; others have /v1/completions")
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        prompt = {"role": "user", "content": body.get("prompt"), "images": body.get("images")}
        super().__init__(body | {"messages": [*system, prompt], "tools": None}, headers, now)

    def _said(self, said: Message, calls: list[ToolCall]) -> Json:
        message = super()._said(said, [])["message"]
        thinking = {"thinking": message["thinking"]} if "thinking" in message else {}
        return {"response": message["content"], **thinking}
