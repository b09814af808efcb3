"""What the Messages and Responses codecs share: a reply is a row of blocks.

- A block's text, reasoning and call become Chat deltas, which is all that repair reads.
- For a client of the same API, a delta also carries a notice of each block that has changed.
- A whole reply is read by the same steps as a stream.
- Cost: constant for each event. A field of the wrong type reads as absent.
"""

from abc import abstractmethod
from typing import ClassVar, cast

from toolmend.apis.body import BodyReader
from toolmend.apis.checks import bad_field
from toolmend.apis.codec import JoiningCodec
from toolmend.apis.exchange import Exchange
from toolmend.apis.passthrough import Block, Kind, Notice, Passthrough
from toolmend.turn.forms import extended
from toolmend.turn.states import Send
from toolmend.wire import ApiError, Entry, Json, Message, Reply, ToolCall

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")


class BlockCodec(JoiningCodec):
    prompt_fields: ClassVar[tuple[str, ...]]  # those of a request that emulation rewrites

    def __init__(self) -> None:
        self.body = BodyReader()
        self._client: Passthrough | None = None
        self._head = Block(Kind.HEAD, {})
        self._envelope: Reply = {}
        self._blocks: list[Block] = []
        self._calls: list[tuple[Block, ToolCall]] = []
        self._deltas: list[Message] = []
        self._ending: Entry | None = None
        self._usage: Json | None = None

    @abstractmethod
    def _translated(self, send: Send, asked: Json) -> Json:
        """The prepared request in this API's form. `asked` is the client's, in Chat form."""

    @abstractmethod
    def _read(self, event: Json) -> None: ...

    @abstractmethod
    def _read_whole(self, reply: Json) -> None: ...

    def request(self, send: Send, client: Exchange) -> Json:
        if not isinstance(client, Passthrough):
            if (send.body.get("n") or 1) > 1:
                raise bad_field("n", "this model's API gives one choice")
            return self._translated(send, client.request) | send.extra
        self._client = client
        if not send.profile.emulate_tools:
            body = client.own_request(send.question)
        elif client.unsayable:
            raise client.unsayable
        else:
            replaced = (*_TOOL_FIELDS, *self.prompt_fields)
            body = {key: value for key, value in client.body.items() if key not in replaced}
            translated = self._translated(send, client.request)
            body |= {key: translated[key] for key in self.prompt_fields if key in translated}
        return {**body, "model": send.body["model"], **send.extra}

    def chunk(self, event: Json) -> Reply | None:
        self._read(event)
        deltas, self._deltas = self._deltas, []
        if not deltas and not self._ending:
            return None
        delta = deltas[0] if len(deltas) == 1 else _folded(deltas)
        if not self._ending:
            entry: Entry = {"index": 0, "delta": delta, "finish_reason": None}
            return {**self._envelope, "choices": [entry]}
        entry, self._ending = {"index": 0, "delta": delta, **self._ending}, None
        return {**self._envelope, "choices": [entry], "usage": self._usage}

    def completion(self, reply: Json) -> Reply:
        self._read_whole(reply)
        message: Message = {"role": "assistant", "content": None, **_folded(self._deltas)}
        if self._calls:
            message["tool_calls"] = [
                {**call, "function": {**call["function"], "arguments": block.text}}
                for block, call in self._calls
            ]
        entry: Entry = {"index": 0, "message": message, **(self._ending or Entry())}
        whole: Reply = {"object": "chat.completion", "choices": [entry], "usage": self._usage}
        return {**self._envelope, **whole}

    def silent_error(self) -> ApiError | None:
        if self.body.streamed and self._head.end is None:
            return ApiError(502, "the upstream's stream ended before the reply did")
        return None

    def _begin(self, start: Json, created: int = 0) -> None:
        if not self._envelope:
            self._envelope = {
                "id": text_at(start, "id") or "chatcmpl-toolmend",
                "object": "chat.completion.chunk",
                "created": created,
                "model": text_at(start, "model"),
            }
            self._head.start = start
            self._deltas.append({"role": "assistant"})
            self._notify(self._head)

    def _open(self, kind: Kind, start: Json) -> Block:
        self._begin({})
        self._blocks.append(block := Block(kind, start))
        self._notify(block)
        if self._client and kind in (Kind.OTHER, Kind.ACTION):
            self._shown()
        return block

    def _open_call(self, start: Json, call_id: str, name: str) -> Block:
        block = self._open(Kind.CALL, start)
        block.call_id, block.call_index = call_id, len(self._calls)
        call: ToolCall = {"id": call_id, "type": "function", "function": {"name": name}}
        self._calls.append((block, call))
        self._deltas.append({"tool_calls": [{"index": block.call_index, **call}]})
        return block

    def _add(self, block: Block, text: str) -> None:
        """Take more of a block's text, reasoning or arguments."""
        if not text:
            return
        block.parts.append(text)
        if block.kind is Kind.TEXT:
            self._deltas.append({"content": text})
        elif block.kind is Kind.CALL:
            piece: ToolCall = {"index": block.call_index, "function": {"arguments": text}}
            self._deltas.append({"tool_calls": [piece]})
        elif block.kind is Kind.REASONING:
            delta: Message = {"reasoning_content": text}
            self._deltas.append(
                delta | {"native": [Notice(block, text)]} if self._client else delta
            )

    def _keep(self, block: Block, event: Json) -> None:
        """Pass an event on to a client of the same API."""
        kind = text_at(event, "type")
        if self._client and kind and kind.isprintable():
            block.events.append(event)
            if self._envelope:
                self._notify(block)

    def _close(self, block: Block, end: Json, signed: Json | None = None) -> None:
        """`signed` is what a client of another API must bring back of the block."""
        block.end = end
        self._notify(block)
        if signed and not self._client:
            self._deltas.append({"reasoning_details": [{**signed, "index": len(self._blocks)}]})

    def _end(self, end: Json, ending: Json, usage: Json | None) -> None:
        self._begin({})
        self._head.end, self._ending, self._usage = end, cast(Entry, ending), usage

    def _shown(self) -> None:
        """Say that the reply holds something besides text and calls, so that it is not empty."""
        self._deltas.append(cast(Message, {"shown": True}))

    def _notify(self, block: Block) -> None:
        if self._client:
            self._deltas.append({"native": [Notice(block)]})


