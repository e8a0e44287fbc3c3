"""Starts `pacc serve` on the shop, in the current folder."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

PACC = str(Path(sys.executable).with_name("pacc"))
SERVE = [PACC, "serve", "--tools", str(Path(__file__).with_name("shop.py"))]
TOKENS = {"ANN": "ann-0123456789abcdef", "BOB": "bob-0123456789abcdef"}


def calls():
    log = Path("calls.log")
    return log.read_text().splitlines() if log.exists() else []


def held_plan(order):
    """It pays, and then stays in flight until the file named after the order exists."""
    return f'step pay = refund(order: {order})\nstep rest after pay = hold(gate: "{order}")\noutput pay'


@contextmanager
def process_of(command, **variables):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | variables, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def http_server(port=0):
    """Gives its URL. At the end it has to stop cleanly."""
    flags = ["--http", str(port), "--token-env", "ANN", "--token-env", "BOB"]
    with process_of([*SERVE, *flags], **TOKENS) as process:
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        yield url
        process.terminate()
        errors = process.communicate(timeout=30)[1]
        assert process.returncode == 0 and "Traceback" not in errors, errors
