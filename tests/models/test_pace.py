"""Requests to one server share a pace. The requests here are functions, so no server is needed."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from pacc_runtime.errors import ModelError, UsageError
from pacc_runtime.models import pace
from pacc_runtime.models.endpoint import Endpoint
from pacc_runtime.models.failures import Cause, RequestFailure
from pacc_runtime.models.openai_model import OpenAIModel


def paced(model="m", retries=2, concurrency=None, port=1):
    return pace.Pace(Endpoint(f"http://127.0.0.1:{port}/v1", "", "a key"), model, retries, concurrency)


class Server:
    """Serves `capacity` requests at once, and refuses the others."""

    def __init__(self, capacity, retry_after=0):
        self.capacity, self.retry_after = capacity, retry_after
        self.asked = self.served = self.busy = self.most = 0
        self.lock = threading.Lock()

    async def __call__(self):
        await anyio.sleep(0)
        with self.lock:
            self.asked += 1
            if self.busy >= self.capacity:
                raise RequestFailure(Cause.RATE_LIMIT, status=429, retry_after=self.retry_after)
            self.busy += 1
            self.most = max(self.most, self.busy)
        for _ in range(5):
            await anyio.sleep(0)
        with self.lock:
            self.busy -= 1
            self.served += 1


async def many(model, server, count):
    """Returns the failures."""
    failures = []

    async def one():
        try:
            await model.send(server)
        except ModelError as error:
            failures.append(error)

    with anyio.fail_after(20):
        async with anyio.create_task_group() as group:
            for _ in range(count):
                group.start_soon(one)
    return failures


def on_two_loops(model, server):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(anyio.run, many, model, server, 20, backend=name) for name in ("asyncio", "trio")]
    return [failure for run in runs for failure in run.result()]


def test_concurrency_holds_across_threads_and_loops():
    server = Server(100)
    assert (on_two_loops(paced(concurrency=3), server), server.served, server.most) == ([], 40, 3)


def test_none_fails_while_the_server_serves_some():
    server = Server(2)
    assert (on_two_loops(paced(retries=1), server), server.served) == ([], 40)


def test_a_server_that_serves_none_fails_the_whole_queue_in_a_few_rounds():
    server = Server(0)
    assert len(anyio.run(many, paced(), server, 40)) == 40
    assert server.asked < 2 * 40


def test_a_refusal_pauses_the_servers_other_models_and_no_other_server():
    async def main():
        assert await many(paced(retries=0), Server(0, retry_after=30), 1)
        assert await many(paced(port=2), Server(1), 1) == []
        other = Server(1)
        with anyio.move_on_after(0.01):
            await paced("other").send(other)
        assert other.asked == 0

    anyio.run(main)


def test_the_pace_recovers():
    async def main():
        await many(paced(), Server(1), 5)
        server = Server(100)
        await many(paced(), server, 60)
        assert server.most > 8

    anyio.run(main)


def test_a_server_that_served_within_the_minute_and_names_no_wait_is_waited_for():
    attempts = itertools.count()

    async def request():
        if 0 < next(attempts) < 5:
            raise RequestFailure(Cause.RATE_LIMIT, status=429)

    assert anyio.run(many, paced(retries=1, concurrency=1), request, 2) == []


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancelling_leaks_no_slot(backend):
    async def main():
        model = paced(concurrency=2)
        for turns in range(8):
            async with anyio.create_task_group() as group:
                group.start_soon(many, model, Server(100), 6)
                for _ in range(2 * turns):
                    await anyio.sleep(0)
                group.cancel_scope.cancel()
        server = Server(100)
        assert (await many(model, server, 6), server.most) == ([], 2)

    anyio.run(main, backend=backend)


def test_concurrency_is_checked_and_stored():
    with pytest.raises(UsageError, match="`concurrency` must be"):
        OpenAIModel("m", concurrency=0)
    assert (
        OpenAIModel.from_settings(OpenAIModel("m", concurrency=2).settings()).settings()["concurrency"] == 2
    )
