"""What a plan can do: as the JSON of `pacc explain --json`, and as plain words made from that JSON.

A person agrees to a plan by these words, so every write, approval and wait is listed. Other lists are cut short.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pacc.analysis.bounds import Count, PlanSite, bounds_of, sites_of
from pacc.analysis.outline import Part, all_parts, depths, outline_of
from pacc.analysis.phrases import counted, one_line, spelled
from pacc.model import Plan
from pacc.runnable import Runnable, RunnablePlan, all_runnables, real_tools
from pacc_runtime.ir.nodes import Approval, Call, Wait
from pacc_runtime.ir.operands import NULL, Constant, ObjectOf, Operand
from pacc_runtime.suggest import listed
from pacc_runtime.values import Json, preview

# Many reads can each wait for many writes, and to name every pair would take quadratic space.
_MAX_NAMED_WRITES = 20
_MAX_LINES = 200
_VALUE_WIDTH = 300
_LINE_WIDTH = 1000
_REASONS = {
    "reference": "it uses the value of {}",
    "depends_on": "`depends_on` names {}",
    "require": "it is guarded by the `require` of {}",
    "earlier-write": "it reads, so it follows the writes of {}",
    "earlier-step": "it can write, so it follows {}",
    "order": "the plan orders it after {}",
}


def explain_text(runnable: Runnable, plan: Plan | None = None) -> str:
    """With the `plan` that was compiled, it can tell a `depends_on` from the order that the compiler keeps."""
    return plain_words(explanation_of(runnable, plan))


def explanation_of(runnable: Runnable, plan: Plan | None = None) -> dict[str, Json]:
    bounds, sites = bounds_of(runnable), sites_of(runnable)
    ir = runnable.ir if isinstance(runnable, RunnablePlan) else None
    main = outline_of(ir, plan).main if ir else []
    steps = [part for part in main if ir and ir.steps.get(part.label) == part.id]
    blocks = [steps, *(block for part in all_parts(steps) for block in part.blocks.values())]
    parts = {part.id: part for part in all_parts(main)}
    nested = {name: inner for each in all_runnables(runnable) for name, inner in each.nested.items()}
    flows = [flow for site in sites for flow in _untrusted_flows(site)]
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
        "pauses": [_pause(site, site.node) for site in sites if isinstance(site.node, Wait)],
        "untrusted_flows": flows,
        "max_untrusted_questions": sum(flow["max_calls"] for flow in flows),
        "together": [group for block in blocks for group in _together(block, parts)],
        "steps": [_step(part, parts) for part in all_parts(steps) if part.label],
    }


def _writes(site: PlanSite) -> bool:
    """A plan that serves as a tool is not listed itself, since its own writes are."""
    node = site.node
    if not isinstance(node, Call) or site.opened:
        return False
    return node.role == "undo" or site.runnable.specs[node.tool].effect == "write"


def _write(site: PlanSite) -> dict[str, Json]:
    node = site.node
    assert isinstance(node, Call)
    spec = site.runnable.specs[node.tool]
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


def _approvals(site: PlanSite) -> Iterator[dict[str, Json]]:
    node = site.node
    if isinstance(node, Approval):
        yield _located(site, node.tool) | {"always": False}
    elif isinstance(node, Call) and (spec := site.runnable.specs[node.tool]).approval:
        editable = {"editable": list(spec.editable)} if spec.editable else {}
        yield _located(site, node.tool) | {"always": True} | editable
    for name, spec in real_tools(site.closed).items() if site.closed else ():
        if spec.approval or any(guardrail.on_fail == "human" for guardrail in spec.guardrails):
            yield _located(site, name) | {"max_calls": None, "always": spec.approval}


def _untrusted_flows(site: PlanSite) -> Iterator[dict[str, Json]]:
    """A task's call has no `message` if it waits only once its model has called an untrusted tool."""
    node = site.node
    if isinstance(node, Call) and node.concern != NULL:
        message = node.concern.value if isinstance(node.concern, Constant) else None
        yield _located(site, node.tool) | {"message": message}


def _located(site: PlanSite, tool: str) -> dict[str, Json]:
    line, _ = site.where.place or (None, None)
    located = {"step": site.where.path, "line": line, "tool": tool, "max_calls": site.most}
    return located | {"undo": True} if site.where.is_undo else located


def _pause(site: PlanSite, wait: Wait) -> dict[str, Json]:
    event, duration = (None if each == NULL else spelled(each) for each in (wait.event, wait.duration))
    return _located(site, "sleep" if event is None else "wait") | {"event": event, "duration": duration}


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


