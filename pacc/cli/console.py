"""Where a command writes. Standard output holds its answer alone; all else goes to standard error."""

import contextlib
import json
import os
import sys
from typing import TextIO

import click

from pacc.diagnostics import printable
from pacc_runtime.values import Json


class Console:
    """Given `out`, it leaves the process's own streams alone."""

    def __init__(self, out: TextIO | None = None) -> None:
        self.wants_json = False
        self._out = out

    def claim_stdout(self) -> TextIO:
        """From here on, what tools and their child processes print goes to standard error."""
        if self._out is None:
            sys.stdout.flush()
            self._out = open(os.dup(1), "w", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
            os.dup2(2, 1)
            sys.stdout = sys.stderr
        return self._out

    def answer(self, text: str) -> None:
        """A line of the command's answer. Piped, it is exact; on a terminal, it cannot steer that terminal."""
        out = self.claim_stdout()
        # A reader such as `head` may have seen enough.
        with contextlib.suppress(BrokenPipeError):
            out.write(printable(text.replace("\r\n", "\n")) if out.isatty() else text)
            if not text.endswith("\n"):
                out.write("\n")
            out.flush()

    def answer_json(self, value: Json) -> None:
        on_terminal = self.claim_stdout().isatty()
        self.answer(json.dumps(value, indent=2 if on_terminal else None))

    def note(self, text: str, color: str | None = None) -> None:
        """A line for the person who watches. Only its first line is coloured."""
        first, newline, rest = printable(text).partition("\n")
        styled = click.style(first, fg=color) if color and not os.environ.get("NO_COLOR") else first
        with contextlib.suppress(BrokenPipeError):
            click.echo(styled + newline + rest, err=True)


def table(rows: list[tuple[str, ...]]) -> str:
    """Aligned columns. Each cell is put on one line."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
