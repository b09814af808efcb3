"""How a reply ended, from the many spellings of a finish reason."""

from toolmend.wire import Ending

_SPELLINGS: dict[Ending, str] = {
    Ending.CLEAN: "stop tool_calls tool_call tool_use function_call end_turn stop_sequence eos "
    "eos_token end complete completed",
    Ending.LENGTH: "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    Ending.FILTERED: "content_filter content_filtered safety sensitive refusal recitation "
    "blocklist prohibited_content spii guardrail_intervened",
    Ending.FAILED: "error abort aborted cancelled network_error insufficient_system_resource",
}
_ENDINGS = {word: ending for ending, words in _SPELLINGS.items() for word in words.split()}


def ending_of(finish_reason: str) -> Ending:
    return _ENDINGS.get(finish_reason) or _ENDINGS.get(finish_reason.lower(), Ending.UNKNOWN)
