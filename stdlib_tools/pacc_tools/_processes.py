"""Runs one program in a process group of its own. However the call ends, the group ends with it.

The pipes are ours and not the event loop's, whose `wait` would also wait for every child that inherited them.
"""

import contextlib
import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.abc
import anyio.lowlevel

from pacc_tools._workspace import refusing

_SECONDS_TO_CLEAN_UP = 1.0
_CHUNK_BYTES = 1 << 16
# More than a pipe holds. A process that has left the group could go on writing for ever.
_LAST_CHUNKS = 32


class Output:
    """What a program writes to one pipe. Past the limit, the start and the end are kept."""

    def __init__(self, limit: int, stack: contextlib.ExitStack) -> None:
        self._limit, self._kept, self._dropped = limit, bytearray(), 0
        self._read_end, self.write_end = os.pipe()
        stack.callback(os.close, self._read_end)
        stack.callback(os.close, self.write_end)
        os.set_blocking(self._read_end, False)

    @property
    def truncated(self) -> bool:
        return self._dropped > 0

    def text(self) -> str:
        middle = self._limit // 2
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[:middle] + gap + self._kept[middle:]).decode("utf-8", "replace")

    async def follow(self) -> None:
        while True:
            await anyio.wait_readable(self._read_end)
            self._read()

    def finish(self) -> None:
        for _ in range(_LAST_CHUNKS):
            if not self._read():
                return

    def _read(self) -> bool:
        try:
            self._kept += os.read(self._read_end, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if (excess := len(self._kept) - self._limit) > 0:
            middle = self._limit // 2
            del self._kept[middle : middle + excess]
            self._dropped += excess
        return True


class Finished(NamedTuple):
    # None if it ran out of time.
    exit_code: int | None
    stdout: Output
    stderr: Output


async def run_process(
    command: Sequence[str], *, stdin: str, folder: Path, env: Mapping[str, str], timeout: float, limit: int
) -> Finished:
    """Raises ToolError if the program could not start."""
    with contextlib.ExitStack() as stack:
        with refusing("start", command[0]):
            stdout, stderr = Output(limit, stack), Output(limit, stack)
            # A file, so that a program that never reads its input cannot block us.
            source = stack.enter_context(tempfile.TemporaryFile())
            source.write(stdin.encode())
            source.seek(0)
            await anyio.lowlevel.checkpoint()
            # A cancellation in the middle of starting would leave a process that nobody knows of.
            with anyio.CancelScope(shield=True):
                process = await anyio.open_process(
                    command,
                    stdin=source,
                    stdout=stdout.write_end,
                    stderr=stderr.write_end,
                    cwd=folder,
                    env=env,
                    start_new_session=True,
                )
        try:
            exit_code = await _wait(process, (stdout, stderr), timeout)
        finally:
            await _end_group(process)
        stdout.finish()
        stderr.finish()
        return Finished(exit_code, stdout, stderr)


async def _wait(process: anyio.abc.Process, outputs: Sequence[Output], timeout: float) -> int | None:
    async with anyio.create_task_group() as readers:
        for output in outputs:
            readers.start_soon(output.follow)
        with anyio.move_on_after(timeout):
            await process.wait()
        readers.cancel_scope.cancel()
    return process.returncode


async def _end_group(process: anyio.abc.Process) -> None:
    try:
        if process.returncode is None:
            _signal_group(process, signal.SIGTERM)
            with anyio.move_on_after(_SECONDS_TO_CLEAN_UP, shield=True):
                await process.wait()
    finally:
        _signal_group(process, signal.SIGKILL)
    with anyio.move_on_after(_SECONDS_TO_CLEAN_UP, shield=True):
        await process.aclose()


def _signal_group(process: anyio.abc.Process, number: int) -> None:
    # macOS refuses permission for a group of which only zombies are left.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