def _folded(deltas: list[Message]) -> Message:
    return extended({"role": "assistant"} if deltas and "role" in deltas[0] else {}, deltas)


def chat_usage(prompt: int, completion: int, cached: int, reasoning: int) -> Json:
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }


def text_at(holder: Json, key: str) -> str:
    value = holder.get(key)
    return value if isinstance(value, str) else ""


def object_at(holder: Json, key: str) -> Json:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def objects_at(holder: Json, key: str) -> list[Json]:
    value = holder.get(key)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def function_of(holder: Json, where: str) -> Json:
    """The function of a Chat tool, call or choice."""
    if not text_at(function := object_at(holder, "function"), "name"):
        raise bad_field(where, "only function tools can be translated for this model's API")
    return function


def tools_and_choice(body: Json) -> tuple[list[Json], str, str | None]:
    """The functions that a Chat request allows, its mode, and the one function that it names."""
    functions = [function_of(tool, "tools") for tool in body.get("tools") or ()]
    choice = body.get("tool_choice") or "auto"
    if isinstance(choice, str):
        return functions, choice, None
    if not (allowed := object_at(choice, "allowed_tools")):
        return functions, "required", function_of(choice, "tool_choice")["name"]
    names = {function_of(each, "tool_choice")["name"] for each in objects_at(allowed, "tools")}
    mode = text_at(allowed, "mode") or "auto"
    return [each for each in functions if each["name"] in names], mode, None
