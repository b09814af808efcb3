"""`toolmend demo`: broken replies from a built-in upstream, through the real gateway."""

from typing import NamedTuple

import click

from toolmend.cli.display import heading, show_delivered, show_steps, show_tries
from toolmend.cli.options import run_async
from toolmend.wire import Json


class _Scene(NamedTuple):
    title: str
    model: str
    content: str | None = None
    call: tuple[str, str] | None = None
    finish_reason: str = "stop"
    asked_again: tuple[str, str] | None = None  # the call that it then makes


_TOOLS = {"run_shell": ["command"], "edit_file": ["path", "old_str", "new_str"]}
_DELETE = '<tool_call>{"name": "run_shell", "arguments": {"command": "rm -r build"}}</tool_call>'
_SCENES = (
    _Scene(
        "A call written as text",
        "qwen3-coder",
        "<think>I need the listing.</think>Let me look.\n<tool_call>\n<function=run_shell>\n"
        "<parameter=command>\nls -la\n</parameter>\n</function>\n</tool_call>",
    ),
    _Scene(
        "Two calls glued into one",
        "hy3",
        call=("run_shell", '{"command": "git status"}{"command": "git diff"}'),
    ),
    _Scene(
        "Another tool's spelling",
        "glm-5",
        call=("Edit", '{"file": "app.ini", "old_string": "port=80", "new_string": "port=81",}'),
    ),
    _Scene(
        "A step that is announced, and not taken",
        "gpt-oss",
        "Now I will run the tests.",
        asked_again=("run_shell", '{"command": "pytest"}'),
    ),
    _Scene(
        "A quoted example must not run", "qwen3", f"A call looks like `{_DELETE}` in the raw text."
    ),
    _Scene("Nor must a call that was cut off", "qwen3", _DELETE[:-18], finish_reason="length"),
)


@click.command()
def demo() -> None:
    """Show repairs, with no model or key."""
    run_async(_demo())
    click.echo("Next: toolmend serve --upstream http://localhost:11434/v1")


def _completion(scene: _Scene) -> Json:
    message: Json = {"role": "assistant", "content": scene.content}
    if scene.call:
        function = {"name": scene.call[0], "arguments": scene.call[1]}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    return {"choices": [{"index": 0, "message": message, "finish_reason": scene.finish_reason}]}


def _request(scene: _Scene) -> Json:
    from toolmend.apis.transcript import function_tool

    tools = [
        function_tool(
            name,
            None,
            {
                "type": "object",
                "properties": {key: {"type": "string"} for key in keys},
                "required": keys,
            },
        )
        for name, keys in _TOOLS.items()
    ]
    return {
        "model": scene.model,
        "messages": [{"role": "user", "content": scene.title}],
        "tools": tools,
    }


async def _demo() -> None:
    import aiohttp
    import msgspec
    from aiohttp import test_utils, web

    from toolmend.gateway.server import Options, serving
    from toolmend.observe.record import Record
    from toolmend.settings.loading import load_config

    async def model(request: web.BaseRequest) -> web.Response:
        if request.method == "GET":
            return web.json_response({"data": []})
        first, *later = (await request.json())["messages"]
        scene = next(each for each in _SCENES if each.title == first["content"])
        if later:
            scene = scene._replace(content=None, call=scene.asked_again)
        return web.json_response(_completion(scene))

    async with test_utils.RawTestServer(model) as upstream, aiohttp.ClientSession() as http:
        config = load_config({"providers": {"demo": {"base_url": str(upstream.make_url("/v1"))}}})
        async with serving(config, Options()) as gateway:
            for number, scene in enumerate(_SCENES, 1):
                reply = await http.post(f"{gateway.url}/v1/chat/completions", json=_request(scene))
                await reply.read()
                listed = f"{gateway.url}/inspector/requests"
                row = (await (await http.get(listed)).json())["requests"][-1]
                saved = await (await http.get(f"{listed}/{row['id']}/record")).read()
                record = msgspec.json.decode(saved, type=Record)
                heading(f"{number}. {scene.title} ({scene.model})")
                show_tries(record)
                show_delivered("the client got", record)
                show_steps(record.repairs)
                click.echo()
