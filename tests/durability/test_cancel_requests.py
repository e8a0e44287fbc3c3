"""What a local run's owner, or its next one, makes of a request to cancel it."""

import time
from contextlib import closing

import anyio
import pytest

import pacc
from pacc.engine.header import Header
from pacc_runtime.drivers import live
from pacc_runtime.drivers.cancelling import cancel_at_once
from pacc_runtime.drivers.replay import restore
from pacc_runtime.journal.journal import Journal, RunLog
from support.durability import crash_image, events, until


def booking(*kinds):
    return "".join(f'step {kind} = book(kind: "{kind}") undo unbook(id: {kind})\n' for kind in kinds)


class Desk:
    """Tools that book, and run what is `during` a booking of some kind."""

    def __init__(self, journal):
        self.journal, self.log, self.during = journal, [], {}

        @pacc.tool(effect="write")
        async def book(kind: str) -> str:
            self.log.append(f"+{kind}")
            if kind in self.during:
                await self.during[kind]()
            return kind

        @pacc.tool(effect="write")
        async def unbook(id: str) -> None:
            self.log.append(f"-{id}")

        self.tools = [book, unbook]

    def run(self, plan, run=pacc.run, **options):
        return run(plan, tools=self.tools, journal=self.journal, run_id="r", **options)

    def resume(self):
        return pacc.resume("r", tools=self.tools, journal=self.journal)

    def store(self):
        return closing(Journal(self.journal))

    def request(self, undo=True):
        with self.store() as store:
            store.request_cancel("r", undo)

    def request_during(self, kind, undo=True, hang=False):
        async def request():
            self.request(undo)
            if hang:
                await anyio.sleep_forever()

        self.during[kind] = request

    def check_ended(self, result):
        assert result.status == "cancelled"
        assert self.resume() == pacc.replay("r", journal=self.journal) == result
        with self.store() as store:
            summary = store.summary("r")
            assert (summary.status, summary.ready, store.due(time.time())) == ("cancelled", False, [])


@pytest.fixture
def desk(journal, monkeypatch):
    monkeypatch.setattr(live, "_SECONDS_PER_POLL", 0.005)
    return Desk(journal)


def warned(result):
    return [warning.message for warning in result.warnings if warning.code == "not-undone"]


@pytest.mark.parametrize(("undo", "undone"), [(True, ["-b", "-a"]), (False, [])])
def test_the_write_in_flight_ends_and_no_other_starts(undo, undone, desk, run):
    desk.request_during("b", undo)
    desk.check_ended(desk.run(booking("a", "b", "c"), run))
    assert desk.log == ["+a", "+b", *undone]


def test_a_request_during_the_last_call_still_undoes(desk):
    desk.request_during("a")
    desk.check_ended(desk.run(booking("a")))
    assert desk.log == ["+a", "-a"]


def test_a_request_just_before_the_close_still_undoes(desk, monkeypatch):
    append_close = RunLog.append_close

    def close_late(log, entry, **options):
        desk.request()
        append_close(log, entry, **options)

    monkeypatch.setattr(RunLog, "append_close", close_late)
    desk.check_ended(desk.run(booking("a")))
    assert desk.log == ["+a", "-a"]


def test_a_write_that_outlasts_the_grace_is_named_and_not_undone(desk, run):
    desk.request_during("b", hang=True)
    result = desk.run(booking("a", "b"), run, grace=0.01)
    desk.check_ended(result)
    assert (desk.log, len(warned(result))) == (["+a", "+b", "-a"], 1)


@pytest.mark.parametrize("is_resolved", [False, True])
def test_a_write_that_a_crash_cut_short_is_undone_only_if_it_is_resolved(is_resolved, desk):
    async def crash():
        desk.image = crash_image(desk.journal)

    desk.during["b"] = crash
    desk.run(booking("a", "b", "c"))
    desk.journal, desk.log[:] = desk.image, []
    if is_resolved:
        pacc.resolve("r", desk.resume().waiting[0].call, result="b", journal=desk.journal)
    desk.request()
    result = desk.resume()
    desk.check_ended(result)
    assert (desk.log, len(warned(result))) == ((["-b", "-a"], 0) if is_resolved else (["-a"], 1))


