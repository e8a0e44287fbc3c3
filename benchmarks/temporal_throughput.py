"""Steps per second on Temporal: a plan, beside a hand-written workflow that makes the same calls.

    bash tests/integration/setup/temporal.sh
    python benchmarks/temporal_throughput.py [--quick] [--json]

It starts a development server and two workers for each side. A step is one call of a tool that adds 1. Both sides
run it as an activity with a heartbeat timeout and one attempt, outside the SDK's sandbox, with up to 256 in flight.
A time runs from the client's request to its result; for the plan, it includes compiling. Rounds alternate between
the sides, and the figures are medians. The target is a ratio of 0.9.
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
import uuid
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import pacc
from pacc import Temporal, worker_async

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from integration.temporal_cluster.cluster import Cluster

IN_FLIGHT = 256
WORKERS = 2


@pacc.tool(effect="write")
async def increment(n: int) -> int:
    """n + 1"""
    return n + 1


@activity.defn
async def increment_activity(n: int) -> int:
    return n + 1


async def step(n: int) -> int:
    return await workflow.execute_activity(
        increment_activity,
        n,
        start_to_close_timeout=timedelta(hours=1),
        heartbeat_timeout=timedelta(seconds=30),
        retry_policy=RetryPolicy(maximum_attempts=1),
    )


@workflow.defn(name="chain")
class Chain:
    @workflow.run
    async def run(self, steps: int) -> int:
        n = 0
        for _ in range(steps):
            n = await step(n)
        return n


@workflow.defn(name="fan-out")
class FanOut:
    @workflow.run
    async def run(self, steps: int) -> list[int]:
        room = asyncio.Semaphore(IN_FLIGHT)

        async def limited(n: int) -> int:
            async with room:
                return await step(n)

        return await asyncio.gather(*map(limited, range(steps)))


def plan_for(shape: str, steps: int) -> str:
    if shape == "fan-out":
        items = list(range(steps))
        return f"step all = for n in {items} max {steps} concurrency {IN_FLIGHT} {{ step = increment(n: n) }}"
    return "\n".join(f"step s{n} = increment(n: {f's{n - 1}' if n else 0})" for n in range(steps))


async def serve(side: str, address: str) -> None:
    client = await Client.connect(address)
    print("Serving", flush=True)
    if side == "pacc":
        await worker_async(Temporal(client=client, task_queue=side), tools=[increment])
    else:
        await Worker(
            client,
            task_queue=side,
            workflows=[Chain, FanOut],
            activities=[increment_activity],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=IN_FLIGHT,
        ).run()


async def steps_per_second(client: Client, side: str, shape: str, steps: int) -> float:
    started = time.perf_counter()
    if side == "pacc":
        engine = Temporal(client=client, task_queue=side)
        result = await pacc.run_async(plan_for(shape, steps), tools=[increment], engine=engine)
        assert result.status == "completed", (result.errors[:1], result.waiting[:1])
        output = result.output
    else:
        output = await client.execute_workflow(shape, steps, id=uuid.uuid4().hex, task_queue=side)
    seconds = time.perf_counter() - started
    assert output == (steps if shape == "chain" else list(range(1, steps + 1))), output
    return steps / seconds


async def measure(address: str, shapes: dict[str, int], rounds: int) -> list[dict[str, object]]:
    client, rows = await Client.connect(address), []
    for shape, steps in shapes.items():
        rates: dict[str, list[float]] = {"hand-written": [], "pacc": []}
        for side in rates:
            await steps_per_second(client, side, shape, 20)
        for turn in range(rounds):
            for side in sorted(rates, reverse=turn % 2 == 1):
                rates[side].append(await steps_per_second(client, side, shape, steps))
        ours, theirs = statistics.median(rates["pacc"]), statistics.median(rates["hand-written"])
        rows.append(
            {"shape": shape, "steps": steps, "pacc": ours, "hand_written": theirs, "ratio": ours / theirs}
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="one small round, to see that it works")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--serve", nargs=2, metavar=("SIDE", "ADDRESS"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        asyncio.run(serve(*options.serve))
        return
    shapes, rounds = (
        ({"chain": 30, "fan-out": 100}, 1) if options.quick else ({"chain": 200, "fan-out": 1000}, 5)
    )
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        for side in ("hand-written", "pacc"):
            cluster.start_serving(
                WORKERS, [sys.executable, Path(__file__).resolve(), "--serve", side, cluster.address]
            )
        rows = asyncio.run(measure(cluster.address, shapes, rounds))
    if options.json:
        print(json.dumps(rows))
        return
    print("| Shape | Steps | pacc, steps/s | Hand-written, steps/s | Ratio |\n|---|---|---|---|---|")
    for row in rows:
        print("| {shape} | {steps:,} | {pacc:.1f} | {hand_written:.1f} | {ratio:.2f} |".format_map(row))


if __name__ == "__main__":
    main()
