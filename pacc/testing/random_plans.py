"""Makes a random plan that compiles.

A step is made from the names made before it, so there is no cycle. Neighbours then change places, which gives forward
references, but never with a `require`. A name holds its depth, so sibling blocks reuse names and nested ones do not.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias, assert_never, get_args

import attrs

from pacc.model import Form
from pacc.testing.random_values import (
    ANY,
    BOOLEAN,
    INTEGER,
    INTEGERS,
    PLAIN_TYPES,
    STRING,
    STRINGS,
    TRICKY_IDS,
    Chance,
    Reachable,
    ValueMaker,
    reachable,
    record,
)
from pacc_runtime.schemas import parameters
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, Schema, copy_value, dump

Object: TypeAlias = dict[str, Json]

_MAX_DEPTH = 2
_MAX_INNER_STEPS = 3
_STEMS = ("s", "s", "s", "s", "s", "my-step ", "a.b", "é😀", "9", "x/y@", '`"', "")
_GENERATED_TYPES = (INTEGER, STRINGS, {"enum": ["red", "green"]}, record(n=INTEGER, why=STRING))


@attrs.frozen
class _Position:
    """Where a step stands."""

    scope: tuple[Reachable, ...] = ()
    # The steps that it can depend on.
    steps: tuple[str, ...] = ()
    depth: int = 0

    def inside(self, *more: Reachable) -> "_Position":
        return _Position((*self.scope, *more), self.steps, self.depth + 1)


@attrs.frozen
class _Made:
    json: Object
    type: Schema
    # It is a `require`, or holds one.
    guards: bool = False


@attrs.frozen
class _Block:
    steps: list[Object]
    type: Schema
    guards: bool
    # What follows its last step sees this.
    end: _Position


class PlanMaker:
    def __init__(
        self,
        chance: Chance,
        tools: Sequence[ToolSpec],
        *,
        generate: bool,
        tasks: bool,
        undos: bool = False,
        waits: bool = False,
    ) -> None:
        self._make = ValueMaker(chance)
        self._tools = tools
        self._generate = generate
        self._undos = undos
        self._wait_count = 0
        self._leaves: list[Callable[[_Position], _Made]] = []
        nesting: list[Callable[[_Position], _Made]] = []
        # A maker is listed more than once to make it likelier.
        forms: tuple[Form, ...] = get_args(Form)
        for form in forms:
            match form:
                case "operations":
                    self._leaves += [self._call] * 5
                case "value":
                    # `_several` stays at this position, so that a seed keeps giving the same plan.
                    self._leaves += [self._value, self._several, self._several]
                case "require":
                    self._leaves += [self._require]
                case "task":
                    self._leaves += [self._task] * tasks
                case "wait":
                    self._leaves += [self._wait] * waits
                case "sleep":
                    self._leaves += [self._sleep] * waits
                case "if":
                    nesting += [self._if]
                case "for":
                    nesting += [self._for] * 2
                case "repeat":
                    nesting += [self._repeat]
                case "do":
                    nesting += [self._do]
                case _:
                    assert_never(form)
        self._forms = self._leaves + nesting

    def plan(self, max_steps: int) -> Object:
        make, plan = self._make, dict[str, Json]()
        if make.one_in(4):
            plan |= {"name": make.pick(("sample", "a plan")), "description": "Made at random."}
        types = {name: make.pick(PLAIN_TYPES) for name in ("given", "an input")[: make.below(3)]}
        if types:
            plan["inputs"] = {
                name: type_ | {"default": make.constant(type_)} for name, type_ in types.items()
            }
        inputs = tuple(part for name, type_ in types.items() for part in reachable(name, type_))
        block = self._block(_Position(inputs), 1 + make.below(max_steps), keep_ids=True)
        scope = block.end.scope
        plan["steps"] = block.steps
        if make.one_in(3):
            plan["validation"] = [self._validation(scope) for _ in range(1 + make.below(2))]
        failure = (
            Reachable("failure", ("errors", "length"), INTEGER),
            Reachable("failure", ("calls", "length"), INTEGER),
        )
        for key, visible in (("on_success", scope), ("on_failure", (*scope, *failure))):
            if make.one_in(3):
                plan[key] = [
                    self._tool_call(make.pick(self._tools), visible) for _ in range(1 + make.below(2))
                ]
        if make.one_in(3):
            result = make.value(ANY, scope)
            plan["continue" if result is not None and make.one_in(4) else "output"] = result
        self._drop_unused_ids(block.steps)
        # Types are shared while the plan is made, and its user may change it.
        made: Object = copy_value(plan)
        return made

    def _block(self, where: _Position, length: int, *, keep_ids: bool = False) -> _Block:
        steps: list[_Made] = []
        for index in range(length):
            step = self._step(where, index)
            name = step.json["id"]
            where = _Position((*where.scope, *reachable(name, step.type)), (*where.steps, name), where.depth)
            place = len(steps)
            while place and not (step.guards or steps[place - 1].guards) and self._make.one_in(5):
                place -= 1
            steps.insert(place, step)
        written = [step.json for step in steps]
        if not keep_ids:
            self._drop_unused_ids(written)
        return _Block(written, steps[-1].type if steps else ANY, any(step.guards for step in steps), where)

    def _inner_block(self, where: _Position, *, keep_ids: bool = False) -> _Block:
        return self._block(where, 1 + self._make.below(_MAX_INNER_STEPS), keep_ids=keep_ids)

    def _drop_unused_ids(self, steps: list[Object]) -> None:
        for step in steps:
            if step["id"] not in self._make.mentions and self._make.one_in(4):
                del step["id"]

    def _step(self, where: _Position, index: int) -> _Made:
        make = self._make
        stem, slot = make.pick(_STEMS), index * (_MAX_DEPTH + 1) + where.depth
        step: Object = {
            "id": TRICKY_IDS[slot] if not stem and slot < len(TRICKY_IDS) else f"{stem}{where.depth}_{index}"
        }
        if make.one_in(4):
            named = (make.mention(make.pick(where.steps)) for _ in range(make.below(3) if where.steps else 0))
            step["depends_on"] = list(dict.fromkeys(named))
        made = make.pick(self._forms if where.depth < _MAX_DEPTH else self._leaves)(where)
        if make.one_in(5):
            made = _Made(
                {"try": True} | made.json, record(ok=BOOLEAN, value=made.type), "require" in made.json
            )
        if self._undos and _is_one_tool_call(made.json) and not make.one_in(3):
            scope = (*where.scope, *reachable(step["id"], made.type))
            made.json["undo"] = self._tool_call(make.pick(self._tools), scope)
        return attrs.evolve(made, json=step | made.json)

    def _call(self, where: _Position) -> _Made:
        operation = self._operation(where.scope)
        return _Made({"operations": [operation.json]}, operation.type)

    def _several(self, where: _Position) -> _Made:
        operations = [self._operation(where.scope) for _ in range(1 + self._make.below(3))]
        step = {"operations": [operation.json for operation in operations]}
        if self._make.one_in(2):
            types = [operation.type for operation in operations]
            return _Made(step | {"parallel": True}, {"type": "array", "prefixItems": types})
        return _Made(step, operations[-1].type)

    def _value(self, where: _Position) -> _Made:
        type_ = self._make.pick((*PLAIN_TYPES, ANY))
        return _Made({"value": self._make.value(type_, where.scope)}, type_)

    def _require(self, where: _Position) -> _Made:
        step: Object = {"require": self._make.expression(BOOLEAN, where.scope)}
        if self._make.one_in(2):
            step["message"] = self._make.value(STRING, where.scope)
        return _Made(step, BOOLEAN, guards=True)

    def _task(self, where: _Position) -> _Made:
        tools = dict.fromkeys(self._make.pick(self._tools).name for _ in range(self._make.below(3)))
        return _Made({"description": "Do something useful.", "tools": list(tools)}, STRING)

    def _wait(self, where: _Position) -> _Made:
        """No two have one name, since waits that are open side by side may not."""
        make = self._make
        self._wait_count += 1
        step: Object = {"wait": f"event {self._wait_count}"}
        if type_ := make.pick((ANY, INTEGER, STRING)):
            step["as"] = type_
        if make.one_in(2):
            step["within"] = make.pick(("1d 12h", "0s"))
        return _Made(step, type_)

    def _sleep(self, where: _Position) -> _Made:
        return _Made({"sleep": self._make.pick(("0s", "1ms", {"$template": "{{ 2 - 1 }}ms"}))}, ANY)

    def _if(self, where: _Position) -> _Made:
        step: Object = {"if": self._make.expression(BOOLEAN, where.scope)}
        then = self._inner_block(where.inside())
        otherwise = self._block(where.inside(), self._make.below(_MAX_INNER_STEPS))
        step |= {"then": then.steps} | ({"else": otherwise.steps} if otherwise.steps else {})
        return _Made(step, then.type if then.type == otherwise.type else ANY, then.guards or otherwise.guards)

    def _for(self, where: _Position) -> _Made:
        make = self._make
        items, name = make.pick((INTEGERS, STRINGS)), f"item{where.depth}"
        step: Object = {"for": name, "in": make.value(items, where.scope)}
        if make.one_in(3):
            step["max"] = 4 - make.below(3)
        if make.one_in(2):
            step["concurrency"] = 1 + make.below(3)
        waits_before = self._wait_count
        body = self._inner_block(where.inside(*reachable(name, items["items"])))
        if self._wait_count > waits_before:
            step.pop("concurrency", None)
        return _Made(step | {"steps": body.steps}, {"type": "array", "items": body.type}, body.guards)

    def _repeat(self, where: _Position) -> _Made:
        make, counter = self._make, f"round{where.depth}"
        body = self._inner_block(where.inside(Reachable(counter, (), INTEGER)), keep_ids=True)
        count = {"id": counter, "value": {"$expr": f"(previous?.{counter} ?? 0) + 1"}}
        until = f"{counter} >= {1 + make.below(2)}"
        if make.one_in(3):
            until += f" && ({make.expression(BOOLEAN, body.end.scope)})"
        step = {"repeat": 3 - make.below(3), "until": until, "steps": [count, *body.steps]}
        if make.one_in(3):
            collected = make.pick([INTEGER, BOOLEAN])
            step["collect"] = make.value(collected, body.end.scope)
            return _Made(step, {"type": "array", "items": collected}, body.guards)
        return _Made(step, body.type, body.guards)

    def _do(self, where: _Position) -> _Made:
        body = self._block(
            where.inside(), (1 + self._make.below(_MAX_INNER_STEPS + 1)) % (_MAX_INNER_STEPS + 1)
        )
        return _Made({"steps": body.steps}, body.type, body.guards)

    def _operation(self, scope: Sequence[Reachable]) -> _Made:
        make = self._make
        tool, way = make.pick(self._tools), make.below(10) if self._generate else 0
        if way == 9:
            generate, type_ = self._prompt(scope), STRING
            if make.one_in(2):
                type_ = generate["schema"] = make.pick(_GENERATED_TYPES)
            return _Made({"generate": generate}, type_)
        call = self._tool_call(tool, scope)
        if way == 8 and not tool.guarded and call.get("args"):
            written = make.pick(list(call["args"]))
            del call["args"][written]
            call["generate"] = self._prompt(scope)
            if make.one_in(2):
                call["generate"]["output_schema"] = dump({written: "..."})
        return _Made(call, tool.output_schema)

    def _prompt(self, scope: Sequence[Reachable]) -> Object:
        make = self._make
        generate: Object = {
            "instructions": make.pick(("Write something.", {"$template": "Write {{ 1 + 1 }}."}))
        }
        if make.one_in(2):
            generate["context"] = [make.value(ANY, scope)]
        if make.one_in(4):
            generate |= {"max_tokens": 64, "temperature": 0.5}
        return generate

    def _tool_call(self, tool: ToolSpec, scope: Sequence[Reachable]) -> Object:
        accepted, make = parameters(tool.input_schema), self._make
        arguments = {
            name: make.value(type_, () if name in tool.guarded else scope)
            for name, type_ in accepted.types.items()
            if name in accepted.required or make.one_in(2)
        }
        return {"tool": tool.name} | ({"args": arguments} if arguments else {})

    def _validation(self, scope: Sequence[Reachable]) -> Object:
        validation = self._tool_call(self._make.pick(self._tools), scope)
        if self._make.one_in(2):
            conditions = ("$", "JSON.stringify($).length > 1", self._make.expression(BOOLEAN, scope))
            validation["success_condition"] = self._make.pick(conditions)
        return validation


def _is_one_tool_call(step: Object) -> bool:
    operations = step.get("operations", ())
    return len(operations) == 1 and "tool" in operations[0] and "parallel" not in step
