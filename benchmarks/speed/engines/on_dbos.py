"""DBOS on SQLite in WAL mode, without OpenTelemetry or Conductor. Launching it is not timed."""

import asyncio
import functools
import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any

from dbos import DBOS

from speed.workloads import Run, sleep_at

_DATABASE = "dbos.db"


@DBOS.step()
def _add_one_sync(x: int) -> int:
    return x + 1


@DBOS.step()
async def _add_one(x: int) -> int:
    return x + 1


@DBOS.step()
async def _nap(x: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return x + 1


@DBOS.workflow()
def _chain_sync(size: int) -> int:
    x = 0
    for _ in range(size):
        x = _add_one_sync(x)
    return x


@DBOS.workflow()
async def _chain(size: int) -> int:
    x = 0
    for _ in range(size):
        x = await _add_one(x)
    return x


@DBOS.workflow()
async def _lane(chain: int, size: int) -> int:
    x = 0
    for position in range(size):
        x = await _nap(x, sleep_at(chain, position))
    return x


@DBOS.workflow()
async def _skew(size: int) -> list[int]:
    """A workflow has to start its steps in a fixed order, so each chain is a child workflow."""
    handles = [await DBOS.start_workflow_async(_lane, chain, size) for chain in range(size)]
    return [await handle.get_result() for handle in handles]


@functools.cache
def _launch() -> asyncio.AbstractEventLoop:
    with closing(sqlite3.connect(_DATABASE)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    url = f"sqlite:///{_DATABASE}"
    DBOS(config={"name": "bench", "system_database_url": url, "enable_otlp": False, "log_level": "ERROR"})
    DBOS.launch()
    # One loop for every run: closing a loop shuts down the threads that DBOS has lent it.
    return asyncio.new_event_loop()


def _running(workflow: Callable[[int], Any], size: int) -> Run:
    loop = _launch()
    if workflow is _chain_sync:
        return lambda: workflow(size)
    return lambda: loop.run_until_complete(workflow(size))


FORMULATIONS = {
    "durable-chain": {
        "steps, sync": functools.partial(_running, _chain_sync),
        "steps, async": functools.partial(_running, _chain),
    },
    "durable-skew": {"child workflows": functools.partial(_running, _skew)},
}
