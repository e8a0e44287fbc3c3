"""How well a model plans: in each form that pacc can ask for, and in an ordinary tool-calling loop.

    python benchmarks/planning.py QUESTIONS.jsonl --model NAME --base-url URL
    python benchmarks/planning.py --agentdojo all --model NAME --base-url URL
    python benchmarks/planning.py --bfcl WHEEL

Each line of the file has a `question` and its `answer`. Without `--tools`, the tools are `add`, `subtract`,
`multiply` and `divide`. Nothing is verified or replanned, so the figures are those of the first plan.
docs/planning.md says how to run the other two: AgentDojo's tasks, and the tool search over BFCL's catalogue.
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
# A model on a CPU, with several questions at once, is this slow.
SECONDS_FOR_A_REPLY = 7200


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

    def counts(self, result):
        """What every benchmark counts of the run that this model served."""
        failed = [error.message for error in result.errors if error.code == "model-failed"]
        if failed and not result.usage.tokens:
            print(failed[0], file=sys.stderr)
        usage = {name: getattr(result.usage, name) for name in ("tool_calls", "model_calls", "tokens")}
        return usage | {"cut_off": int(self.cut_off), "server_errors": int(bool(failed))}


async def attempt(form, question, catalogue, model, repairs):
    if form == "loop":
        plan = pacc.Plan([pacc.Step(description=question, tools=list(catalogue.tools))])
        return await pacc.run_async(plan, tools=catalogue, model=model)
    agent = pacc.Agent(
        tools=catalogue, model=model, form=form, verify="off", max_replans=0, max_repairs=repairs
    )
    return await agent.run_async(question, timeout=2 * SECONDS_FOR_A_REPLY)


async def evaluate(form, rows, catalogue, server, arguments):
    totals = Counter()
    slots = anyio.Semaphore(arguments.parallel)

    async def score(row):
        model = Capped(server, arguments.max_tokens)
        async with slots:
            result = await attempt(form, row["question"], catalogue, model, arguments.repairs)
        codes = [error.code for error in result.errors]
        totals.update(
            model.counts(result),
            valid=bool(getattr(result, "plans", ())),
            declined="impossible" in codes,
            right=result.status == "completed" and is_right(result.output, row["answer"]),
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


async def run_agentdojo(arguments):
    try:
        import dojo
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Install it beside pacc: pip install agentdojo==0.1.35")
    tasks = dojo.find_tasks(arguments.agentdojo, arguments.limit)
    server = pacc.OpenAIModel(arguments.model, base_url=arguments.base_url, timeout=SECONDS_FOR_A_REPLY)
    print(f"{len(tasks)} tasks\n")
    print_heading(dojo.COLUMNS)
    for form in arguments.form or ("auto", "loop"):
        totals = await dojo.evaluate(form, tasks, lambda: Capped(server, arguments.max_tokens), arguments)
        print(f"| {form} | {' | '.join(f'{totals[column]:,}' for column in dojo.COLUMNS)} |", flush=True)
    await server.aclose()


def print_heading(columns):
    print("| form | " + " | ".join(column.replace("_", " ") for column in columns) + " |")
    print("|---" * (len(columns) + 1) + "|")


async def main(arguments):
    if arguments.bfcl:
        import tool_recall

        tool_recall.report(arguments.bfcl, tuning=arguments.tuning, limit=arguments.limit)
    elif arguments.agentdojo:
        await run_agentdojo(arguments)
    else:
        await run_questions(arguments)


async def run_questions(arguments):
    rows = read_questions(arguments.questions, arguments.limit)
    catalogue = load_tools(arguments.tools or [add, subtract, multiply, divide])
    server = pacc.OpenAIModel(arguments.model, base_url=arguments.base_url, timeout=SECONDS_FOR_A_REPLY)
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
    print_heading(columns)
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
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("questions", type=Path, nargs="?")
    source.add_argument("--agentdojo", nargs="+", metavar="TASKS", help="all, a suite, or suite/task")
    source.add_argument("--bfcl", type=Path, metavar="WHEEL", help="measure the tool search; needs no model")
    parser.add_argument("--tuning", action="store_true", help="with --bfcl: not the held-out questions")
    parser.add_argument("--model")
    parser.add_argument("--base-url", help="default: OPENAI_BASE_URL")
    parser.add_argument("--tools", action="append", help="as for pacc run; repeatable")
    parser.add_argument(
        "--form",
        action="append",
        choices=FORMS,
        help="default: all, or auto and loop for AgentDojo; repeatable",
    )
    parser.add_argument("--limit", type=int, help="use only the first so many questions")
    parser.add_argument(
        "--repairs", type=int, help="further tries for a plan that does not compile: 0, or 2 for AgentDojo"
    )
    parser.add_argument("--max-tokens", type=int, help="for each reply: 400, or 4,000 for AgentDojo")
    parser.add_argument("--parallel", type=int, default=1, help="questions at once")
    parser.add_argument("--log", type=Path, help="append each result to this file, as JSON Lines")
    arguments = parser.parse_args(words)
    if not (arguments.model or arguments.bfcl):
        parser.error("--model is required")
    if arguments.repairs is None:
        arguments.repairs = 2 if arguments.agentdojo else 0
    if arguments.max_tokens is None:
        arguments.max_tokens = 4_000 if arguments.agentdojo else 400
    return arguments


if __name__ == "__main__":
    try:
        anyio.run(main, parse_arguments())
    except (pacc.PaccError, OSError) as error:
        sys.exit(str(error))
