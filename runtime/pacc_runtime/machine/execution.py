"""One run of one compiled plan: its steps and validations, then the actions that their outcome calls for.

| Rule                                                     | Reason                                             |
|----------------------------------------------------------|----------------------------------------------------|
| Actions start after the whole main block has ended.      | Only then is it known which of them apply.         |
| A failed `on_success` action does not run `on_failure`.  | The steps succeeded, and must not be undone.       |
| Every tool call goes through the embedding's `caller`.   | An agent or an outer plan can record or answer it. |
| Undos run before `on_failure`.                           | It can then report what is left, or what failed.   |
| The calls of both are marked `cleanup`.                  | They still run when the budget is spent.           |
"""

from collections.abc import Callable
from functools import partial
from typing import Any, assert_never

import attrs

from pacc_runtime.collector import collector_paused
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import FAILURE_SOURCE, Block, Ir, input_source
from pacc_runtime.ir.operands import NULL
from pacc_runtime.machine import calls, control, waits
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.commands import CLEANUP, AskPerson, Cause, CheckGuardrail, Failed, Routine
from pacc_runtime.machine.conversations import CONVERSATION_FUNCTIONS, Turn
from pacc_runtime.machine.evaluation import Sizes, evaluate, evaluate_all
from pacc_runtime.machine.frames import Activation, Frame, NodeFailure, Watcher, in_written_order
from pacc_runtime.machine.functions import FUNCTIONS, check_arguments
from pacc_runtime.machine.machine import Activity, Machine
from pacc_runtime.machine.undos import Report, Undos
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.result import Fault, Result, StepResult
from pacc_runtime.tools.spec import VALIDATORS
from pacc_runtime.values import Json, preview, shorten

Caller = Callable[[ToolCall], Routine[Json]]

# A plan writes its own messages, and `try` joins several into one, which a plan can then use as the next.
_LONGEST_MESSAGE = 20_000


@attrs.frozen
class Embedding:
    """What a job is given by the run around it, which may hold several."""

    # Keeps its call ids apart from those of the other jobs.
    prefix: str = ""
    caller: Caller = calls.call_tool
    # The step that calls it as a tool.
    parent_id: str | None = None
    # An `on_failure` action or an undo calls it.
    cleanup: bool = False
    # Stands in for the run's default model.
    model: str | None = None
    # Where the call that it serves is made.
    site: calls.CallSite | None = None


