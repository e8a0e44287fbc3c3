"""Makes tools of plans. Each is compiled once, after the plans that it calls, however many callers it has."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from pacc.checker.flow import Flow
from pacc.compiler import Compiled, compile_read
from pacc.config.tables import absolute
from pacc.diagnostics import PlanError, Report
from pacc.model import Plan, walk_steps
from pacc.runnable import Runnable, RunnablePlan
from pacc.syntax.sources import read_plan
from pacc.toolsources.catalogue import AnyTool, BoundPlan, Catalogue, nested_in, parts_of, runnable_tool
from pacc_runtime.errors import UsageError
from pacc_runtime.ir.nodes import Wait
from pacc_runtime.ir.operands import NULL
from pacc_runtime.options import OnUntrusted
from pacc_runtime.schemas.structure import is_marked_untrusted, rebased
from pacc_runtime.text.places import Place
from pacc_runtime.tools.spec import EFFECTS, Effect, ToolSpec
from pacc_runtime.values import Schema

MAX_NESTING = 20
_TOO_DEEP = f"Plans call one another more than {MAX_NESTING} levels deep."


@attrs.frozen(eq=False)
class SavedPlan:
    name: str
    origin: str
    plan: Plan
    report: Report
    # One that is already compiled keeps its own tools.
    program: BoundPlan | None = None


def saved_plan(path: Path) -> SavedPlan:
    origin = f"the plan `{path}`"
    try:
        plan, report = read_plan(absolute(path), str(path))
    except PlanError as error:
        raise _attributed(error, origin) from None
    return SavedPlan(plan.name or path.stem, origin, plan, report)


def given_plan(source: object) -> SavedPlan:
    if not isinstance(source, Plan | BoundPlan):
        raise UsageError(
            "Tools come from a function, a module, a file, a standard pack's name or a plan, "
            f"and not from a value of the type `{type(source).__name__}`."
        )
    program = source if isinstance(source, BoundPlan) else None
    plan, report = read_plan(source) if isinstance(source, Plan) else (parts_of(source)[0].plan, Report())
    text = program and parts_of(program)[0].source
    name = plan.name or (Path(text.name).stem if text and not text.name.startswith("<") else None)
    if name is None:
        raise UsageError("A plan needs a name to be a tool. Begin it with `plan NAME`, or give it a `name`.")
    return SavedPlan(name, f"the plan `{name}`", plan, report, program)


def plan_tools(
    plans: Sequence[SavedPlan],
    tools: Mapping[str, AnyTool],
    renames: Mapping[str, str],
    on_untrusted: OnUntrusted,
) -> Iterator[tuple[AnyTool, str]]:
    """Each plan's tool, with its origin. The caller adds it to `tools` before it takes the next one."""
    by_name = {renames.get(saved.name, saved.name): saved for saved in plans}
    for name in by_name.keys() & tools.keys():
        raise UsageError(
            f"Two different tools are named `{name}`, and one is {by_name[name].origin}. "
            "Give it another name, as in `plan NAME`."
        )
    done: set[SavedPlan] = set()

    def visit(saved: SavedPlan, callers: list[SavedPlan]) -> Iterator[tuple[AnyTool, str]]:
        trail = [*callers, saved]
        for name, at in () if saved.program else _calls(saved.plan):
            if (callee := by_name.get(name)) is None or callee in done or name in tools:
                continue
            if callee in trail:
                path = " -> ".join(f"`{each.name}`" for each in (*trail[trail.index(callee) :], callee))
                raise _rejection(
                    saved, "cycle", f"A plan cannot call itself, even through others: {path}.", at
                )
            if len(trail) == MAX_NESTING:
                raise _rejection(saved, "limit", _TOO_DEEP, at)
            yield from visit(callee, trail)
        done.add(saved)
        yield _as_tool(saved, tools, on_untrusted), saved.origin

    # A program that is given twice is one tool.
    for saved in {id(saved.program or saved): saved for saved in plans}.values():
        if saved not in done:
            yield from visit(saved, [])


