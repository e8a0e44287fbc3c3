"""Runs the job on every side in every scenario, starts it again after a kill, and counts the repeated writes."""

import argparse
import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from temporalio.testing import WorkflowEnvironment

from code_modes import shop

ROOT = Path(__file__).parents[2]
SIDES = {
    "pacc": "pacc",
    "pydantic_ai": "pydantic-ai",
    "pydantic_ai_temporal": "pydantic-ai on Temporal",
    "fastmcp": "FastMCP",
}
PACKAGES = ("pydantic-ai-slim", "pydantic-ai-harness", "temporalio", "fastmcp", "pydantic-monty")
ENDS_IN_A_KILL = {"crash", "crash-in-write", "late-approval"}
WHOLE_JOB = {
    *(f"refund {order} {order * 100}" for order in shop.ORDERS),
    f"mail {' '.join(map(shop.receipt, shop.ORDERS))}",
}


class WrongResult(Exception):
    pass


def measure(side: str, scenario: str, temporal_address: str) -> str:
    """The table's cell. A job that is left unfinished, or that missed its trouble, ends the benchmark."""
    environment = os.environ | {
        "SCENARIO": scenario,
        "TEMPORAL_ADDRESS": temporal_address,
        "PYTHONPATH": os.pathsep.join(
            str(ROOT / folder) for folder in (".", "grammar", "runtime", "stdlib_tools", "benchmarks")
        ),
        "FASTMCP_CHECK_FOR_UPDATES": "off",
    }
    with tempfile.TemporaryDirectory() as folder:
        for expected in [-signal.SIGKILL, 0] if scenario in ENDS_IN_A_KILL else [0]:
            command = [sys.executable, "-m", f"code_modes.on_{side}"]
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
            )
            if done.returncode != expected:
                raise WrongResult(f"{side} ended with {done.returncode} in `{scenario}`.\n{done.stderr}")
        writes = Path(folder, shop.WRITES).read_text().splitlines()
        asked = Path(folder, shop.QUESTIONS).exists()
    if set(writes) != WHOLE_JOB:
        raise WrongResult(f"{side} wrote {writes} in `{scenario}`.")
    if "approval" in scenario and not asked:
        raise WrongResult(f"{side} asked nobody in `{scenario}`.")
    repeats = len(writes) - len(WHOLE_JOB)
    return f"{repeats}, and asks a person" if asked and "approval" not in scenario else str(repeats)


async def report(sides: list[str], scenarios: list[str]) -> None:
    server = str(ROOT / ".cache/temporal/bin/temporal")
    rows = [["Writes repeated", *(SIDES[side] for side in sides)], ["---"] * (len(sides) + 1)]
    async with await WorkflowEnvironment.start_local(dev_server_existing_path=server) as temporal:
        address = temporal.client.service_client.config.target_host
        for scenario in scenarios:
            print(f"Measuring {scenario}", file=sys.stderr)
            cells = await asyncio.gather(
                *(asyncio.to_thread(measure, side, scenario, address) for side in sides)
            )
            rows.append([shop.SCENARIOS[scenario], *cells])
    # Temporal has printed its banner here.
    print()
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")
    print(f"\nVersions: {', '.join(f'{package} {version(package)}' for package in PACKAGES)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="code_modes", description=__doc__)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--scenarios", nargs="+", choices=shop.SCENARIOS, default=list(shop.SCENARIOS))
    options = parser.parse_args()
    try:
        asyncio.run(report(options.sides, options.scenarios))
    except WrongResult as error:
        sys.exit(f"Wrong result: {error}")
