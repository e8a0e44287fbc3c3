"""The tools that a plan is checked against, as data.

They are loaded in a process of their own, which prints their Toolbox as JSON and ends. So whatever tool code does
when it is imported (print, read its input, exit, hang, change the import path), the server is unharmed, and loading
again starts afresh.
"""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from pacc.config import load_config
from pacc.toolsources.catalogue import AnyTool, Catalogue
from pacc.toolsources.loader import load_tools
from pacc_runtime.errors import PaccError
from pacc_runtime.options import OnUntrusted
from pacc_runtime.tools.signatures import innermost
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

TIMEOUT_SECONDS = 60


@attrs.frozen(kw_only=True, eq=False)
class Toolbox:
    specs: Mapping[str, ToolSpec] = attrs.Factory(dict)
    # The file and line of each tool's function, where that is known.
    definitions: Mapping[str, tuple[Path, int]] = attrs.Factory(dict)
    # When one of these changes, the tools may have.
    files: tuple[Path, ...] = ()
    # Why sources could not be loaded.
    problems: tuple[str, ...] = ()
    # Why a tool that is missing here may exist all the same. Empty if it cannot.
    caveat: str = ""
    # As the configuration has it.
    on_untrusted: OnUntrusted | None = None

    @staticmethod
    def of(catalogue: Catalogue) -> "Toolbox":
        definitions = {name: found for name, tool in catalogue.tools.items() if (found := _definition(tool))}
        return Toolbox(
            specs=catalogue.specs,
            definitions=definitions,
            files=catalogue.files,
            on_untrusted=catalogue.config.on_untrusted,
        )

    def joined(self, other: "Toolbox") -> "Toolbox":
        return Toolbox(
            specs={**self.specs, **other.specs},
            definitions={**self.definitions, **other.definitions},
            files=self.files + other.files,
            problems=self.problems + other.problems,
            on_untrusted=self.on_untrusted or other.on_untrusted,
        )

    def to_dict(self) -> dict[str, Json]:
        return {
            "specs": [spec.to_dict() for spec in self.specs.values()],
            "definitions": {name: [str(file), line] for name, (file, line) in self.definitions.items()},
            "files": list(map(str, self.files)),
            "problems": list(self.problems),
            "on_untrusted": self.on_untrusted,
        }

    @staticmethod
    def from_dict(data: dict[str, Json]) -> "Toolbox":
        return Toolbox(
            specs={spec["name"]: ToolSpec.from_dict(spec) for spec in data["specs"]},
            definitions={name: (Path(file), line) for name, (file, line) in data["definitions"].items()},
            files=tuple(map(Path, data["files"])),
            problems=tuple(data["problems"]),
            on_untrusted=data["on_untrusted"],
        )


def _definition(tool: AnyTool) -> tuple[Path, int] | None:
    """None also for a tool that pacc's own code stands in for, such as an MCP server's."""
    function = innermost(tool.function)
    code, home = getattr(function, "__code__", None), getattr(function, "__module__", None) or ""
    if code is None or home.startswith(("pacc.", "pacc_runtime.")) or not os.path.isfile(code.co_filename):
        return None
    return Path(os.path.abspath(code.co_filename)), code.co_firstlineno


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
    command = [sys.executable, "-P", "-m", "pacc.lsp.tools", *sources]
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
    # Standard output holds the answer alone. What tool code or its child processes print goes to standard error.
    with open(os.dup(1), "w", encoding="utf-8") as answer:
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        json.dump(_load(sys.argv[1:]).to_dict(), answer)
    sys.stderr.flush()
    # Threads that tool code has started are not waited for.
    os._exit(0)


if __name__ == "__main__":
    _main()
