"""pacc, through its public API, with every check on. Outside `repeat`, each call is a step of its own."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import pacc
from speed.workloads import Order, Run, orders, sleep_at

JOURNAL = "runs.db"

_RECORDS = """
step orders = list_orders()
step groups = Object.groupBy(orders.filter(order => order.status == "paid"), order => order.region)
output Object.fromEntries(
  Object.entries(groups).map(([region, group]) => [region, group.reduce((sum, order) => sum + order.amount, 0)])
)
"""


async def add_one(x: int) -> int:
    return x + 1


def add_one_sync(x: int) -> int:
    return x + 1


async def nap(x: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return x + 1


def tools(effect: str = "pure", *, sync: bool = False) -> list[Any]:
    declare = partial(pacc.tool, effect=effect)
    return [declare(name="add_one")(add_one_sync if sync else add_one), declare()(nap)]


def chain(size: int) -> str:
    return "".join(f"step s{i} = add_one(x: {f's{i - 1}' if i else 0})\n" for i in range(size))


def chain_json(size: int) -> str:
    steps = [
        {"id": f"s{i}", "operations": [{"tool": "add_one", "args": {"x": {"$ref": f"s{i - 1}"} if i else 0}}]}
        for i in range(size)
    ]
    return json.dumps({"steps": steps})


def _fan_out(size: int) -> str:
    steps = "".join(f"step s{i} after none = add_one(x: {i})\n" for i in range(size))
    return f"{steps}output [{', '.join(f's{i}' for i in range(size))}]"


def _skew(size: int) -> str:
    steps = "".join(
        f"step s{c}_{p} after none = nap(x: {f's{c}_{p - 1}' if p else 0}, seconds: {sleep_at(c, p)})\n"
        for c in range(size)
        for p in range(size)
    )
    return f"{steps}output [{', '.join(f's{c}_{size - 1}' for c in range(size))}]"


def _running(plan: Callable[[int], str], size: int, *, durable: bool = False, sync: bool = False) -> Run:
    program = pacc.compile(plan(size), tools=tools("write" if durable else "pure", sync=sync))
    return lambda: pacc.run(program, journal=JOURNAL if durable else None).output


def _repeat(size: int) -> Run:
    plan = f"step loop = repeat {size} {{ step x = add_one(x: previous?.x ?? 0) }} until x == {size}"
    offered = [pacc.tool(effect="pure")(add_one)]
    return lambda: pacc.run(plan, tools=offered).output


def _records(size: int) -> Run:
    records = orders(size)

    @pacc.tool(effect="read")
    async def list_orders() -> list[Order]:
        return records

    return lambda: pacc.run(_RECORDS, tools=[list_orders]).output


def _building(plan: Callable[[int], str], size: int) -> Run:
    text, offered = plan(size), tools()

    def build() -> Run:
        program = pacc.compile(text, tools=offered)
        return lambda: pacc.run(program).output

    return build


FORMULATIONS = {
    "chain": {"steps": partial(_running, chain)},
    "fan-out": {"steps": partial(_running, _fan_out)},
    "skew": {"steps": partial(_running, _skew)},
    "sync-chain": {"steps": partial(_running, chain, sync=True)},
    "repeat": {"from source": _repeat},
    "records": {"from source": _records},
    "durable-chain": {"steps": partial(_running, chain, durable=True)},
    "durable-fan-out": {"steps": partial(_running, _fan_out, durable=True)},
    "durable-skew": {"steps": partial(_running, _skew, durable=True)},
    "build": {"JSON": partial(_building, chain_json), ".plan": partial(_building, chain)},
}
