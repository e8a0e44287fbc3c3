"""What an unfinished run can still do: the calls that it can make, what it reads of their results, and its models.

It is read from a machine at rest, where all unfinished work hangs from the pending commands and the noted undos.
Whatever is not certain counts as possible, so the answer can only shrink as the run goes on.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import attrs

from pacc.model import ABSENT
from pacc.runnable import Runnable, RunnablePlan, all_runnables
from pacc_runtime.errors import EvaluationError
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Block, Ir, Node, blocks_of
from pacc_runtime.ir.operands import Constant, ListOf, ObjectOf, Operand, Read, Script, Text, reads
from pacc_runtime.machine.commands import Command
from pacc_runtime.machine.evaluation import evaluate
from pacc_runtime.machine.frames import Activation, Frame
from pacc_runtime.machine.machine import Machine
from pacc_runtime.machine.notes import Notes
from pacc_runtime.machine.undos import Undos, undos_around
from pacc_runtime.schemas import parameters
from pacc_runtime.schemas.structure import Path
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

_WHOLE: frozenset[Path] = frozenset({()})


@attrs.frozen
class Arguments:
    """Those of one call."""

    # The ones that it is sure to pass. A value that is not known yet is ABSENT.
    given: dict[str, Json] = attrs.Factory(dict)
    # The ones that it may pass too. None for any that the tool took.
    possible: tuple[str, ...] | None = None


@attrs.define
class ToolUse:
    # As the run stored it.
    spec: ToolSpec
    # A plan or an agent, of which the run has its own copy.
    is_nested: bool = False
    by_agent: bool = False
    # Empty if only its guardrails are left to run.
    calls: list[Arguments] = attrs.Factory(list)
    # The parts of its results that are read. An empty path is the whole.
    read: set[Path] = attrs.Factory(set)


@attrs.define
class Remaining:
    tools: dict[str, ToolUse] = attrs.Factory(dict)
    # None is the default model.
    models: list[str | None] = attrs.Factory(list)


def remaining_of(runnable: Runnable, machine: Machine | None = None) -> Remaining:
    """Without a machine, all that the run could do from its start."""
    search = _Search()
    if machine is None or (machine.busy and not machine.finished):
        search.add_runnable(runnable)
    elif not machine.finished:
        if not machine.cancellation or any(_is_finishing_a_step(machine, each) for each in machine.pending()):
            search.add_run(runnable, machine)
        if machine.undos is not None and machine.cancellation != "leave":
            search.add_undos(runnable, machine.undos)
    return search.found


def _is_finishing_a_step(machine: Machine, command: Command) -> bool:
    """After a cancel with undo, a step that has written may still complete, and so note its undo."""
    return machine.cancellation == "undo" and not undos_around(machine.listener_of(command.id))


# The frames that have not ended, by the activation that waits for them, each with its own open activations.
_OpenFrames: TypeAlias = defaultdict[object, dict[Frame, dict[int, Activation]]]


class _Search:
    def __init__(self) -> None:
        self.found = Remaining()
        self._open: _OpenFrames = defaultdict(dict)
        self._whole: set[int] = set()
        self._flows: dict[Ir, _DataFlow] = {}

    def add_runnable(self, runnable: Runnable) -> None:
        if id(runnable) in self._whole:
            return
        self._whole.add(id(runnable))
        if isinstance(runnable, RunnablePlan):
            for block in (runnable.ir.main, runnable.ir.on_success, runnable.ir.on_failure):
                self._add_block(runnable, block, None)
            return
        for model in runnable.models:
            self._add_model(model)
        for name in runnable.specs:
            use = self._use(runnable, name)
            use.by_agent = True
            use.calls.append(Arguments())
            use.read |= _WHOLE
        for inner in runnable.nested.values():
            self.add_runnable(inner)

    def add_run(self, runnable: Runnable, machine: Machine) -> None:
        """Without the undos that are noted or running."""
        for command in machine.pending():
            self._mark_open(machine.listener_of(command.id))
        # A frame that has failed stays open while its undos run.
        for frame in machine.undos.under_way if machine.undos else ():
            if frame is not None and not undos_around(waiter := frame.owner or frame.execution.site):
                self._open[waiter].setdefault(frame, {})
                self._mark_open(waiter)
        open_plans = [frame.execution.ir for frame in self._open[None]]
        if isinstance(runnable, RunnablePlan) and open_plans == [runnable.ir]:
            self._add_execution(runnable, None)
        else:
            self.add_runnable(runnable)

    def add_undos(self, runnable: Runnable, undos: Undos) -> None:
        """A plan that has noted one may have ended long ago, and may have been an agent's."""
        library = {name: inner for each in all_runnables(runnable) for name, inner in each.nested.items()}
        for undo in undos.noted():
            self._add_node(RunnablePlan(undo.frame.execution.ir, library), undo.node, undo.frame)

    def _mark_open(self, link: object) -> None:
        if undos_around(link):
            return
        while isinstance(link, Activation):
            frame = link.frame
            waiter = frame.owner or frame.execution.site
            self._open[waiter].setdefault(frame, {})[link.position] = link
            link = waiter

    def _add_execution(self, plan: RunnablePlan, site: Activation | None) -> None:
        for frame, running in self._open[site].items():
            self._add_frame(plan, frame, running)
            if frame.block is plan.ir.main:
                self._add_block(plan, plan.ir.on_failure, frame)
                if not frame.failures:
                    self._add_block(plan, plan.ir.on_success, frame)

    def _add_frame(self, plan: RunnablePlan, frame: Frame, running: dict[int, Activation]) -> None:
        for position in _yet_to_begin(frame, set(running)):
            self._add_node(plan, frame.block.nodes[position], frame)
        for activation in running.values():
            node, inside = activation.node, self._open[activation]
            if isinstance(node, nodes.Call) and any(each.block is node.recheck for each in inside):
                self._add_node(plan, node, frame)
                continue
            if isinstance(node, nodes.Call) and inside:
                inner = plan.nested[node.tool]
                self._use(plan, node.tool)
                if isinstance(inner, RunnablePlan):
                    self._add_execution(inner, activation)
                else:
                    self.add_runnable(inner)
                continue
            if not inside or _may_go_round_again(activation, {each.index for each in inside}):
                self._add_node(plan, node, frame)
            for each, its_running in inside.items():
                self._add_frame(plan, each, its_running)

    def _add_block(self, plan: RunnablePlan, block: Block, frame: Frame | None) -> None:
        for node in block.nodes:
            self._add_node(plan, node, frame)

    def _add_node(self, plan: RunnablePlan, node: Node, frame: Frame | None) -> None:
        """`frame` has the values that are known already."""
        if isinstance(node, nodes.Call):
            if plan.ir not in self._flows:
                self._flows[plan.ir] = _DataFlow(plan.ir)
            use, flow = self._use(plan, node.tool), self._flows[plan.ir]
            use.calls.append(flow.arguments(node, frame))
            use.read |= flow.parts_read(node.id)
            if use.is_nested:
                self.add_runnable(plan.nested[node.tool])
        elif isinstance(node, nodes.Check):
            self._use(plan, node.tool)
        elif isinstance(node, nodes.Generate):
            self._add_model(node.model)
        for block in _possible_blocks(node, frame):
            self._add_block(plan, block, frame)

    def _use(self, runnable: Runnable, name: str) -> ToolUse:
        return self.found.tools.setdefault(name, ToolUse(runnable.specs[name], name in runnable.nested))

    def _add_model(self, name: str | None) -> None:
        if name not in self.found.models:
            self.found.models.append(name)


