"""The undos that a run has noted, and how they are run.

Each belongs to a holder: the innermost `try` or call of a plan around its step, or else the run. A holder that fails
runs the undos that it has. One that ends in any other way hands them to the holder around it.

| Rule                                                   | Reason                                                  |
|--------------------------------------------------------|---------------------------------------------------------|
| They run one at a time, in reverse written order.      | The order in which steps completed depends on timing.   |
| One that fails is reported, and stops no other.        | Each of the rest still takes back a write.              |
| A step's own undo replaces those of the plan it calls. | Both would take back the same writes.                   |
| A result from another run's `once` key is not undone.  | That run made the write, and still relies on it.        |
| An undo that only got such a result frees no key.      | The call that it repeats may be older than the write.   |
| A write that an agent's plans share is undone once.    | The later ones were only given its result.              |
| What clean-up has done is not undone after it.         | That would bring back what it took away.                |
| Once cancelled, a run keeps them all for its end.      | They then go in one order, and only if they were asked. |
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from pacc_runtime.ir.nodes import Fork, Undo
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.commands import UNDO, UNDO_FAILED, Cause, CheckGuardrail, Command, Routine
from pacc_runtime.machine.frames import Activation, Frame, NodeFailure, in_written_order
from pacc_runtime.machine.machine import Activity, Listener, Machine
from pacc_runtime.result import Fault
from pacc_runtime.values import Json

_MAX_REASONS = 3
_NOT_UNDONE = "not-undone"


@attrs.define(eq=False)
class _Undoable:
    """A step that has an undo, from its first call on."""

    step: Activation
    order: tuple[int, ...]
    # The nearest such step that has called this one's plan.
    outer: "_Undoable | None"
    # With those of the plan that it calls.
    calls: list[ToolCall] = attrs.Factory(list)
    # Whether its own call has written, and no undo inside that call would take it back.
    has_written: bool = False
    has_inner: bool = False
    # Set once the step has completed.
    undo: Activation | None = None
    is_borrowed: bool = False
    # Those that its undo has made.
    undoing: list[ToolCall] = attrs.Factory(list)

    def and_outer(self) -> Iterator["_Undoable"]:
        each: _Undoable | None = self
        while each is not None:
            yield each
            each = each.outer

    @property
    def is_replaced(self) -> bool:
        return any(each.undo and not each.is_borrowed for each in self.and_outer() if each is not self)


@attrs.frozen
class _Finding:
    """Why a step is not undone. It is placed only once it is known which plan reports it."""

    step: Activation
    code: str
    predicate: str
    causes: Sequence[Cause] = ()

    def seen_from(self, site: object) -> NodeFailure:
        """Placed at the step, or at the call that leads to it from the plan that serves `site`."""
        links = self.step.calls_down_to_it()
        start = next(index for index, link in enumerate(links) if link.frame.execution.site is site)
        name = " in ".join(f"`{link.path}`" for link in reversed(links[start:]))
        fault = links[start].fault(self.code, f"{name} {self.predicate}")
        return NodeFailure(fault, "failure", links[start].order, self.causes)


@attrs.define
class Report:
    """What came of a holder's undos, in the order in which they ran."""

    errors: list[NodeFailure] = attrs.Factory(list)
    warnings: list[NodeFailure] = attrs.Factory(list)
    # The undos that began, for a retry to know them as clean-up.
    causes: list[Cause] = attrs.Factory(list)

    def add(self, findings: list[_Finding], site: object) -> None:
        for finding in findings:
            (self.errors if finding.code == UNDO_FAILED else self.warnings).append(finding.seen_from(site))


