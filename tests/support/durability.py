"""What the tests of durable runs share."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import anyio

import pacc

# Generous, since the machine may be loaded. No passing test waits for it.
PATIENCE = 60
PACC = [sys.executable, "-c", "from pacc.cli import main; main()"]


class Script:
    """A model that gives its replies in order, and then repeats the last."""

    def __init__(self, *replies, tokens=10):
        self.replies, self.tokens, self.prompts = list(replies), tokens, []

    async def complete(self, request):
        self.prompts.append("\n".join(message["content"] for message in request.messages))
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, pacc.ModelReply):
            return reply
        return pacc.ModelReply(reply if isinstance(reply, str) else json.dumps(reply), tokens=self.tokens)


def query(journal, statement, *parameters):
    """Through a connection of its own, which sees only what is committed."""
    with closing(sqlite3.connect(journal, timeout=PATIENCE, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


def events(journal):
    return query(journal, "SELECT kind, call FROM events WHERE call != '' ORDER BY run, seq")


def crash_image(journal, name="crashed.db"):
    """The journal as it would be if its process died now."""
    image = journal.with_name(name)
    with closing(sqlite3.connect(journal)) as source, closing(sqlite3.connect(image)) as target:
        source.backup(target)
    return image


def codes(result):
    return [error.code for error in result.errors]


def outcome(result):
    """The part of a result that no timing may change."""
    return json.dumps([result.to_dict()[key] for key in ("status", "output", "steps", "errors")])


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.002)


async def until(condition):
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.002)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@contextmanager
def started(command, folder, **streams):
    """A process in a group of its own, none of which outlives the block."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with subprocess.Popen(
        command, cwd=folder, text=True, start_new_session=True, preexec_fn=_heed_signals, **streams
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def finished(command, folder):
    with started(command, folder) as process:
        out, err = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def _heed_signals():
    # A shell has its background jobs ignore Ctrl-C, and their children inherit that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
