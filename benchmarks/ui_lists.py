"""How long the lists of `pacc ui` take to answer, on a journal of many runs. See docs/performance.md."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

import pacc
from pacc_runtime.journal.journal import Journal
from pacc_runtime.values import dump

# Of every ten runs, eight have completed, one sleeps and one waits for approval.
PLANS = ["step done = 1"] * 8 + ['step rest = sleep "3d"', "step paid = refund(cents: 200)"]
REPEATS = 15


@pacc.tool(effect="write", approval=True)
def refund(cents: int) -> int:
    return cents


def fill(path: Path, count: int) -> None:
    """Each plan runs once, and its record is copied, which takes a fraction of the time."""
    for number, plan in enumerate(PLANS):
        pacc.run(plan, tools=[refund], journal=path, run_id=f"order-{number}")
    journal = Journal(path)
    journal.database.connection.execute("PRAGMA synchronous = OFF")
    histories = [journal.history(f"order-{number}") for number in range(len(PLANS))]
    for number in range(len(PLANS), count):
        history = histories[number % len(PLANS)]
        log = journal.begin(f"order-{number}", None, dump(history.header))
        for entry in history.stored[1:]:
            log.append(entry)
        log.commit()
        log.release(finished=history.has_finished())
    journal.close()


def milliseconds(client: httpx2.Client, path: str) -> float:
    began = time.perf_counter()
    client.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    count = parser.parse_args().runs
    requests = {
        "The first page of runs": "/api/runs",
        "The last page": f"/api/runs?page={max(count // 50, 1)}",
        "A search that finds nothing": "/api/runs?search=nobody",
        "A status that no run has": "/api/runs?status=failed",
        "The inbox's first 50 questions": "/api/inbox",
    }
    with tempfile.TemporaryDirectory() as folder:
        fill(journal := Path(folder, "runs.db"), count)
        command = [sys.executable, "-c", "from pacc.cli import main; main()", "ui", "--journal", str(journal)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                origin, token = server.stdout.readline().strip().split("/?token=")
                headers = {"Authorization": f"Bearer {token}"}
                with httpx2.Client(base_url=origin, headers=headers, trust_env=False, timeout=60) as client:
                    print("| Request | Median ms | Most |\n|---|---|---|")
                    for name, path in requests.items():
                        times = [milliseconds(client, path) for _ in range(REPEATS)]
                        print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |")
            finally:
                server.terminate()
    print(f"\n{count:,} runs, at a load average of {os.getloadavg()[0]:.0f}.")


if __name__ == "__main__":
    main()
