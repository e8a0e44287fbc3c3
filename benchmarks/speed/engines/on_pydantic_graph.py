"""pydantic-graph, through its graph builder, without instrumentation."""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic_graph import GraphBuilder, StepContext, reduce_list_append

from speed.workloads import Run, sleep_at

Context = StepContext[None, None, Any]


def _builder() -> Any:
    return GraphBuilder(input_type=object, output_type=object, auto_instrument=False)


def _running(builder: Any, inputs: Any) -> Run:
    graph = builder.build()
    return lambda: asyncio.run(graph.run(inputs=inputs))


async def _add_one(context: Context) -> int:
    return context.inputs + 1


def _link(builder: Any, nodes: list[Any]) -> None:
    for position in range(1, len(nodes)):
        builder.add_edge(nodes[position - 1], nodes[position])


def _nodes(size: int) -> Run:
    builder = _builder()
    steps = [builder.step(_add_one, node_id=f"s{i}") for i in range(size)]
    _link(builder, [builder.start_node, *steps, builder.end_node])
    return _running(builder, 0)


def _loop(size: int) -> Run:
    builder = _builder()
    step = builder.step(_add_one)
    again = builder.match(int, matches=lambda x: x < size).to(step)
    decision = builder.decision().branch(again).branch(builder.match(int).to(builder.end_node))
    builder.add(builder.edge_from(builder.start_node).to(step), builder.edge_from(step).to(decision))
    return _running(builder, 0)


def _mapped(functions: list[Callable[..., Any]], inputs: list[Any]) -> Run:
    builder = _builder()
    steps = [builder.step(function, node_id=f"s{i}") for i, function in enumerate(functions)]
    builder.add_mapping_edge(builder.start_node, steps[0])
    _link(builder, [*steps, builder.join(reduce_list_append, initial_factory=list), builder.end_node])
    return _running(builder, inputs)


def _fan_out(size: int) -> Run:
    return _mapped([_add_one], list(range(size)))


def _skew(size: int) -> Run:
    async def nap(context: Context) -> Any:
        chain, position = context.inputs
        await asyncio.sleep(sleep_at(chain, position))
        return (chain, position + 1) if position + 1 < size else size

    return _mapped([nap] * size, [(chain, 0) for chain in range(size)])


FORMULATIONS = {
    "chain": {"nodes": _nodes, "loop": _loop},
    "fan-out": {"map": _fan_out},
    "skew": {"map": _skew},
}
