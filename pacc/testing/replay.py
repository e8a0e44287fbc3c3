"""Runs a plan without the clock: in a chosen order of its calls, or against a recording.

In a chosen order, calls are made one at a time, each at the moment that it is chosen to end, so a tool's effects
happen in that order.
"""

import json
import os
import random
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict, Unpack, cast

import anyio
import attrs

from pacc.engine.models import ModelSource
from pacc.engine.options import RunOptions, StrPath, check_options
from pacc.engine.prepare import Launch, prepare_plan
from pacc.engine.runs import replay
from pacc.program import PlanSource, Program, Tools, compile
from pacc.toolsources.catalogue import resources_of
from pacc_runtime.drivers.performer import Performer, Surroundings, ask_approver
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.events import Event, StepStarted
from pacc_runtime.machine.commands import AskPerson, CallModel, CallTool, Command
from pacc_runtime.result import Result
from pacc_runtime.values import Json, copy_value, preview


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
    """One attempt at a call. Time counts the outcomes so far, so `a.ended <= b.started` if `b` came after `a`."""

    id: str
    # The step that makes it, as in `rows[2].found`.
    path: str
    # None for a call of a model, whose `args` are its messages.
    tool: str | None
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
    launch = prepare_plan(compile(plan, tools=tools), inputs, cast(RunOptions, options))
    rng = order if isinstance(order, random.Random) else random.Random(order)
    # Not returned by the task: on closing, asyncio renders a task's result as text, however large it is.
    traces: list[Trace] = []

    async def drive() -> None:
        try:
            traces.append(await _drive(launch, rng, options.get("approver")))
        finally:
            await launch.models.aclose()

    anyio.run(drive)
    return traces[0]


async def _drive(launch: Launch, rng: random.Random, approver: Approver | None) -> Trace:
    machine, performer = launch.header.machine(), _performer(launch)
    events: list[Event] = []
    machine.events = events
    paths: dict[str | None, str] = {}
    in_flight: list[tuple[Command, int]] = []
    calls: list[TracedCall] = []
    issued, now = machine.advance(), 0
    while True:
        while machine.busy:
            issued += machine.advance()
        in_flight += ((command, now) for command in issued)
        paths |= ((event.id, event.path) for event in events if isinstance(event, StepStarted))
        events.clear()
        if not in_flight:
            return Trace(launch.header.present(machine.result()), tuple(calls))
        command, started = in_flight.pop(rng.randrange(len(in_flight)))
        now += 1
        if isinstance(command, CallTool | CallModel):
            calls.append(
                TracedCall(command.id, paths[machine.step_of(command.id)], *_subject(command), started, now)
            )
        if isinstance(command, AskPerson):
            outcome = await ask_approver(approver, command)
        else:
            outcome = await performer.perform(command)
        issued = [] if outcome is None else machine.deliver(command.id, outcome)


def _subject(command: CallTool | CallModel) -> tuple[str | None, Json]:
    if isinstance(command, CallModel):
        return None, copy_value(command.request.messages)
    return command.tool.name, copy_value(command.arguments)


def _performer(launch: Launch) -> Performer:
    header, available = launch.header, resources_of(launch.catalogue)
    around = Surroundings(
        run_id=header.run_id, nonce=header.nonce, workdir=header.workdir, protected=tuple(available.files)
    )
    return Performer(available.tools, launch.models, around)


def assert_replays(
    recording: str | os.PathLike[str], plan: PlanSource | Program, *, tools: Tools = None
) -> Result:
    """Assert that a plan makes the calls of a run that `pacc export` wrote, and ends with its status and output.

    No tool or model is called. The plan is checked against the tools as they were recorded, unless `tools` is given.
    """
    __tracebackhide__ = True
    path = Path(recording)
    recorded, result = replay(path), replay(path, plan=plan, tools=tools)
    if diverged := [error.message for error in result.errors if error.code == "diverged"]:
        raise AssertionError(f"The plan no longer makes the calls in {path}. {diverged[0]}")
    if result.status != recorded.status:
        reasons = "".join(f" {error.message}" for error in result.errors)
        raise AssertionError(
            f"The status in {path} is `{recorded.status}`, and is now `{result.status}`.{reasons}"
        )
    # As text, since to Python `true` equals 1.
    if json.dumps(result.output, sort_keys=True) != json.dumps(recorded.output, sort_keys=True):
        was, now = preview(recorded.output, 500), preview(result.output, 500)
        raise AssertionError(f"The output in {path} is {was}, and is now {now}.")
    return result
