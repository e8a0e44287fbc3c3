import copy
import json

from hypothesis import given

from pacc.toolsources.catalogue import parts_of
from pacc_runtime.ir import codec, nodes
from pacc_runtime.ir.listing import listing
from pacc_runtime.ir.operands import Operand, reads
from support.properties import PLANS, compiled, examples


def ir_of(plan):
    return parts_of(compiled(plan))[0].ir


def sources(*operands):
    return {read.source for operand in operands for read in reads(operand)}


def surely_ended(block):
    """The nodes that end before each one starts. It fails on a cycle, and on an edge that leaves the block."""
    before, left = {}, list(block.nodes)
    while left:
        ready = [node for node in left if all(awaited in before for awaited in node.after)]
        assert ready, f"These can never start: {[node.id for node in left]}"
        for node in ready:
            before[node.id] = set(node.after).union(*(before[awaited] for awaited in node.after))
        left = [node for node in left if node.id not in before]
    return before


def check_reads(block, visible):
    before = surely_ended(block)
    for node in block.nodes:
        seen = visible | before[node.id]
        fields = nodes.fields_of(node)
        after_a_round = [fields.pop(name) for name in ("until", "carry", "collect") if name in fields]
        operands = [part for part in fields.values() if isinstance(part, Operand)]
        assert sources(*operands, *fields.get("operands", ())) <= seen, node
        if isinstance(node, nodes.ForEach | nodes.Repeat):
            variable = nodes.item_source if isinstance(node, nodes.ForEach) else nodes.previous_source
            seen = seen | {variable(node.id)}
            assert sources(*after_a_round) <= seen | {inner.id for inner in node.body.nodes}
        for inner in nodes.blocks_of(node):
            check_reads(inner, seen)
    assert sources(block.result) <= visible | set(before)


@examples(70)
@given(PLANS)
def test_the_ir_is_well_formed(plan):
    ir = ir_of(plan)
    ids = [node.id for node in ir.nodes()]
    assert len(ids) == len(set(ids))
    inputs, main = set(map(nodes.input_source, ir.inputs)), {node.id for node in ir.main.nodes}
    check_reads(ir.main, inputs)
    check_reads(ir.on_success, inputs | main)
    check_reads(ir.on_failure, inputs | main | {nodes.FAILURE_SOURCE})
    assert {ir.output, *ir.steps.values()} <= main
    # Each of these can stand for a reference or a dependency, which takes an edge of its own.
    mentions = sum(json.dumps(plan).count(step.get("id", "\0")) for step in plan["steps"])
    assert sum(len(node.after) for node in ir.main.nodes) <= 4 * len(main) + mentions


@examples(40)
@given(PLANS)
def test_compiling_is_deterministic_and_the_ir_survives_storage(plan):
    original, text = copy.deepcopy(plan), json.dumps(plan)
    ir = ir_of(text)
    stored = json.dumps(codec.encode(ir))
    assert json.dumps(codec.encode(ir_of(text))) == stored
    assert json.dumps(compiled(plan).to_dict()) == json.dumps(compiled(text).to_dict())
    assert plan == original

    decoded = codec.decode(json.loads(stored))
    assert (decoded.main, decoded.on_success, decoded.on_failure) == (ir.main, ir.on_success, ir.on_failure)
    assert (json.dumps(codec.encode(decoded)), listing(decoded)) == (stored, listing(ir))