class Undos:
    """Those of one run. A run that meets no undo never makes one."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._held: dict[object, list[_Undoable]] = {}
        self._by_step: dict[str, _Undoable] = {}
        # The top-level frames that serve one call, such as an agent's plans, run in the order in which they are met.
        self._ranks: dict[Frame, int] = {}
        # By call id: the call that made the write whose result it was given, and the call through which one was undone.
        self._originals: dict[str, ToolCall] = {}
        self._undone_through: dict[str, ToolCall] = {}
        # The failed frames whose undos are running, each with the one that is.
        self.under_way: dict[Frame | None, Activation] = {}
        self.after_cancel = Report()

    @classmethod
    def of(cls, machine: Machine) -> "Undos":
        if machine.undos is None:
            machine.undos = cls(machine)
        return machine.undos

    def follow(self, call: ToolCall, making: Routine[Json]) -> Routine[Json]:
        """Make a call, and remember it for each step around it that has an undo."""
        site = _site(call)
        outer = self._around(site.frame.execution.site)
        step = _undoable_step(site)
        own = None if step is None else self._by_step.get(step.id) or self._add(step, outer)
        for each in nearest.and_outer() if (nearest := own or outer) else ():
            each.calls.append(call)
        for undo in _undos(site):
            self._undone_by(undo).undoing.append(call)
        value = yield from making
        if own is not None:
            own.has_written = call.tool.effect == "write" and not own.has_inner
        return value

    def note(self, undo: Activation) -> None:
        undoable = self._undone_by(undo)
        undoable.undo = undo
        undoable.is_borrowed = any(self._original(call).is_borrowed for call in undoable.calls)

    def share(self, call: ToolCall, original: ToolCall) -> None:
        self._originals[call.id] = self._original(original)

    def step_undone_by(self, listener: object) -> Activation | None:
        """If it is part of an undo of its own plan."""
        chain = listener.chain() if isinstance(listener, Activation) else ()
        return next((self._undone_by(link).step for link in chain if isinstance(link.node, Undo)), None)

    def calls_undone_by(self, listener: object) -> list[ToolCall]:
        return [self._original(call) for undo in _undos(listener) for call in self._undone_by(undo).calls]

    def hand_on(self, holder: Activation) -> None:
        """Give what a holder has left, as it ends, to the one around it."""
        if (held := self._held.pop(holder, None)) and not _is_cleanup(holder):
            self._held.setdefault(_holder_of(holder), []).extend(held)

    def holds_any(self, holder: object) -> bool:
        return bool(self._held.get(holder))

    def noted(self) -> list[Activation]:
        """The UNDO nodes that are running, or still can."""
        held = (each for held in self._held.values() for each in held)
        waiting = [each.undo for each in held if each.undo and not (each.is_replaced or each.is_borrowed)]
        return [*self.under_way.values(), *waiting]

    def is_needed_to_undo(self, command: Command, listener: Listener) -> bool:
        """It is part of an undo, or checks the result of a step that has to complete for its undo to be noted."""
        if undos_around(listener):
            return True
        if not (isinstance(command, CheckGuardrail) and isinstance(listener, Activation)):
            return False
        step = _undoable_step(listener)
        return step is not None and step.id in self._by_step and self._by_step[step.id].has_written

    def left_over(self) -> list[Fault]:
        """For a run that has expired, and so can make no more calls."""
        undoables = sorted(map(self._undone_by, self.noted()), key=lambda each: each.order)
        predicate = "is not undone: the run was still computing when its time was up."
        return [_Finding(each.step, _NOT_UNDONE, predicate).seen_from(None).fault for each in undoables]

    def run(self, failed: Frame, report: Report) -> Routine[None]:
        """The undos of the `try` whose body has failed, or of the job whose steps have."""
        holder = failed.owner or failed.execution.site
        serves_an_undo = bool(undos_around(holder))

        def goes_on() -> bool:
            return serves_an_undo or self._machine.cancellation is None

        # What the run's result does not show yet. After a cancel, nothing more gets there through the job.
        unshown: list[_Finding] = []
        for undoable in self._last_first(holder, goes_on):
            findings = yield from self._undo(undoable, failed, report)
            report.add(findings, failed.execution.site)
            if holder is not None or not goes_on():
                unshown += findings
        if not goes_on():
            self.after_cancel.add(unshown, None)

    def run_after_cancel(self) -> Routine[None]:
        for undoable in self._last_first(None, lambda: self._machine.cancellation == "undo"):
            self.after_cancel.add((yield from self._undo(undoable, None, self.after_cancel)), None)

    def _last_first(self, holder: object, goes_on: Callable[[], bool]) -> Iterator[_Undoable]:
        held = self._held.get(holder, [])
        held.sort(key=lambda each: each.order)
        while held and goes_on():
            yield held.pop()

    def _undo(self, undoable: _Undoable, failed: Frame | None, report: Report) -> Routine[list[_Finding]]:
        step, undo, writes = undoable.step, undoable.undo, _writes(undoable.calls)
        is_shared = (self._undone_through.get(self._original(call).id, call) is not call for call in writes)
        if undoable.is_replaced or (writes and all(is_shared)):
            return []
        if undo is None:
            incomplete = _Finding(
                step, _NOT_UNDONE, "is not undone: it has written, but it did not complete."
            )
            return [incomplete] if undoable.has_written else []
        if undoable.is_borrowed:
            return [
                _Finding(step, _NOT_UNDONE, "is not undone: another call with its `once` key made the write.")
            ]
        self._undone_through |= {self._original(call).id: call for call in writes}
        self.under_way[failed] = undo
        report.causes.append(Cause(UNDO, undo.id))
        body: Frame = yield _RunBody(undo)
        made = _writes(undoable.undoing)
        wrote_nothing = bool(made) and all(call.is_borrowed for call in made)
        if not (body.failures or wrote_nothing):
            yield from self._forget(undoable.calls)
        del self.under_way[failed]
        if wrote_nothing and not body.failures:
            predicate = (
                "may not be undone: its undo only got the result of an earlier call with its `once` key."
            )
            return [_Finding(step, _NOT_UNDONE, predicate)]
        failures = in_written_order(body.failures)
        reasons = " ".join(failure.fault.message for failure in failures[:_MAX_REASONS])
        causes = [cause for failure in failures for cause in failure.causes]
        return [_Finding(step, UNDO_FAILED, f"could not be undone: {reasons}", causes)] if failures else []

    def _forget(self, calls: list[ToolCall]) -> Routine[None]:
        for call in calls:
            for each in (call, self._original(call)):
                while each.on_undone:
                    yield from each.on_undone.pop(0)()

    def _add(self, step: Activation, outer: _Undoable | None) -> _Undoable:
        order: tuple[int, ...] = ()
        for link in step.calls_down_to_it():
            order += self._ranks.setdefault(link.chain()[0].frame, len(self._ranks)), *link.order
        undoable = self._by_step[step.id] = _Undoable(step, order, outer)
        self._held.setdefault(_holder_of(step), []).append(undoable)
        if outer is not None:
            outer.has_inner = True
        return undoable

    def _around(self, site: object) -> _Undoable | None:
        while isinstance(site, Activation):
            if step := _undoable_step(site):
                return self._by_step[step.id]
            site = site.frame.execution.site
        return None

    def _undone_by(self, undo: Activation) -> _Undoable:
        assert isinstance(undo.node, Undo)
        return self._by_step[undo.frame.execution.prefix + undo.node.of + undo.frame.suffix]

    def _original(self, call: ToolCall) -> ToolCall:
        return self._originals.get(call.id, call)


def note_reuse(call: ToolCall, original: ToolCall) -> None:
    """The call is not made, and gets the result of `original`. Undoing either of them undoes both."""
    Undos.of(_site(call).frame.execution.machine).share(call, original)


def undos_around(listener: object) -> tuple[str, ...]:
    """The ids of the undos that it is part of, through the plans that they call."""
    return tuple(undo.id for undo in _undos(listener))


def taken_back_by(call: ToolCall) -> list[ToolCall]:
    """The calls that it helps to undo. If it fails and may have happened, nobody knows whether they still stand."""
    undos = _site(call).frame.execution.machine.undos
    return undos.calls_undone_by(call.site) if undos else []


def _undos(listener: object) -> list[Activation]:
    calls = listener.calls_down_to_it() if isinstance(listener, Activation) else ()
    return [link for call in calls for link in call.chain() if isinstance(link.node, Undo)]


@attrs.frozen
class _RunBody(Activity):
    undo: Activation

    def begin(self, machine: Machine, resume: Callable[[Any], None]) -> None:
        assert isinstance(self.undo.node, Undo)
        Frame(self.undo.frame.execution, self.undo.node.body, resume, owner=self.undo).start()


def _site(call: ToolCall) -> Activation:
    assert isinstance(call.site, Activation)
    return call.site


def _undoable_step(activation: Activation) -> Activation | None:
    undoable = activation.frame.execution.ir.undoable
    return next((link for link in activation.chain() if link.node.id in undoable), None)


def _holder_of(activation: Activation) -> object:
    """The guardrails and tasks that catch milder failures go on with what was done, so they are no holders."""
    for link in reversed(activation.chain()[:-1]):
        if isinstance(link.node, Fork) and link.node.catch == "failure":
            return link
    return activation.frame.execution.site


def _is_cleanup(activation: Activation) -> bool:
    ir = activation.frame.execution.ir
    return activation.node.id in ir.undoing or activation.chain()[0].frame.block is ir.on_failure


def _writes(calls: list[ToolCall]) -> list[ToolCall]:
    """The call of a plan writes nothing itself."""
    plans = {_site(call).frame.execution.site for call in calls}
    return [call for call in calls if call.tool.effect == "write" and call.site not in plans]
