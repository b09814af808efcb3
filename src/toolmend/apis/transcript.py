"""Build Chat Completions messages from another API's items.

- The parts of one model turn (reasoning, text, calls) become one assistant message.
- A tool message holds only text, so a result's attachments follow it in a user message.
"""

from toolmend.apis import carry
from toolmend.apis.checks import S, checked, fitting
from toolmend.prepare.roles import simplest
from toolmend.wire import ApiError, Json


class Transcript:
    def __init__(self, *, lenient: bool = False) -> None:
        """A lenient one is only read by repair, so it may leave out what Chat cannot say."""
        self.lenient = lenient
        self.unsayable: ApiError | None = None
        self._messages: list[Json] = []
        self._turn: Json | None = None
        self._answered = False  # the turn has a result, so only further calls can belong to it
        self._tokens: list[tuple[Json, str]] = []

    def messages(self) -> list[Json]:
        for message, token in self._tokens:
            carry.restore(message, token)
        return self._messages

    def cannot_say(self, error: ApiError) -> None:
        if not self.lenient:
            raise error
        self.unsayable = self.unsayable or error

    def checked(self, body: Json, shape: type[S]) -> S:
        try:
            return checked(body, shape)
        except ApiError as error:
            self.cannot_say(error)
            return checked(fitting(body, shape), shape)

    def say(self, role: str, content: str | list[Json]) -> None:
        content = content if isinstance(content, str) else simplest(content)
        if role == "assistant" and isinstance(content, str):
            self._append("content", content)
        elif content:
            self._turn = None
            self._messages.append({"role": role, "content": content})

    def think(self, text: str, token: str | None) -> None:
        self._append("reasoning_content", text)
        if token:
            self._tokens.append((self._assistant(), token))

    def call(self, call_id: str, name: str, arguments: str) -> None:
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        self._assistant().setdefault("tool_calls", []).append(call)

    def result(self, call_id: str, content: str | list[Json], *, ends_turn: bool = True) -> None:
        attachments = []
        if not isinstance(content, str):
            attachments = [part for part in content if part["type"] != "text"]
            texts = [part["text"] for part in content if part["type"] == "text"]
            content = "\n".join(texts) or ("The result is attached below." if attachments else "")
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": content})
        if attachments:
            lead = text_part("Attached to the tool result above:")
            self._messages.append({"role": "user", "content": [lead, *attachments]})
        self._turn = None if ends_turn else self._turn
        self._answered = True

    def _assistant(self) -> Json:
        if self._turn is None:
            self._answered = False
            self._turn = {"role": "assistant", "content": ""}
            self._messages.append(self._turn)
        return self._turn

    def _append(self, field: str, text: str) -> None:
        if text:
            self._turn = None if self._answered else self._turn
            turn = self._assistant()
            turn[field] = f"{turn[field]}\n\n{text}" if turn.get(field) else text


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    function: Json = {"name": name, "description": description or ""}
    function["parameters"] = parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": function}


def named_choice(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def chat_request(model: str, messages: list[Json], stream: bool | None, optional: Json) -> Json:
    request: Json = {"model": model, "messages": messages}
    request |= {key: value for key, value in optional.items() if value is not None}
    return (
        request | {"stream": True, "stream_options": {"include_usage": True}} if stream else request
    )
