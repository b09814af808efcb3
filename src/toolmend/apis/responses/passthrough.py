"""A Responses client in front of a Responses upstream."""

from collections.abc import Mapping

from msgspec.structs import replace

from toolmend.apis.blocks import object_at, objects_at
from toolmend.apis.passthrough import Passthrough
from toolmend.apis.responses.outbound import items_of
from toolmend.apis.responses.reply import ResponsesExchange
from toolmend.apis.responses.store import Keeper, Recalled
from toolmend.apis.transcript import Transcript
from toolmend.turn.asking import Question
from toolmend.wire import OVERFLOW, ApiError, Json, ToolCall

# The upstream would keep every try of these, and nothing that repair makes of them.
_KEPT_UPSTREAM = ("conversation", "background")
_UNFINISHED: Json = {"status": "in_progress", "output": [], "usage": None}


class ResponsesPassthrough(Passthrough, ResponsesExchange):
    forwarded_headers = (
        *("openai-beta", "originator", "session-id", "thread-id"),
        *("x-codex-", "x-openai-subagent", "x-client-request-id"),
    )
    returned_headers = ("x-request-id", "x-ratelimit-", "x-codex-", "openai-")

    def __init__(self, body: Json, headers: Mapping[str, str], now: int) -> None:
        transcript = Transcript(lenient=True)
        self._translate(body, headers, now, transcript)
        self.body, self.unsayable = body, transcript.unsayable
        as_given = any(map(body.get, _KEPT_UPSTREAM))
        self.hints = replace(self.hints, translated=False, native=True, review=as_given)

    def own_request(self, question: Question) -> Json:
        body = self.body
        if question.added:
            given = body.get("input") or []
            items = [{"role": "user", "content": given}] if isinstance(given, str) else given
            added = [item for each in question.added for item in items_of(dict(each))]
            body = body | {"input": [*items, *added]}
        origin = self._origins.get(question.forced or "")
        if origin and origin.kind in ("function", "custom") and not origin.namespace:
            body = body | {"tool_choice": {"type": origin.kind, "name": origin.name}}
        return body

    def keep_alive(self) -> bytes:
        self._end_paused_text()
        return super().keep_alive()

    def _adopt(self, head: Json) -> None:
        own_id = {"id": self._response["id"]} if self._began_alone else {}
        self._response |= head | _UNFINISHED | own_id

    def _forward(self, event: Json, index: int | None) -> None:
        fields = {key: value for key, value in event.items() if key != "sequence_number"}
        self._event(event["type"], fields if index is None else fields | {"output_index": index})

    def _call(self, call: ToolCall, given: Json) -> None:
        if not given and self.body.get("previous_response_id"):
            # The ids that the conversation has used are known only upstream.
            call = {**call, "id": f"call_{self._id}{len(self._output)}"}
        super()._call(call, given)

    def _last_response(self) -> Json:
        ours = super()._last_response()
        if not self._heads or not (last := self._heads[-1].end):
            return ours
        first = self._heads[0].end or self._response
        response = {"id": ours["id"], "status": ours["status"]} | first
        if self._began_alone:
            response["id"] = ours["id"]
        if not self._is_upstreams():
            ending = {key: ours[key] for key in ("status", "incomplete_details", "output")}
            response |= ending
        else:
            response["output"] = objects_at(last, "output") or self._output
        if len(self._heads) > 1 or (not last.get("usage") and not self.hints.review):
            response["usage"] = object_at(first, "usage") | ours["usage"]
        if self._recalled and self._recalled.previous != self.body.get("previous_response_id"):
            response["previous_response_id"] = self._recalled.previous
        return response

    def _needs_keeping(self, recalled: Recalled, response: Json) -> bool:
        is_kept = recalled.keeper is Keeper.UPSTREAM and response.get("store") is not False
        return not (self.hints.review or (is_kept and self._is_upstreams()))

    def _is_upstreams(self) -> bool:
        is_its_own = len(self._heads) == 1 and not self._began_alone
        return is_its_own and self._output == [block.end for block in self._places]

    def _failure_code(self, error: ApiError) -> str:
        own = error.code if error.upstream and error.code != OVERFLOW else None
        return own or super()._failure_code(error)
