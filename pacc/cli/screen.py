"""Keeps a changing frame on a terminal, below whatever else is printed there.

The cursor stays where ordinary output would go on, and the frame is drawn under it. So a frame never erases
anyone's output, and a process that is killed leaves the terminal in no special mode.

Output has to erase the frame before it scrolls into it, whether it comes from Python, from C or from a tool's child
process. A relay does that: standard error becomes a pseudo-terminal, and the relay copies it to the real one. It is
a process and no thread, since it has to go on while a tool holds the interpreter's lock, after a crash, and for as
long as a child that outlives the run still writes.
"""

import contextlib
import os
import subprocess
import sys
import termios
import tty
from collections.abc import Sequence

_ERASE_BELOW = "\x1b[J"
_SECONDS_TO_DRAIN = 1.0
_RELAY = r"""
import os, select
out = open(1, "wb")
try:
    while burst := os.read(0, 65536):
        out.write(b"\x1b[J" + burst)
        while select.select([0], [], [], 0)[0] and (burst := os.read(0, 65536)):
            out.write(burst)
        out.flush()
except OSError:
    out.flush()
"""


class Screen:
    """Raises OSError if it cannot be set up."""

    def __init__(self) -> None:
        self._drawn = False
        self._streams = [stream for stream in (1, 2) if os.isatty(stream) and os.path.sameopenfile(stream, 2)]
        reading, writing = os.openpty()
        try:
            tty.setraw(writing)
            termios.tcsetwinsize(writing, termios.tcgetwinsize(2))
            # In a session of its own, where Ctrl-C does not reach it.
            self._relay = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _RELAY],
                stdin=reading,
                stdout=2,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._terminal = os.dup(2)
            self._redirect(writing)
        except termios.error as error:
            raise OSError(*error.args) from error
        finally:
            os.close(reading)
            os.close(writing)

    def size(self) -> os.terminal_size | None:
        """None while the terminal is gone, or belongs to another job."""
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(self._terminal) != os.getpgrp():
                return None
        try:
            size = os.get_terminal_size(self._terminal)
        except OSError:
            return None
        return size if size.columns and size.lines else os.terminal_size((80, 24))

    def draw(self, lines: Sequence[str]) -> None:
        # Going down and up again scrolls the screen first, if it must, and keeps the cursor's column.
        room = "\x1bD" * len(lines) + f"\x1b[{len(lines)}A"
        body = "".join(f"\r\n{line}\x1b[K" for line in lines)
        self._drawn = True
        self._write(f"{room}\x1b[K\x1b7{body}{_ERASE_BELOW}\x1b8")

    def erase(self) -> None:
        if self._drawn:
            self._drawn = False
            self._write(_ERASE_BELOW)

    def close(self) -> None:
        self.erase()
        self._redirect(self._terminal)
        os.close(self._terminal)
        # It ends once it has copied everything, unless a tool has left a child behind.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._relay.wait(_SECONDS_TO_DRAIN)

    def _redirect(self, target: int) -> None:
        with contextlib.suppress(OSError):
            sys.stderr.flush()
        for stream in self._streams:
            os.dup2(target, stream)

    def _write(self, text: str) -> None:
        data = text.encode(sys.stderr.encoding, "replace")
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(self._terminal, data) :]
