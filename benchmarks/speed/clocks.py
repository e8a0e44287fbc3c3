"""Times a run in this process, and in the processes that work for it."""

import ctypes
import gc
import os
import time
from typing import Any

from speed.workloads import Run

# An engine that hands work to other processes lists their ids here.
WORKERS: list[int] = []


def timed(run: Run) -> tuple[Any, dict[str, float]]:
    """Its result, and its seconds. `cpu` is that of every thread and worker, in the kernel too."""
    clocks = [time.CLOCK_PROCESS_CPUTIME_ID, *map(_cpu_clock, WORKERS)]
    gc.collect()
    wall, cpu = time.perf_counter(), sum(map(time.clock_gettime, clocks))
    result = run()
    return result, {"cpu": sum(map(time.clock_gettime, clocks)) - cpu, "wall": time.perf_counter() - wall}


def _cpu_clock(pid: int) -> int:
    """`getrusage` leaves out a child that still runs, and `/proc` counts in hundredths of a second."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return clock.value
