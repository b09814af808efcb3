"""SDKs that speak Responses, and name earlier replies by id, each finish a task of two steps."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest

from tests.clients.test_real_clients import CLIENTS, results
from tests.support.gateway import environment
from tests.support.replies import completion

STEPS = [
    'I will add.\n<tool_call>{"name": "add", "arguments": {"a": "6", "b": 30}}</tool_call>',
    completion(calls=[("add", "{'a': 36, 'b': 6,}")]),
]
SCRIPT = """
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, streams] = process.argv.slice(1);
const inputSchema = z.object({ a: z.number(), b: z.number() });
const result = await (JSON.parse(streams) ? streamText : generateText)({
  model: createOpenAI({ baseURL, apiKey: "none" })("m"),
  tools: { add: tool({ inputSchema, execute: ({ a, b }) => a + b }) },
  stopWhen: stepCountIs(5),
  prompt: "Add up.",
});
console.log(await result.text);
"""


@pytest.fixture(autouse=True)
def script(upstream):
    upstream.says(lambda body: [*STEPS, f"Sums: {' '.join(results(body))}"][len(results(body))])


def test_the_ai_sdks_default_provider(gateway, upstream, stream, tmp_path):
    folders = (each for each in Path(CLIENTS).resolve().parents if CLIENTS)
    folder = next(
        (each for each in folders if (each / "node_modules/@ai-sdk/openai").exists()), None
    )
    if not folder:
        pytest.skip("the AI SDK is not installed beside TOOLMEND_TEST_CLIENTS")
    command = ["node", "--input-type=module", "-e", SCRIPT, f"{gateway.url}/v1", json.dumps(stream)]
    done = subprocess.run(
        command, cwd=folder, env=environment(tmp_path), capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "Sums: 36 42\n", done.stderr
    assert upstream.requests[-1]["messages"][1]["content"].strip() == "I will add."


@pytest.mark.parametrize("by_id", [False, True])
def test_the_agents_sdk(gateway, stream, by_id):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
    from openai import AsyncOpenAI

    @function_tool
    def add(a: int, b: int) -> int:
        return a + b

    async def run():
        async with AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="none") as client:
            agent = Agent("Helper", model=OpenAIResponsesModel("m", client), tools=[add])
            if not stream:
                return await Runner.run(agent, "Add up.", auto_previous_response_id=by_id)
            result = Runner.run_streamed(agent, "Add up.", auto_previous_response_id=by_id)
            assert [each async for each in result.stream_events()]
            return result

    set_tracing_disabled(True)
    assert asyncio.run(run()).final_output == "Sums: 36 42"
