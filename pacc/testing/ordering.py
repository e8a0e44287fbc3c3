"""Runs a plan with its calls ending in a chosen order, in place of whichever order the clock gives.

Calls are made one at a time, each at the moment that it is chosen to end, so a tool's effects happen in that order.
"""

import random
from collections.abc import Mapping
from typing import TypedDict, Unpack

import anyio
import attrs

from pacc.program import PlanSource, Program, Tools, compile
from pacc.running.launch import Launch, prepare_plan
from pacc.running.models import ModelSource
from pacc.running.options import RunOptions, StrPath, check_options
from pacc.running.work_tools import runnable
from pacc_runtime.drivers.performer import Performer, Surroundings
from pacc_runtime.drivers.questions import Approver, Questions
from pacc_runtime.machine.commands import AskPerson, CallTool, Command
from pacc_runtime.result import Result
from pacc_runtime.values import Json, copy_value


class OrderOptions(TypedDict, total=False):
    model: ModelSource | None
    models: Mapping[str, ModelSource] | None
    workdir: StrPath | None
    approver: Approver | None
    max_tool_calls: int | None
    max_model_calls: int | None
    max_tokens: int | None


@attrs.frozen
class TracedCall:
    """One attempt at a tool call. Time counts the outcomes so far, so `a.ended <= b.started` if `b` came after `a`."""

    id: str
    tool: str
    args: Json
    started: int
    ended: int


@attrs.frozen
class Trace:
    result: Result
    # In the order in which they ended.
    calls: tuple[TracedCall, ...]


def run_in_order(
    plan: PlanSource | Program,
    *,
    order: random.Random | int,
    tools: Tools = None,
    inputs: Mapping[str, object] | None = None,
    **options: Unpack[OrderOptions],
) -> Trace:
    """Run a plan in memory. Of the calls in flight, `order` (a generator, or its seed) picks the next one to end.

    The other arguments are those of `pacc.run`. Retries do not back off.
    """
    check_options(options, OrderOptions.__annotations__)
    launch = prepare_plan(compile(plan, tools=tools), inputs, RunOptions(**options))
    chooser = order if isinstance(order, random.Random) else random.Random(order)
    # Not returned by the task: on closing, asyncio renders a task's result as text, however large it is.
    traces: list[Trace] = []

    async def drive() -> None:
        try:
            traces.append(await _drive(launch, chooser, options.get("approver")))
        finally:
            await launch.models.aclose()

    anyio.run(drive)
    return traces[0]


async def _drive(launch: Launch, chooser: random.Random, approver: Approver | None) -> Trace:
    header, machine = launch.header, launch.header.machine()
    performer = _performer(launch)
    questions = Questions(approver, performer, None, None, None)
    in_flight: list[tuple[Command, int]] = []
    calls, issued, now = [], machine.advance(), 0
    while True:
        while machine.busy:
            issued += machine.advance()
        in_flight += ((command, now) for command in issued)
        if not in_flight:
            return Trace(header.present(machine.result()), tuple(calls))
        command, started = in_flight.pop(chooser.randrange(len(in_flight)))
        if isinstance(command, AskPerson):
            outcome = await questions.ask_approver(command) if questions.suits_approver(command) else None
        else:
            outcome = await performer.perform(command)
        now += 1
        if isinstance(command, CallTool):
            calls.append(
                TracedCall(command.id, command.tool.name, copy_value(command.arguments), started, now)
            )
        issued = [] if outcome is None else machine.deliver(command.id, outcome)


def _performer(launch: Launch) -> Performer:
    header, available = launch.header, runnable(launch.catalogue)
    around = Surroundings(
        run_id=header.run_id, nonce=header.nonce, workdir=header.workdir, protected=tuple(available.files)
    )
    return Performer(available.tools, launch.models, around)
