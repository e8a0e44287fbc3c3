"""Loads tools in a process of its own, which prints their Toolbox as JSON and ends.

So whatever tool code does when it is imported (print, read its input, exit, hang, change the import path), the server
is unharmed, and loading again starts afresh.
"""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pacc.catalogue import load_tools
from pacc.cli.console import Console
from pacc.config import load_config
from pacc.lsp.toolbox import Toolbox
from pacc_runtime.errors import PaccError

TIMEOUT_SECONDS = 60


async def load_apart(sources: Sequence[str], folder: Path | None) -> Toolbox:
    """The process runs in `folder`, or else in an empty one, where a module's name can find nothing."""
    with tempfile.TemporaryDirectory(prefix="pacc-lsp-", ignore_cleanup_errors=True) as empty:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return Toolbox.from_dict(json.loads(await _run(sources, folder or empty)))
        except TimeoutError:
            reason = f"that took more than {TIMEOUT_SECONDS} seconds"
        except ValueError:
            reason = "their code ended the process that was loading it"
        except OSError as error:
            reason = error.strerror or str(error)
    listed = ", ".join(f"`{source}`" for source in sources)
    return Toolbox(problems=(f"Cannot load tools from {listed}: {reason}.",))


async def _run(sources: Sequence[str], folder: Path | str) -> bytes:
    # `-P` keeps the working folder off the import path.
    command = [sys.executable, "-P", "-m", "pacc.lsp.loader", *sources]
    process = await asyncio.create_subprocess_exec(
        *command, cwd=folder, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    try:
        return (await process.communicate())[0]
    finally:
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            process.kill()
            await asyncio.wait_for(process.wait(), 5)


def _load(sources: Sequence[str]) -> Toolbox:
    try:
        return Toolbox.of(load_tools(sources))
    except PaccError as error:
        parts = [part for source in sources for part in _parts(source)]
        files = tuple(Path(part) for part in parts if os.path.isabs(part))
        toolbox = Toolbox(files=files, problems=(str(error),))
    # A faulty source should not hide the others.
    for part in parts if len(parts) > 1 else ():
        with contextlib.suppress(PaccError):
            toolbox = toolbox.joined(Toolbox.of(load_tools([part])))
    return toolbox


def _parts(source: str) -> Sequence[str]:
    try:
        return (load_config(source).tools or ()) if source.endswith(".toml") else [source]
    except PaccError:
        return ()


def _main() -> None:
    console = Console()
    console.claim_stdout()
    console.answer_json(_load(sys.argv[1:]).to_dict())
    sys.stderr.flush()
    # Threads that tool code has started are not waited for.
    os._exit(0)


if __name__ == "__main__":
    _main()
