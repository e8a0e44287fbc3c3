"""What a person sees of a run while it lasts, and how they answer its approvals in place."""

import json
import sys
from typing import Self

import click

from pacc.cli.console import Console
from pacc_runtime.drivers.questions import Approver
from pacc_runtime.events import Event, Observer, RunStarted, StepEnded
from pacc_runtime.result import Waiting

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "": None, "l": None, "later": None}


class Watcher:
    def __init__(self, console: Console, *, quiet: bool) -> None:
        self._console = console
        self.observer: Observer | None = None if quiet else self._observe
        at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        self.approver: Approver | None = self._ask if at_terminal else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def on_signal(self) -> None:
        self._console.note("Stopping once the calls in flight have ended. Press Ctrl-C again to stop now.")

    def _observe(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._console.note(f"{'Resuming' if event.resumed else 'Starting'} run {event.run_id}")
        elif isinstance(event, StepEnded) and event.parent is None:
            self._console.note(f"  {event.status:9}  {event.path}")

    def _ask(self, waiting: Waiting) -> bool | None:
        # All of the arguments: a person cannot approve what they were not shown.
        arguments = json.dumps(waiting.args, indent=2, ensure_ascii=False)
        self._console.note(f"{waiting.message}\n{waiting.tool} {arguments}", "yellow")
        while True:
            click.echo("Approve? [y]es, [n]o, or [L]ater: ", nl=False, err=True)
            if (answer := sys.stdin.readline().strip().lower()) in _ANSWERS:
                return _ANSWERS[answer]
