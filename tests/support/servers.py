"""The real Ollama and llama-server, from the folder that `.ci/servers` prepares.

The model is SmolLM2-135M-Instruct, trained for 8,192 tokens. Ollama has it as `smol`, and as
`smol-tools` with its qwen3-coder renderer and parser.
"""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.gateway import environment, until

SERVERS = os.environ.get("TOOLMEND_TEST_SERVERS", "")
# The model's own template has no tools. This is ChatML with them, in the Hermes form.
TOOLS_TEMPLATE = """\
{%- if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def _folder():
    if not SERVERS:
        pytest.skip("TOOLMEND_TEST_SERVERS is not set")
    return Path(SERVERS).resolve()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


@contextlib.contextmanager
def _running(home, port, command, **env):
    """Yields the base URL, with its `/v1`, once the server lists its models."""
    url, log = f"http://127.0.0.1:{port}/v1", home / "server.log"

    def is_up():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url}/models", trust_env=False).is_success

    with (
        log.open("w") as output,
        subprocess.Popen(
            command, env=environment(home, **env), stdout=output, stderr=output
        ) as process,
    ):
        try:
            until(is_up, 120)
            yield url
        finally:
            process.terminate()


def running_ollama(home, **env):
    """An Ollama with a list of models of its own, so that a test may create more."""
    folder, port, models = _folder(), _free_port(), home / "models"
    for file in filter(Path.is_file, (folder / "models").rglob("*")):
        link = home / file.relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file) if "blobs" in file.parts else link.write_bytes(file.read_bytes())
    own = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(models), "OLLAMA_NO_CLOUD": "1"}
    return _running(home, port, [folder / "ollama/bin/ollama", "serve"], **own | env)


def running_llama(home, *flags, router=False):
    """A llama-server whose one model is `smol`, with a window of 4,096 unless `flags` differ."""
    folder, port = _folder(), _free_port()
    model = ["--model", folder / "smol.gguf", "--alias", "smol"]
    command = [folder / "llama/bin/llama-server", "--port", str(port), "--offline"]
    command += ["--models-dir", folder] if router else model
    return _running(home, port, [*command, "--ctx-size", "4096", "--threads", "1", *flags])


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    with running_ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """With the model's own template, which ignores `tools`."""
    with running_llama(tmp_path_factory.mktemp("llama")) as url:
        yield url


@pytest.fixture(scope="session")
def llama_with_tools(tmp_path_factory):
    with running_llama(tmp_path_factory.mktemp("llama"), "--chat-template", TOOLS_TEMPLATE) as url:
        yield url
