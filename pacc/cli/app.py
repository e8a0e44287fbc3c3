"""The command group, and how every command ends: with an exit status, and never a traceback."""

import importlib
import os
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

import click

from pacc.cli.output import INTERRUPTED, REJECTED, Console, show_refusal
from pacc.diagnostics import Diagnostic, PlanError
from pacc_runtime.errors import JournalError, PaccError
from pacc_runtime.options import refuse_inside_gateway
from pacc_runtime.suggest import suggestion

# Each command's module is imported only when it is asked for, since start-up time counts.
_COMMANDS = {
    "run": "run",
    "check": "check",
    "compile": "check",
    "convert": "fmt",
    "fmt": "fmt",
    "tools": "check",
    "login": "login",
    "logout": "login",
    "runs": "runs",
    "show": "runs",
    "resume": "run",
    "replay": "runs",
    "export": "runs",
    "delete": "runs",
    "approve": "decide",
    "deny": "decide",
    "resolve": "decide",
    "signal": "signals",
    "cancel": "signals",
    "ask": "ask",
    "plans": "ask",
    "explain": "check",
    "graph": "check",
    "report": "runs",
    "serve": "gateway",
    "ui": "ui",
    "worker": "serve",
    "lsp": "serve",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(f"There is no command `{cmd_name}`.{suggestion(cmd_name, _COMMANDS)}", ctx)
        command: click.Command = getattr(
            importlib.import_module(f"pacc.cli.{_COMMANDS[cmd_name]}"), f"{cmd_name}_command"
        )
        return command


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="pacc-lang", prog_name="pacc")
def _pacc() -> None:
    """Check plans, compile them and run them.

    Exit status: 0 completed, 1 failed, 2 rejected and nothing ran, 3 waiting, 130 interrupted or cancelled.
    """


def invoke(arguments: Sequence[str], console: Console) -> int:
    console.wants_json = "--json" in arguments
    try:
        refuse_inside_gateway()
        status = _pacc.main(list(arguments), "pacc", standalone_mode=False, obj=console)
    except PlanError as error:
        show_refusal(console, error)
    except PaccError as error:
        show_refusal(
            console,
            PlanError([Diagnostic("journal" if isinstance(error, JournalError) else "usage", str(error))]),
        )
    except click.ClickException as error:
        if console.wants_json:
            show_refusal(console, PlanError([Diagnostic("usage", error.format_message())]))
        else:
            error.show()
    except (click.Abort, KeyboardInterrupt):
        console.note("Interrupted.")
        return INTERRUPTED
    else:
        return int(status or 0)
    return REJECTED


def main() -> NoReturn:
    status = invoke(sys.argv[1:], Console())
    # A sync tool that timed out is still in its thread, and Python would wait for it.
    if any(_is_stuck(thread) for thread in threading.enumerate()):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def _is_stuck(thread: threading.Thread) -> bool:
    if thread.name.startswith("AnyIO worker"):
        thread.join(0.1)
        return thread.is_alive()
    return False
