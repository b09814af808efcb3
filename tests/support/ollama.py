"""Replies in the shape of Ollama's own API, for a scripted server."""

import json

import pytest

from tests.support.upstream import Raw, Upstream


def lines(*events):
    return Raw([json.dumps(each).encode() + b"\n" for each in events])


def failure(status, message):
    return Raw([json.dumps({"error": message}).encode()], status)


def said(content="", reason="stop", **message):
    """A reply of Ollama's, streamed if the request says so."""

    def reply(body):
        head = {"model": body["model"], "created_at": "2026-01-02T03:04:05.123456789Z"}
        first = {**head, "message": {"role": "assistant", "content": content, **message}}
        end = {"done": True, "done_reason": reason, "prompt_eval_count": 11, "eval_count": 7}
        end["eval_duration"] = 123
        last = {**head, "message": {"role": "assistant", "content": ""}, **end}
        return lines(first | {"done": False}, last) if body["stream"] else lines(first | end)

    return reply


class ScriptedOllama(Upstream):
    """It has the one model `m`, which is not loaded, and gives its `replies` at `/api/chat`."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _with_own_api(self.RequestHandlerClass)
        self.listing = {"object": "list", "data": [{"id": "m:latest", "owned_by": "library"}]}
        self.shown = {
            "model_info": {"general.architecture": "a", "a.context_length": 65_536},
            "capabilities": ["completion", "tools", "vision", "thinking"],
        }
        self.says(said("ok"))


def _with_own_api(base):
    class Handler(base):
        def do_GET(self):
            return (
                self.answer(lines({"models": []})) if self.path == "/api/ps" else super().do_GET()
            )

        def do_POST(self):
            if self.path != "/api/show":
                return super().do_POST()
            self.rfile.read(int(self.headers["Content-Length"]))
            return self.answer(lines(self.server.shown))

    return Handler


@pytest.fixture
def scripted_ollama():
    server = ScriptedOllama()
    yield server
    server.stop()
