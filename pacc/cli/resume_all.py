"""`pacc resume --all`, which is a runner in a terminal."""

import asyncio
import os
from pathlib import Path
from typing import Any, cast

import anyio
import click

from pacc.analysis.phrases import counted
from pacc.cli.options import take_engine
from pacc.cli.output import INTERRUPTED, REJECTED, Console, describe_waiting, show_faults
from pacc.engine.options import RunOptions, check_options
from pacc.engine.prepare import working_folder
from pacc.runner.equipment import Equipment
from pacc.runner.local import LocalHost
from pacc_runtime.errors import UsageError
from pacc_runtime.result import Result
from pacc_runtime.threads import handling_signals, use_daemon_threads
from pacc_runtime.values import Json

_FAILED, _WAITING = 1, 3


def check_choice(run: str | None, retry_failed: bool, every: bool, watch: bool) -> None:
    if watch and not every:
        raise UsageError("`--watch` goes with `--all`.")
    if run is None and not every:
        raise click.UsageError("Missing argument 'RUN'. Name a run, or pass `--all`.")
    if run is not None and every:
        raise UsageError("`--all` covers every run that is ready, so it takes no run's id.")
    if retry_failed and every:
        raise UsageError("`--retry-failed` takes one run at a time, so it does not go with `--all`.")


def resume_all(console: Console, tools: tuple[str, ...], watch: bool, given: dict[str, Any]) -> int:
    log = _Log(console, given["journal"], is_quiet=given.pop("quiet"), is_stream=watch)
    if take_engine(given) is not None:
        raise UsageError(
            "On Temporal, runs go on by themselves while a worker serves them. Start `pacc worker`."
        )
    if os.environ.get("PACC_LOG") or os.environ.get("PACC_OTEL"):
        from pacc.telemetry import from_environment

        given["on_event"] = from_environment()
    check_options(given, RunOptions.__annotations__)
    if given["workdir"]:
        working_folder(given["workdir"])
    equipment, journal = Equipment(tools or None, (), cast(RunOptions, given)), Path(given["journal"])
    signals: list[int] = []

    async def serve() -> None:
        loop, stopped = asyncio.get_running_loop(), anyio.Event()
        use_daemon_threads(loop)
        host = LocalHost(journal, equipment, on_result=log.add_result, on_trouble=log.add_trouble)

        def on_signal(number: int, frame: object) -> None:
            signals.append(number)
            if len(signals) > 2:
                raise KeyboardInterrupt
            if len(signals) == 1:
                loop.call_soon_threadsafe(console.note, "Stopping once the calls in flight have ended.")
            loop.call_soon_threadsafe(host.stop)
            loop.call_soon_threadsafe(stopped.set)

        with handling_signals(on_signal):
            async with host.serving(create=watch):
                if watch:
                    log.note(f"Watching {journal} until Ctrl-C.")
                await (stopped.wait() if watch else host.idle())

    asyncio.run(serve())
    if watch:
        return 0
    log.sum_up()
    return INTERRUPTED if signals else log.exit_status()


class _Log:
    """As a stream, it keeps nothing, and `--json` prints a line for each entry."""

    def __init__(self, console: Console, journal: str, *, is_quiet: bool, is_stream: bool) -> None:
        self._console = console
        self._journal = journal
        self._is_quiet = is_quiet
        self._is_stream = is_stream
        # The latest of each run.
        self._entries: dict[str | None, dict[str, Json]] = {}

    def note(self, text: str, color: str | None = None) -> None:
        if not self._is_quiet:
            self._console.note(text, color)

    def add_result(self, result: Result, has_ended: bool) -> None:
        console, run_id = self._console, result.run_id or ""
        status = "interrupted" if result.status == "cancelled" and not has_ended else result.status
        self._add(result.to_dict() | {"status": status} if console.wants_json else {"status": status}, run_id)
        if not console.wants_json:
            console.answer(f"{run_id}  {status}")
            if not self._is_quiet:
                show_faults(console, result, None)
            for waiting in result.waiting[:1]:
                self.note(describe_waiting(waiting, run_id, self._journal), "yellow")

    def add_trouble(self, run_id: str | None, error: Exception) -> None:
        self._add({"run_id": run_id, "status": "refused", "message": str(error)}, run_id)
        if not self._console.wants_json:
            if run_id is not None:
                self._console.answer(f"{run_id}  refused")
            self._console.note(f"error: {error}", "red")

    def sum_up(self) -> None:
        if self._console.wants_json:
            self._console.answer_json({"runs": list(self._entries.values())})
        resumed = sum(entry["status"] != "refused" for entry in self._entries.values())
        self.note(f"Resumed {counted(resumed, 'run')}." if self._entries else "No run is ready.")

    def exit_status(self) -> int:
        statuses = {entry["status"] for entry in self._entries.values()}
        if statuses == {"refused"}:
            return REJECTED
        return _FAILED if statuses & {"failed", "refused"} else _WAITING if "waiting" in statuses else 0

    def _add(self, entry: dict[str, Json], run_id: str | None) -> None:
        if not self._is_stream:
            self._entries[run_id] = entry
        elif self._console.wants_json:
            self._console.answer_json(entry)
