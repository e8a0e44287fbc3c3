"""LangGraph: as a graph and through its functional API, each with async steps and with plain functions."""

import asyncio
import operator
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from speed.workloads import Run, Way, sleep_at

_DATABASE = "checkpoints.db"
_NO_LIMIT = 1_000_000

# From the size, whether steps are plain functions, and the checkpointer.
Build = Callable[[int, bool, Any], Any]


class Value(TypedDict):
    x: int


class Values(TypedDict):
    x: Annotated[list[int], operator.add]


class Lane(TypedDict):
    chain: int
    position: int


def _step(function: Callable[..., Any], sync: bool) -> Callable[..., Any]:
    async def step(state: Any) -> Any:
        return function(state)

    return function if sync else step


def _add_one(state: Value) -> Value:
    return {"x": state["x"] + 1}


def _nodes(size: int, sync: bool, saver: Any) -> Any:
    graph, step = StateGraph(Value), _step(_add_one, sync)
    for i in range(size):
        graph.add_node(f"s{i}", step)
        graph.add_edge(f"s{i - 1}" if i else START, f"s{i}")
    return graph.compile(checkpointer=saver)


def _loop(size: int, sync: bool, saver: Any) -> Any:
    graph = StateGraph(Value).add_node("step", _step(_add_one, sync)).add_edge(START, "step")
    graph.add_conditional_edges("step", _step(lambda state: "step" if state["x"] < size else END, sync))
    return graph.compile(checkpointer=saver)


def _sends(size: int, sync: bool, saver: Any) -> Any:
    graph = StateGraph(Values).add_node("step", _step(lambda x: {"x": [x + 1]}, sync))
    graph.add_conditional_edges(START, _step(lambda _: [Send("step", i) for i in range(size)], sync))
    return graph.compile(checkpointer=saver)


def _tasks_in_turn(size: int, sync: bool, saver: Any) -> Any:
    step = task(_step(lambda x: x + 1, sync))

    def plain(_: Any) -> Value:
        x = 0
        for _ in range(size):
            x = step(x).result()
        return {"x": x}

    async def awaiting(_: Any) -> Value:
        x = 0
        for _ in range(size):
            x = await step(x)
        return {"x": x}

    return entrypoint(checkpointer=saver)(plain if sync else awaiting)


def _tasks_at_once(size: int, sync: bool, saver: Any) -> Any:
    step = task(_step(lambda x: x + 1, sync))

    def plain(_: Any) -> Values:
        return {"x": [future.result() for future in [step(i) for i in range(size)]]}

    async def awaiting(_: Any) -> Values:
        return {"x": await asyncio.gather(*map(step, range(size)))}

    return entrypoint(checkpointer=saver)(plain if sync else awaiting)


def _skewed_subgraphs(size: int, sync: bool, saver: Any) -> Any:
    """A flat graph advances in waves, so each chain is a subgraph."""

    def plain_nap(state: Lane) -> dict[str, int]:
        time.sleep(sleep_at(**state))
        return {"position": state["position"] + 1}

    async def nap(state: Lane) -> dict[str, int]:
        await asyncio.sleep(sleep_at(**state))
        return {"position": state["position"] + 1}

    def plain_chain(state: Lane) -> Values:
        return {"x": [lane.invoke(state)["position"]]}

    async def chain(state: Lane) -> Values:
        return {"x": [(await lane.ainvoke(state))["position"]]}

    inner = StateGraph(Lane).add_node("nap", plain_nap if sync else nap).add_edge(START, "nap")
    inner.add_conditional_edges("nap", _step(lambda state: "nap" if state["position"] < size else END, sync))
    lane = inner.compile()
    sends = [Send("chain", {"chain": c, "position": 0}) for c in range(size)]
    graph = StateGraph(Values).add_node("chain", plain_chain if sync else chain)
    return graph.add_conditional_edges(START, _step(lambda _: sends, sync)).compile(checkpointer=saver)


def _skewed_tasks(size: int, sync: bool, saver: Any) -> Any:
    @task
    async def nap(x: int, seconds: float) -> int:
        await asyncio.sleep(seconds)
        return x + 1

    async def chain(c: int) -> int:
        x = 0
        for position in range(size):
            x = await nap(x, sleep_at(c, position))
        return x

    async def chains(_: Any) -> Values:
        return {"x": await asyncio.gather(*map(chain, range(size)))}

    return entrypoint(checkpointer=saver)(chains)


def _running(build: Build, first: Any, size: int, *, sync: bool, durable: bool) -> Run:
    graph = build(size, sync, None)
    config = {"recursion_limit": _NO_LIMIT, "configurable": {"thread_id": str(uuid.uuid4())}}
    if build is _skewed_subgraphs:
        # Python's default pool has too few threads for every chain to sleep at once.
        config["max_concurrency"] = 2 * size

    def plain() -> Any:
        if not durable:
            return graph.invoke({"x": first}, config)["x"]
        with SqliteSaver.from_conn_string(_DATABASE) as graph.checkpointer:
            return graph.invoke({"x": first}, config, durability="sync")["x"]

    async def awaiting() -> Any:
        if not durable:
            return (await graph.ainvoke({"x": first}, config))["x"]
        async with AsyncSqliteSaver.from_conn_string(_DATABASE) as graph.checkpointer:
            return (await graph.ainvoke({"x": first}, config, durability="sync"))["x"]

    return plain if sync else lambda: asyncio.run(awaiting())


def _ways(builds: dict[str, Build], first: Any, *, durable: bool = False, syncs: Any = (True, False)) -> Any:
    return {
        f"{name}, {'sync' if sync else 'async'}": partial(_running, build, first, sync=sync, durable=durable)
        for name, build in builds.items()
        for sync in syncs
    }


def _skew_ways(*, durable: bool) -> dict[str, Way]:
    subgraphs = _ways({"subgraphs": _skewed_subgraphs}, [], durable=durable)
    return subgraphs | _ways({"tasks": _skewed_tasks}, [], durable=durable, syncs=[False])


def _building(size: int) -> Run:
    def build() -> Run:
        graph = _nodes(size, True, None)
        return lambda: graph.invoke({"x": 0}, {"recursion_limit": _NO_LIMIT})["x"]

    return build


_CHAINS = {"loop": _loop, "nodes": _nodes, "tasks": _tasks_in_turn}
_FAN_OUTS = {"Send": _sends, "tasks": _tasks_at_once}

FORMULATIONS = {
    "chain": _ways(_CHAINS, 0),
    "fan-out": _ways(_FAN_OUTS, []),
    "skew": _skew_ways(durable=False),
    "sync-chain": _ways(_CHAINS, 0, syncs=[True]),
    # A node per step is left out: with checkpoints, it takes far more CPU than the loop does.
    "durable-chain": _ways({"loop": _loop, "tasks": _tasks_in_turn}, 0, durable=True),
    "durable-fan-out": _ways(_FAN_OUTS, [], durable=True),
    "durable-skew": _skew_ways(durable=True),
    "build": {"nodes": _building},
}
