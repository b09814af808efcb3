"""A Messages client in front of a Messages upstream."""

from collections.abc import Mapping

from toolmend.apis.blocks import object_at, objects_at, text_at
from toolmend.apis.messages.outbound import is_thinking
from toolmend.apis.messages.reply import MessagesExchange
from toolmend.apis.messages.request import to_chat
from toolmend.apis.passthrough import Kind, Passthrough
from toolmend.apis.transcript import Transcript
from toolmend.turn.asking import Question
from toolmend.wire import ApiError, Hints, Json

_HINTS = Hints(object_arguments=True, native=True)


class MessagesPassthrough(Passthrough, MessagesExchange):
    forwarded_headers = ("anthropic-beta", "anthropic-version")
    returned_headers = ("request-id", "x-request-id", "x-should-retry", "anthropic-ratelimit-")

    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        transcript = Transcript(lenient=True)
        self.request, self.hints = to_chat(body, transcript), _HINTS
        self.body, self.unsayable = body, transcript.unsayable
        self._start_reply()

    def is_action(self, use: Json) -> bool:
        """Whether this calls a tool whose schema only Anthropic knows."""
        return bool(use.get("toolset_name")) or any(
            tool.get("name") == use.get("name") and tool.get("type") not in (None, "custom")
            for tool in objects_at(self.body, "tools")
        )

    def own_request(self, question: Question) -> Json:
        body = self.body
        if question.added:
            body = body | {"messages": [*body["messages"], *question.added]}
        if question.forced and not is_thinking(body):
            forced = {"type": "tool", "name": question.forced}
            body = body | {"tool_choice": object_at(body, "tool_choice") | forced}
        return body

    def keep_alive(self) -> bytes:
        self._end_paused_text()
        return super().keep_alive()

    def _adopt(self, head: Json) -> None:
        self._message |= head | {"content": [], "stop_reason": None, "stop_sequence": None}

    def _forward(self, event: Json, index: int | None) -> None:
        self._emit(event if index is None else event | {"index": index})

    def _last_event(self) -> Json:
        ours = super()._last_event()
        if not self._heads or not (own := self._heads[-1].end):
            return ours
        delta, usage = object_at(own, "delta"), object_at(own, "usage")
        acts = any(b.kind is Kind.ACTION and at is not None for b, at in self._places.items())
        reason, sequence = delta.get("stop_reason"), delta.get("stop_sequence")
        is_stale = (
            not reason
            or (reason == "tool_use" and not (self._calls or acts))
            or (reason in ("end_turn", "stop_sequence") and self._calls)
            or (sequence and sequence not in self.request.get("stop", ()))
        )
        if len(self._heads) > 1:
            usage = object_at(self._heads[0].end or {}, "usage") or usage
            usage = usage | {"output_tokens": ours["usage"]["output_tokens"]}
        if self._began_alone:
            usage = object_at(self._heads[0].start, "usage") | usage
        delta = delta | ours["delta"] if is_stale else delta
        return own | {"type": "message_delta", "delta": delta, "usage": usage or ours["usage"]}

    def _error_event(self, error: ApiError) -> Json:
        event = super()._error_event(error)
        if kind := text_at(error.upstream or {}, "type"):
            event["error"]["type"] = kind
        return event
