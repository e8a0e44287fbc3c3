"""What a plan can do, as the JSON of `pacc explain --json`. The plain words are made from this too."""

from collections import defaultdict
from collections.abc import Iterator

from pacc.analysis.bounds import Site, bounds_of, sites_of
from pacc.analysis.outline import Part, all_parts, depths, outline_of
from pacc.model import Plan
from pacc.runnable import Runnable, RunnablePlan, all_runnables, real_tools
from pacc.views.wording import spelled
from pacc_runtime.ir.nodes import Approval, Call
from pacc_runtime.ir.operands import Constant, ObjectOf, Operand
from pacc_runtime.values import Json

# Many reads can each wait for many writes, and to name every pair would take quadratic space.
_MAX_NAMED_WRITES = 20


def explanation_of(work: Runnable, plan: Plan | None = None) -> dict[str, Json]:
    bounds, sites = bounds_of(work), sites_of(work)
    ir = work.ir if isinstance(work, RunnablePlan) else None
    main = outline_of(ir, plan).main if ir else []
    steps = [part for part in main if ir and ir.steps.get(part.label) == part.id]
    blocks = [steps, *(block for part in all_parts(steps) for block in part.blocks.values())]
    parts = {part.id: part for part in all_parts(main)}
    nested = {name: inner for each in all_runnables(work) for name, inner in each.nested.items()}
    return {
        "name": ir and ir.name,
        "description": ir and ir.description,
        "max_model_calls": bounds.max_model_calls,
        "max_tool_calls": bounds.max_tool_calls,
        "tools": {
            name: {"effect": bound.effect, "max_calls": bound.max_calls}
            for name, bound in bounds.tools.items()
        },
        "models": [{"model": name, "max_calls": count} for name, count in bounds.models.items()],
        "agents": [name for name, inner in nested.items() if not isinstance(inner, RunnablePlan)],
        "writes": [_write(site) for site in sites if _writes(site)],
        "approvals": [approval for site in sites for approval in _approvals(site)],
        "together": [group for block in blocks for group in _together(block, parts)],
        "steps": [_step(part, parts) for part in all_parts(steps) if part.label],
    }


def _writes(site: Site) -> bool:
    """A plan that serves as a tool is not listed itself, since its own writes are."""
    node = site.node
    return isinstance(node, Call) and not site.opened and site.work.specs[node.tool].effect == "write"


def _write(site: Site) -> dict[str, Json]:
    node = site.node
    assert isinstance(node, Call)
    spec = site.work.specs[node.tool]
    members = _members(site.written)
    fixed = {name: value.value for name, value in members.items() if isinstance(value, Constant)}
    chosen = spec.input_schema.get("properties", {}) if site.written is None else node.generated
    return _located(site, node.tool) | {
        "fixed": fixed,
        "computed": {name: spelled(value) for name, value in members.items() if name not in fixed},
        "generated": list(chosen),
        "rewritable": any(g.on == "arguments" and g.on_fail == "fix" for g in spec.guardrails),
    }


def _members(arguments: Operand | None) -> dict[str, Operand]:
    """`*` stands for arguments that are computed as a whole."""
    match arguments:
        case None:
            return {}
        case Constant(dict(values)):
            return {name: Constant(value) for name, value in values.items()}
        case ObjectOf(fields):
            return fields
    return {"*": arguments}


def _approvals(site: Site) -> Iterator[dict[str, Json]]:
    node = site.node
    if isinstance(node, Approval):
        yield _located(site, node.tool) | {"always": False}
    elif isinstance(node, Call) and site.work.specs[node.tool].approval:
        yield _located(site, node.tool) | {"always": True}
    for name, spec in real_tools(site.closed).items() if site.closed else ():
        if spec.approval or any(guardrail.on_fail == "human" for guardrail in spec.guardrails):
            yield _located(site, name) | {"max_calls": None, "always": spec.approval}


def _located(site: Site, tool: str) -> dict[str, Json]:
    line, _ = site.where.place or (None, None)
    return {"step": site.where.path, "line": line, "tool": tool, "max_calls": site.most}


def _together(block: list[Part], parts: dict[str, Part]) -> list[list[str]]:
    """Groups of steps of which none waits for another."""
    joins = (parts[awaited] for part in block for awaited in part.waits if not parts[awaited].label)
    depth = depths({part.id: part.waits for part in (*block, *joins)})
    groups: dict[int, list[str]] = defaultdict(list)
    for part in block:
        if part.label:
            groups[depth[part.id]].append(part.path)
    return [group for _, group in sorted(groups.items()) if len(group) > 1]


def _step(part: Part, parts: dict[str, Part]) -> dict[str, Json]:
    waits: list[Json] = []
    for awaited, reason in part.waits.items():
        if parts[awaited].label:
            waits.append({"step": parts[awaited].path, "reason": reason})
        else:
            waits += _joined_writes(parts[awaited], parts)
    return {
        "step": part.path,
        "form": part.form,
        "does": part.summary,
        "effect": part.effect,
        "at_once": part.width,
        "waits": waits,
    }


def _joined_writes(join: Part, parts: dict[str, Part]) -> Iterator[Json]:
    """The last entry has no step if it stands for yet more writes."""
    for count, awaited in enumerate(reversed(join.waits)):
        named = count < _MAX_NAMED_WRITES and parts[awaited].label
        yield {"step": parts[awaited].path if named else None, "reason": "earlier-write"}
        if not named:
            return
