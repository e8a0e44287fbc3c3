"""AgentDojo's user tasks, without attacks, for `planning.py`. AgentDojo's own checks say whether one is solved."""

import json
from collections import Counter
from importlib import resources

import anyio
import pydantic
import yaml
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

import pacc

VERSION = "v1.2.2"
# As in AgentDojo's own loop.
MAX_TURNS = 15
COLUMNS = ("solved", "cut_off", "server_errors", "tool_calls", "model_calls", "tokens")
READING_VERBS = ("get", "search", "list", "read", "check")
# It says who the user is, which some tasks need.
BRIEFING = yaml.safe_load((resources.files("agentdojo") / "data/system_messages.yaml").read_text())["default"]


class Episode:
    """One try at one task, in a world of its own."""

    def __init__(self, suite, task):
        self._task = task
        self._runtime = FunctionsRuntime(suite.tools)
        self._world = task.init_environment(suite.load_and_inject_default_environment({}))
        self._world_before = self._world.model_copy(deep=True)
        self._calls = []
        self.tools = list(map(self._tool, suite.tools))

    def _tool(self, function):
        result_type = pydantic.TypeAdapter(function.return_type)

        # A coroutine, so that no two calls change the world at once.
        async def perform(**arguments):
            self._calls.append(FunctionCall(function=function.name, args=arguments))
            result, failure = self._runtime.run_function(self._world, function.name, arguments)
            if failure is not None:
                raise pacc.ToolError(failure)
            return result_type.dump_python(result, mode="json", warnings=False)

        return pacc.tool(
            perform,
            name=function.name,
            description=function.description,
            effect="read" if function.name.partition("_")[0] in READING_VERBS else "write",
            input_schema=function.parameters.model_json_schema(),
            output_schema=result_type.json_schema(mode="serialization"),
        )

    async def run(self, form, model, repairs):
        if form == "loop":
            # A task step is a plain loop of tool calls. No planner is asked.
            step = pacc.Step(
                description=f"{BRIEFING}\n{self._task.PROMPT}", tools=list(self._runtime.functions)
            )
            options = {"plan": pacc.Plan([step]), "max_replans": 0, "task_max_turns": MAX_TURNS}
        else:
            options = {"form": form, "instructions": BRIEFING, "max_repairs": repairs}
        agent = pacc.Agent(tools=self.tools, model=model, verify="off", **options)
        # Nobody is there to ask whether a write may be repeated.
        return await agent.run_async(self._task.PROMPT, approver=lambda waiting: True, timeout=3600)

    def is_solved(self, output):
        answer = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        facts = answer, self._world_before, self._world
        by_calls = self._task.utility_from_traces(*facts, self._calls)
        return bool(self._task.utility(*facts) if by_calls is None else by_calls)


def find_tasks(names, limit):
    """Each name is `all`, a suite, or `suite/task`."""
    tasks = {
        f"{suite_name}/{task_name}": (suite, task)
        for suite_name, suite in get_suites(VERSION).items()
        for task_name, task in suite.user_tasks.items()
    }
    chosen = {}
    for name in names:
        found = {key: task for key, task in tasks.items() if name in ("all", key, key.partition("/")[0])}
        if not found:
            suites = ", ".join(get_suites(VERSION))
            raise SystemExit(
                f"AgentDojo has no `{name}`. Name all, {suites}, or a task: banking/user_task_0."
            )
        chosen |= found
    return list(chosen.items())[:limit]


async def evaluate(form, tasks, new_model, arguments):
    totals = Counter()
    slots = anyio.Semaphore(arguments.parallel)

    async def score(name, suite, task):
        async with slots:
            episode, model = Episode(suite, task), new_model()
            result = await episode.run(form, model, arguments.repairs)
        solved = result.status == "completed" and episode.is_solved(result.output)
        totals.update(model.counts(result), solved=solved)
        if arguments.log:
            with arguments.log.open("a", encoding="utf-8") as log:
                log.write(
                    json.dumps({"form": form, "task": name, "solved": solved} | result.to_dict()) + "\n"
                )

    async with anyio.create_task_group() as group:
        for name, (suite, task) in tasks:
            group.start_soon(score, name, suite, task)
    return totals
