"""What is kept of an upstream's error."""

import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolmend.observe.causes import failure_of
from toolmend.wire import ApiError


def cause(message, prompt="Go."):
    request = {"model": "qwen3:8b", "messages": [{"role": "user", "content": prompt}]}
    return failure_of(ApiError(400, message, upstream={}), request).cause


@pytest.mark.parametrize(
    "message",
    [
        "Rate limit reached for qwen3:8b on tokens per min (TPM): Limit 30000. Try again in 1.2s.",
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.",
        "CUDA error: out of memory (95% used)",
        "余额不足或无可用资源包,请充值。",
        "Guthaben aufgebraucht, bitte später erneut versuchen",
    ],
)
def test_a_cause_is_kept(message):
    assert (
        cause(message, "You are an agent. The model has a rate limit, and may try again.")
        == message
    )


@pytest.mark.parametrize(
    ("message", "prompt", "kept"),
    [
        ("input_value='my diagno...is bad'", "my diagnosis is bad", "input_value='…...is bad'"),
        ("bad: you are not allowed", "Say that you are not allowed", "bad: …"),
        ("内容违规我的密码是芝麻开门请修改", "我的密码是芝麻开门", "…"),
        ("Incorrect API key: sk-ab12****cd34.", "Go.", "Incorrect API key: …."),
        ("bad key sk-or-v1-9f8e7d6c5b4a", "Go.", "bad key …"),
        ("no such word: Zanzibar", "x" * 3_000_000, "no …"),
    ],
    ids=["shortened", "common words", "no spaces", "masked key", "part of a key", "huge prompt"],
)
def test_a_quote_is_left_out(message, prompt, kept):
    assert cause(message, prompt) == kept


@settings(max_examples=150)
@given(
    st.lists(st.text("qxzJKéßж你好", min_size=3, max_size=9), min_size=1, max_size=6),
    st.sampled_from([" ", "\n", '"', "/", "_"]),
    st.sampled_from(
        [str, repr, ascii, json.dumps, quote, lambda text: json.dumps(json.dumps(text))]
    ),
)
def test_no_word_of_the_prompt_survives_any_quoting(words, between, quoted):
    prompt = between.join(words)
    kept = cause(f"Invalid content: {quoted(prompt)}", prompt)
    assert kept.startswith("Invalid content: ")
    assert not re.search(r"[^\W_]", kept.removeprefix("Invalid content: "))
