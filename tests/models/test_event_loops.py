"""One instance across calls, runs and event loops."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from pacc_runtime.models.protocol import ModelRequest
from support.model_server import HANG, echo_together, says

BACKENDS = ["asyncio", "trio"]


def request(text="Hi."):
    return ModelRequest(messages=[{"role": "user", "content": text}])


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
    return condition()


def test_loops_share_an_instance_at_once_and_leave_no_connection_behind(server, model):
    server.script("m", echo_together(2))

    def run(backend):
        return anyio.run(model.complete, request(backend), backend=backend).text

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(run, BACKENDS)) == BACKENDS
    assert eventually(lambda: not server.connections)


@pytest.mark.parametrize("backend", BACKENDS)
def test_closing_lets_a_call_finish_and_leaves_the_model_usable(server, model, backend):
    closed = threading.Event()
    server.script("m", lambda request: closed.wait(30) and says("Late."), says("Again."))

    async def close():
        await anyio.to_thread.run_sync(eventually, lambda: server.requests)
        await model.aclose()
        closed.set()

    async def main():
        await model.aclose()
        async with anyio.create_task_group() as group:
            group.start_soon(close)
            assert (await model.complete(request())).text == "Late."
        assert await anyio.to_thread.run_sync(eventually, lambda: not server.connections)
        assert [(await model.complete(request())).text for _ in range(2)] == ["Again."] * 2
        assert len(server.connections) == 1
        await model.aclose()
        assert await anyio.to_thread.run_sync(eventually, lambda: not server.connections)

    anyio.run(main, backend=backend)


def test_a_call_can_be_cancelled(server, ask, model, portal):
    server.script("m", HANG, says("Next."))
    call = portal.start_task_soon(model.complete, request())
    assert eventually(lambda: server.requests) and call.cancel()
    assert ask().text == "Next."
