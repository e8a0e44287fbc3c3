"""The second pass: checks each step after the steps that it needs, so that their types are known."""

from collections.abc import Iterable, Mapping
from typing import assert_never

from pacc.checker import checked
from pacc.checker.checked import Binding, CheckedBlock, CheckedForm, CheckedStep
from pacc.checker.names import DeclaredBlock, DeclaredStep, Names, order_steps
from pacc.checker.operations import check_operation, find_tool
from pacc.checker.types import item_type, list_of, record, tuple_of, union
from pacc.checker.values import bind_condition, bind_value
from pacc.checker.waits import check_sleep, check_wait
from pacc.diagnostics import Report
from pacc.model import Expr, Op, Value
from pacc_runtime.ir.operands import NULL, Constant, Operand, Read, quoted
from pacc_runtime.tools.spec import EFFECTS, Effect, ToolSpec
from pacc_runtime.values import Schema

_DEFAULT_MAX_ITEMS = 1000
_DEFAULT_CONCURRENCY = 8
# A task without `depends_on` waits for every earlier step, and is shown this many of the latest.
_MAX_STEPS_SHOWN = 32

_Checked = tuple[CheckedForm, Effect, Schema]


class StepChecker:
    def __init__(self, tools: Mapping[str, ToolSpec], names: Names, report: Report) -> None:
        self._tools = tools
        self._names = names
        self._report = report

    def check_block(self, block: DeclaredBlock, *, last_is_used: bool = True) -> CheckedBlock:
        order = order_steps(block, self._report)
        done: dict[int, CheckedStep] = {}
        for rank, position in enumerate(order):
            done[position] = self._check_step(block.steps[position], order, rank)
        steps = tuple(done[position] for position in range(len(order)))
        if not (
            block.owner and block.owner.step.form == "repeat" and block.owner.variable in self._names.used
        ):
            self._warn_of_unused(block, steps[:-1] if last_is_used else steps)
        return CheckedBlock(steps, order, _strongest(step.effect for step in steps))

    def _check_step(self, declared: DeclaredStep, order: tuple[int, ...], rank: int) -> CheckedStep:
        step = declared.step
        self._report.step = declared.id
        form, effect, value_type = self._form(declared, order, rank)
        declared.binding.type = _tried(value_type) if step.try_ else value_type
        return CheckedStep(
            id=declared.id,
            node_id=declared.binding.source,
            form_id=declared.form_id,
            tolerant=step.try_,
            form=form,
            effect=effect if step.undo is None else "write",
            value_type=declared.binding.type,
            needs=tuple(sorted(declared.needs)),
            freed=step.depends_on is not None,
            guards=declared.guards,
            at=step.at,
            undo=self._undo(declared, step.undo, value_type) if step.undo else None,
        )

    def _undo(self, declared: DeclaredStep, call: Op, value_type: Schema) -> checked.Undo:
        scope, node_id = declared.undo_scope, f"{declared.binding.source}.undo"
        own = scope.bindings[declared.id]
        own.type = _succeeded(value_type) if declared.step.try_ else value_type
        operation, _ = check_operation(call, self._tools, scope, self._report)
        return checked.Undo(node_id, f"{node_id}.call", operation, own.source)

    def _form(self, declared: DeclaredStep, order: tuple[int, ...], rank: int) -> _Checked:
        step = declared.step
        match form := step.form:
            case "operations":
                return self._operations(declared)
            case "value":
                bound = bind_value(step.value, step.at.child("value"), declared.block.scope, self._report)
                return checked.Compute(bound.operand), "pure", bound.type
            case "require":
                return self._require(declared)
            case "if":
                condition = self._condition(step.if_, "if", declared, declared.block)
                then, otherwise = map(self.check_block, declared.blocks)
                effect = _strongest((then.effect, otherwise.effect))
                return (
                    checked.Branch(condition, then, otherwise),
                    effect,
                    union(*map(_type_of, declared.blocks)),
                )
            case "for":
                return self._for(declared)
            case "repeat":
                return self._repeat(declared)
            case "do":
                body = self.check_block(declared.blocks[0])
                return checked.Group(body), body.effect, _type_of(declared.blocks[0])
            case "task":
                return self._task(declared, order[max(rank - _MAX_STEPS_SHOWN, 0) : rank])
            case "wait":
                wait = check_wait(step, declared.block.scope, self._report)
                return wait, "write", wait.schema or {}
            case "sleep":
                return check_sleep(step, declared.block.scope, self._report), "write", {"type": "null"}
            case None:
                # The decoder has said why. Should it not have, the plan must still be rejected.
                if not self._report.errors:
                    self._report.error("invalid-plan", "This step does nothing.", step.at)
                # As a write, it draws no further warning.
                return checked.Compute(NULL), "write", {}
            case _:
                assert_never(form)

    def _operations(self, declared: DeclaredStep) -> _Checked:
        step, scope = declared.step, declared.block.scope
        results = [check_operation(op, self._tools, scope, self._report) for op in step.operations or ()]
        operations, types = tuple(op for op, _ in results), [result_type for _, result_type in results]
        effect = _strongest(
            op.tool.effect if op.tool else "pure" if op.generation else "write" for op in operations
        )
        value_type = tuple_of(types) if step.parallel else types[-1] if types else {}
        return checked.Operations(operations, step.parallel), effect, value_type

    def _require(self, declared: DeclaredStep) -> _Checked:
        step = declared.step
        condition = self._condition(step.require, "require", declared, declared.block)
        message: Operand = Constant(f"The requirement {quoted(condition)} does not hold.")
        if step.message is not None:
            message = bind_value(
                step.message, step.at.child("message"), declared.block.scope, self._report
            ).operand
        return checked.Require(condition, message), "pure", {"type": "boolean"}

    def _for(self, declared: DeclaredStep) -> _Checked:
        step, (block,) = declared.step, declared.blocks
        items = bind_value(
            step.in_,
            step.at.child("in"),
            declared.block.scope,
            self._report,
            {"type": "array"},
            "The list of `for`",
        )
        assert declared.variable is not None
        declared.variable.type = item_type(items.type)
        body = self.check_block(block)
        limit = _DEFAULT_MAX_ITEMS if step.max is None else step.max
        concurrency = step.concurrency or (1 if body.effect == "write" else _DEFAULT_CONCURRENCY)
        form = checked.Each(items.operand, limit, concurrency, body, declared.variable.type)
        return form, body.effect, list_of(_type_of(block))

    def _repeat(self, declared: DeclaredStep) -> _Checked:
        step, (block,) = declared.step, declared.blocks
        body = self.check_block(block, last_is_used=step.collect is None)
        self._report.step = declared.id
        until = self._condition(step.until, "until", declared, block)
        collect, value_type = None, _type_of(block)
        if step.collect is not None:
            bound = bind_value(step.collect, step.at.child("collect"), block.scope, self._report)
            collect, value_type = bound.operand, list_of(bound.type)
        form = checked.Rounds(step.repeat or 1, until, body, declared.variable in self._names.used, collect)
        return form, body.effect, value_type

    def _task(self, declared: DeclaredStep, earlier: tuple[int, ...]) -> _Checked:
        step = declared.step
        found = (
            find_tool(name, self._tools, step.at.child("tools").child(index), self._report)
            for index, name in enumerate(step.tools or ())
        )
        tools = tuple({tool.name: tool for tool in found if tool}.values())
        shown = declared.named
        if step.depends_on is None:
            shown = [declared.block.steps[position].binding for position in earlier]
        # No value can be put into a task's text, so it also sees the items of the loops around it.
        shown = [*_loop_items(declared), *shown]
        self._names.used.update(shown)
        sees = tuple(dict.fromkeys(Read(binding.source, (), binding.name) for binding in shown))
        effect = _strongest(tool.effect for tool in tools)
        return checked.Task(step.description or "", tools, sees), effect, {"type": "string"}

    def _condition(self, value: Value, key: str, declared: DeclaredStep, block: DeclaredBlock) -> Operand:
        at = value.at if isinstance(value, Expr) else declared.step.at.child(key)
        what = f"The condition of `{key}`"
        return bind_condition(value, at, block.scope, self._report, what=what, boolean=True)

    def _warn_of_unused(self, block: DeclaredBlock, steps: tuple[CheckedStep, ...]) -> None:
        for declared, step in zip(block.steps, steps, strict=False):
            if step.effect != "write" and not step.guards and declared.binding not in self._names.used:
                self._report.step = step.id
                self._report.warning("unused-step", f"Nothing uses the value of `{step.id}`.", step.at)


def _loop_items(declared: DeclaredStep) -> list[Binding]:
    items = []
    while owner := declared.block.owner:
        if owner.step.form == "for" and owner.variable is not None:
            items.append(owner.variable)
        declared = owner
    return items[::-1]


def _strongest(effects: Iterable[Effect]) -> Effect:
    return max(effects, key=EFFECTS.index, default="pure")


def _type_of(block: DeclaredBlock) -> Schema:
    return block.steps[-1].binding.type if block.steps else {"type": "null"}


def _succeeded(value_type: Schema) -> Schema:
    return record({"ok": {"type": "boolean"}, "value": value_type})


def _tried(value_type: Schema) -> Schema:
    return union(_succeeded(value_type), record({"ok": {"type": "boolean"}, "error": {"type": "string"}}))
