"""One caller's session. All that it knows is in the journal, so any number of these, in any process, are one session.

What an answer tells the caller is stored before the answer is given. That it arrived is stored afterwards. So a crash
can leave a session more careful than it need be, and never less.
"""

import json
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import anyio

from pacc.diagnostics import Diagnostic, PlanError
from pacc.engine import decisions
from pacc.engine.options import BY_NAME, NAME, as_json
from pacc.engine.prepare import Launch
from pacc.gateway.admission import Admission, Attached, HeldUp, Request
from pacc.gateway.answers import Answer, FoundTools, Telling, rejection
from pacc.gateway.finder import Finder
from pacc.gateway.replayed import ReplayedRun
from pacc.gateway.shared_writes import SharedWrites
from pacc.gateway.state import stored_state
from pacc.runner.host import ENDED
from pacc_runtime.decisions import APPROVABLE
from pacc_runtime.errors import AlreadyDecided, RunNotFound, UsageError
from pacc_runtime.journal.journal import Journal
from pacc_runtime.journal.sessions import session_lock
from pacc_runtime.options import TEXT
from pacc_runtime.result import Waiting
from pacc_runtime.threads import finish_in_thread, run_in_thread
from pacc_runtime.values import preview

# A request sits out a sleep that ends within this. Clients commonly give up after a minute.
_LONGEST_HOLD = timedelta(seconds=30)
_SECONDS_PER_LOOK = 0.01


class Queue:
    """Shared by a session's objects in one process, so that its plans are taken in the order in which they came."""

    def __init__(self) -> None:
        self.turn = anyio.Lock()


