import asyncio
import threading

import anyio
import pytest

import pacc
from pacc import tool
from pacc_runtime.journal import journal as run_log
from support.durability import PATIENCE, crash_image, events, until


@pytest.mark.parametrize("is_async", [False, True])
def test_a_write_starts_once_its_intent_and_its_inputs_are_stored(run, journal, is_async):
    seen = []

    @tool(effect="read")
    async def price() -> int:
        return 7

    def pay(amount: int) -> None:
        seen.extend(events(journal))

    async def pay_async(amount: int) -> None:
        pay(amount)

    tools = [price, tool(pay_async if is_async else pay, name="pay")]
    run("step p = price() step w = pay(amount: p)", tools=tools, journal=journal)
    assert seen == [("returned", "p"), ("intent", "w")]


@pytest.mark.parametrize("effect", ["pure", "read"])
def test_a_writes_result_is_stored_before_its_dependants_start(run, journal, pay, effect):
    @tool(effect=effect)
    async def look(amount: int) -> list:
        return events(journal)

    result = run("step w = pay(amount: 1) step r = look(amount: w)", tools=[pay, look], journal=journal)
    assert result.output == [["intent", "w"], ["returned", "w"]]


def test_a_result_is_stored_while_other_calls_go_on(run, journal, pay):
    @tool(effect="pure")
    async def slow() -> None:
        await until(lambda: ("returned", "w") in events(journal))

    result = run("step s = slow() step w after none = pay(amount: 1)", tools=[pay, slow], journal=journal)
    assert result.status == "completed"


@pytest.mark.parametrize("options, limit", [({"concurrency": 1}, None), ({}, 1)])
def test_a_queued_write_is_not_taken_for_lost(run, journal, options, limit):
    paid, images = [], []

    @tool(**options)
    def pay(amount: int) -> None:
        paid.append(amount)
        if not images:
            images.append(crash_image(journal))

    plan = "step w = parallel [pay(amount: 1), pay(amount: 2), pay(amount: 3)]"
    run(plan, tools=[pay], journal=journal, run_id="r", max_in_flight=limit)
    paid.clear()
    result = pacc.resume("r", tools=[pay], journal=images[0])
    assert [(each.reason, each.args) for each in result.waiting] == [("unknown-outcome", {"amount": 1})]
    assert paid == [2, 3]


def test_writes_that_are_ready_together_share_commits(run, journal, monkeypatch):
    sizes, insert = [], run_log.insert_entries
    monkeypatch.setattr(
        run_log, "insert_entries", lambda *given: sizes.append(len(given[3])) or insert(*given)
    )

    @tool
    async def pay(amount: int) -> None: ...

    plan = f"step all = for n in {list(range(200))} concurrency 200 {{ step w = pay(amount: n) }}"
    assert run(plan, tools=[pay], journal=journal).status == "completed"
    # The header and `opened`, an intent and an outcome for each write, and `closed`.
    assert sum(sizes) == 2 + 2 * 200 + 1
    assert len(sizes) < 40


def hanging_write():
    began = []

    @tool
    async def hang() -> None:
        began.append(True)
        await anyio.sleep(PATIENCE)

    return hang, began


HANGING = "step a = pay(amount: 1) step b = try hang() step c = pay(amount: 2)"


def assert_left_resumable(journal, tools, paid):
    assert pacc.runs(journal=journal)[0].status == "interrupted"
    (waiting,) = pacc.resume("r", tools=tools, journal=journal).waiting
    assert (waiting.reason, waiting.tool, paid) == ("unknown-outcome", "hang", [1])


def test_a_cancel_scope_leaves_the_run_resumable(backend, journal, pay, paid):
    hang, began = hanging_write()

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: pacc.run_async(HANGING, tools=[pay, hang], journal=journal, run_id="r"))
            await until(lambda: began)
            group.cancel_scope.cancel()

    anyio.run(main, backend=backend)
    assert_left_resumable(journal, [pay, hang], paid)


@pytest.mark.parametrize("by_shutdown", [False, True])
def test_cancelling_its_asyncio_task_leaves_the_run_resumable(journal, pay, paid, by_shutdown):
    hang, began = hanging_write()

    async def main():
        task = asyncio.create_task(pacc.run_async(HANGING, tools=[pay, hang], journal=journal, run_id="r"))
        await until(lambda: began)
        if not by_shutdown:
            task.cancel()
            await asyncio.wait([task])
        return task

    assert asyncio.run(main()).cancelled()
    assert_left_resumable(journal, [pay, hang], paid)


def test_a_write_that_is_cancelled_before_it_starts_runs_on_resume(backend, journal, pay, paid):
    @tool(effect="read")
    async def price() -> int:
        scope.cancel()
        return 5

    async def main():
        nonlocal scope
        with anyio.CancelScope() as scope:
            plan = "step p = price() step w = pay(amount: p)"
            await pacc.run_async(plan, tools=[pay, price], journal=journal, run_id="r")

    scope = None
    anyio.run(main, backend=backend)
    assert paid == []
    assert pacc.resume("r", tools=[pay, price], journal=journal).status == "completed"
    assert paid == [5]


def test_the_last_result_is_stored_in_one_commit_with_the_ending(run, journal, pay, monkeypatch):
    commits = []
    insert = run_log.insert_entries

    def noting(connection, run, first, entries):
        commits.append([entry.kind for entry in entries])
        insert(connection, run, first, entries)

    monkeypatch.setattr(run_log, "insert_entries", noting)
    run("step a = pay(amount: 1) step b = pay(amount: 2)", tools=[pay], journal=journal)
    assert commits == [["header", "opened"], ["intent"], ["returned", "intent"], ["returned", "closed"]]


def test_a_blocking_run_of_async_tools_starts_no_thread(monkeypatch):
    @tool(effect="pure")
    async def one() -> int:
        return 1

    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    assert pacc.run("step a = one()", tools=[one]).output == 1
    assert started == []
