"""A Chat Completions server. Cases are written in its terms, so their faults go out as they are."""

from benchmarks.harness.cases import USAGE, Json
from benchmarks.harness.mocks.mock import Mock, encoded


class ChatMock(Mock):
    path = "/v1/chat/completions"

    def conversation(self, body: Json) -> list[Json]:
        return body["messages"]

    def whole(self, model: str, message: Json) -> Json:
        message = {"role": "assistant", "content": None, **message}
        choice = {"index": 0, "finish_reason": message.pop("finish_reason"), "message": message}
        return {**_head(model, "chat.completion"), "choices": [choice], "usage": USAGE}

    def stream(self, model: str, choices: list[Json], error: Json | None = None) -> list[bytes]:
        head = _head(model, "chat.completion.chunk")
        chunks = [
            {**head, "choices": [{"index": 0, **c, "finish_reason": c.get("finish_reason")}]}
            for c in choices
        ]
        chunks.append({"error": error} if error else {**head, "choices": [], "usage": USAGE})
        events = [b"data: %b\n\n" % encoded(chunk) for chunk in chunks]
        return events if error else [*events, b"data: [DONE]\n\n"]


def _head(model: str, kind: str) -> Json:
    return {"id": "chatcmpl-1", "created": 1, "model": model, "object": kind}