def _yet_to_begin(frame: Frame, running: set[int]) -> list[int]:
    """The nodes that wait for the running ones, less those that a failure has blocked."""
    block = frame.block

    def after(start: set[int], *, past_settling: bool) -> set[int]:
        found, unvisited = set(), list(start)
        while unvisited:
            for position in block.edges.successors[unvisited.pop()]:
                node = block.nodes[position]
                settles = isinstance(node, nodes.Join) and node.mode == "settle"
                if position not in found and (past_settling or not settles):
                    found.add(position)
                    unvisited.append(position)
        return found

    waiting = after(running, past_settling=True)
    valueless = {position for position, node in enumerate(block.nodes) if node.id not in frame.values}
    return sorted(waiting - after(valueless - waiting - running, past_settling=False))


def _may_go_round_again(loop: Activation, open_indices: set[int | None]) -> bool:
    node = loop.node
    if isinstance(node, nodes.Repeat):
        return node.rounds - 1 not in open_indices
    if isinstance(node, nodes.ForEach):
        items = _known(node.items, loop.frame)
        return not isinstance(items, list) or len(items) - 1 not in open_indices
    return False


def _possible_blocks(node: Node, frame: Frame | None) -> tuple[Block, ...]:
    if isinstance(node, nodes.Switch) and node.test != "key":
        if isinstance(condition := _known(node.on, frame), bool):
            return (node.cases.get("true" if condition else "false", node.default),)
    elif isinstance(node, nodes.ForEach) and _known(node.items, frame) == []:
        return ()
    return blocks_of(node)


