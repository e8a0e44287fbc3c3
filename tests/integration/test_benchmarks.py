"""The benchmarks still run, and every engine still gets every result right. Nothing here judges speed."""

import os
import subprocess
import sys
from pathlib import Path

from integration.frameworks.environment import run_script

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(BENCHMARKS)}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_every_row_runs_on_every_engine():
    done = python("-m", "speed", "--quick")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\n## ") == done.stderr.count("Measuring") == 11
    for engine in ("pacc", "LangGraph", "dask", "pydantic-graph", "DBOS", "Monty"):
        assert f"| {engine} |" in done.stdout


def test_runs_are_parked_and_woken():
    done = python(BENCHMARKS / "parked_runs.py", "--quick")
    assert done.returncode == 0, done.stderr
    assert "\n| 10 | " in done.stdout and "| From another process | " in done.stdout


def test_a_wrong_result_ends_the_measurement():
    done = python(
        "-c",
        "from speed import probe; from speed.engines import on_pacc;"
        "on_pacc.FORMULATIONS['chain']['steps'] = lambda size: lambda: size - 1;"
        "probe._measure('pacc', 'chain', '5')",
    )
    assert (done.returncode, done.stderr) == (1, "Wrong result: chain on pacc (steps) gave 4.\n")


def test_the_time_of_a_worker_is_counted():
    done = python(
        "-c",
        "import subprocess, sys; from speed import clocks;"
        "burn = 'import time; input()\\nwhile time.process_time() < 0.3: pass\\nprint(flush=True); input()';"
        "worker = subprocess.Popen([sys.executable, '-c', burn], stdin=-1, stdout=-1, bufsize=0);"
        "clocks.WORKERS.append(worker.pid);"
        "print(clocks.timed(lambda: (worker.stdin.write(b'\\n'), worker.stdout.readline()))[1]['cpu']);"
        "worker.communicate(b'\\n')",
    )
    assert float(done.stdout) > 0.2, done.stderr


def test_an_unknown_row_is_refused():
    done = python("-m", "speed", "memroy")
    assert done.returncode == 2
    assert "There is no row `memroy`" in done.stderr


def test_the_code_modes_repeat_the_writes_that_are_published():
    table = run_script("-m", "code_modes", "--scenarios", "resend", "crash-in-write", timeout=300)
    rows = [line for line in table.splitlines() if line.startswith(("| ", "Versions: "))]
    published = (BENCHMARKS.parent / "docs/performance.md").read_text().splitlines()
    assert len(rows) == 5 and [row for row in rows if row not in published] == []
