"""Requests and replies for the benchmarks. Each takes a scale, and grows in proportion to it."""

import json
from typing import NamedTuple

from tests.support.replies import HERMES, STRING, TOOLS, completion, schema, tool

CODE = 'if (rows[i] < limit) { out.push({"id": fn(x), "tag": `<b>${x}</b>`}); }\nrun(x);\n'
PROSE = "The cache is warm, so the second run is quick. It reads a < b as true.\n"
QWEN = "<tool_call>\n<function=save>\n<parameter=path>\na\n</parameter>\n<parameter=text>\n{}\n</parameter>\n</function>\n</tool_call>"  # noqa: E501


class Workload(NamedTuple):
    reply: dict
    calls: int  # how many the client must get
    tools: list = TOOLS
    history: str = "Go."


def sized(text, size):
    return text * (size // len(text))


def save(key, size):
    return completion(calls=[("save", json.dumps({key: "a", "text": sized(CODE, size)}))])


def many_tools(count):
    return [
        tool(f"mcp__srv__tool_{n}", schema([f"a{n}"], **{f"a{n}": STRING})) for n in range(count)
    ]


def rows(count):
    listed = schema(["rows"], rows={"type": "array", "items": schema(n={"type": "integer"})})
    reply = completion(calls=[("put", json.dumps({"rows": [{"n": str(n)} for n in range(count)]}))])
    return Workload(reply, 1, [tool("put", listed)])


WORKLOADS = {
    "60 text calls": lambda n: Workload(
        completion("".join(HERMES.replace("ls", f"ls {i}") for i in range(6 * n))), 6 * n
    ),
    "60 glued, misnamed calls": lambda n: Workload(
        completion(calls=[("Run", "".join(f'{{"cmd": "ls {i}"}}' for i in range(6 * n)))]), 6 * n
    ),
    "2,000 values to convert": lambda n: rows(200 * n),
    "100 kB of `<think>`": lambda n: Workload(
        completion(f"<think>{sized(PROSE, 10_000 * n)}</think>Yes."), 0
    ),
    "100 kB of reasoning field": lambda n: Workload(
        completion("Yes.", reasoning_content=sized(PROSE, 10_000 * n)), 0
    ),
    "100 kB of fenced code": lambda n: Workload(
        completion(f"See:\n```js\n{sized(CODE, 10_000 * n)}```"), 0
    ),
    "100 kB of bare code": lambda n: Workload(completion(sized(CODE, 10_000 * n)), 0),
    "200 tools": lambda n: Workload(
        completion(calls=[("tool_3", '{"a3": "x"}')]), 1, many_tools(20 * n)
    ),
    "5 MB history, text call": lambda n: Workload(
        completion(HERMES), 1, history=sized(CODE, 500_000 * n)
    ),
    "1 MiB argument, valid": lambda n: Workload(save("path", 104_857 * n), 1),
    "1 MiB argument, misnamed": lambda n: Workload(save("file", 104_857 * n), 1),
    "1 MiB argument, as text": lambda n: Workload(
        completion(QWEN.format(sized(CODE, 104_857 * n))), 1
    ),
}