class Session:
    def __init__(self, admission: Admission, finder: Finder, max_output: int, queue: Queue) -> None:
        self.name = admission.session
        self._admission = admission
        self._runs = admission.runs
        self._finder = finder
        self._max_output = max_output
        self._queue = queue

    async def find_tools(self, query: object) -> FoundTools:
        found: FoundTools = await run_in_thread(self._finder.find, "" if query is None else str(query))
        return found

    async def run_plan(self, plan: object, inputs: object = None, request_id: object = None) -> Answer:
        """Follow it with `delivered` or `lost`. If it is cancelled, the run goes on and its answer is lost."""
        try:
            run_id = await self._admit(_request(plan, inputs, request_id))
        except PlanError as error:
            return rejection(error.diagnostics, error.warnings)
        return await self._answer(run_id)

    async def get_run(self, run_id: object) -> Answer:
        """As `run_plan`."""
        if not (isinstance(run_id, str) and NAME.holds(run_id)) or await self._replay(run_id) is None:
            return _unknown(run_id)
        self._runs.host.wake(run_id)
        return await self._answer(run_id)

    async def delivered(self, answer: Answer) -> None:
        await self._note_delivery(answer, delivered=True)

    async def lost(self, answer: Answer) -> None:
        """It may follow `delivered`, as when a cancellation crosses the answer."""
        await self._note_delivery(answer, delivered=False)

    async def questions(self, run_id: str) -> list[Waiting]:
        """The calls that a person can approve, in full. They are not for the caller's model to read."""
        run = await self._replay(run_id)
        return [each for each in run.result.waiting if each.reason in APPROVABLE] if run else []

    async def decide(self, run_id: str, call: str, approved: bool) -> None:
        """Record a person's answer, unless someone else has been quicker."""
        if any(each.call == call for each in await self.questions(run_id)):
            verb = decisions.approve if approved else decisions.deny
            with suppress(AlreadyDecided):
                await finish_in_thread(partial(verb, run_id, call, journal=self._runs.journal))
            self._runs.host.wake(run_id)

    async def _admit(self, request: Request) -> str:
        while True:
            async with self._queue.turn:
                outcome = await self._runs.to_its_end(partial(self._admit_alone, request))
            if isinstance(outcome, Attached):
                return outcome.run_id
            with suppress(RunNotFound):
                await self._runs.settle(outcome.by)
            await anyio.sleep(_SECONDS_PER_LOOK)

    async def _admit_alone(self, request: Request) -> Attached | HeldUp:
        admission, lock = self._admission, session_lock(self._runs.journal, self.name)
        while not await finish_in_thread(lock.acquire):
            pass
        try:
            outcome = await finish_in_thread(admission.decide, request)
            if not isinstance(outcome, Launch):
                return outcome
            await self._runs.host.start(outcome, admission.options, admission.catalogue)
            return Attached(outcome.header.run_id)
        finally:
            lock.release()

    async def _answer(self, run_id: str) -> Answer:
        with self._runs.awaiting(run_id):
            try:
                run, trouble = await self._take_on(run_id)
            except RunNotFound:
                run, trouble = None, None
            if run is None:
                message = f"This plan was run before, as `{run_id}`, and that run has been deleted."
                return rejection([Diagnostic("unknown-run", message)])
            self._runs.lost.discard(run_id)
            try:
                return await finish_in_thread(self._tell, run, trouble)
            except BaseException:
                await finish_in_thread(partial(self._store_delivery, run_id, delivered=False))
                raise

    async def _take_on(self, run_id: str) -> tuple[ReplayedRun | None, str | None]:
        """As far as it can go now. With it comes the reason, if it cannot go on in this process."""
        hold_until = datetime.now(UTC) + _LONGEST_HOLD
        while True:
            trouble = await self._runs.settle(run_id)
            run = await self._replay(run_id)
            if run is None or trouble:
                return run, trouble
            if not run.is_at_rest:
                # Something has woken it since.
                continue
            timers = [
                each.wakes_at for each in run.result.waiting if each.reason == "timer" and each.wakes_at
            ]
            if not timers or min(timers) > hold_until:
                return run, None
            await anyio.sleep(max((min(timers) - datetime.now(UTC)).total_seconds(), _SECONDS_PER_LOOK))

    async def _replay(self, run_id: str) -> ReplayedRun | None:
        def read() -> ReplayedRun | None:
            with closing(Journal(self._runs.journal)) as journal:
                return self._runs.replay(journal, run_id, self.name)

        return await finish_in_thread(read)

    def _tell(self, run: ReplayedRun, trouble: str | None) -> Answer:
        with stored_state(self._runs.journal, self.name) as (state, _):
            telling = Telling(
                run, self._runs.journal, self._max_output, exposed=state.exposed, trouble=trouble
            )
            state.exposed = telling.exposed
            for name in run.result.steps:
                if name in run.steps:
                    state.keep(name, run.run_id, name)
                else:
                    # An older value must not pass for that of a step that has none.
                    state.kept.pop(name, None)
            if telling.output_name is not None:
                state.keep(telling.output_name, run.run_id, None)
            if (sent := state.runs.get(run.run_id)) is not None:
                sent.has_begun = True
                sent.concludes = run.result.status == "completed" and not run.plan.compiled.continues
                if run.result.status == "completed" and run.shared == SharedWrites():
                    sent.shares = False
                sent.handed_by = self._runs.token if run.has_ended else None
        return telling.answer

    async def _note_delivery(self, answer: Answer, *, delivered: bool) -> None:
        if answer["run_id"] is not None and answer["status"] in ENDED:
            if not delivered:
                self._runs.lost.add(answer["run_id"])
            await finish_in_thread(partial(self._store_delivery, answer["run_id"], delivered=delivered))

    def _store_delivery(self, run_id: str, *, delivered: bool) -> None:
        with stored_state(self._runs.journal, self.name) as (state, _):
            if (sent := state.runs.get(run_id)) is not None:
                sent.delivered, sent.handed_by = delivered and run_id not in self._runs.lost, None


def _request(plan: object, inputs: object, request_id: object) -> Request:
    """Models send an empty text for what they mean to leave out, and an object as its JSON."""

    def refusal(name: str, expected: str, value: object) -> PlanError:
        return PlanError([Diagnostic("bad-request", f"`{name}` must be {expected}, not {preview(value)}.")])

    if not isinstance(plan, str | dict | list):
        raise refusal("plan", "the text of a plan, or its JSON", plan)
    if isinstance(inputs, str):
        with suppress(ValueError, RecursionError):
            inputs = json.loads(inputs or "null")
    if not BY_NAME.or_none().holds(inputs):
        raise refusal("inputs", "an object", inputs)
    if type(request_id) is int:
        request_id = str(request_id)
    if request_id not in (None, "") and not (NAME.holds(request_id) and TEXT.holds(request_id)):
        raise refusal("request_id", NAME.expected, request_id)
    try:
        return Request(plan, as_json(inputs or {}, "`inputs`"), str(request_id) if request_id else None)
    except UsageError as error:
        raise PlanError([Diagnostic("bad-input", str(error))]) from None


def _unknown(run_id: object) -> Answer:
    """The same for another session's run as for none."""
    return rejection([Diagnostic("unknown-run", f"This session has no run {preview(run_id)}.")])
