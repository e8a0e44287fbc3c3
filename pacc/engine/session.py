"""A session: one process's turn at a run, from its beginning or from where its journal ends."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

import anyio
import attrs

from pacc.diagnostics import Diagnostic, PlanError
from pacc.engine.header import Header
from pacc.engine.options import DEFAULT_JOURNAL, ResumeOptions
from pacc.engine.prepare import Launch, missing_models, models_of, working_folder
from pacc.program import Tools, catalogue_of
from pacc.runnable import RunnablePlan, real_tools
from pacc.toolsources.catalogue import Catalogue, resources_of
from pacc.toolsources.loader import load_tools
from pacc_runtime.drivers.live import LiveDriver, LiveOptions
from pacc_runtime.drivers.performer import Performer, Surroundings
from pacc_runtime.drivers.replay import drain, restore
from pacc_runtime.drivers.reporter import notify
from pacc_runtime.errors import UsageError
from pacc_runtime.events import RunEnded
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.journal.journal import Journal, RunLog
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Result
from pacc_runtime.tools.spec import FIXED_AT_START, ToolSpec


class Session(Protocol):
    """On either engine."""

    @property
    def run_id(self) -> str: ...

    @property
    def header(self) -> Header: ...

    @property
    def options(self) -> ResumeOptions: ...

    async def drive(self, *, owns_loop: bool = False) -> Result: ...

    def stop(self) -> None: ...


@attrs.define
class LocalSession:
    header: Header
    machine: Machine
    options: ResumeOptions
    # None for a run that has finished, and so needs neither tools nor models.
    launch: Launch | None
    journal: Journal | None = None
    log: RunLog | None = None
    history: History | None = None
    _driver: LiveDriver | None = attrs.field(default=None, init=False)

    @property
    def run_id(self) -> str:
        return self.header.run_id

    async def drive(self, *, owns_loop: bool = False) -> Result:
        if (launch := self.launch) is None:
            return self.header.present(self.machine.result())
        header, options, available = self.header, self.options, resources_of(launch.catalogue)
        protected = (*available.files, *(self.journal.files if self.journal else ()))
        around = Surroundings(
            run_id=header.run_id, nonce=header.nonce, workdir=header.workdir, protected=protected
        )
        live = LiveOptions(
            timeout=header.budget.timeout,
            max_in_flight=options.get("max_in_flight") or header.max_in_flight,
            approver=options.get("approver"),
            observer=options.get("on_event"),
            owns_loop=owns_loop,
        )
        if (grace := options.get("grace")) is not None:
            live = attrs.evolve(live, grace=grace)
        performer = Performer(available.tools, launch.models, around)
        self._driver = LiveDriver(self.machine, performer, live, self.log, self.history)
        notify(live.observer, header.started(resumed=self.history is not None))
        try:
            result = header.present(await self._driver.run())
        except BaseException:
            notify(live.observer, RunEnded(Result(run_id=header.run_id, status="cancelled")))
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await launch.models.aclose()
        if self.journal is not None and not isinstance(header.work, RunnablePlan):
            from pacc.agent.memory import remember

            remember(self.journal, result)
        notify(live.observer, RunEnded(result))
        return result

    def stop(self) -> None:
        if self._driver is not None:
            self._driver.stop()


@contextmanager
def begin(launch: Launch, options: ResumeOptions) -> Iterator[Session]:
    header = launch.header
    if (engine := options.get("engine")) is not None:
        from pacc.engine.temporal.client import TemporalSession

        yield TemporalSession(engine, header, options)
        return
    session = LocalSession(header, header.machine(), options, launch)
    if (path := options.get("journal")) is None:
        yield session
        return
    with Journal(Path(path), create=True) as session.journal:
        session.log = session.journal.begin(header.run_id, header.title, header.to_dict())
        try:
            yield session
        finally:
            session.log.release(finished=session.machine.finished)


@contextmanager
def take_over(run_id: str, tools: Tools, options: ResumeOptions) -> Iterator[Session]:
    if (engine := options.get("engine")) is not None:
        from pacc.engine.temporal.client import TemporalSession

        yield TemporalSession(engine, run_id, options)
        return
    with ExitStack() as stack:
        journal = stack.enter_context(Journal(Path(options.get("journal") or DEFAULT_JOURNAL)))
        log, history = journal.take(run_id)
        machine: Machine | None = None
        stack.callback(lambda: log.release(finished=machine is not None and machine.finished))
        header = Header.of(history)
        machine = header.machine()
        restore(machine, history)
        if history.has_finished():
            drain(machine)
            yield LocalSession(header, machine, options, None)
            return
        header = attrs.evolve(header, workdir=working_folder(options.get("workdir") or header.workdir))
        catalogue = load_tools(header.tool_sources) if tools is None else catalogue_of(tools)
        check_same_tools(header, catalogue)
        models = models_of(options, catalogue)
        models.restore(header.models)
        if missing := missing_models(header.work, models):
            raise PlanError(Diagnostic("no-model", models.absence(name)) for name in missing)
        log.append(Entry("opened", time.time()))
        yield LocalSession(header, machine, options, Launch(header, catalogue, models), journal, log, history)


def check_same_tools(header: Header, catalogue: Catalogue) -> None:
    available = resources_of(catalogue).tools
    for name, stored in real_tools(header.work).items():
        if name not in available:
            raise UsageError(
                f"The run `{header.run_id}` needs the tool `{name}`, which is not loaded. "
                "Pass the tools that it began with."
            )
        if changed := _changes(stored, available[name].spec):
            raise UsageError(
                f"The tool `{name}` has changed since the run `{header.run_id}` began, in its {' and '.join(changed)}. "
                "Restore the tool, or start a new run."
            )


def _changes(stored: ToolSpec, current: ToolSpec) -> list[str]:
    return [
        field.replace("_", " ")
        for field in FIXED_AT_START
        if getattr(stored, field) != getattr(current, field)
    ]