def test_an_approval_that_was_not_acted_on_starts_nothing(desk):
    desk.tools[0] = desk.tools[0].with_options(approval=True)
    pacc.approve("r", desk.run(booking("a")).waiting[0].call, journal=desk.journal)
    desk.request()
    desk.check_ended(desk.resume())
    assert desk.log == []


def test_an_undo_can_wait_for_its_approval(desk):
    desk.tools[1] = desk.tools[1].with_options(approval=True)
    (wait,) = desk.run(booking("a") + 'step w = wait "x" within "1d"').waiting
    desk.request()
    (gate,) = desk.resume().waiting
    with desk.store() as store:
        summary = store.summary("r")
        assert (summary.status, summary.ready, summary.wakes_at) == ("waiting", False, None)
        assert list(store.history("r").open_questions()) == [gate.call] != [wait.call]
    pacc.approve("r", gate.call, journal=desk.journal)
    desk.check_ended(desk.resume())
    assert desk.log == ["+a", "-a"]


def test_a_sleep_that_is_sat_out_ends_at_once(desk, backend):
    async def main():
        async def request():
            await until(lambda: desk.log and events(desk.journal)[-1][0] == "question")
            desk.request()

        async with anyio.create_task_group() as group:
            group.start_soon(request)
            return await desk.run(booking("a") + 'step s = sleep "59s"', pacc.run_async)

    desk.check_ended(anyio.run(main, backend=backend))
    assert desk.log == ["+a", "-a"]


def test_asking_again_never_takes_an_undo_back(desk):
    desk.run(booking("a") + 'step w = wait "x"')
    for undo in (False, True, False):
        desk.request(undo)
    desk.check_ended(desk.resume())
    desk.request()
    assert desk.log == ["+a", "-a"]


@pytest.mark.parametrize(
    ("undo", "plan", "ends"), [(False, booking("a"), True), (True, "", True), (True, booking("a"), False)]
)
def test_a_run_with_nothing_to_undo_ends_without_its_tools(undo, plan, ends, desk):
    desk.run(plan + 'step w = wait "x"')
    desk.request(undo)
    with desk.store() as store:
        log, history = store.take("r")
        restore(machine := Header.of(history).machine(), history)
        assert cancel_at_once(machine, log, history) == ends
        log.release(finished=ends)
        assert ends or store.history("r").stored == history.stored
    desk.check_ended(desk.resume())


def test_what_can_no_longer_be_done_is_refused(desk):
    desk.run(booking("a") + 'step w = wait "x"')
    desk.request(undo=False)
    desk.resume()
    with pytest.raises(pacc.UsageError, match="cancelled without `undo`"):
        desk.request()
    pacc.run("step a = 1", journal=desk.journal, run_id="done")
    with desk.store() as store:
        with pytest.raises(pacc.UsageError, match="has ended as `cancelled`, so it takes no more events"):
            store.signal("r", "x", 1)
        with pytest.raises(pacc.UsageError, match="has ended as `completed`, so it cannot be cancelled"):
            store.request_cancel("done", undo=True)


@pytest.mark.parametrize(("undo", "log"), [(True, ["+a", "-a", "+a"]), (False, ["+a"])])
def test_other_runs_learn_what_came_of_a_once_write(undo, log, desk):
    desk.tools[0] = desk.tools[0].with_options(key=["kind"], once=True)
    desk.request_during("a", undo)
    desk.check_ended(desk.run(booking("a", "b")))
    desk.during.clear()
    assert pacc.run(booking("a"), tools=desk.tools, journal=desk.journal).status == "completed"
    assert desk.log == log