class Execution:
    """A plan as a Job. An agent calls the `run_` methods itself, since it decides which actions follow the steps."""

    machine: Machine

    def __init__(
        self, ir: Ir, inputs: dict[str, Json], embedding: Embedding, watcher: Watcher | None = None
    ) -> None:
        self.ir = ir
        self.watcher = watcher
        self.prefix = embedding.prefix
        self.parent_id = embedding.parent_id
        self.site: object = embedding.site
        self.sizes = Sizes()
        # The items of `for` loops that have started and not ended.
        self.open_items = 0
        self.warnings: list[NodeFailure] = []
        self._inputs = inputs
        self._caller = embedding.caller
        self._model = embedding.model
        # The main block's frame, then that of any actions.
        self._frames: list[Frame] = []
        # By call id, with their order.
        self._completed_calls: dict[str, tuple[tuple[int, ...], Json]] = {}
        self._undone = Report()
        self._cleaning_up = embedding.cleanup
        self._ran_on_failure = False

    def routine(self) -> Routine[None]:
        yield from self.run_steps()
        if self.failures:
            yield from self.run_undos()
            yield from self.run_on_failure()
        else:
            yield from self.run_on_success()

    def run_steps(self) -> Routine[None]:
        yield _RunBlock(
            self, self.ir.main, {input_source(name): value for name, value in self._inputs.items()}
        )

    def run_undos(self) -> Routine[list[Fault]]:
        """Those of its whole job, which for an agent are those of all its plans. Returns the errors."""
        if self._frames and self.machine.undos is not None:
            yield from self.machine.undos.run(self._frames[0], self._undone)
        return [error.fault for error in self._undone.errors]

    def run_on_success(self) -> Routine[None]:
        yield _RunBlock(self, self.ir.on_success, {})

    def run_on_failure(self, errors: list[Fault] | None = None) -> Routine[None]:
        self._cleaning_up = self._ran_on_failure = True
        errors = [failure.fault for failure in self.failures] if errors is None else errors
        completed = [call for _, call in sorted(self._completed_calls.values(), key=lambda entry: entry[0])]
        failure = {"errors": [error.to_dict() for error in errors], "calls": completed}
        yield _RunBlock(self, self.ir.on_failure, {FAILURE_SOURCE: failure})

    @property
    def failures(self) -> list[NodeFailure]:
        steps, *actions = [in_written_order(frame.failures) for frame in self._frames] or [[]]
        return [*steps, *self._undone.errors, *(failure for each in actions for failure in each)]

    def causes(self, *, only_cleanup: bool = False) -> list[Cause]:
        actions = self.ir.on_failure.nodes if self._ran_on_failure else ()
        frames = self._frames
        if only_cleanup:
            frames = frames[-1:] if self._ran_on_failure else []
        causes = [cause for frame in frames for failure in frame.failures for cause in failure.causes]
        causes += (*(cause for error in self._undone.errors for cause in error.causes), *self._undone.causes)
        return causes + [Cause(CLEANUP, self.prefix + action.id) for action in actions]

    def result(self) -> Result:
        errors = tuple(failure.fault for failure in self.failures)
        main = self._frames[0] if self._frames else None
        return Result(
            status="failed" if errors else "completed",
            output=main.values.get(self.ir.output) if main and not errors else None,
            steps=self._step_results(main),
            errors=errors,
            warnings=tuple(
                warning.fault for warning in (*in_written_order(self.warnings), *self._undone.warnings)
            ),
        )

    @collector_paused()
    def start_block(self, block: Block, values: dict[str, Json], on_end: Callable[[Frame], None]) -> None:
        frame = Frame(self, block, on_end, outer=self._frames[0] if self._frames else None, values=values)
        self._frames.append(frame)
        frame.start()

    def begin(self, activation: Activation) -> None:
        """Start a node that is ready and not blocked. An EvaluationError fails it."""
        node, frame = activation.node, activation.frame
        # Before the `match`, whose class patterns are slow.
        if isinstance(node, nodes.Call):
            self.machine.step(self._call(activation, node), activation, None)
            return
        match node:
            case nodes.Join():
                activation.complete(_collected(node, frame))
            case nodes.Inline() if node.function in CONVERSATION_FUNCTIONS:
                turn = Turn(self.machine.format, frame.index, self.ir.tools, activation.warn)
                operands = evaluate_all(node.operands, frame)
                activation.complete(CONVERSATION_FUNCTIONS[node.function](turn, *operands))
            case nodes.Inline():
                activation.complete(FUNCTIONS[node.function](*evaluate_all(node.operands, frame)))
            case nodes.Switch():
                control.begin_switch(activation, node)
            case nodes.Fork():
                control.begin_fork(activation, node)
            case nodes.ForEach():
                control.ForEachLoop(activation, node)
            case nodes.Repeat():
                control.RepeatLoop(activation, node)
            case nodes.Terminate():
                activation.fail(Failed(node.code, _message(evaluate(node.message, frame)), node.grade))
            case nodes.Generate():
                self.machine.step(
                    calls.call_model(activation.id, self._request(frame, node)), activation, None
                )
            case nodes.Check() if node.guardrail == VALIDATORS and self.machine.format < 2:
                # Only a replay against today's tools brings this node to a run that never made the check.
                activation.complete({"ok": True, "error": ""})
            case nodes.Check():
                subject = evaluate(node.subject, frame)
                check = CheckGuardrail(
                    activation.id, node.tool, node.guardrail, subject, self._is_cleanup(node)
                )
                self.machine.step(calls.check_guardrail(check), activation, None)
            case nodes.Approval():
                arguments, message = evaluate(node.arguments, frame), evaluate(node.message, frame)
                question = AskPerson(
                    activation.id, "approval", node.tool, arguments, message, activation.order
                )
                if node.editable:
                    self.machine.step(
                        calls.approve_arguments(question, self.ir.tools[node.tool]), activation, None
                    )
                else:
                    self.machine.step(_approved(question), activation, None)
            case nodes.Wait():
                self.machine.step(waits.wait(activation, node), activation, None)
            case nodes.Undo():
                Undos.of(self.machine).note(activation)
                activation.complete(None)
            case _:
                assert_never(node)

    def _is_cleanup(self, node: nodes.Node) -> bool:
        return self._cleaning_up or node.id in self.ir.undoing

    def _call(self, activation: Activation, node: nodes.Call) -> Routine[Json]:
        ir, machine = self.ir, self.machine
        tool = ir.tools[node.tool]
        arguments = check_arguments(tool.name, tool.input_schema, evaluate(node.arguments, activation.frame))
        concern = None if node.concern is NULL else evaluate(node.concern, activation.frame)
        call = ToolCall(
            activation.id, tool, arguments, node, activation, self._is_cleanup(node), machine.format, concern
        )
        is_remembered = ir.reads_failure and node.role != "undo"
        making = self._remembered(call) if is_remembered else self._caller(call)
        if machine.undos is None and not ir.undoable:
            return making
        return Undos.of(machine).follow(call, making)

    def _remembered(self, call: ToolCall) -> Routine[Json]:
        value = yield from self._caller(call)
        # No guardrail has passed the result yet, so one that has a guardrail is withheld.
        withheld = any(guardrail.on == "result" for guardrail in call.tool.guardrails)
        entry = {"step": call.site.path, "tool": call.tool.name, "args": call.arguments}
        self._completed_calls[call.id] = call.site.order, entry | {"result": None if withheld else value}
        call.on_undone.append(partial(self._forget, call.id))
        return value

    def _forget(self, call_id: str) -> Routine[None]:
        """`on_failure` would otherwise take the write back a second time."""
        del self._completed_calls[call_id]
        yield from ()

    def _request(self, frame: Frame, node: nodes.Generate) -> ModelRequest:
        tools = (self.ir.tools[name] for name in node.tools)
        return ModelRequest(
            messages=evaluate(node.messages, frame),
            model=node.model or self._model,
            schema=node.schema,
            tools=[
                {"name": t.name, "description": t.description, "parameters": t.input_schema} for t in tools
            ],
            temperature=node.temperature,
            max_tokens=node.max_tokens,
        )

    @collector_paused()
    def _step_results(self, main: Frame | None) -> dict[str, StepResult]:
        results = dict.fromkeys(self.ir.steps, StepResult("blocked"))
        if main is None:
            return results
        failed = {failure.fault.step for failure in main.failures}
        steps, values = self.ir.steps, main.values
        for position, node in enumerate(self.ir.main.nodes):
            if node.label is None or steps.get(node.label) != node.id:
                continue
            if node.id in values:
                results[node.label] = StepResult("completed", values[node.id])
            elif main.has_begun(position):
                results[node.label] = StepResult("failed" if node.label in failed else "waiting")
        return results


@attrs.frozen
class _RunBlock(Activity):
    execution: Execution
    block: Block
    values: dict[str, Json]

    def begin(self, machine: Machine, resume: Callable[[Any], None]) -> None:
        self.execution.machine = machine
        self.execution.start_block(self.block, self.values, resume)


def _collected(join: nodes.Join, frame: Frame) -> Json:
    values = [frame.values[awaited] for awaited in join.after] if join.mode == "collect" else None
    return values and frame.sizes.bounded(values)


def _message(value: Json) -> str:
    return (shorten if isinstance(value, str) else preview)(value, _LONGEST_MESSAGE)


def _approved(question: AskPerson) -> Routine[bool]:
    yield from calls.seek_approval(question)
    return True
