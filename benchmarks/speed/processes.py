"""Starts each measurement in a fresh process, in an empty folder on the repository's disk."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
CACHE = BENCHMARKS.parent / ".cache" / "bench"
PEERS_PYTHON = CACHE / "peers" / "bin" / "python"
# Every figure is the median of at least this many processes.
SAMPLES = 5

# Nothing else is inherited, so no key can switch a peer's tracing on, and bytecode is cached as after an install.
_ENVIRONMENT = {
    "PATH": os.environ.get("PATH", os.defpath),
    "PYTHONPATH": str(BENCHMARKS),
    "PYTHONUTF8": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
}


class MeasurementError(Exception):
    """A process failed, or its result was wrong."""


def python_for(engine: str) -> str:
    return sys.executable if engine == "pacc" else str(PEERS_PYTHON)


def execute(command: Sequence[object]) -> tuple[str, dict[str, float]]:
    """Its output, and its seconds: to the first line of that, to its exit, and of CPU."""
    words = list(map(str, command))
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, tempfile.TemporaryFile("w+") as errors:
        cpu, began = _children_cpu(), time.perf_counter()
        environment = _ENVIRONMENT | {"HOME": folder}
        with subprocess.Popen(
            words, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process:
            assert process.stdout is not None
            output = process.stdout.readline()
            first = time.perf_counter() - began
            output += process.stdout.read()
        seconds = {"first": first, "wall": time.perf_counter() - began, "cpu": _children_cpu() - cpu}
        if process.returncode:
            errors.seek(0)
            raise MeasurementError(f"`{' '.join(words)}` failed:\n{errors.read()}")
    return output, seconds


def ask(engine: str, module: str, *arguments: object) -> Any:
    """The JSON that one of this package's modules prints."""
    return json.loads(execute([python_for(engine), "-m", f"speed.{module}", *arguments])[0])


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
