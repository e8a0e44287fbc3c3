"""Sets up a worker, and runs it."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from pathlib import Path

from pacc.engine.options import WorkerOptions
from pacc.engine.temporal.client import codec_of, connect, need_asyncio
from pacc.engine.temporal.needs import WorkerHost
from pacc.engine.temporal.settings import Temporal, task_queue_of
from pacc.toolsources.catalogue import Catalogue
from pacc_runtime.drivers.policy import DEFAULT_GRACE, DEFAULT_MAX_IN_FLIGHT
from pacc_runtime.drivers.temporal.remote import RemoteRun
from pacc_runtime.drivers.temporal.worker import serve
from pacc_runtime.threads import DaemonExecutor

Notify = Callable[[str], object]


async def work(engine: Temporal, catalogue: Catalogue, options: WorkerOptions, notify: Notify) -> None:
    need_asyncio()
    codec, task_queue = codec_of(engine), task_queue_of(engine)
    secrets = (engine.tls_ca, engine.tls_cert, engine.tls_key, codec.store and codec.store.folder)
    host = WorkerHost(catalogue, options, tuple(Path(os.path.realpath(path)) for path in secrets if path))
    client = await connect(engine)
    # It fails in plain words if the namespace or the key is wrong.
    await RemoteRun(client, "").has_workers(task_queue)
    greeting = (
        f"Serving {len(catalogue.tools)} tools on the task queue `{task_queue}`, in the namespace "
        f"`{client.namespace}` of {client.service_client.config.target_host}."
    )
    grace = options.get("grace")
    try:
        await serve(
            client,
            task_queue,
            host,
            codec,
            max_in_flight=options.get("max_in_flight") or DEFAULT_MAX_IN_FLIGHT,
            grace=DEFAULT_GRACE if grace is None else grace,
            on_ready=lambda: notify(greeting),
        )
    finally:
        await host.aclose()


def work_blocking(engine: Temporal, catalogue: Catalogue, options: WorkerOptions, notify: Notify) -> None:
    """Until Ctrl-C or SIGTERM. A second one does not wait for the calls in flight."""

    async def work_until_signal() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(DaemonExecutor())
        working = asyncio.create_task(work(engine, catalogue, options, notify))

        def stop(number: int, frame: object) -> None:
            if working.cancelling():
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(notify, "Stopping once the calls in flight have ended.")
            loop.call_soon_threadsafe(working.cancel)

        on_main_thread = threading.current_thread() is threading.main_thread()
        previous = {
            each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM) if on_main_thread
        }
        try:
            await asyncio.wait([working])
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
        if not working.cancelled():
            working.result()

    asyncio.run(work_until_signal())
