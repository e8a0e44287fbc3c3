"""The `shell` pack: runs allowed programs, with a list of arguments that no shell ever reads.

A plan can write files in the working folder, so no program is looked for there, by us or through the child's PATH.

A gateway's caller must not approve its own calls. So its plans cannot run `pacc`, and what they do run is given a
variable under which `pacc` refuses to start, which covers `env pacc` and a script.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pacc_runtime import OutcomeUnknown, Tool, ToolContext, ToolError, tool
from pacc_runtime.suggest import listed, suggestion
from pacc_tools._settings import PackSettings
from pacc_tools._workspace import Workspace

__all__ = ["tools"]

_KEYS = ("allow", "env", "timeout", "max_bytes")
_USUAL_VARIABLES = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TZ")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LAST_WORDS = 500
# Among the `values` of a gateway's run, and in the environment of its programs.
_SESSION_VALUE = "pacc.session"
_GATEWAY_VARIABLE = "PACC_IN_GATEWAY"


class Completed(TypedDict):
    exit_code: Annotated[int, "0 for success. Negative if a signal ended the program."]
    stdout: str
    stderr: str
    truncated: Annotated[bool, "Whether the middle of a long output was left out."]


def tools(settings: Mapping[str, Any]) -> list[Tool[..., Any]]:
    """The pack's tools, for the `[shell]` table of pacc.toml. Raises ValueError for a bad or missing setting."""
    if os.name != "posix":
        raise ValueError("The `shell` pack needs process groups, which Windows does not have.")
    table = PackSettings("shell", settings, _KEYS)
    programs = _programs(table)
    variables = (*_USUAL_VARIABLES, *_variables(table))
    timeout, limit = table.seconds("timeout", 60), table.size("max_bytes", 1 << 20)

    @tool(
        description="Run a program and wait for it. There is no shell: no pipes, globs, quotes or variables. "
        f"An exit code other than 0 does not fail the step. Allowed programs: {', '.join(programs)}.",
        effect="write",
        guarded=["command"],
    )
    async def run_command(
        command: Annotated[list[str], 'The program, then each argument: ["git", "log", "-1"].'],
        stdin: str = "",
        cwd: Annotated[str, "A folder in the working folder."] = ".",
        *,
        context: ToolContext,
    ) -> Completed:
        from pacc_tools._processes import run_process

        _check_command(command)
        workspace = Workspace(context)
        if not (folder := workspace.folder(cwd)).is_dir():
            raise ToolError(f"`cwd` is `{cwd}`, which is not a folder.")
        folders = _search_path(workspace.root)
        program = _locate(command[0], programs, folders, workspace.root)
        env = {name: os.environ[name] for name in variables if name in os.environ}
        if _SESSION_VALUE in context.values:
            _refuse_pacc(program)
            env[_GATEWAY_VARIABLE] = "1"
        # An empty PATH would mean the current folder.
        env["PATH"] = os.pathsep.join(folders) or os.devnull
        exit_code, stdout, stderr = await run_process(
            [program, *command[1:]], stdin=stdin, folder=folder, env=env, timeout=timeout, limit=limit
        )
        if exit_code is None:
            last = (stderr.text() or stdout.text())[-_LAST_WORDS:].strip()
            said = f" Its last output was {last!r}." if last else ""
            raise OutcomeUnknown(f"`{command[0]}` timed out after {timeout:g} seconds, and was ended.{said}")
        truncated = stdout.truncated or stderr.truncated
        return {
            "exit_code": exit_code,
            "stdout": stdout.text(),
            "stderr": stderr.text(),
            "truncated": truncated,
        }

    return [run_command]


def _programs(table: PackSettings) -> dict[str, str]:
    """The entries of `allow`, by the names that plans use."""
    programs: dict[str, str] = {}
    for written in table.allowlist("programs", "git"):
        entry = os.path.expanduser(written)
        if "/" in entry and not os.path.isabs(entry):
            raise table.error("allow", f"has the relative path `{written}`. Give a name or an absolute path.")
        if "\0" in entry or shutil.which(entry) is None:
            advice = " List programs alone, without arguments." if " " in entry else ""
            raise table.error("allow", f"has `{written}`, which is not an installed program.{advice}")
        name = os.path.basename(entry)
        if programs.setdefault(name, entry) != entry:
            raise table.error("allow", f"has two programs named `{name}`.")
    return programs


def _variables(table: PackSettings) -> list[str]:
    names = table.texts("env")
    if not all(map(_VARIABLE.fullmatch, names)):
        raise table.error("env", 'must list names of environment variables, without values: `["CI"]`.')
    return names


def _check_command(command: list[str]) -> None:
    if not command:
        raise ToolError("`command` is empty. Give the program, then each argument.")
    if any("\0" in argument for argument in command):
        raise ToolError("`command` holds a NUL character, which no program can be given.")


def _refuse_pacc(program: str) -> None:
    if any(Path(path).name.lower() == "pacc" for path in (program, os.path.realpath(program))):
        raise ToolError(
            "A gateway's plan cannot run `pacc`. Only a person decides a waiting call.", retry=False
        )


def _search_path(root: Path) -> list[str]:
    return [folder for folder in os.get_exec_path() if os.path.isabs(folder) and not _is_within(folder, root)]


def _is_within(path: str, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root)


def _locate(name: str, programs: Mapping[str, str], folders: list[str], root: Path) -> str:
    entry = name if name in programs.values() else programs.get(name)
    if entry is None:
        hint = " Give each argument as an item of its own." if " " in name else suggestion(name, programs)
        raise ToolError(
            f"`{name[:100]}` is not an allowed program. The allowed programs are {listed(programs)}.{hint}"
        )
    if os.path.isabs(entry):
        return entry
    for folder in folders:
        if (found := shutil.which(entry, path=folder)) and not _is_within(found, root):
            return found
    raise ToolError(
        f"`{name}` was not found outside the working folder. "
        "To run a program that is inside it, list its absolute path in `allow` under `[shell]`."
    )
