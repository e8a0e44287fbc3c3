"""Serves the page, and lets the runs that are acted on there go on.

A local run goes on in a runner's host, which only stands in here. It leaves alone the runs that nobody has acted on,
and waits a moment before each turn: a service's own runner has the service's tools and surroundings, and should be
first. On Temporal, the workers do it all.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import attrs
import uvicorn

from pacc.engine.page_address import announcing
from pacc.engine.temporal.settings import Temporal
from pacc.runner.equipment import Equipment
from pacc.runner.local import LocalHost
from pacc.ui.desk import Desk
from pacc.ui.guard import Guard
from pacc.ui.routes import app_for
from pacc_runtime.journal.journal import Journal
from pacc_runtime.result import Result

# A runner looks at the journal every 0.05 seconds.
_HEAD_START = 0.5
_SECONDS_TO_CLOSE = 2


@asynccontextmanager
async def serving(
    listener: socket.socket,
    journal: Path,
    engine: Temporal | None,
    equipment: Equipment | None,
    note: Callable[[str], None],
) -> AsyncIterator[str]:
    """Gives the address to open, with its token. Without `equipment`, this process executes no run."""
    host, port = listener.getsockname()
    origin, token = f"http://{host}:{port}", secrets.token_urlsafe(24)
    async with AsyncExitStack() as stack:
        if engine is not None:
            from pacc.engine.temporal.client import connect

            desk = Desk(journal, attrs.evolve(engine, client=await connect(engine)))
        else:
            Journal(journal, create=True).close()
            desk = (
                await stack.enter_async_context(_standing_in(journal, equipment, note))
                if equipment
                else Desk(journal, None)
            )
            stack.enter_context(announcing(journal, origin))
        app = Guard(app_for(desk), token, port)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SECONDS_TO_CLOSE,
        )
        web = _WebServer(config)
        task = asyncio.create_task(web.serve([listener]))
        try:
            yield f"{origin}/?token={token}"
        finally:
            web.should_exit = True
            await task


@asynccontextmanager
async def _standing_in(
    journal: Path, equipment: Equipment, note: Callable[[str], None]
) -> AsyncIterator[Desk]:
    loop, acted_on = asyncio.get_running_loop(), set[str]()

    def go_on(run_id: str) -> None:
        acted_on.add(run_id)
        loop.call_soon_threadsafe(host.wake, run_id)

    def on_result(result: Result, has_ended: bool) -> None:
        desk.troubles.pop(result.run_id or "", None)

    def on_trouble(run_id: str | None, error: Exception) -> None:
        if run_id is not None:
            desk.troubles[run_id] = str(error)
        note(str(error) if run_id is None else f"The run `{run_id}` cannot go on here. {error}")

    desk = Desk(journal, None, go_on)
    host = LocalHost(
        journal, equipment, on_result=on_result, on_trouble=on_trouble, only=acted_on, head_start=_HEAD_START
    )
    async with host.serving():
        yield desk


class _WebServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the command's."""
        yield
