"""Whether the present tools can finish a stored run. Both engines and `pacc check --waiting` go by this one rule.

The machine keeps to the specs that the run stored. So a change is safe if the run's remaining calls fit the new tool,
its results fit what the run reads, and the run is at least as careful as the new tool asks.

| Change                                | Accepted   | Reason                                                     |
|---------------------------------------|------------|------------------------------------------------------------|
| An approval or a guardrail is added   | no         | The run would skip it.                                     |
| One is taken away                     | yes        | The run still applies it, so its function has to be there. |
| `idempotent` is taken away            | no         | The run would repeat the write.                            |
| `effect`                              | no         | The order of the run's calls was derived from it.          |
| `key`                                 | for a plan | Only an agent, or `once`, tells writes apart by it.        |
| `once` is added                       | no         | The run could repeat another run's write.                  |
| An argument is no longer `editable`   | no         | The run would let a person change it.                      |
| `untrusted` or `guarded` is added     | if unused  | The plan's flow of data was checked without it.            |
| The default of an argument left out   | no         | The call would not be the one that was approved, or tried. |
"""

import time
from collections.abc import Collection, Iterator, Mapping

import attrs

from pacc.engine.header import Header
from pacc.engine.remaining import Arguments, Remaining, ToolUse, remaining_of
from pacc.model import ABSENT
from pacc.runnable import all_runnables
from pacc.toolsources.catalogue import AnyTool, RunnableFunction
from pacc_runtime.drivers.replay import restore
from pacc_runtime.errors import ToolChanged
from pacc_runtime.journal.entries import History
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.schemas import describe_type, parameters, schema_faults
from pacc_runtime.schemas.changes import bare, default_of, has_same_default, input_changes, result_changes
from pacc_runtime.schemas.structure import DEFINITIONS, spell_path, without
from pacc_runtime.tools.spec import GuardrailSpec, ToolSpec
from pacc_runtime.values import Json, Schema, preview

# A run may compute for long without a call. After this, it is taken to need all that it ever did.
_SECONDS_TO_COME_TO_REST = 2.0
_MAX_SHOWN = 20
_PARAMETER_KEYWORDS = ("type", "properties", "required", "additionalProperties", *DEFINITIONS)

# What differs, how it was, and how it is now.
_Found = Iterator[tuple[str, str, str]]


@attrs.frozen
class Difference:
    tool: str
    # Empty for the tool as a whole.
    part: str
    was: str
    now: str

    def __str__(self) -> str:
        if not self.part:
            return f"It needs the tool `{self.tool}`, which is {self.now}."
        return f"In the tool `{self.tool}`, {self.part} was {self.was}, and is now {self.now}."


def remaining_after(
    header: Header,
    history: History,
    decisions: Mapping[str, Outcome] | None = None,
    cancel: bool | None = None,
) -> Remaining:
    """On a machine of its own. `decisions` are those that the run has yet to take in: a denied call needs no tool.

    `cancel` is the `undo` of a request to cancel that it has yet to take in. Only undos are left after that.
    """
    machine = header.machine()
    restore(machine, history)
    for call, decision in (decisions or {}).items():
        if _come_to_rest(machine) and machine.command(call) is not None:
            machine.deliver(call, decision)
    # A write that is in flight may yet return, and have its step note an undo.
    if cancel is not None and _come_to_rest(machine) and not (cancel and history.unfinished_writes()):
        machine.cancel(cancel)
    _come_to_rest(machine)
    return remaining_of(header.runnable, machine)


def _come_to_rest(machine: Machine) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_COME_TO_REST
    while machine.busy and time.monotonic() < deadline:
        machine.advance()
    return not machine.busy


def differences(
    remaining: Remaining, tools: Mapping[str, AnyTool], among: Collection[str] | None = None
) -> list[Difference]:
    """What keeps `tools` from finishing the run. `among` leaves other tools to other workers."""
    found = (
        Difference(name, *each)
        for name, use in remaining.tools.items()
        if among is None or name in among
        for each in _compare(use, tools.get(name))
    )
    return list(dict.fromkeys(found))


def fits_from_start(
    header: Header, tools: Mapping[str, AnyTool], among: Collection[str] | None = None
) -> bool:
    """If so, they fit wherever the run stands."""
    stored = (spec for each in all_runnables(header.runnable) for spec in each.specs.values())
    # The usual case, which needs no look at the plan.
    if all(_is_same_function(spec, tools.get(spec.name)) for spec in stored):
        return True
    return not differences(remaining_of(header.runnable), tools, among)


def _is_same_function(spec: ToolSpec, tool: AnyTool | None) -> bool:
    return tool is not None and tool.spec == spec and not isinstance(tool.function, RunnableFunction)


def folder_user(remaining: Remaining, tools: Mapping[str, AnyTool]) -> str | None:
    """A tool that can still be given the working folder."""
    called = (name for name, use in remaining.tools.items() if use.calls and not use.is_nested)
    return next((name for name in called if name in tools and is_given_folder(tools[name])), None)


def is_given_folder(tool: AnyTool) -> bool:
    """Through its context."""
    return tool.takes_context and not isinstance(tool.function, RunnableFunction)


def refusal(opening: str, found: list[Difference], advice: str) -> ToolChanged:
    lines = [str(each) for each in found[:_MAX_SHOWN]]
    if len(found) > _MAX_SHOWN:
        lines.append(f"There are {len(found) - _MAX_SHOWN} more differences.")
    return ToolChanged(" ".join([opening, *lines, advice]))


