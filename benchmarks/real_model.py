"""Count right and wrong calls of a real model on BFCL tasks, at any Chat Completions address.

    python benchmarks/real_model.py DATA_FOLDER http://127.0.0.1:8787/v1 results.jsonl

DATA_FOLDER is `bfcl_eval/data` from the bfcl-eval package (Berkeley Function Calling Leaderboard,
Apache 2.0). A run resumes from its results file. `--tuning` takes other tasks than those reported.
"""

import argparse
import json
import re
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai

TASKS = {
    "simple_python": 20,
    "multiple": 10,
    "parallel": 12,
    "parallel_multiple": 6,
    "irrelevance": 16,
}
TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
GRADES = ("right", "wrong", "missed")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def tasks(folder, tuning):
    """The first of each category by a hash of the id. Its parity keeps the two sets apart."""
    for category, count in TASKS.items():
        name = f"BFCL_v4_{category}.json"
        truths = {
            each["id"]: each["ground_truth"] for each in lines(folder / "possible_answer" / name)
        }
        ranked = sorted((zlib.crc32(each["id"].encode()), each) for each in lines(folder / name))
        chosen = [each for rank, each in ranked if rank % 2 == tuning]
        for task in chosen[: count // 3 if tuning else count]:
            yield category, task, truths.get(task["id"], [])


def json_schema(node):
    if not isinstance(node, dict):
        return node
    return {
        key: TYPES.get(value, value)
        if key == "type" and isinstance(value, str)
        else json_schema(value)
        for key, value in node.items()
    }


def tool(function):
    return {
        "type": "function",
        "function": json_schema(function) | {"name": function["name"].replace(".", "_")},
    }


def accepts(options, value):
    """BFCL lists the accepted values of each key. "" among them means that it may be left out."""
    return any(equal(option, value) for option in options)


def equal(option, value):
    if isinstance(option, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= option.keys()
            and all(
                accepts(each, value[key]) if key in value else "" in each
                for key, each in option.items()
            )
        )
    if isinstance(option, list):
        return (
            isinstance(value, list) and len(value) == len(option) and all(map(equal, option, value))
        )
    if isinstance(option, str) and isinstance(value, str):
        return re.sub(r"[ ,./_*^-]", "", option).lower() == re.sub(r"[ ,./_*^-]", "", value).lower()
    return option == value and isinstance(option, bool) == isinstance(value, bool)


def grade(calls, truths):
    """Wrong if any call was not expected, missed if one is lacking, and otherwise right."""
    left = [
        (name.replace(".", "_"), options) for truth in truths for name, options in truth.items()
    ]
    for name, arguments in calls:
        try:
            value = json.loads(arguments)
        except ValueError:
            return "wrong"
        match = next((each for each in left if each[0] == name and equal(each[1], value)), None)
        if not match:
            return "wrong"
        left.remove(match)
    return "missed" if left else "right"


def attempt(client, model, task):
    try:
        reply = client.chat.completions.create(
            model=model,
            messages=task["question"][0],
            tools=[tool(function) for function in task["function"]],
            temperature=0,
            max_tokens=256,
        )
    except openai.APIStatusError as error:
        return None, f"HTTP {error.status_code}: {error.message}"
    message = reply.choices[0].message
    return [
        (c.function.name, c.function.arguments) for c in message.tool_calls or ()
    ], message.content


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("url")
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--at-once", type=int, default=1)
    options = parser.parse_args()
    client = openai.OpenAI(base_url=options.url, api_key="none", timeout=7200, max_retries=0)
    done = {each["id"] for each in lines(options.results)}

    def run(entry):
        category, task, truths = entry
        calls, text = attempt(client, options.model, task)
        graded = "missed" if calls is None else grade(calls, truths)  # An error is no answer.
        result = {"id": task["id"], "category": category, "grade": graded}
        with options.results.open("a") as file:
            file.write(json.dumps(result | {"calls": calls, "text": text}) + "\n")

    with ThreadPoolExecutor(options.at_once) as pool:
        list(
            pool.map(
                run, [e for e in tasks(options.data, options.tuning) if e[1]["id"] not in done]
            )
        )
    results = lines(options.results)
    print(f"{'':18}", *(f"{each:>6}" for each in GRADES))
    for category in [*TASKS, "all"]:
        counts = Counter(each["grade"] for each in results if category in ("all", each["category"]))
        print(f"{category:18}", *(f"{counts[each]:6}" for each in GRADES))


if __name__ == "__main__":
    main()
