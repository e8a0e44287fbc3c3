"""Runs a plan without the clock: in a chosen order of its calls, or against a recording.

In a chosen order, calls are made one at a time, each at the moment that it is chosen to end, so a tool's effects
happen in that order.
"""

import json
import os
import random
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict, Unpack, cast

import anyio
import attrs

from pacc.diagnostics import PlanError
from pacc.engine.models import ModelSource
from pacc.engine.options import RunOptions, StrPath, as_json, check_options
from pacc.engine.prepare import Launch, prepare_plan
from pacc.engine.runs import replay
from pacc.program import PlanSource, Program, Tools, compile
from pacc.toolsources.catalogue import resources_of
from pacc_runtime.decisions import TIMED
from pacc_runtime.drivers.mailbox import Delivery, Mailbox
from pacc_runtime.drivers.performer import Performer, Surroundings, ask_approver
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.errors import UsageError
from pacc_runtime.events import Event, StepStarted
from pacc_runtime.machine.commands import AskPerson, CallModel, CallTool, Command, Outcome, UseKey
from pacc_runtime.machine.machine import Machine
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
    values: Mapping[str, object] | None


@attrs.frozen
class TracedCall:
    """One attempt at a call. Time counts the outcomes so far, so `a.ended <= b.started` if `b` came after `a`."""

    id: str
    # The step that makes it, as in `rows[2].found`, or that it undoes.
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
    # The waits and sleeps that ended, whose `tool` is `wait` or `sleep`.
    waits: tuple[TracedCall, ...] = ()


def run_in_order(
    plan: PlanSource | Program,
    *,
    order: random.Random | int,
    tools: Tools = None,
    inputs: Mapping[str, object] | None = None,
    events: Mapping[str, Iterable[object]] | None = None,
    **options: Unpack[OrderOptions],
) -> Trace:
    """Run a plan in memory. Of the calls in flight, `order` (a generator, or its seed) picks the next one to end.

    `events` has the values of the events of each name, which have all come before the run. A wait that finds none
    times out, or with no `within` stays waiting. Sleeps take no time, retries do not back off, and `once` and `rate`
    hold no call back. The other arguments are those of `pacc.run`.
    """
    check_options(options, OrderOptions.__annotations__)
    launch = _prepare(compile(plan, tools=tools), inputs, cast(RunOptions, options))
    rng = order if isinstance(order, random.Random) else random.Random(order)
    mailbox = Mailbox()
    for name, values in (events or {}).items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise UsageError(
                f"`events` needs a list of values for the name {preview(name)}, even for one event."
            )
        for value in values:
            mailbox.add(Delivery(name, as_json(value, f"An event {preview(name)}"), 0.0))
    # Not returned by the task: on closing, asyncio renders a task's result as text, however large it is.
    traces: list[Trace] = []

    async def drive() -> None:
        try:
            traces.append(await _drive(launch, rng, options.get("approver"), mailbox))
        finally:
            await launch.models.aclose()

    anyio.run(drive)
    return traces[0]


def _prepare(program: Program, inputs: Mapping[str, object] | None, options: RunOptions) -> Launch:
    try:
        return prepare_plan(program, inputs, options)
    except PlanError as rejection:
        if any(each.code != "no-journal" for each in rejection.diagnostics):
            raise
    # Waits and keys are answered here, so this journal is never opened.
    return prepare_plan(program, inputs, options | {"journal": os.devnull})


async def _drive(launch: Launch, rng: random.Random, approver: Approver | None, mailbox: Mailbox) -> Trace:
    machine, performer = launch.header.machine(), _performer(launch)
    events: list[Event] = []
    machine.events = events
    paths: dict[str | None, str] = {}
    in_flight: list[tuple[Command, int]] = []
    calls: list[TracedCall] = []
    waits: list[TracedCall] = []
    issued, now = machine.advance(), 0
    while True:
        while machine.busy:
            issued += machine.advance()
        in_flight += ((command, now) for command in issued)
        paths |= ((event.id, event.path) for event in events if isinstance(event, StepStarted))
        events.clear()
        if not in_flight:
            return Trace(launch.header.present(machine.result()), tuple(calls), tuple(waits))
        command, started = in_flight.pop(rng.randrange(len(in_flight)))
        now += 1
        if isinstance(command, CallTool | CallModel):
            calls.append(
                TracedCall(command.id, _path(command, machine, paths), *_subject(command), started, now)
            )
        if isinstance(command, AskPerson) and command.reason in TIMED:
            if outcome := _answer(command, mailbox):
                waits.append(
                    TracedCall(command.id, _path(command, machine, paths), *_subject(command), started, now)
                )
        elif isinstance(command, AskPerson):
            outcome = await ask_approver(approver, command)
        elif isinstance(command, UseKey):
            outcome = Outcome("approved")
        elif isinstance(command, CallTool):
            unlimited = attrs.evolve(command.tool, once=False, rate=None)
            outcome = await performer.perform(attrs.evolve(command, tool=unlimited))
        else:
            outcome = await performer.perform(command)
        issued = [] if outcome is None else machine.deliver(command.id, outcome)


def _answer(wait: AskPerson, mailbox: Mailbox) -> Outcome | None:
    mailbox.open(wait.id, wait.arguments, asked=0.0)
    answers = mailbox.answers(now=sys.float_info.max)
    mailbox.close_all()
    return answers[0][1] if answers else None


def _path(command: Command, machine: Machine, paths: Mapping[str | None, str]) -> str:
    undone = machine.undos and machine.undos.step_undone_by(machine.listener_of(command.id))
    return paths[undone.step_id if undone else machine.step_of(command.id)]


def _subject(command: CallTool | CallModel | AskPerson) -> tuple[str | None, Json]:
    if isinstance(command, CallModel):
        return None, copy_value(command.request.messages)
    return command.tool if isinstance(command, AskPerson) else command.tool.name, copy_value(
        command.arguments
    )


def _performer(launch: Launch) -> Performer:
    header, available = launch.header, resources_of(launch.catalogue)
    around = Surroundings(
        run_id=header.run_id,
        nonce=header.nonce,
        workdir=header.workdir,
        protected=tuple(available.files),
        values=header.values,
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
