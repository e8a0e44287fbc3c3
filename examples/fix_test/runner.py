"""Runs a project's tests. By its convention, test_NAME.py tests NAME.py."""

import re
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

from pacc import ToolContext, tool

SECONDS = 60
# The end of the output holds the failures, and a model's context is finite.
KEPT_CHARACTERS = 4000


class Outcome(TypedDict):
    passed: bool
    output: str
    file: str | None


# Tests can do anything, so this is a write. Running them again does no harm.
@tool(effect="write", idempotent=True)
def run_tests(context: ToolContext) -> Outcome:
    """Run the tests of the working folder. `file` is the module whose test failed first."""
    # Without -B, a patch of the same size within the same second would leave stale bytecode in use.
    command = [sys.executable, "-B", "-m", "unittest"]
    done = subprocess.run(
        command,
        cwd=context.workdir,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=SECONDS,
    )
    return {
        "passed": done.returncode == 0,
        "output": done.stdout[-KEPT_CHARACTERS:],
        "file": _module_under_test(done.stdout, context.workdir),
    }


def _module_under_test(output: str, project: Path) -> str | None:
    named = re.findall(r'File ".*[/\\]test_(\w+\.py)"', output)
    return next((name for name in named if (project / name).is_file()), None)
