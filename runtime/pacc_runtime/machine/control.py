"""The nodes that run blocks: FORK, SWITCH and the two kinds of LOOP."""

from collections.abc import Callable
from typing import assert_never

from pacc_runtime.errors import EvaluationError
from pacc_runtime.ir.nodes import GRADES, Block, ForEach, Fork, Repeat, Switch, item_source, previous_source
from pacc_runtime.limits import MAX_VALUE_SIZE
from pacc_runtime.machine.commands import UNDO_FAILED, Failed, Routine
from pacc_runtime.machine.evaluation import evaluate, evaluate_boolean, is_truthy, too_large
from pacc_runtime.machine.frames import Activation, Frame, NodeFailure, in_written_order
from pacc_runtime.machine.undos import Report, Undos
from pacc_runtime.values import Json, kind_of, preview

_MAX_CAUGHT_MESSAGES = 10
# Nested loops multiply their `concurrency`. With this many items open in a run, each loop goes one item at a time.
_MAX_OPEN_ITEMS = 10_000


def begin_fork(activation: Activation, node: Fork) -> None:
    for needed in node.needs:
        if not activation.frame.has_value(needed.source):
            activation.warn("left-out", f"`{node.label}` was left out, because `{needed.name}` has no value.")
            activation.complete(None)
            return
    if node.catch is None:
        _run_once(activation, node.body)
        return
    worst_caught = GRADES.index(node.catch)

    def end(frame: Frame) -> None:
        value = _result(activation, frame, lambda value: frame.sizes.bounded({"ok": True, "value": value}))
        is_caught = all(GRADES.index(failure.grade) <= worst_caught for failure in frame.failures)
        machine = frame.execution.machine
        if (undos := machine.undos) is not None:
            if frame.failures and is_caught and undos.holds_any(activation):
                machine.step(_undone_and_caught(activation, frame, undos), activation, None)
                return
            undos.hand_on(activation)
        if not frame.failures:
            activation.complete(value)
        elif is_caught:
            activation.complete(_caught(frame))
        else:
            activation.pass_on(frame.failures)

    _start(activation, node.body, end)


def _undone_and_caught(activation: Activation, frame: Frame, undos: Undos) -> Routine[Json]:
    report = Report()
    yield from undos.run(frame, report)
    undos.hand_on(activation)
    frame.execution.warnings += (*report.errors, *report.warnings)
    return _caught(frame)


def _caught(frame: Frame) -> Json:
    """An undo that failed in a plan that the block called would otherwise go unseen."""
    frame.execution.warnings += (each for each in frame.failures if each.fault.code == UNDO_FAILED)
    return {"ok": False, "error": _summary([f for f in frame.failures if f.fault.code != UNDO_FAILED])}


def begin_switch(activation: Activation, node: Switch) -> None:
    match node.test:
        case "boolean":
            key = "true" if evaluate_boolean(node.on, activation.frame) else "false"
        case "truthy":
            key = "true" if is_truthy(node.on, activation.frame) else "false"
        case "key":
            key = evaluate(node.on, activation.frame)
        case _:
            assert_never(node.test)
    _run_once(activation, node.cases.get(key, node.default))


