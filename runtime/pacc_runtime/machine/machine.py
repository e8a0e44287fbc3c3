"""The machine: it takes an outcome and returns the commands that have become ready.

It is synchronous, and has no clock, randomness or I/O. Its state is a function of its notes and the outcomes so far,
which is why a live run, a resume, a replay and a Temporal workflow can all drive this one class.

Cancelling lets the job run to its end, and refuses what it asks for. So each routine tidies up as it does when a budget
is spent, such as by freeing a `once` key. The result stays as it was at the cancel, and the undos run last.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol, assert_never

import attrs

from pacc_runtime.machine.commands import (
    CANCELLED,
    AskPerson,
    CallModel,
    CallTool,
    Cause,
    CheckGuardrail,
    Command,
    Failed,
    Outcome,
    Routine,
    UseKey,
)
from pacc_runtime.machine.notes import Notes
from pacc_runtime.machine.usage import Place, ReplyTally
from pacc_runtime.result import Fault, Result, Usage

if TYPE_CHECKING:
    from pacc_runtime.events import Event
    from pacc_runtime.machine.undos import Undos

# A stored run keeps the meaning that it had, so the machine decides by the format in which its run began.
FORMAT = 2
# A plan can compute for long without making a call. The machine then pauses, so that its driver stays responsive.
# Journals count advances, so this number cannot change.
_TASKS_PER_ADVANCE = 512
_WAS_CANCELLED = "The run was cancelled."


@attrs.frozen(kw_only=True)
class Budget:
    """What a whole run may use. `timeout` is in seconds of running, and is kept by the driver."""

    timeout: float | None = None
    max_tool_calls: int | None = None
    max_model_calls: int | None = None
    max_tokens: int | None = None


class Job(Protocol):
    """What a machine runs: a plan, or an agent that runs plans."""

    def routine(self) -> Routine[None]: ...

    def result(self) -> Result:
        """The result so far. Until the routine has returned, the machine replaces its status."""

    def causes(self) -> list[Cause]:
        """What it failed of, once it has, and the clean-up that followed. A failure that it went on from is none."""


class Activity:
    """Concurrent work that a routine can wait for, by yielding it."""

    def begin(self, machine: Machine, resume: Callable[[Any], None]) -> None:
        raise NotImplementedError


@attrs.frozen
class Announce(Activity):
    """Reports an event from inside a routine."""

    event: Event

    def begin(self, machine: Machine, resume: Callable[[Any], None]) -> None:
        if machine.events is not None:
            machine.events.append(self.event)
        resume(None)


class GetNotes:
    """A routine that yields this is sent the machine's notes. It takes no task of the agenda, as those are counted."""


class Listener(Protocol):
    """Whoever waits for a routine."""

    @property
    def step_id(self) -> str | None: ...

    def complete(self, value: Any) -> None: ...

    def fail(self, failure: Failed) -> None: ...


