"""Serves examples/service on a free port. It is killed just after a write if it finds a file `die-after-ACTION`."""

import os
import signal
import socket
import sys
from pathlib import Path

import uvicorn

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/service"))

import ledger

record = ledger.record


def record_and_maybe_die(action, *rest):
    record(action, *rest)
    try:
        os.remove(f"die-after-{action}")
    except FileNotFoundError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


ledger.record = record_and_maybe_die
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config("app:app", log_level="warning")).run([listener])