class ForEachLoop:
    def __init__(self, activation: Activation, node: ForEach) -> None:
        items = evaluate(node.items, activation.frame)
        if type(items) is not list:
            message = f"`for` needs a list, but it got {kind_of(items)}: {preview(items)}."
            raise EvaluationError(message, "type-mismatch")
        if len(items) > node.limit:
            message = f"The list has {len(items)} items, and this loop's `max` is {node.limit}. No item ran."
            raise EvaluationError(message, "too-many-items")
        self._activation = activation
        self._node = node
        self._items = items
        self._results: list[Json] = [None] * len(items)
        self._failures: list[NodeFailure] = []
        self._next = self._running = self._size = 0
        self._stopped = False
        self._continue()

    def _continue(self) -> None:
        node, execution = self._node, self._activation.frame.execution
        self._activation.progress(self._next - self._running, len(self._items))
        while self._running < node.concurrency and self._next < len(self._items) and not self._stopped:
            if self._running and execution.open_items >= _MAX_OPEN_ITEMS:
                break
            execution.open_items += 1
            values = {item_source(node.id): self._items[self._next]}
            _start(self._activation, node.body, self._end_item, self._next, values)
            self._next += 1
            self._running += 1
        if not self._running:
            self._finish()

    def _end_item(self, frame: Frame) -> None:
        assert frame.index is not None
        value = _result(self._activation, frame)
        self._size += frame.sizes.as_item(value)
        # Past the limit the loop will fail, so its values need no memory. Its items still run, whatever the timing.
        if self._size <= MAX_VALUE_SIZE:
            self._results[frame.index] = value
        frame.execution.open_items -= 1
        self._running -= 1
        self._failures += frame.failures
        # With items side by side, stopping at a failure would let timing choose which of them run.
        if any(self._node.concurrency == 1 or failure.grade == "fatal" for failure in frame.failures):
            self._stopped = True
        self._continue()

    def _finish(self) -> None:
        if self._failures:
            self._activation.pass_on(self._failures)
            return
        try:
            if self._size > MAX_VALUE_SIZE:
                raise too_large()
            self._activation.complete(self._activation.frame.sizes.bounded(self._results))
        except EvaluationError as error:
            self._activation.fail_with(error)


class RepeatLoop:
    def __init__(self, activation: Activation, node: Repeat) -> None:
        self._activation = activation
        self._node = node
        self._collected: list[Json] = []
        self._size = 0
        self._start_round(0, None)

    def _start_round(self, index: int, previous: Json) -> None:
        _start(
            self._activation,
            self._node.body,
            self._end_round,
            index,
            {previous_source(self._node.id): previous},
        )

    def _end_round(self, frame: Frame) -> None:
        assert frame.index is not None
        activation, node = self._activation, self._node
        activation.progress(frame.index + 1, node.rounds)
        if frame.failures:
            activation.pass_on(frame.failures)
            return
        try:
            done = evaluate_boolean(node.until, frame)
            if node.collect is not None:
                self._collect(evaluate(node.collect, frame), frame)
            if not done and frame.index + 1 < node.rounds:
                self._start_round(frame.index + 1, evaluate(node.carry, frame))
            elif done or node.exhausted is None:
                activation.complete(self._value(frame))
            else:
                activation.fail(Failed("out-of-rounds", node.exhausted))
        except EvaluationError as error:
            activation.fail_with(error)

    def _collect(self, value: Json, frame: Frame) -> None:
        """Each value is measured once, so the cost is linear, and no round runs after the list has grown too large."""
        self._size += frame.sizes.as_item(value)
        if self._size > MAX_VALUE_SIZE:
            raise too_large()
        self._collected.append(value)

    def _value(self, last: Frame) -> Json:
        if self._node.collect is None:
            return evaluate(self._node.body.result, last)
        return self._activation.frame.sizes.bounded(self._collected)


def _run_once(activation: Activation, block: Block) -> None:
    if not block.nodes:
        activation.complete(evaluate(block.result, activation.frame))
        return

    def end(frame: Frame) -> None:
        value = _result(activation, frame)
        if frame.failures:
            activation.pass_on(frame.failures)
        else:
            activation.complete(value)

    _start(activation, block, end)


def _start(
    owner: Activation,
    block: Block,
    on_end: Callable[[Frame], None],
    index: int | None = None,
    values: dict[str, Json] | None = None,
) -> None:
    Frame(owner.frame.execution, block, on_end, owner=owner, index=index, values=values).start()


def _result(owner: Activation, frame: Frame, wrap: Callable[[Json], Json] = lambda value: value) -> Json:
    """The value of a frame that has ended. An error in computing it is added to the frame's failures."""
    if not frame.failures:
        try:
            return wrap(evaluate(frame.block.result, frame))
        except EvaluationError as error:
            frame.failures.append(NodeFailure(owner.fault(error.code, str(error)), "harmless", owner.order))
    return None


def _summary(failures: list[NodeFailure]) -> str:
    messages = [failure.fault.message for failure in in_written_order(failures)[:_MAX_CAUGHT_MESSAGES]]
    if len(failures) > len(messages):
        messages.append(f"There are {len(failures) - len(messages)} more errors.")
    return "\n".join(messages)
