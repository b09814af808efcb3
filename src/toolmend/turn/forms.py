"""A reply's two forms, chunks and a whole completion, each made from the other."""

from typing import cast

from toolmend.wire import Entry, Json, Message, Reply


def as_chunk(completion: Reply) -> Reply:
    entries: list[Entry] = []
    for position, whole in enumerate(completion.get("choices") or ()):
        entry = whole.copy()
        delta = (entry.pop("message", None) or Message()).copy()
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
        reason = entry.get("finish_reason") or "stop"
        entries.append({**entry, "index": position, "delta": delta, "finish_reason": reason})
    return {**completion, "object": "chat.completion.chunk", "choices": entries}


def as_completion(chunks: list[Reply]) -> Reply:
    """Fold mended chunks, in which each call comes in one piece."""
    completion: Json = {}
    entries: dict[int, Json] = {}
    deltas: dict[int, list[Message]] = {}
    for chunk in chunks:
        completion |= {key: value for key, value in chunk.items() if value is not None}
        for entry in chunk.get("choices") or ():
            index = entry.get("index") or 0
            deltas.setdefault(index, []).append(entry.get("delta") or {})
            given: Json = {k: v for k, v in entry.items() if k != "delta" and v is not None}
            kept = entries.setdefault(index, {"index": index})
            if (logprobs := kept.get("logprobs")) and "logprobs" in given:
                logprobs["content"] = logprobs.get("content") or []
                logprobs["content"] += given.pop("logprobs").get("content") or []
            kept |= given
    for index, kept in entries.items():
        message = kept["message"] = extended({"role": "assistant", "content": None}, deltas[index])
        for call in message.get("tool_calls") or ():
            call.pop("index", None)
    return cast(Reply, completion | {"object": "chat.completion", "choices": [*entries.values()]})


def extended(message: Message, deltas: list[Message]) -> Message:
    """A copy of the message with the deltas added: text and lists grow, other values replace."""
    out: Json = {**message}
    parts: dict[str, list[object]] = {}
    for delta in deltas:
        for key, value in delta.items():
            if value and key != "role":
                parts.setdefault(key, [out[key]] if out.get(key) else []).append(value)
    for key, values in parts.items():
        if isinstance(values[0], str):
            out[key] = "".join(map(str, values))
        elif isinstance(values[0], list):
            out[key] = [item for each in values if isinstance(each, list) for item in each]
        else:
            out[key] = values[-1]
    return cast(Message, out)