def _compare(use: ToolUse, tool: AnyTool | None) -> _Found:
    was = use.spec
    if tool is None:
        if not use.is_nested or any(each.kind == "function" for each in was.guardrails):
            yield "", "loaded", "not loaded"
        return
    now = tool.spec
    if not use.is_nested and use.calls and isinstance(tool.function, RunnableFunction):
        yield "", "a function", "now a plan or an agent"
    if now == was:
        return
    yield from _guardrails(was.guardrails, now.guardrails)
    if use.calls:
        yield from _policy(use, now)
    if use.calls and not use.is_nested:
        if bare(was.input_schema) != bare(now.input_schema):
            for call in use.calls:
                yield from _arguments(call, was.input_schema, now.input_schema)
        for read in sorted(use.read, key=str):
            for path, before, after in result_changes(was.output_schema, now.output_schema, read):
                yield f"the result's `{spell_path(path)}`" if path else "the result", before, after


def _policy(use: ToolUse, now: ToolSpec) -> _Found:
    was = use.spec
    newly_guarded = set(now.guarded) - set(was.guarded)
    refused = {
        "effect": now.effect != was.effect,
        "idempotent": was.repeatable and not now.repeatable and now.effect == was.effect,
        "key": (use.by_agent or bool(was.once or now.once)) and set(now.key) != set(was.key),
        "once": bool(now.once) and not was.once,
        "editable": not set(was.editable) <= set(now.editable),
        "approval": now.approval and not was.approval,
        "untrusted": _marks_more(was, now) and bool(use.read),
        "guarded": any(newly_guarded & set(_passed(call, was.input_schema)) for call in use.calls),
    }
    for option, is_refused in refused.items():
        if is_refused:
            yield f"`{option}`", _shown(getattr(was, option)), _shown(getattr(now, option))


def _marks_more(was: ToolSpec, now: ToolSpec) -> bool:
    if isinstance(was.untrusted, tuple) and isinstance(now.untrusted, tuple):
        return not set(now.untrusted) <= set(was.untrusted)
    return bool(now.untrusted) and was.untrusted is not True


def _guardrails(was: tuple[GuardrailSpec, ...], now: tuple[GuardrailSpec, ...]) -> _Found:
    before, after = ({each.name: _meaning(each) for each in side} for side in (was, now))
    for each in now:
        if each.name not in before:
            # The name of a guardrail that has no function is only wording.
            if each.kind == "function" or after[each.name] not in before.values():
                yield f"the guardrail `{each.name}`", "absent", "there"
        elif after[each.name] not in ([before[each.name]] if each.kind == "function" else before.values()):
            old, new = before[each.name], after[each.name]
            for key in old | new:
                if old.get(key) != new.get(key):
                    yield (
                        f"`{key}` of the guardrail `{each.name}`",
                        _shown(old.get(key)),
                        _shown(new.get(key)),
                    )
    for each in was:
        if each.kind == "function" and not any(g.name == each.name and g.kind == "function" for g in now):
            yield f"the guardrail `{each.name}`", "a function that the run calls", "absent"
    # A fix changes what the guardrails after it see.
    orders = [name for name in before if name in after], [name for name in after if name in before]
    if orders[0] != orders[1] and any(each.on_fail == "fix" for each in was):
        yield "the order of the guardrails", _shown(orders[0]), _shown(orders[1])


def _meaning(guardrail: GuardrailSpec) -> dict[str, Json]:
    fields = attrs.asdict(guardrail, recurse=False) | guardrail.options
    if "fields" in fields:
        fields["fields"] = sorted(fields["fields"] or ())
    return without(fields, ("name", "options", "message"))


def _passed(call: Arguments, schema: Schema) -> dict[str, Json]:
    """Each argument that the call can pass."""
    possible = parameters(schema).types if call.possible is None else call.possible
    return dict.fromkeys(possible, ABSENT) | call.given


def _arguments(call: Arguments, was: Schema, now: Schema) -> _Found:
    """The machine checks every call against `was`, so a value that is not known yet is one that fits that."""
    old, new = parameters(was), parameters(now)
    passed, certain = _passed(call, was), {*call.given, *old.required}
    for name in dict.fromkeys([*passed, *new.required, *old.types]):
        part = f"the parameter `{name}`"
        before, after = old.types.get(name, old.extra) or {}, new.types.get(name, new.extra)
        if name not in certain and name in new.required:
            yield part, "optional" if name in old.types else "absent", "required"
        elif name not in certain and name in new.types and not has_same_default(before, new.types[name]):
            yield part, default_of(before), default_of(new.types[name])
        if name not in passed:
            continue
        if after is None:
            yield part, f"`{describe_type(before)}`", "absent"
        elif passed[name] is ABSENT or schema_faults(after, passed[name]):
            for path, one, other in input_changes(before, after):
                yield f"the parameter `{spell_path((name, *path))}`", one, other
    if call.possible is None and old.extra is not None:
        added = (schema for name, schema in new.types.items() if name not in old.types)
        if new.extra is None or any(input_changes(old.extra, each) for each in (new.extra, *added)):
            yield "any further parameter", f"`{describe_type(old.extra)}`", "restricted"
    rules = [without(bare(schema), _PARAMETER_KEYWORDS) for schema in (was, now)]
    is_known = call.possible == () and not any(value is ABSENT for value in passed.values())
    if rules[1] and rules[0] != rules[1] and (not is_known or schema_faults(now, passed)):
        yield "the rule across its parameters", _shown(rules[0]), _shown(rules[1])


def _shown(value: Json) -> str:
    return f"`{value if isinstance(value, str) else preview(list(value) if type(value) is tuple else value, 200)}`"