def _known(operand: Operand, frame: Frame | None) -> Json:
    """Its value, or ABSENT if that depends on work that is still to be done."""
    if isinstance(operand, Constant):
        return operand.value
    if frame is None or not all(frame.has_value(read.source) for read in reads(operand)):
        return ABSENT
    try:
        return evaluate(operand, _LookAhead(frame))
    except EvaluationError:
        return ABSENT


class _LookAhead:
    """A frame's values, for an operand whose turn has not come. It is timed, and leaves the run's notes alone."""

    site = ""

    def __init__(self, frame: Frame) -> None:
        self.lookup = frame.lookup
        self.sizes = frame.sizes
        self.notes = Notes(enabled=frame.notes.enabled)


class _DataFlow:
    """Where a plan's calls get their arguments, and where their results go."""

    def __init__(self, ir: Ir) -> None:
        self._ir = ir
        self._nodes = {node.id: node for node in ir.nodes()}
        self._read: defaultdict[str, set[Path]] = defaultdict(set, {ir.output: {()}})
        # The nodes that hand a value on as their own, or as a part of it, and whether they do so unchanged.
        self._handed_to: defaultdict[str, list[tuple[str, bool]]] = defaultdict(list)
        for node in self._nodes.values():
            used = [value for value in nodes.fields_of(node).values() if isinstance(value, Operand)]
            if isinstance(node, nodes.Inline):
                used += node.operands
            elif isinstance(node, nodes.Join) and node.mode == "collect":
                for awaited in node.after:
                    self._handed_to[awaited].append((node.id, False))
            for result in (block.result for block in blocks_of(node)):
                if isinstance(result, Read) and not result.path and not isinstance(node, nodes.Call):
                    wraps = isinstance(node, nodes.ForEach) or (isinstance(node, nodes.Fork) and node.catch)
                    self._handed_to[result.source].append((node.id, not wraps))
                else:
                    used.append(result)
            for operand in used:
                for source, path in _paths_in(operand):
                    self._read[source].add(path)

    def parts_read(self, node_id: str) -> frozenset[Path]:
        if self._ir.reads_failure:
            return _WHOLE
        found = frozenset(self._read[node_id])
        for holder, is_unchanged in self._handed_to[node_id]:
            if parts := self.parts_read(holder):
                found |= parts if is_unchanged else _WHOLE
        return found

    def arguments(self, call: nodes.Call, frame: Frame | None) -> Arguments:
        """Looks through the nodes that guardrails and `generate` put before a call."""
        spec, operand, generated = self._ir.tools[call.tool], call.arguments, False
        may_be_fixed = any(each.on == "arguments" and each.on_fail == "fix" for each in spec.guardrails)
        while True:
            given = _known(operand, frame)
            if not isinstance(given, dict) and isinstance(operand, ObjectOf):
                given = {name: _known(each, frame) for name, each in operand.fields.items()}
            if isinstance(given, dict):
                # A person may yet change these, or add them.
                given = given | {name: ABSENT for name in spec.editable if name in given}
                return Arguments(given, (*(call.generated if generated else ()), *spec.editable))
            match self._nodes.get(operand.source) if isinstance(operand, Read) and not operand.path else None:
                case nodes.Inline(function="value" | "check_arguments" | "merge") as inline:
                    operand, generated = inline.operands[-1], generated or inline.function == "merge"
                case nodes.Switch(id=gate, cases={"true": passed}) if (
                    gate.endswith(".gate") and not may_be_fixed
                ):
                    operand = passed.result
                case _:
                    return Arguments()
            if generated and (not call.generated or parameters(spec.input_schema).extra is not None):
                return Arguments()


def _paths_in(operand: Operand) -> Iterator[tuple[str, Path]]:
    match operand:
        case Script(text=text) | Text(template=text):
            for name, read in operand.variables.items():
                # Code is given whole values, but each mention of one shows how much of it can be used there.
                mentions = re.findall(rf"(?<![\w$]){re.escape(name)}(?![\w$])((?:\.[\w$]+)*)", text)
                for mention in mentions or [""]:
                    yield read.source, (*read.path, *mention.split(".")[1:])
        case ListOf() | ObjectOf():
            for item in operand.items if isinstance(operand, ListOf) else operand.fields.values():
                yield from _paths_in(item)
        case _:
            yield from ((read.source, read.path) for read in reads(operand))
