"""What a person sees of a run while it lasts, and how they answer its approvals in place.

Lines that stay are the same everywhere. A terminal also gets a live frame, which a thread draws from the run's
progress a few times a second, so an event costs no drawing. A run that ends before the first frame never imports rich.
"""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import click

from pacc.cli.output import Console
from pacc.views.progress import Line, Progress, ProgressLines
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.events import Event, Observer
from pacc_runtime.result import Waiting

if TYPE_CHECKING:
    from pacc.cli.screen import Screen

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "": None, "l": None, "later": None}
_SECONDS_PER_FRAME = 0.125


class Watcher:
    def __init__(self, console: Console, *, quiet: bool) -> None:
        self._console = console
        self.observer: Observer | None = None if quiet else self._observe
        at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        self.approver: Approver | None = self._ask if at_terminal else None
        self._is_live = (
            not quiet and sys.stderr.isatty() and os.name == "posix" and os.environ.get("TERM") != "dumb"
        )
        self._progress = Progress()
        self._lines = ProgressLines(self._progress, beside_frame=self._is_live)
        self._screen: Screen | None = None
        self._ended = threading.Event()
        self._drawing = threading.Thread(target=self._keep_drawing, name="pacc progress", daemon=True)
        # Guards the progress, the screen and the lines that are held back while a person is being asked.
        self._lock = threading.Lock()
        self._held: list[Line] | None = None

    def __enter__(self) -> Self:
        if self._is_live:
            from pacc.cli.screen import Screen

            # Without a frame there are still the lines.
            with contextlib.suppress(OSError):
                self._screen = Screen()
                self._drawing.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._release_lines()
        if self._screen is not None:
            self._drawing.join()
            self._screen.close()

    def on_signal(self) -> None:
        self._console.note("Stopping once the calls in flight have ended. Press Ctrl-C again to stop now.")

    def _observe(self, event: Event) -> None:
        with self._lock:
            line = self._lines.line_for(event)
            self._progress.apply(event)
            if line is not None and self._held is not None:
                self._held.append(line)
            elif line is not None:
                self._console.note(*line)

    def _keep_drawing(self) -> None:
        assert self._screen is not None
        while not self._ended.wait(_SECONDS_PER_FRAME):
            from pacc.views.progress_frame import frame_of, rendered

            if (size := self._screen.size()) is None or size.lines < 3 or size.columns < 10:
                continue
            with self._lock:
                frame = frame_of(self._progress, time.monotonic(), size.lines - 2)
            lines = rendered(frame, size.columns - 1)
            with self._lock:
                if self._held is None:
                    self._screen.draw(lines)

    def _ask(self, waiting: Waiting) -> bool | None:
        text, question = _question(waiting)
        with self._paused():
            self._console.note(text, "yellow")
            answer = _read_answer(question)
        if answer is not None:
            with self._lock:
                self._progress.waiting.pop(waiting.call, None)
        return answer

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        with self._lock:
            self._held = []
            if self._screen is not None:
                self._screen.erase()
        try:
            yield
        finally:
            self._release_lines()

    def _release_lines(self) -> None:
        with self._lock:
            for line in self._held or ():
                self._console.note(*line)
            self._held = None


def _question(waiting: Waiting) -> tuple[str, str]:
    """What to show, and what to ask."""
    # A user's tool may be named `plan` too. A question about it names it, and must show its arguments.
    if waiting.tool == "plan" and "`plan`" not in waiting.message.partition("\n")[0]:
        return waiting.message, "Run this plan?"
    # All of the arguments: a person cannot approve what they were not shown.
    arguments = json.dumps(waiting.args, indent=2, ensure_ascii=False)
    return f"{waiting.message}\n{waiting.tool} {arguments}", "Approve?"


def _read_answer(question: str) -> bool | None:
    while True:
        click.echo(f"{question} [y]es, [n]o, or [L]ater: ", nl=False, err=True)
        if (answer := sys.stdin.readline().strip().lower()) in _ANSWERS:
            return _ANSWERS[answer]
