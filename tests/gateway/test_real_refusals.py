"""What the real Ollama and llama-server refuse, sent straight to them and then through toolmend."""

import httpx
import pytest

from tests.gateway.test_refusals import IMAGE, PDF, effort, having, showing
from tests.support.gateway import PATHS, body_for
from tests.support.replies import STRING

REFUSED_BY_LLAMA = [having(True), having(STRING | {"pattern": "a+"}), showing(IMAGE), showing(PDF)]


def small(model, fields):
    return body_for("chat", model, max_tokens=1) | fields


def straight(url, body):
    return httpx.post(f"{url}/chat/completions", json=body, trust_env=False, timeout=60)


# As `openai`, the server gets none of its own rules, so each refusal has to be learned from.
@pytest.mark.parametrize("preset", ["llamacpp", "openai"])
def test_llama(start, llama_with_tools, preset):
    config = f'[providers.a]\npreset = "{preset}"\nbase_url = "{llama_with_tools}"\n'
    gateway = start(
        config=config + '[models.smol]\nattachments = true\ntoken_limit_field = "max_tokens"'
    )
    for fields in REFUSED_BY_LLAMA:
        assert straight(llama_with_tools, small("smol", fields)).is_error
        response = gateway.http.post(PATHS["chat"], json=small("smol", fields))
        assert response.is_success, response.text


def test_ollama_on_its_chat_completions(start, ollama):
    gateway = start(config=f'[providers.ollama]\nbase_url = "{ollama}"\napi = "chat"')
    for fields in (having(True), showing(PDF), effort("xhigh"), effort("minimal")):
        assert straight(ollama, small("smol-tools", fields)).status_code == 400
        response = gateway.http.post(PATHS["chat"], json=small("smol-tools", fields))
        assert response.is_success, response.text
    body = body_for("chat", "smol", [], "Count to fifty.", max_completion_tokens=2)
    assert gateway.http.post(PATHS["chat"], json=body).json()["usage"]["completion_tokens"] == 2


def test_ollama_shows_the_model_what_a_reference_and_a_constant_say(start, upstream, ollama):
    gateway = start(config=f'[providers.ollama]\nbase_url = "{upstream.url}"\napi = "chat"')
    body = small("smol-tools", having({"$ref": "#/$defs/A"}))
    body["tools"][-1]["function"]["parameters"]["$defs"] = {"A": {"const": "marmalade"}}
    gateway.http.post(PATHS["chat"], json=body)
    prompts = [
        straight(ollama, each | {"_debug_render_only": True}).json()["_debug_info"][
            "rendered_template"
        ]
        for each in (body, upstream.requests[-1])
    ]
    assert ["<enum>" in each for each in prompts] == [False, True]