def plain_words(explanation: dict[str, Json]) -> str:
    steps = explanation["steps"]
    title = ": ".join(filter(None, (explanation["name"], explanation["description"])))
    sections = [
        one_line(title, _LINE_WIDTH),
        _section("Calls", _call_lines(explanation), "It calls no tool and no model."),
        _section(
            "Writes",
            (line for write in explanation["writes"] for line in _write_lines(write)),
            _no_writes(steps),
        ),
        _section("Approvals", map(_approval_line, explanation["approvals"]), ""),
        _section("Events and timers", map(_pause_line, explanation["pauses"]), ""),
        _section("Untrusted arguments", _untrusted_lines(explanation), ""),
        _section("At the same time", _capped(list(_together_lines(explanation))), ""),
        _section("Why steps wait", _capped([_wait_line(step) for step in steps if step["waits"]]), ""),
    ]
    return "\n\n".join(filter(None, sections))


def _section(heading: str, lines: Iterable[str], otherwise: str) -> str:
    return "\n  ".join([heading, *body]) if (body := list(lines)) else otherwise


def _no_writes(steps: list[Json]) -> str:
    # Without steps it is an agent, whose writes are not known yet.
    return "It writes nothing." if steps else ""


def _capped(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MAX_LINES
    shown = [one_line(line, _LINE_WIDTH) for line in lines[:_MAX_LINES]]
    return [*shown, f"... and {hidden:,} more, which `--json` lists."] if hidden > 0 else shown


def _most(count: Count) -> str:
    return "limited only by the run's budget" if count is None else f"at most {counted(count, 'call')}"


def _call_lines(explanation: dict[str, Json]) -> Iterator[str]:
    rows = [
        (one_line(name), tool["effect"], tool["max_calls"]) for name, tool in explanation["tools"].items()
    ]
    rows += [
        (one_line(model["model"] or "the default model"), "model", model["max_calls"])
        for model in explanation["models"]
    ]
    width = max((len(name) for name, _, _ in rows), default=0)
    for name, kind, count in rows:
        yield f"{name:{width}}  {kind:5}  {_most(count)}"
    if rows and not explanation["models"]:
        yield "It calls no model."
    for name in explanation["agents"]:
        yield f"`{one_line(name)}` is an agent. It plans as it goes, so its own calls are not known yet."


def _write_lines(write: dict[str, Json]) -> Iterator[str]:
    yield f"{_caller(write)}, {_most(write['max_calls'])}"
    for name, value in write["fixed"].items():
        yield f"    {one_line(name)} = {_fixed(value)}"
    for name, text in write["computed"].items():
        yield f"    {'its arguments' if name == '*' else one_line(name)} from {one_line(text)}"
    if write["generated"]:
        yield f"    {', '.join(map(one_line, write['generated']))} written by a model"
    if write["rewritable"]:
        yield "    A guardrail may rewrite these."


def _fixed(value: Json) -> str:
    # JSON has escaped the line breaks, and its spaces are part of the value.
    text = preview(value, _VALUE_WIDTH)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _caller(entry: dict[str, Json]) -> str:
    line = f" (line {entry['line']})" if entry["line"] else ""
    where = "to undo" if entry.get("undo") else "in"
    return f"`{one_line(entry['tool'])}` {where} `{one_line(entry['step'])}`{line}"


def _pause_line(pause: dict[str, Json]) -> str:
    event, duration = (one_line(pause[key] or "") for key in ("event", "duration"))
    length = f"for at most {duration}" if duration else "with no time limit"
    what = f"the event {event}, {length}" if event else duration
    times = "" if pause["max_calls"] == 1 else f", up to {pause['max_calls']:,} times"
    return f"{_caller(pause)}: {what}{times}."


def _approval_line(approval: dict[str, Json]) -> str:
    when = "every call waits for a person" if approval["always"] else "a call may wait for a person"
    if editable := approval.get("editable"):
        when += f", who may change {listed(map(one_line, editable))}"
    return f"{_caller(approval)}: {when}."


def _untrusted_lines(explanation: dict[str, Json]) -> Iterator[str]:
    for flow in explanation["untrusted_flows"]:
        message = flow["message"] or "It waits once the task's model has read text that strangers can write."
        yield f"{_caller(flow)}, {_most(flow['max_calls'])}. {one_line(message, _LINE_WIDTH)}"
    if most := explanation["max_untrusted_questions"]:
        yield f"For these, a person is asked at most {counted(most, 'question')}."


def _together_lines(explanation: dict[str, Json]) -> Iterator[str]:
    yield from map(listed, explanation["together"])
    for step in explanation["steps"]:
        if step["at_once"] > 1:
            noun = "items" if step["form"] == "for" else "operations"
            yield f"up to {step['at_once']:,} {noun} of `{step['step']}`"


def _wait_line(step: dict[str, Json]) -> str:
    awaited: dict[str, list[str | None]] = defaultdict(list)
    for wait in step["waits"]:
        awaited[wait["reason"]].append(wait["step"])
    reasons = dict(_REASONS)
    if step["form"] in ("task", "wait", "sleep"):
        reasons["earlier-step"] = f"it is a {step['form']}, so it follows {{}}"
    clauses = (
        reasons[reason].format(listed(filter(None, names)) + (", among others" if None in names else ""))
        for reason, names in awaited.items()
    )
    return f"`{step['step']}`: {'; '.join(clauses)}."
