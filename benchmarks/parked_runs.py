"""What waiting runs cost one runner, and how soon a signal leads to the next call. See docs/performance.md."""

import argparse
import asyncio
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pacc

PLAN = """
input order: integer
step held = hold(order: order)
step sent = wait "paid" as number within "3d"
step shipped = ship(order: held, sent: sent)
"""
# Each event's value is the time at which its sender began to send it.
SENDER = """
import sys, time, pacc
signal = pacc.signal
for run_id in sys.stdin:
    signal(run_id.strip(), "paid", time.time(), journal=sys.argv[1])
"""
STARTS_AT_ONCE = 20
# Not a multiple of the runner's poll, so that signals fall on every part of it.
PAUSES = [0.005 + 0.007 * n for n in range(7)]

delays: list[float] = []


@pacc.tool(effect="write")
async def hold(order: int) -> int:
    return order


@pacc.tool(effect="write")
async def ship(order: int, sent: float) -> int:
    delays.append(time.time() - sent)
    return order


def footprint() -> tuple[float, int, int]:
    """Peak memory in MB, open descriptors and tasks."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak / 1e6, len(os.listdir("/dev/fd")), len(asyncio.all_tasks())


async def park(runner: pacc.Runner, orders: range) -> None:
    left = iter(orders)

    async def start_some() -> None:
        for order in left:
            await runner.start(PLAN, inputs={"order": order}, run_id=str(order))

    await asyncio.gather(*(start_some() for _ in range(STARTS_AT_ONCE)))
    for status in ("interrupted", "running"):
        for run in await runner.runs(status=status):
            await (await runner.get(run.run_id)).settled()


async def wake(runner: pacc.Runner, orders: range, send) -> str:
    delays.clear()
    for order in orders:
        await asyncio.sleep(PAUSES[order % len(PAUSES)])
        handle, before = await runner.get(str(order)), len(delays)
        await send(str(order))
        if (result := await handle.result()).output != order or len(delays) != before + 1:
            sys.exit(f"Wrong result: {result}")
    times = sorted(1000 * delay for delay in delays)
    return f"{statistics.median(times):.1f} | {times[len(times) * 95 // 100]:.1f} | {times[-1]:.1f}"


async def measure(journal: Path, runs: int, signals: int, idle: float) -> None:
    async with pacc.Runner(tools=[hold, ship], journal=journal) as runner:

        async def from_here(run_id: str) -> None:
            await runner.signal(run_id, "paid", time.time())

        async def from_elsewhere(run_id: str) -> None:
            sender.stdin.write(f"{run_id}\n".encode())

        async def row(expected: int) -> str:
            cpu = time.process_time()
            await asyncio.sleep(idle)
            share = (time.process_time() - cpu) / idle
            memory, descriptors, tasks = footprint()
            if (parked := len(await runner.runs(status="waiting"))) != expected:
                sys.exit(f"Wrong result: {parked} runs wait, and not {expected}.")
            return f"| {parked:,} | {memory:.1f} | {descriptors} | {tasks} | {share:.1%} |"

        # One whole run first, so that what is imported on first use counts for neither row.
        await park(runner, range(runs, runs + 1))
        await wake(runner, range(runs, runs + 1), from_here)
        print(
            "| Parked runs | Peak memory, MB | Descriptors | Tasks | CPU while idle |",
            "|---" * 5 + "|",
            sep="\n",
        )
        print(await row(0))
        began = time.perf_counter()
        await park(runner, range(runs))
        rate = runs / (time.perf_counter() - began)
        print(await row(runs))
        size = journal.stat().st_size / 1e6
        print(f"\nThey were started and parked at {rate:.0f} a second, in a journal of {size:.0f} MB.\n")

        print(
            "| From a signal to the next call | Median ms | 95th percentile | Most |",
            "|---" * 4 + "|",
            sep="\n",
        )
        print(f"| In the runner's process | {await wake(runner, range(signals), from_here)} |")
        sender = await asyncio.create_subprocess_exec(
            sys.executable, "-c", SENDER, journal, stdin=asyncio.subprocess.PIPE
        )
        try:
            print(
                f"| From another process | {await wake(runner, range(signals, 2 * signals), from_elsewhere)} |"
            )
        finally:
            sender.stdin.close()
            await sender.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Only check, at a tiny size, that it runs.")
    sizes = (10, 2, 0.05) if parser.parse_args().quick else (10_000, 200, 5.0)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder, "runs.db"), *sizes))
