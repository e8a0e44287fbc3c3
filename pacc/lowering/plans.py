"""Lowers a whole plan: its steps, then its output and validations, and the two lists of actions."""

from collections.abc import Iterator, Mapping

import attrs

from pacc.checker.checked import VALIDATION_RESULT, CheckedPlan, Epilogue
from pacc.lowering.calls import lower_operation
from pacc.lowering.chain import Chain, failing
from pacc.lowering.steps import Options, StepLowering
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import FAILURE_SOURCE, Block, Fork, Inline, Join, Node, Switch, walk
from pacc_runtime.ir.operands import NULL, Constant, Operand, Read, quoted, reads
from pacc_runtime.ir.program import Ir
from pacc_runtime.text.places import Source
from pacc_runtime.tools.spec import ToolSpec

_ALL_STEPS = ".steps"
_OUTPUT = ".output"


def lower_plan(
    plan: CheckedPlan, tools: Mapping[str, ToolSpec], source: Source | None, options: Options | None = None
) -> Ir:
    options = options or Options()
    lowering = StepLowering(source, attrs.evolve(options, goal=options.goal or plan.description))
    main, ends = lowering.lower_steps(plan.block, top_level=True)
    if plan.validations or plan.output is not None:
        main.append(Join(id=_ALL_STEPS, after=ends))
    if plan.output is not None:
        main.append(Inline(id=_OUTPUT, after=(_ALL_STEPS,), label="output", operands=(plan.output,)))
        lowering.locate(_OUTPUT, plan.output_at)
    main += map(_validation, plan.validations)
    for epilogue in (*plan.validations, *plan.on_success, *plan.on_failure):
        lowering.locate(epilogue.node_id, epilogue.operation.at)
    blocks = Block(tuple(main)), _on_success(plan.on_success), _on_failure(plan.on_failure)
    called = (node.tool for block in blocks for node in walk(block) if isinstance(node, nodes.Call))
    failure_reads = (read for action in plan.on_failure for read in reads(action.operation.arguments))
    return Ir(
        name=plan.name,
        description=plan.description,
        inputs=plan.inputs,
        tools={name: tools[name] for name in called},
        main=blocks[0],
        on_success=blocks[1],
        on_failure=blocks[2],
        output=plan.block.steps[-1].node_id if plan.output is None else _OUTPUT,
        steps={step.id: step.node_id for step in plan.block.steps},
        reads_failure=any(read.source == FAILURE_SOURCE for read in failure_reads),
        places=lowering.places,
    )


def _validation(validation: Epilogue) -> Node:
    assert validation.operation.tool is not None
    chain = Chain(validation.node_id)
    returned = chain.add(lower_operation(chain.id("call"), validation.operation, "validation"))
    result = chain.add(
        Inline(id=chain.stem + VALIDATION_RESULT, function="parse_if_json", operands=(returned,))
    )
    condition: Operand = validation.condition or chain.inline("passes", "passes", result)
    expected = "" if validation.condition is None else f" {quoted(validation.condition)} does not hold."
    complaint = Chain(chain.id("gate"))
    shown = complaint.inline("preview", "preview", result)
    message = f"The validation with `{validation.operation.tool.name}` failed.{expected} Its result is "
    for node in failing(complaint.stem, "validation-failed", message, shown).nodes:
        complaint.add(node)
    cases = {"true": Block((), Constant(True)), "false": complaint.block(NULL)}
    passed = chain.add(Switch(id=complaint.stem, on=condition, test="truthy", cases=cases))
    return Fork(id=validation.node_id, after=(_ALL_STEPS,), label=validation.label, body=chain.block(passed))


def _on_success(actions: tuple[Epilogue, ...]) -> Block:
    chain = Chain("")
    for action in actions:
        chain.add(
            attrs.evolve(lower_operation(action.node_id, action.operation, "action"), label=action.label)
        )
    return chain.block(NULL)


def _on_failure(actions: tuple[Epilogue, ...]) -> Block:
    chain = Chain("")
    for index, action in enumerate(actions):
        if index:
            chain.add(Join(id=f"{action.node_id}.turn", mode="settle"))
        call = lower_operation(f"{action.node_id}.call", action.operation, "action")
        body = Block((call,), Read(call.id))
        chain.add(
            Fork(id=action.node_id, label=action.label, body=body, needs=tuple(dict.fromkeys(_needs(action))))
        )
    return chain.block(NULL)


def _needs(action: Epilogue) -> Iterator[Read]:
    return (Read(read.source, (), read.name) for read in reads(action.operation.arguments))
