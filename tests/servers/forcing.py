"""A recording proxy that makes a real server's model write a given text.

Only the request changes. The reply, and any error, is the server's own.
"""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

# With more threads than free cores, Ollama takes a second for each token.
ONE_THREAD = {"num_thread": 1}


def ollama_writes(text):
    """Fields that force the text. A pattern's output is in quotes, so it starts with a quote."""
    literal = re.sub(r"[.{}\[\]()|*+?]", r"\\\g<0>", f'Ok."\n\n{text}END').replace("\n", r"\n")
    return {"type": "string", "pattern": f"^{literal}$"}, ["END"]


def llama_writes(text):
    return {"grammar": f"root ::= {json.dumps(text)}"}


@contextlib.contextmanager
def forcing(url, change):
    """Yields a base URL, and a list of each turn's request and reply. `change` edits a request."""
    turns = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            """Keep the tests' output clean."""

        def do_POST(self):
            data, body = self.rfile.read(int(self.headers.get("Content-Length", 0))), None
            if self.path.endswith(("/api/chat", "/chat/completions")):
                body = json.loads(data)
                data = json.dumps(change(json.loads(data)))
            target = url.removesuffix("/v1") + self.path
            reply = httpx.request(self.command, target, content=data, timeout=120, trust_env=False)
            if body:
                turns.append((body, reply.text))
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", turns
        finally:
            server.shutdown()
