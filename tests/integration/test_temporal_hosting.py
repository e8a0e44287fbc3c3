"""Observers, kinds of error and process pools, on Temporal."""

import asyncio
import shutil

import pytest

import pacc
from integration.temporal_cluster.fixtures import TOOLS, engine_of, module_cluster
from pacc import events

cluster = module_cluster()

POOLS = """
import multiprocessing
import pacc

def square(n):
    return n * n

@pacc.tool(effect="read", timeout=60)
def squares(method: str, rounds: int) -> list[int]:
    for _ in range(rounds):
        with multiprocessing.get_context(method).Pool(2) as pool:
            found = pool.map(square, range(4))
    return found
"""


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "process-pools.py"
    path.write_text(POOLS)
    return path


@pytest.fixture(scope="module")
def engine(cluster, pools):
    cluster.start_workers(1, "main", "--tools", TOOLS, "--tools", pools)
    return engine_of(cluster, "main")


@pytest.mark.parametrize("is_async", [False, True])
def test_an_observer_gets_every_event_and_can_decide(engine, tmp_path, is_async):
    seen = []

    def decide(event):
        seen.append(event)
        if isinstance(event, events.CallWaiting):
            pacc.approve(event.run_id, event.waiting.call, engine=engine)
            raise ValueError("This changes nothing.")

    async def decide_later(event):
        await asyncio.sleep(0.05)
        await asyncio.to_thread(decide, event)

    plan, observer = (
        'step a = publish(name: "a") step b = publish(name: a + "b")',
        decide_later if is_async else decide,
    )
    result = asyncio.run(
        pacc.run_async(plan, tools=[TOOLS], engine=engine, workdir=tmp_path, on_event=observer)
    )

    assert (result.status, result.output) == ("completed", "ab")
    step = [events.StepStarted, events.CallWaiting, events.CallStarted, events.CallEnded, events.StepEnded]
    assert list(map(type, seen)) == [events.RunStarted, *step, *step, events.RunEnded]
    assert {event.run_id for event in seen} == {result.run_id}


def test_the_kinds_of_usage_error(engine, tmp_path):
    plan, options = 'step a = publish(name: "a")', {"engine": engine, "workdir": tmp_path, "run_id": "kinds"}
    assert pacc.run(plan, tools=[TOOLS], **options, on_event=lambda event: None).status == "waiting"
    with pytest.raises(pacc.RunExists):
        pacc.run(plan, tools=[TOOLS], **options)
    pacc.approve("kinds", "a:approval", engine=engine)
    with pytest.raises(pacc.AlreadyDecided):
        pacc.deny("kinds", "a:approval", engine=engine)

    async def follow_twice():
        return await asyncio.gather(*(pacc.resume_async("kinds", engine=engine) for _ in range(2)))

    # No client owns a run, so there is no RunOwned.
    assert [result.output for result in asyncio.run(follow_twice())] == ["a", "a"]


@pytest.mark.parametrize(("method", "rounds"), [("fork", 30), ("spawn", 1)])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_tool_of_a_file_can_use_a_process_pool(engine, pools, tmp_path, method, rounds, is_remote):
    plan = f'step a = squares(method: "{method}", rounds: {rounds})'
    # A copy, since each test forgets the modules that it has loaded.
    own = shutil.copy(pools, tmp_path)
    result = pacc.run(plan, tools=[own], workdir=tmp_path, engine=engine if is_remote else None)
    assert result.output == [0, 1, 4, 9], result.errors