def _calls(plan: Plan) -> Iterator[tuple[str, Place]]:
    """Each tool that it names, with the place."""
    for _, step in walk_steps(plan.steps):
        yield from ((op.tool, op.at.child("tool")) for op in step.operations or () if op.tool)
        yield from ((name, step.at.child("tools")) for name in step.tools or ())
    for parts in (plan.validation, plan.on_success, plan.on_failure):
        yield from ((part.tool, part.at.child("tool")) for part in parts)


def _as_tool(saved: SavedPlan, tools: Mapping[str, AnyTool], on_untrusted: OnUntrusted) -> AnyTool:
    if saved.program is not None:
        compiled, catalogue = parts_of(saved.program)
        tools, files = catalogue.tools, catalogue.files
    else:
        try:
            compiled = compile_read(
                saved.plan,
                saved.report,
                {name: each.spec for name, each in tools.items()},
                on_untrusted=on_untrusted,
            )
        except PlanError as error:
            raise _attributed(error, saved.origin) from None
        files = ()
    called = compiled.ir.tools
    own = Catalogue(tools={name: tools[name] for name in called}, specs=called, files=files, sources=())
    runnable = RunnablePlan(compiled.ir, nested_in(own, called))
    _check_depth(saved, runnable)
    return runnable_tool(_spec(saved.name, compiled), runnable, own)


def _check_depth(saved: SavedPlan, runnable: Runnable) -> None:
    level = [runnable]
    for _ in range(MAX_NESTING):
        level = list({name: inner for each in level for name, inner in each.nested.items()}.values())
    if level:
        raise _rejection(saved, "limit", _TOO_DEEP, saved.plan.at)


def _spec(name: str, compiled: Compiled) -> ToolSpec:
    ir = compiled.ir
    called = ir.tools.values()
    flow = Flow(compiled.checked) if any(spec.guarded for spec in called) else None
    guarded = flow.guarded_inputs() if flow else ()
    waits = [node for node in ir.nodes() if isinstance(node, Wait)]
    # A wait orders as a write, and an event's value is a stranger's.
    effects: list[Effect] = ["write"] if waits or ir.undoable else [spec.effect for spec in called]
    takes_events = any(wait.event != NULL for wait in waits)
    is_marked = any(spec.untrusted for spec in called) or any(map(is_marked_untrusted, ir.inputs.values()))
    return ToolSpec(
        name=name,
        description=ir.description or "",
        input_schema=_input_schema(ir.inputs),
        output_schema=compiled.output_type,
        declared_effect=max(effects, key=EFFECTS.index, default="pure"),
        untrusted=is_marked or takes_events,
        guarded=guarded,
        joins_guarded=flow is not None and flow.joins_inputs(guarded),
    )


def _input_schema(inputs: Mapping[str, Schema]) -> Schema:
    properties, definitions = {}, {}
    for index, (name, declared) in enumerate(inputs.items()):
        schema = rebased(declared, f"#/$defs/input{index}")
        if schema != declared:
            definitions[f"input{index}"] = schema
        # A null default marks an optional input, whatever its type.
        if schema.get("default", True) is None:
            notes: Schema = {key: schema[key] for key in ("description", "default") if key in schema}
            schema = {
                "anyOf": [{k: v for k, v in schema.items() if k not in notes}, {"type": "null"}],
                **notes,
            }
        properties[name] = schema
    required = [name for name, schema in inputs.items() if "default" not in schema]
    whole = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return whole | {"$defs": definitions} if definitions else whole


def _rejection(saved: SavedPlan, code: str, message: str, at: Place) -> PlanError:
    saved.report.error(code, message, at)
    return _attributed(saved.report.rejection(), saved.origin)


def _attributed(error: PlanError, origin: str) -> PlanError:
    """As JSON, a diagnostic has a line but no file, and would seem to be about the calling plan."""
    errors = (
        attrs.evolve(each, message=f"In {origin}, a tool: {each.message}") for each in error.diagnostics
    )
    return PlanError(errors, (), error.source)
