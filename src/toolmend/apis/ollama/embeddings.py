"""Ollama's two requests for embeddings, over a server that has only `/v1/embeddings`.

`truncate`, `options` and `keep_alive` have no counterpart there, and are left out.
"""

import msgspec

from toolmend.apis.checks import checked, checked_reply
from toolmend.wire import ApiError, Json, loads

BATCH, SINGLE = "/api/embed", "/api/embeddings"


class _Request(msgspec.Struct):
    input: str | list[str] | None = None
    prompt: str | None = None
    dimensions: int | None = None


class _Vector(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None


class _Reply(msgspec.Struct):
    data: list[_Vector]
    usage: _Usage | None = None


def upstream_request(path: str, body: Json, model: str) -> Json | None:
    """None if there is nothing to embed, which is how a client asks Ollama to load the model."""
    asked = checked(body, _Request)
    texts = asked.input if path == BATCH else asked.prompt
    size = {"dimensions": asked.dimensions} if asked.dimensions else {}
    return {"model": model, "input": texts, **size} if texts else None


def client_reply(path: str, body: Json, answer: bytes | None) -> Json:
    try:
        reply = _Reply([]) if answer is None else checked_reply(loads(answer), _Reply)
    except ValueError:
        raise ApiError(502, "the upstream's embeddings are not JSON, or too large") from None
    vectors = [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]
    if path == SINGLE:
        return {"embedding": vectors[0] if vectors else []}
    tokens = reply.usage.prompt_tokens if reply.usage else None
    return {"model": body["model"], "embeddings": vectors, "prompt_eval_count": tokens or 0}
