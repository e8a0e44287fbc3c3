"""`pacc run` on a pseudo-terminal, read through a terminal emulator."""

import fcntl
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time

import pyte
import pytest

TOOLS = """
import os, subprocess, time
from pacc import tool

@tool(effect="read")
def hold(until: str) -> str:
    while not os.path.exists(until):
        time.sleep(0.02)
    return until

@tool
def chatter() -> None:
    print("from python")
    subprocess.run(["printf", "child one\\\\nchild two\\\\nchild three\\\\n"])

@tool(approval=True)
def pay(amount: int) -> str:
    return "paid"
"""
PLAN = """
step first = for name in ["one", "two"] concurrency 1 { step held = hold(until: name) }
step noise = chatter()
step second = hold(until: "three")
step paid = pay(amount: 12)
"""
COMMAND = [sys.executable, "-c", "import pacc.cli; pacc.cli.main()", "run", "p.plan", "--tools", "tools.py"]


class Terminal:
    def __init__(self, folder, options, environment):
        self.folder, self.raw = folder, b""
        self.screen = pyte.HistoryScreen(70, 10, history=1000)
        self._stream = pyte.ByteStream(self.screen)
        self.keyboard, line = os.openpty()
        termios.tcsetwinsize(line, (10, 70))
        # Ctrl-C would otherwise drop whatever part of a frame has not been read yet.
        modes = termios.tcgetattr(line)
        modes[3] |= termios.NOFLSH
        termios.tcsetattr(line, termios.TCSANOW, modes)
        self.process = subprocess.Popen(
            [*COMMAND, "--run-id", "r", *options],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name != "NO_COLOR"} | environment,
            stdin=line,
            stdout=line,
            stderr=line,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(line)

    def lines(self):
        scrolled = ["".join(row[column].data for column in range(70)) for row in self.screen.history.top]
        return "\n".join(line.rstrip() for line in [*scrolled, *self.screen.display]).rstrip().split("\n")

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, "\n".join(self.lines())):
            assert time.monotonic() < deadline and self._read(), self.lines()

    def finish(self):
        deadline = time.monotonic() + 60
        while self._read():
            assert time.monotonic() < deadline, self.lines()
        return self.process.wait(60)

    def release(self, *names):
        for name in names:
            (self.folder / name).touch()

    def _read(self):
        if select.select([self.keyboard], [], [], 0.1)[0]:
            try:
                data = os.read(self.keyboard, 65536)
            except OSError:
                return False
            self.raw += data
            self._stream.feed(data)
            return bool(data)
        return True


@pytest.fixture
def start(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "p.plan").write_text(PLAN)
    started = []

    def launch(*options, **environment):
        started.append(Terminal(tmp_path, options, {"TERM": "xterm", "PYTHONUTF8": "1"} | environment))
        return started[-1]

    yield launch
    for terminal in started:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)


def test_the_frame_gives_way_to_output_and_to_the_prompt(start):
    terminal = start()
    terminal.wait_for(r'0/2\n.*hold \{"until": "one"\}')
    terminal.release("one")
    terminal.wait_for("1/2")
    terminal.release("two")
    terminal.wait_for(r'second .*hold \{"until": "three"\}')
    terminal.release("three")
    terminal.wait_for("Approve")
    os.write(terminal.keyboard, b"y\n")
    assert terminal.finish() == 0
    assert [line for line in terminal.lines() if line.strip()][:13] == [
        "Starting run r",
        "  completed  first",
        "from python",
        "child one",
        "child two",
        "child three",
        "  completed  noise",
        "  completed  second",
        "`pay` needs approval.",
        "pay {",
        '  "amount": 12',
        "}",
        "Approve? [y]es, [n]o, or [L]ater: y",
    ]
    assert terminal.lines()[-2:] == ["Run r completed (5 tool calls).", "paid"]


def test_ctrl_c_leaves_no_frame_behind(start):
    terminal = start("--grace", "0", NO_COLOR="1")
    terminal.wait_for("0/2")
    os.write(terminal.keyboard, b"\x03")
    assert terminal.finish() == 130
    assert not any("0/2" in line for line in terminal.lines())
    assert not re.search(rb"\x1b\[[\d;]*m", terminal.raw)


def test_a_killed_run_leaves_no_process_on_the_terminal(start):
    terminal = start()
    terminal.wait_for("0/2")
    terminal.process.kill()
    # The terminal closes only once the relay has ended too.
    assert terminal.finish() == -signal.SIGKILL


@pytest.mark.parametrize(("options", "environment"), [(["--quiet"], {}), ([], {"TERM": "dumb"})])
def test_no_frame(start, options, environment):
    terminal = start(*options, NO_COLOR="1", **environment)
    terminal.release("one", "two", "three")
    terminal.wait_for("Approve")
    os.write(terminal.keyboard, b"\n")
    assert terminal.finish() == 3
    assert b"\x1b" not in terminal.raw


def test_off_a_terminal_rich_is_never_imported(start, tmp_path):
    (tmp_path / "p.plan").write_text("step a = chatter()")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(COMMAND, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert "completed  a" in done.stderr and not re.search(r"\| +rich\b", done.stderr)
