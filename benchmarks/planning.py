"""How well a model plans: in each form that pacc can ask for, and in an ordinary tool-calling loop.

    python benchmarks/planning.py QUESTIONS.jsonl --model NAME --base-url URL

Each line of the file has a `question` and its `answer`. Without `--tools`, the tools are `add`, `subtract`,
`multiply` and `divide`. Nothing is verified or replanned, so the figures are those of the first plan.
"""

import argparse
import json
import math
import re
import sys
from collections import Counter
from pathlib import Path

import anyio
import attrs

import pacc
from pacc.toolsources.loader import load_tools

FORMS = ("auto", "constrained", "json", "plan", "loop")
NUMBER = re.compile(r"-?\d[\d,]*\.?\d*")


@pacc.tool(effect="pure")
def add(a: float, b: float) -> float:
    """a + b"""
    return a + b


@pacc.tool(effect="pure")
def subtract(a: float, b: float) -> float:
    """a - b"""
    return a - b


@pacc.tool(effect="pure")
def multiply(a: float, b: float) -> float:
    """a * b"""
    return a * b


@pacc.tool(effect="pure")
def divide(a: float, b: float) -> float:
    """a / b"""
    return a / b


def is_right(output, answer):
    """A numeric answer in text counts by the text's last number, which favours the loop."""
    if not isinstance(answer, int | float):
        return output == answer or (isinstance(output, str) and output.strip() == str(answer))
    if isinstance(output, str) and (numbers := NUMBER.findall(output)):
        output = float(numbers[-1].replace(",", "").rstrip("."))
    return isinstance(output, int | float) and math.isclose(output, answer, rel_tol=1e-3)


class Capped:
    """Gives every form the same room for a reply."""

    def __init__(self, model, max_tokens):
        self._model = model
        self._max_tokens = max_tokens
        self.cut_off = False

    async def complete(self, request):
        reply = await self._model.complete(attrs.evolve(request, max_tokens=self._max_tokens, temperature=0))
        self.cut_off |= reply.cut_off
        return reply


async def attempt(form, question, catalogue, model, repairs):
    if form == "loop":
        plan = pacc.Plan([pacc.Step(description=question, tools=list(catalogue.tools))])
        return await pacc.run_async(plan, tools=catalogue, model=model)
    agent = pacc.Agent(
        tools=catalogue, model=model, form=form, verify="off", max_replans=0, max_repairs=repairs
    )
    return await agent.run_async(question, timeout=3600)


async def evaluate(form, rows, catalogue, server, arguments):
    totals = Counter()
    slots = anyio.Semaphore(arguments.parallel)

    async def score(row):
        model = Capped(server, arguments.max_tokens)
        async with slots:
            result = await attempt(form, row["question"], catalogue, model, arguments.repairs)
        codes = [error.code for error in result.errors]
        if "model-failed" in codes and not result.usage.tokens:
            print(result.errors[0].message, file=sys.stderr)
        totals.update(
            valid=bool(getattr(result, "plans", ())),
            cut_off=model.cut_off,
            declined="impossible" in codes,
            server_errors="model-failed" in codes,
            right=result.status == "completed" and is_right(result.output, row["answer"]),
            tool_calls=result.usage.tool_calls,
            model_calls=result.usage.model_calls,
            tokens=result.usage.tokens,
        )
        if arguments.log:
            with arguments.log.open("a", encoding="utf-8") as log:
                log.write(json.dumps({"form": form, "question": row["question"]} | result.to_dict()) + "\n")

    async with anyio.create_task_group() as group:
        for row in rows:
            group.start_soon(score, row)
    return totals


def read_questions(path, limit):
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
                rows.append({"question": row["question"], "answer": row["answer"]})
            except (ValueError, KeyError, TypeError):
                sys.exit(f"{path}, line {number}: expected a JSON object with `question` and `answer`.")
    return rows[:limit]


async def main(arguments):
    rows = read_questions(arguments.questions, arguments.limit)
    catalogue = load_tools(arguments.tools or [add, subtract, multiply, divide])
    server = pacc.OpenAIModel(arguments.model, base_url=arguments.base_url)
    columns = (
        "valid",
        "cut_off",
        "declined",
        "server_errors",
        "right",
        "tool_calls",
        "model_calls",
        "tokens",
    )
    print(f"{len(rows)} questions\n")
    print("| form | " + " | ".join(column.replace("_", " ") for column in columns) + " |")
    print("|---" * (len(columns) + 1) + "|")
    for form in arguments.form or FORMS:
        totals = await evaluate(form, rows, catalogue, server, arguments)
        cells = (
            "n/a" if form == "loop" and c in ("valid", "declined") else f"{totals[c]:,}" for c in columns
        )
        print(f"| {form} | {' | '.join(cells)} |", flush=True)
    await server.aclose()


def parse_arguments(words=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("questions", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", help="default: OPENAI_BASE_URL")
    parser.add_argument("--tools", action="append", help="as for pacc run; repeatable")
    parser.add_argument("--form", action="append", choices=FORMS, help="default: all; repeatable")
    parser.add_argument("--limit", type=int, help="use only the first so many questions")
    parser.add_argument(
        "--repairs", type=int, default=0, help="further tries for a plan that does not compile"
    )
    parser.add_argument("--max-tokens", type=int, default=400, help="for each reply")
    parser.add_argument("--parallel", type=int, default=1, help="questions at once")
    parser.add_argument("--log", type=Path, help="append each result to this file, as JSON Lines")
    return parser.parse_args(words)


if __name__ == "__main__":
    try:
        anyio.run(main, parse_arguments())
    except (pacc.PaccError, OSError) as error:
        sys.exit(str(error))
