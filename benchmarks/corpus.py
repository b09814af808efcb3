"""Give real files to toolmend as replies. None should yield a call or lose anything but a marker.

python -m benchmarks.corpus [FOLDER...]

The default is the agent frameworks and SDKs among the development dependencies. Every tool of the
case sets is offered. Each file that is changed is listed with what went.
"""

import difflib
import sys
import sysconfig
import zlib
from pathlib import Path

import toolmend
from benchmarks.harness.cases import SETS, load
from tests.support.replies import chunks, completion, request, seen, streamed

SUFFIXES = {
    ".md",
    ".rst",
    ".txt",
    ".py",
    ".js",
    ".ts",
    ".json",
    ".html",
    ".xml",
    ".jinja",
    ".cpp",
    ".toml",
    ".yaml",
}
MAX_BYTES = 200_000
PACKAGES = (
    "agents",
    "anthropic",
    "langchain",
    "langchain_core",
    "langchain_ollama",
    "langchain_openai",
    "langgraph",
    "mcp",
    "ollama",
    "openai",
    "pydantic_ai",
)


def removed(before, after):
    """The lines of `before` that did not come through."""
    matcher = difflib.SequenceMatcher(None, before.splitlines(), after.splitlines())
    return [
        line
        for tag, start, end, _, _ in matcher.get_opcodes()
        if tag != "equal"
        for line in matcher.a[start:end]
    ]


def main(*folders):
    cases = [case for name in SETS for case in load(name)]
    tools = {tool["function"]["name"]: tool for case in cases for tool in case["tools"]}
    asked = request(list(tools.values()))
    folders = folders or [Path(sysconfig.get_path("purelib"), name) for name in PACKAGES]
    files = [
        path
        for folder in folders
        for path in sorted(Path(folder).rglob("*"))
        if path.suffix in SUFFIXES
    ]
    count = size = with_calls = changed = 0
    for path in files:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            continue
        text = path.read_text(errors="replace")
        reply = completion(text)
        result = seen([toolmend.mend(reply, asked).completion])
        if zlib.crc32(path.name.encode()) % 10 == 0 or result.text != text:
            assert streamed(chunks(reply, (11, 3, 40)), asked) == result, path
        count, size = count + 1, size + len(text)
        with_calls += bool(result.raw_calls)
        changed += result.text != text
        if result.raw_calls or result.text != text:
            print(
                path,
                result.raw_calls,
                [line.strip()[:100] for line in removed(text, result.text)[:3]],
            )
    print(
        f"{count} files, {size / 1e6:.0f} MB, {len(tools)} tools: "
        f"{with_calls} with a call, {changed} with changed text"
    )
    return bool(with_calls)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
