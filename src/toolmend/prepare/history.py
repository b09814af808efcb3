"""Make a conversation valid for a strict upstream, so that one bad call never poisons it.

- Every call has a type, a name, a unique id, and the text of a JSON object for arguments.
- Every call is followed at once by its result, or by a note that it has none.
- A result without a call becomes user text. No result's text is lost.
- Cost: one pass, which for a sound history copies nothing and only skims each call's arguments.
"""

import msgspec

from toolmend.wire import ApiError, Message, ToolCall, dumps, loads, short_hash

NO_RESULT = "No result was recorded for this call."
_NO_NAME = "unnamed_tool"


class _AnyObject(msgspec.Struct, gc=False):
    pass


_skim = msgspec.json.Decoder(_AnyObject).decode


def mended(messages: list[Message]) -> list[Message]:
    try:
        if _is_sound(messages):
            return messages
    except (KeyError, TypeError, ValueError, msgspec.DecodeError, RecursionError):
        pass
    return _rebuilt(messages)


def _is_sound(messages: list[Message]) -> bool:
    """Returns false or raises if anything may need mending."""
    used: set[str] = set()
    pending: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            pending.remove(message["tool_call_id"])
            if message["content"] is None:
                return False
        elif pending:
            return False
        elif "tool_calls" in message:
            for call in message["tool_calls"]:
                call_id, function = call["id"], call["function"]
                if call_id in used or not (call_id and call["type"] and function["name"]):
                    return False
                _skim(function["arguments"])
                used.add(call_id)
                pending.add(call_id)
            if not pending or message["role"] != "assistant" or "content" not in message:
                return False
    return not pending


def _rebuilt(messages: list[Message]) -> list[Message]:
    others: list[Message] = []  # everything but the results
    results: dict[int, list[Message]] = {}  # by the place of the message that they answer
    unanswered: dict[str, list[Message]] = {}  # a call's id, and the list that its result joins
    waiting: dict[str, list[str]] = {}  # an id as written, and its latest calls, last first
    used: set[str] = set()
    for message in messages:
        if message["role"] != "tool":
            if "tool_calls" in message:
                message = _with_sound_calls(message, used, waiting)
                answers = results[len(others)] = []
                for call in message.get("tool_calls", ()):
                    unanswered[call["id"]] = answers
            others.append(message)
        elif calls := waiting.get(written := message.get("tool_call_id") or ""):
            call_id = calls.pop()
            sound = call_id == written and message.get("content") is not None
            unanswered.pop(call_id).append(message if sound else _result(message, call_id))
        else:
            others.append(_as_user_text(message))
    for call_id, answers in unanswered.items():
        answers.append({"role": "tool", "tool_call_id": call_id, "content": NO_RESULT})
    out: list[Message] = []
    start = 0
    for place, answers in results.items():
        out += others[start : place + 1]
        out += answers
        start = place + 1
    return out + others[start:]


def _with_sound_calls(message: Message, used: set[str], waiting: dict[str, list[str]]) -> Message:
    if not (calls := message["tool_calls"]):
        message = message.copy()
        del message["tool_calls"]
        return message
    if message["role"] != "assistant":
        raise ApiError(
            400, "messages: only an assistant's message can have tool_calls", param="messages"
        )
    sound = [_call(call, used) for call in calls]
    turn: dict[str, list[str]] = {}
    for call, sound_call in zip(reversed(calls), reversed(sound), strict=True):
        turn.setdefault(call.get("id") or "", []).append(sound_call["id"])
    waiting |= turn
    if sound == calls and "content" in message:
        return message
    return {"content": None, **message, "tool_calls": sound}


def _call(call: ToolCall, used: set[str]) -> ToolCall:
    call_id = call.get("id") or ""
    while not call_id or call_id in used:
        call_id = "call_" + short_hash(f"{call_id}:{len(used)}", 24)
    used.add(call_id)
    if call.get("type") == "custom":
        return {**call, "id": call_id}
    function = call.get("function") or {}
    name, written = function.get("name"), function.get("arguments")
    arguments = _arguments(written)
    if arguments is written and name and call_id == call.get("id") and call.get("type"):
        return call
    function = {**function, "name": name or _NO_NAME, "arguments": arguments}
    return {**call, "id": call_id, "type": "function", "function": function}


def _arguments(written: object) -> str:
    if not isinstance(written, str):
        written = "" if written is None else dumps(written).decode()
    try:
        if isinstance(loads(written), dict):
            return written
    except ValueError:
        pass
    # The client answered the broken text, so the model should see that, not a mended guess.
    return (
        dumps({"INVALID_JSON": written}).decode() if written.strip() not in ("", "null") else "{}"
    )


def _result(message: Message, call_id: str) -> Message:
    return {**message, "tool_call_id": call_id, "content": message.get("content") or ""}


def _as_user_text(result: Message) -> Message:
    lead = "The result of an earlier tool call:\n"
    content = result.get("content") or ""
    if isinstance(content, list):
        return {"role": "user", "content": [{"type": "text", "text": lead}, *content]}
    return {"role": "user", "content": f"{lead}{content}"}
