"""Make a conversation valid for a strict upstream, so that one bad call never poisons it.

- Every call has a type, a name, a unique id, and the text of a JSON object for arguments.
- Every call is followed at once by its result, or by a note that it has none.
- A result without a call becomes user text. No result's text is lost.
- Cost: one pass, and one decode for each call. Messages that are sound are not copied.
"""

from itertools import chain

from toolmend.wire import ApiError, Json, dumps, loads, short_hash

NO_RESULT = "No result was recorded for this call."
_NO_NAME = "unnamed_tool"


def mended(messages: list[Json]) -> list[Json]:
    groups: list[list[Json]] = []  # each a message, then its results
    unanswered: dict[str, list[Json]] = {}  # a call's id, and the group that its result joins
    waiting: dict[str, list[str]] = {}  # an id as written, and its latest calls, last first
    used: set[str] = set()
    for message in messages:
        if message["role"] != "tool":
            groups.append(group := [message])
            if "tool_calls" in message:
                group[0] = _with_sound_calls(message, used, waiting)
                for call in group[0].get("tool_calls", ()):
                    unanswered[call["id"]] = group
        elif calls := waiting.get(written := message.get("tool_call_id") or ""):
            call_id = calls.pop()
            sound = call_id == written and message.get("content") is not None
            unanswered.pop(call_id).append(message if sound else _result(message, call_id))
        else:
            groups.append([_as_user_text(message)])
    for call_id, group in unanswered.items():
        group.append({"role": "tool", "tool_call_id": call_id, "content": NO_RESULT})
    return list(chain.from_iterable(groups))


def _with_sound_calls(message: Json, used: set[str], waiting: dict[str, list[str]]) -> Json:
    calls = message["tool_calls"]
    if not calls:
        return {key: value for key, value in message.items() if key != "tool_calls"}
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


def _call(call: Json, used: set[str]) -> Json:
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


def _result(message: Json, call_id: str) -> Json:
    return {**message, "tool_call_id": call_id, "content": message.get("content") or ""}


def _as_user_text(result: Json) -> Json:
    lead = "The result of an earlier tool call:\n"
    content = result.get("content") or ""
    if isinstance(content, list):
        return {"role": "user", "content": [{"type": "text", "text": lead}, *content]}
    return {"role": "user", "content": f"{lead}{content}"}
