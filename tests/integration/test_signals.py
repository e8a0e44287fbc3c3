"""Ctrl-C, SIGTERM, a terminal and a disk limit, against real processes."""

import json
import os
import pty
import select
import signal
import sys
from contextlib import contextmanager

import pytest

import pacc
from support.durability import PACC, PATIENCE, finished, lines, started, wait_until

TOOLS = """
import asyncio, os, time
from pacc import tool

def enter(line):
    with open("ledger", "a") as ledger:
        ledger.write(f"{line}\\n")

def wait_for_release():
    enter("began")
    while not os.path.exists("released"):
        time.sleep(0.005)

@tool
def pay(n: int) -> str:
    enter(n)
    return "x" * 800

@tool
def in_thread() -> None:
    wait_for_release()

@tool
async def in_loop() -> None:
    enter("began")
    while not os.path.exists("released"):
        await asyncio.sleep(0.005)

@tool
async def in_executor() -> None:
    await asyncio.to_thread(wait_for_release)

@tool
async def blocking() -> None:
    wait_for_release()

@tool(effect="read", retries=100)
def flaky() -> None:
    enter("began")
    raise OSError

timed = in_thread.with_options(name="timed", timeout=0.05)
signed = pay.with_options(name="signed", approval=True)
"""
RUN = [*PACC, "run", "p.plan", "--tools", "bank.py", "--run-id", "r", "--json"]
SCRIPT = """
import pathlib, pacc
result = pacc.run(pathlib.Path("p.plan"), tools=["bank.py"], journal=".pacc/runs.db", run_id="r", grace={grace})
print(result.status)
"""
SIGNALS = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
# Longer than any test waits.
LONG = str(10 * PATIENCE)


class Bank:
    def __init__(self, folder):
        self.folder, self.journal = folder, folder / ".pacc/runs.db"
        (folder / "bank.py").write_text(TOOLS)

    @property
    def ledger(self):
        return lines(self.folder / "ledger")

    def plan(self, text):
        (self.folder / "p.plan").write_text(text)

    @contextmanager
    def inside(self, tool, command):
        """A process whose second step has begun."""
        self.plan(f"step a = pay(n: 1) step b = {tool}() step c = pay(n: 2)")
        with started(command, self.folder) as process:
            wait_until(lambda: "began" in self.ledger or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            yield process

    def release(self):
        (self.folder / "released").touch()

    def resume(self):
        return pacc.resume("r", journal=self.journal)


@pytest.fixture
def bank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bank(tmp_path)


def stop(process, number=signal.SIGINT):
    process.send_signal(number)
    assert any("Stopping" in line for line in iter(process.stderr.readline, ""))


def ending(process):
    out, err = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in err
    return process.returncode, json.loads(out)["status"]


@SIGNALS
@pytest.mark.parametrize("tool", ["in_thread", "in_loop"])
def test_a_call_in_flight_finishes_and_no_other_starts(bank, tool, number):
    with bank.inside(tool, [*RUN, "--grace", LONG]) as process:
        stop(process, number)
        bank.release()
        assert ending(process) == (130, "cancelled")
    assert (bank.ledger, pacc.runs()[0].status) == (["1", "began"], "interrupted")
    assert (bank.resume().status, bank.ledger) == ("completed", ["1", "began", "2"])


@pytest.mark.parametrize("tool", ["in_thread", "in_loop", "in_executor"])
@pytest.mark.parametrize("grace", ["0.05", LONG], ids=["grace runs out", "second Ctrl-C"])
def test_a_stuck_write_is_left_for_a_person(bank, tool, grace):
    with bank.inside(tool, [*RUN, "--grace", grace]) as process:
        stop(process)
        if grace == LONG:
            process.send_signal(signal.SIGINT)
        assert ending(process) == (130, "cancelled")
    assert [(each.reason, each.tool) for each in bank.resume().waiting] == [("unknown-outcome", tool)]
    assert bank.ledger == ["1", "began"]


def test_repeated_ctrl_c_ends_a_tool_that_blocks_the_loop(bank):
    with bank.inside("blocking", RUN) as process:
        while not select.select([process.stdout], [], [], 0.3)[0]:
            process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) in (130, -signal.SIGINT)
    assert [each.reason for each in bank.resume().waiting] == ["unknown-outcome"]