class Machine:
    # The machine is the Listener of its job's routine, which belongs to no step.
    step_id = None

    def __init__(self, job: Job, budget: Budget | None = None, format: int = FORMAT) -> None:
        self.format = format
        self.notes = Notes(enabled=format >= 2)
        self.finished = False
        # A driver that wants events puts a list here, and empties it.
        self.events: list[Event] | None = None
        # The count of advances marks a point in a long computation, which a replay can reach again.
        self.advances = 0
        self.undos: Undos | None = None
        self.cancellation: Literal["undo", "leave"] | None = None
        self._result_at_cancel: Result | None = None
        self._writes_in_doubt: list[tuple[tuple[int, ...], str, Fault]] = []
        self._expiry: Fault | None = None
        self._job = job
        self._budget = budget or Budget()
        # Each task with its argument. They run from here, so that no call stack grows with the length of a plan.
        self.agenda: deque[tuple[Callable[[Any], None], Any]] = deque()
        self._issued: list[Command] = []
        self._pending: dict[str, tuple[Command, Routine[Any], Listener]] = {}
        # Budgets count calls as they are issued, and usage counts them as they end.
        self._tool_calls_issued = self._model_calls_issued = 0
        self._tool_calls = self._model_calls = 0
        self._replies = ReplyTally(has_budget=self._budget.max_tokens is not None, may_estimate=format >= 2)
        self.later(self.step, job.routine(), self, None)

    @property
    def busy(self) -> bool:
        """Whether it paused with work left. Call `advance` until it has none, before delivering more."""
        return bool(self.agenda)

    def advance(self) -> list[Command]:
        self.advances += 1
        agenda, left = self.agenda, _TASKS_PER_ADVANCE
        while agenda and left:
            left -= 1
            task, argument = agenda.popleft()
            task(argument)
        issued, self._issued = self._issued, []
        return issued

    def deliver(self, command_id: str, outcome: Outcome) -> list[Command]:
        command, routine, listener = self._pending.pop(command_id)
        if outcome.kind != "spent":
            if isinstance(command, CallTool):
                self._tool_calls += 1
            elif isinstance(command, CallModel):
                self._model_calls += 1
                if outcome.kind == "returned":
                    self._replies.add(command, outcome.value, listener)
            elif not isinstance(command, CheckGuardrail | UseKey | AskPerson):
                assert_never(command)
        if self._expiry is None:
            self.step(routine, listener, outcome)
        return self.advance()

    def cancel(self, undo: bool) -> list[Command]:
        """End the run as `cancelled`, perhaps after its undos. Returns all the commands that are pending then.

        It must not be busy, and may be left so. A write that began must have an outcome, if only `unknown`.
        A run that has just finished can still be cancelled, since the request came before its last call ended.
        """
        if self._expiry is not None:
            return []
        self._result_at_cancel = self._result_at_cancel or self._job.result()
        self.cancellation = "undo" if undo else "leave"
        for command, routine, listener in list(self._pending.values()):
            if not self._outlives_cancel(command, listener):
                del self._pending[command.id]
                self.later(self._refuse, command, routine, listener)
        if self.finished:
            self.finished = False
            self.complete(None)
        self.advance()
        return self.pending()

    def expire(self, message: str) -> None:
        """Fail the run where it stands. A plan that only computes has no call for its time limit to fail."""
        self.agenda.clear()
        self._expiry = Fault("budget", message)
        self.finished = True

    def pending(self) -> list[Command]:
        """The commands that have no outcome yet, in the order of their issue."""
        return [command for command, _, _ in self._pending.values()]

    def command(self, command_id: str) -> Command | None:
        """The pending command with that id."""
        entry = self._pending.get(command_id)
        return None if entry is None else entry[0]

    def listener_of(self, command_id: str) -> Listener:
        """Whoever waits for a pending command."""
        return self._pending[command_id][2]

    def step_of(self, command_id: str) -> str | None:
        """The id of the step that a pending command serves."""
        return self._pending[command_id][2].step_id

    def result(self) -> Result:
        """A run that has not finished is `waiting` if only people hold it up, and otherwise `cancelled`."""
        replies, result = self._replies, self._job.result()
        if self._result_at_cancel is not None:
            result = self._cancelled_result(self._result_at_cancel, result)
        usage = Usage(self._tool_calls, self._model_calls, replies.tokens, models=replies.models())
        result = attrs.evolve(result, usage=usage, warnings=(*result.warnings, *replies.warnings()))
        if self._expiry is not None:
            result = attrs.evolve(
                result, warnings=(*result.warnings, *(self.undos.left_over() if self.undos else ()))
            )
            return attrs.evolve(result, status="failed", output=None, errors=(*result.errors, self._expiry))
        if self.finished:
            return result
        questions = [command for command in self.pending() if isinstance(command, AskPerson)]
        questions.sort(key=lambda question: (question.order, question.id))
        return attrs.evolve(
            result,
            status="waiting" if len(questions) == len(self._pending) and not self.busy else "cancelled",
            output=None,
            waiting=tuple(question.waiting() for question in questions),
        )

    def causes(self) -> list[Cause]:
        return self._job.causes()

    # The rest is for jobs and their activities.

    def later(self, task: Callable[..., None], *arguments: Any) -> None:
        """Put a task of several arguments on the agenda."""
        self.agenda.append((partial(task, *arguments[:-1]), arguments[-1]))

    def step(self, routine: Routine[Any], listener: Listener, answer: Any) -> None:
        """Run a routine until it next waits."""
        try:
            request = routine.send(answer)
            if request is GetNotes:
                request = routine.send(self.notes)
        except StopIteration as stop:
            listener.complete(stop.value)
            return
        except Failed as failure:
            listener.fail(failure)
            return
        if isinstance(request, Activity):
            request.begin(self, partial(self.later, self.step, routine, listener))
        elif self.cancellation and not self._outlives_cancel(request, listener):
            self.later(self._refuse, request, routine, listener)
        elif spent := self._charge(request):
            self.later(self.step, routine, listener, Outcome("spent", message=spent))
        else:
            self._pending[request.id] = request, routine, listener
            self._issued.append(request)

    def complete(self, value: Any) -> None:
        if self.cancellation == "undo" and self.undos is not None and self.undos.holds_any(None):
            self.step(self.undos.run_after_cancel(), self, None)
        else:
            self.finished = True

    def fail(self, failure: Failed) -> None:
        raise AssertionError("A job reports its failure in its result.") from failure

    def _charge(self, command: Command) -> str | None:
        """Count a command against the budget, or say which part of it is spent."""
        budget = self._budget
        if isinstance(command, CallTool):
            if command.cleanup:
                return None
            if self._tool_calls_issued == budget.max_tool_calls:
                return f"The run's budget of {budget.max_tool_calls} tool calls is spent."
            self._tool_calls_issued += 1
        elif isinstance(command, CallModel):
            if self._model_calls_issued == budget.max_model_calls:
                return f"The run's budget of {budget.max_model_calls} model calls is spent."
            if budget.max_tokens is not None and self._replies.tokens >= budget.max_tokens:
                return f"The run's budget of {budget.max_tokens} tokens is spent."
            self._model_calls_issued += 1
        elif not isinstance(command, CheckGuardrail | UseKey | AskPerson):
            assert_never(command)
        return None

    def _outlives_cancel(self, command: Command, listener: Listener) -> bool:
        if isinstance(command, UseKey) and command.action not in ("claim", "seize"):
            return True
        if self.undos is None or self.cancellation != "undo":
            return False
        return self.undos.is_needed_to_undo(command, listener)

    def _refuse(self, command: Command, routine: Routine[Any], listener: Listener) -> None:
        if not isinstance(command, AskPerson):
            self.step(routine, listener, Outcome("spent", message=_WAS_CANCELLED))
            return
        if command.reason == "unknown-outcome" and isinstance(listener, Place):
            place = listener.outermost()
            fault = place.fault("not-undone", f"{command.message} It is not undone.")
            self._writes_in_doubt.append((place.order, command.id, fault))
        self.step(_thrown_into(routine, Failed(CANCELLED, _WAS_CANCELLED, "fatal")), listener, None)

    def _cancelled_result(self, before: Result, now: Result) -> Result:
        """A step whose write had returned may have completed since."""
        completed = {name: step for name, step in now.steps.items() if step.status == "completed"}
        errors: list[Fault] = []
        warnings = [fault for _, _, fault in sorted(self._writes_in_doubt, key=lambda w: w[:2])]
        if self.undos is not None:
            errors += (error.fault for error in self.undos.after_cancel.errors)
            warnings += (warning.fault for warning in self.undos.after_cancel.warnings)
        return attrs.evolve(
            before,
            status="cancelled",
            output=None,
            steps=before.steps | completed,
            errors=(*before.errors, *errors),
            warnings=(*before.warnings, *warnings),
        )


def _thrown_into(routine: Routine[Any], failure: Failed) -> Routine[Any]:
    """The rest of a routine, for which what it waits for has failed."""
    try:
        request = routine.throw(failure)
        while True:
            try:
                answer = yield request
            except Failed as later:
                request = routine.throw(later)
            else:
                request = routine.send(answer)
    except StopIteration as stop:
        return stop.value
