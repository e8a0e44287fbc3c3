"""All that an agent takes from compiling a plan, as JSON, so that a run's record can hold it.

A live run reads it back from that JSON too, and so cannot come to depend on anything that a replay would lack.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import assert_never

import attrs

from pacc.checker import checked
from pacc.checker.flow import Flow, OperationFlow, Reached
from pacc.checker.plan_marks import OUTPUT
from pacc.compiler import Compiled
from pacc.diagnostics import Diagnostic
from pacc_runtime.ir import codec
from pacc_runtime.ir.nodes import Ir, input_source
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json


@attrs.frozen(kw_only=True)
class Trust:
    """Where untrusted data, and what a model wrote, can get to in a plan."""

    handles_untrusted: bool
    untrusted_output: bool
    untrusted_steps: list[str]
    # The steps whose errors may quote untrusted text.
    quoting_steps: list[str]
    # The same, for each validation and action by its label, and for the output.
    quoting_epilogues: dict[str, bool]
    quoting_output: bool
    # By the node of an operation: which arguments are `generated`, and which `untrusted`. See `marked`.
    operations: dict[str, Json]


def marked(names: Iterable[str], marks: Json) -> frozenset[str]:
    """`marks` says whether arguments are marked as a rule, and which ones are exceptions."""
    as_a_rule, exceptions = marks
    return frozenset(name for name in names if as_a_rule != (name in exceptions))


@attrs.frozen(kw_only=True, eq=False)
class CompiledPlan:
    # In its JSON form.
    plan: dict[str, Json]
    ir: Ir
    warnings: tuple[Diagnostic, ...]
    trust: Trust
    # The kept values that it reads.
    reads: list[str]
    require_paths: list[str]
    # For a person who is to confirm it.
    explanation: str

    @property
    def continues(self) -> bool:
        return "continue" in self.plan

    def section(self, name: str) -> list[Json]:
        """Its `validation`, `on_success` or `on_failure`."""
        return list(self.plan.get(name, ()))


def encode_compiled(
    compiled: Compiled, kept: Mapping[str, bool], tools: Mapping[str, ToolSpec], explanation: str
) -> dict[str, Json]:
    """`kept` says of each kept value whether it is untrusted."""
    flow = Flow(
        compiled.checked, [name for name, untrusted in kept.items() if untrusted], coarse=compiled.is_coarse
    )
    return {
        "plan": compiled.plan.to_dict(),
        "ir": encode_ir(compiled.ir, tools),
        "warnings": [attrs.asdict(warning) for warning in compiled.warnings],
        "trust": attrs.asdict(_trust(compiled, flow), recurse=False),
        "reads": [name for name in kept if flow.reads(input_source(name))],
        "require_paths": list(_require_paths(compiled.checked.block, "")),
        "explanation": explanation,
    }


def decode_compiled(data: dict[str, Json], tools: Mapping[str, ToolSpec]) -> CompiledPlan:
    return CompiledPlan(
        plan=data["plan"],
        ir=decode_ir(data["ir"], tools),
        warnings=tuple(Diagnostic(**warning) for warning in data["warnings"]),
        trust=Trust(**data["trust"]),
        reads=data["reads"],
        require_paths=data["require_paths"],
        explanation=data["explanation"],
    )


def encode_ir(ir: Ir, tools: Mapping[str, ToolSpec]) -> dict[str, Json]:
    """One of `tools`, which the run's header holds, is stored as its name."""
    specs = [name if tools.get(name) == spec else spec.to_dict() for name, spec in ir.tools.items()]
    return codec.encode(attrs.evolve(ir, tools={})) | {"tools": specs}


def decode_ir(data: dict[str, Json], tools: Mapping[str, ToolSpec]) -> Ir:
    specs = (tools[each] if isinstance(each, str) else ToolSpec.from_dict(each) for each in data["tools"])
    return attrs.evolve(codec.decode(data | {"tools": []}), tools={spec.name: spec for spec in specs})


def _trust(compiled: Compiled, flow: Flow) -> Trust:
    steps, generated = compiled.ir.steps, flow.generated()
    epilogues = (*compiled.checked.validations, *compiled.checked.on_success)
    return Trust(
        handles_untrusted=bool(flow.untrusted),
        untrusted_output=flow.is_untrusted(OUTPUT),
        # A kept value has only one mark, and a later plan could join choices that passed for trusted.
        untrusted_steps=[
            name for name, node in steps.items() if flow.is_untrusted(node) or flow.is_chosen(node)
        ],
        quoting_steps=[name for name, node_id in steps.items() if flow.touches_untrusted(node_id)],
        quoting_epilogues={each.label: flow.touches_untrusted(each.node_id) for each in epilogues},
        quoting_output=flow.touches_untrusted(OUTPUT),
        operations={
            node_id: {"generated": _marks(site, generated), "untrusted": _marks(site, flow.untrusted)}
            for node_id, site in flow.sites.items()
        },
    )


def _marks(site: OperationFlow, reached: Reached) -> Json:
    as_a_rule, named = site.result in reached, site.marked(site.arguments, reached)
    return [as_a_rule, [name for name in site.arguments if (name in named) != as_a_rule]]


def _require_paths(block: checked.CheckedBlock, prefix: str) -> Iterator[str]:
    for step in block.steps:
        path = prefix + step.id
        match step.form:
            case checked.Require():
                yield path
            case checked.Branch(_, then, otherwise):
                yield from _require_paths(then, f"{path}.")
                yield from _require_paths(otherwise, f"{path}.")
            case checked.Each(body=body) | checked.Rounds(body=body) | checked.Group(body=body):
                yield from _require_paths(body, f"{path}.")
            case checked.Operations() | checked.Compute() | checked.Task() | checked.Wait() | checked.Sleep():
                pass
            case _:
                assert_never(step.form)
