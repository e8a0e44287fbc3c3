"""The functions that serve runs on Temporal."""

import logging
from typing import Unpack

from pacc.program import Tools, catalogue_of
from pacc.running.blocking import refuse_running_loop
from pacc.running.options import WorkerOptions, check_options
from pacc.temporal.settings import Temporal

_log = logging.getLogger("pacc")


def worker(engine: Temporal, *, tools: Tools = None, **options: Unpack[WorkerOptions]) -> None:
    """Serve runs on the engine's task queue, until Ctrl-C or SIGTERM.

    Args:
        tools: As for `run`. Each must have the schemas, effect and guardrails that a run was compiled with.
        model: The default model, for a run that names none, or names this one.
        models: They stand in for a run's models of the same names.
        base_url: The server of a run's default model, and the only one that gets OPENAI_API_KEY.
        workdir: The folder that file tools are confined to. By default, each run's own.
        max_in_flight: The most calls at once, of all runs. By default, 256.
        grace: Seconds that calls in flight get to finish when it stops. By default, 10.
    """
    check_options({"engine": engine, **options}, {"engine": Temporal, **WorkerOptions.__annotations__})
    refuse_running_loop("pacc.worker")
    from pacc.temporal.serving import work_blocking

    work_blocking(engine, catalogue_of(tools), options, _log.info)


async def worker_async(engine: Temporal, *, tools: Tools = None, **options: Unpack[WorkerOptions]) -> None:
    """`worker`, on asyncio, until it is cancelled."""
    check_options({"engine": engine, **options}, {"engine": Temporal, **WorkerOptions.__annotations__})
    from pacc.temporal.serving import work

    await work(engine, catalogue_of(tools), options, _log.info)
