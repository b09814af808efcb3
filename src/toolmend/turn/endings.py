"""How a reply ended. The gateway, the library and `explain` all get their answer here.

- The worst finish reason that a choice was given counts, in any of its spellings.
- With none, the reply is whole only if its stream said that it was done.
- Cost: a look-up for each finish reason.
"""

from toolmend.repair.mender import ReplyMender
from toolmend.wire import PARSER_FAILED, ApiError, Ending

_SPELLINGS = {
    Ending.CLEAN: "stop tool_calls tool_call tool_use function_call end_turn stop_sequence eos "
    "eos_token end complete completed",
    Ending.LENGTH: "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    Ending.FILTERED: "content_filter content_filtered safety sensitive refusal recitation "
    "blocklist prohibited_content spii guardrail_intervened",
    Ending.FAILED: "error abort aborted cancelled network_error insufficient_system_resource",
}
_ENDINGS = {word: ending for ending, words in _SPELLINGS.items() for word in words.split()}
# Parts of a finish reason by which a server says that it dropped a call it could not read.
_DROPPED_CALL = ("malformed", "unexpected_tool_call", "invalid_tool_call", "tool_call_error")
_WORST_FIRST = (Ending.FAILED, Ending.FILTERED, Ending.LENGTH, Ending.UNKNOWN, Ending.CLEAN)


def judge(
    reply: ReplyMender, error: ApiError | None, *, done: bool, token_limit: int | None
) -> tuple[list[Ending], ApiError | None]:
    """Each choice's ending, and the error that the reply amounts to."""
    endings: dict[int, Ending] = {}
    for index, reason in reply.finish_reasons:
        ending = _ENDINGS.get(reason.lower(), Ending.UNKNOWN)
        dropped = ending is Ending.UNKNOWN and any(each in reason.lower() for each in _DROPPED_CALL)
        if not error and (dropped or ending is Ending.FAILED):
            words = f"the upstream ended the reply with `{reason[:100]}`"
            error = ApiError(502, words, code=PARSER_FAILED if dropped else None)
        if index not in endings or _WORST_FIRST.index(ending) < _WORST_FIRST.index(endings[index]):
            endings[index] = ending
    if not error and not done and (len(endings) < len(reply.choices) or not endings):
        error = ApiError(502, "the upstream's stream ended before the reply did")
    if not error and not reply.choices:
        error = ApiError(502, "the upstream's reply has no choices")
    if error:
        return [Ending.FAILED] * len(reply.choices), error
    judged = [endings.get(index, Ending.CLEAN) for index in reply.choices]
    used = reply.usage.get("completion_tokens") if token_limit and reply.usage else None
    # The usage is summed over the choices.
    if token_limit and isinstance(used, int) and used >= token_limit * len(judged):
        judged = [Ending.AT_LIMIT if each is Ending.CLEAN else each for each in judged]
    return judged, None