def test_a_back_off_gets_no_grace(bank):
    with bank.inside("flaky", [*RUN, "--grace", LONG]) as process:
        process.send_signal(signal.SIGTERM)
        assert ending(process) == (130, "cancelled")


@SIGNALS
def test_in_a_script_the_signal_takes_its_course_after_the_grace(bank, number):
    with bank.inside("in_thread", [sys.executable, "-c", SCRIPT.format(grace=0.05)]) as process:
        process.send_signal(number)
        assert process.communicate(timeout=PATIENCE)[0] == ""
        assert process.returncode == -number
    assert [each.reason for each in bank.resume().waiting] == ["unknown-outcome"]


def test_a_tool_that_timed_out_does_not_keep_its_process(bank):
    bank.plan("step a = timed()")
    assert finished([sys.executable, "-c", SCRIPT.format(grace=LONG)], bank.folder).stdout == "waiting\n"
    assert finished([*RUN, "--run-id", "s"], bank.folder).returncode == 3


def test_a_file_size_limit_gives_a_clear_error_and_repeats_nothing(bank):
    bank.plan(f"step all = for n in {list(range(100))} {{ step p = pay(n: n) }}")
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)); " + PACC[2]
    done = finished([*PACC[:2], limited, *RUN[3:]], bank.folder)
    (error,) = json.loads(done.stdout)["errors"]
    assert (done.returncode, error["code"], "disk may be full" in error["message"]) == (1, "journal", True)
    assert 0 < len(bank.ledger) < 100
    for waiting in bank.resume().waiting:
        assert str(waiting.args["n"]) == bank.ledger[-1]
        pacc.resolve("r", waiting.call, result="paid")
    assert (bank.resume().status, bank.ledger) == ("completed", list(map(str, range(100))))


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._screen, self._prompts = descriptor, b"", 0

    def prompted(self):
        """Wait for the next prompt, and return all that has been shown."""
        self._prompts += 1
        while self._screen.count(b"Approve?") < self._prompts:
            assert select.select([self._descriptor], [], [], PATIENCE)[0], self._screen
            self._screen += os.read(self._descriptor, 65536)
        return self._screen.decode(errors="replace")

    def type(self, text):
        os.write(self._descriptor, text.encode())


@contextmanager
def at_a_terminal(bank):
    ours, theirs = pty.openpty()
    try:
        with started(RUN, bank.folder, stdin=theirs, stderr=theirs) as process:
            yield process, Terminal(ours)
    finally:
        os.close(ours)
        os.close(theirs)


def test_approvals_are_answered_in_place(bank):
    bank.plan("step all = for n in [101, 102, 103] { step p = try signed(n: n) }")
    with at_a_terminal(bank) as (process, terminal):
        for shown, answer in [("101", "perhaps"), ("101", "y"), ("102", "n"), ("103", "")]:
            assert shown in terminal.prompted()
            terminal.type(f"{answer}\n")
        out, _ = process.communicate(timeout=PATIENCE)
    assert (process.returncode, bank.ledger) == (3, ["101"])
    assert [each["args"] for each in json.loads(out)["waiting"]] == [{"n": 103}]


@pytest.mark.parametrize("how, status", [("Ctrl-C", 130), ("Ctrl-D", 3), ("another terminal", 0)])
def test_a_prompt_can_be_left(bank, how, status):
    bank.plan("step a = signed(n: 1)")
    with at_a_terminal(bank) as (process, terminal):
        terminal.prompted()
        if how == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        elif how == "Ctrl-D":
            terminal.type("\x04")
        else:
            wait_until(approved)
        assert process.wait(PATIENCE) == status
    assert bank.ledger == ([] if status else ["1"])


def approved():
    """The prompt can appear a moment before its question is stored."""
    try:
        pacc.approve("r", "a:approval")
    except pacc.UsageError:
        return False
    return True
