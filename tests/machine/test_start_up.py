"""A run imports only what it uses."""

import subprocess
import sys

UNUSED = {
    "jinja2",
    "lark",
    "quickjs",
    "sqlite3",
    "pacc.agent",
    "pacc_runtime.events",
    "pacc_runtime.drivers.replay",
}


def test_a_plain_run_in_memory_leaves_out_the_journal_events_and_the_sandbox():
    code = (
        "import gc, sys, pacc\n"
        "def echo(x: int) -> int: return x\n"
        "print(pacc.run('step a = echo(x: 1)', tools=[echo]).output, gc.isenabled(), *sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    output, is_collecting, *modules = done.stdout.split()
    assert (output, is_collecting, UNUSED.intersection(modules)) == ("1", "True", set())
