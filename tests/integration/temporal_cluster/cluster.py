"""Temporal's development server and pacc's workers, as processes on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

TEMPORAL = Path(__file__).parents[3] / ".cache/temporal/bin/temporal"
PACC = [sys.executable, "-c", "from pacc.cli import main; main()"]
# As it comes, the server hands on only some twenty tasks a second.
SETTINGS = {"history.transferProcessorMaxPollRPS": 1000}


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return found


def environment():
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "OPENAI_"))
    }
    return inherited | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}


class Cluster:
    """With `durable`, the server keeps its database in a file, so that it can be restarted."""

    def __init__(self, folder, *, durable=False, settings=None):
        assert TEMPORAL.exists(), "Run tests/integration/setup/temporal.sh first."
        self.folder = folder
        self._durable = durable
        self._settings = SETTINGS | (settings or {})
        with socket.create_server(("127.0.0.1", 0)) as reserved:
            self._port = reserved.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"
        # By process.
        self.logs = {}
        self._server = None

    def __enter__(self):
        try:
            self.start_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in reversed(self.logs):
            kill(process)

    def start_server(self):
        command = [
            TEMPORAL,
            "server",
            "start-dev",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self._port),
            "--headless",
        ]
        command += [
            word
            for key, value in self._settings.items()
            for word in ("--dynamic-config-value", f"{key}={value}")
        ]
        if self._durable:
            command += ["--db-filename", self.folder / "temporal.db"]
        # On a busy machine the development server now and then panics just after it has announced itself.
        for _ in range(3):
            self._server, log = self.spawn(command)
            self._wait_until_says(self._server, log, f":{self._port}\n")
            health = [TEMPORAL, "operator", "cluster", "health", "--address", self.address]
            subprocess.run(health, env=environment(), capture_output=True, timeout=60)
            if "panic:" not in log.read_text():
                return
        raise AssertionError(log.read_text())

    def kill_server(self):
        kill(self._server)

    def flags(self, task_queue):
        return [
            "--engine",
            "temporal",
            "--temporal-address",
            self.address,
            "--temporal-task-queue",
            task_queue,
        ]

    def start_workers(self, count, task_queue, *arguments):
        return self.start_serving(count, [*PACC, "worker", *self.flags(task_queue), *arguments])

    def start_serving(self, count, command):
        """The command prints `Serving` once it is ready."""
        started = [self.spawn(command) for _ in range(count)]
        for process, log in started:
            self._wait_until_says(process, log, "Serving")
        return [process for process, _ in started]

    def spawn(self, command):
        """The process, and the file that holds what it prints."""
        log = self.folder / f"process-{len(self.logs)}.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                cwd=self.folder,
                env=environment(),
            )
        self.logs[process] = log
        return process, log

    def _wait_until_says(self, process, log, text):
        wait_for(lambda: text in log.read_text() or process.poll() is not None, f"`{text}` in {log}")
        assert process.poll() is None, log.read_text()


def kill(process):
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    process.wait()
