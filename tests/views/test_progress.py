"""The lines and the frame of a live run, and the prompt. A real terminal is in the integration tests."""

import io
import sys

import pytest

import pacc
from pacc.cli.live_view import Watcher
from pacc.cli.output import Console
from pacc.views import progress as progress_lines
from pacc.views.progress import Progress
from pacc.views.progress_frame import frame_of, rendered
from pacc_runtime import events
from support.views import AWKWARD, TOOLS, awkward_plan, step


def run(cli, plan, *options):
    return cli(
        "run", cli.write("p.json", plan), "--tools", "support.views", "--run-id", "r", "--json", *options
    ).err


def test_plain_lines(cli):
    steps = [step("a", "write"), step("b", "flaky"), step("c", "write")]
    assert run(cli, {"steps": steps}).splitlines() == [
        "Starting run r",
        "  completed  a",
        "  retrying   b (flaky, attempt 2), after: It is down.",
        "  retrying   b (flaky, attempt 3), after: It is down.",
        "  failed     b",
        "  blocked    c",
    ]


def test_quiet_shows_nothing(cli):
    assert run(cli, {"steps": [step("a", "write")]}, "--quiet") == ""


def test_a_large_plan_leaves_few_lines(cli):
    lines = run(cli, {"steps": [{"value": n} for n in range(500)]}).splitlines()
    assert len(lines) < 60 and "  completed  ... and more, which are not listed" in lines


def test_a_long_run_is_summed_up_now_and_then(cli, monkeypatch):
    monkeypatch.setattr(progress_lines, "_SECONDS_BETWEEN_SUMMARIES", -1)
    loop = {"id": "l", "for": "x", "in": [1, 2], "steps": [step("a", "write")]}
    assert ", l 1/2, 1 tool call\n" in run(cli, {"steps": [loop]})


def frame(*happened, height=16, width=100):
    progress = Progress()
    for event in happened:
        progress.apply(event)
    return rendered(frame_of(progress, progress.started + 1.05, height), width)


def started(name, parent=None, attempt=1, arguments=None):
    path = f"{parent}.{name}" if parent else name
    return events.StepStarted(name, path, parent), events.CallStarted(
        name, name, "tool", name, attempt, arguments
    )


def test_the_frame_shows_what_is_under_way(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    text = "\n".join(
        frame(
            events.PlanAdopted(2, {}),
            events.CallEnded("plan", None, "model", None, 1.0, None, 1234),
            events.StepStarted("rows", "rows", None),
            events.LoopAdvanced("rows", 10, 40),
            *started("fetch", "rows", attempt=2, arguments={"id": 7}),
            events.CallWaiting(pacc.Waiting("p:approval", "approval", "pay", {}, "`pay` needs approval.")),
        )
    )
    assert "plan version 2 · 1 retry · 1 model call · 1,234 tokens" in text
    assert "━━━━━─────────────── 10/40" in text and 'fetch attempt 2 {"id": 7}' in text
    assert "p:approval waits for a person" in text and "\x1b" not in text


@pytest.mark.parametrize("height", [1, 2, 3, 7, 100])
def test_the_frame_fits_the_screen(monkeypatch, height):
    monkeypatch.setenv("NO_COLOR", "1")
    outer = [event for n in range(3) for event in started(f"o{n}")]
    inner = [event for n in range(300) for event in started(f"i{n}", f"o{n % 3}", arguments="x" * 500)]
    lines = frame(*outer, *inner, height=height, width=40)
    assert len(lines) == min(height, 16) and max(map(len, lines)) <= 40


def test_control_characters_never_reach_the_terminal(cli, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    waiting = events.CallWaiting(pacc.Waiting(AWKWARD, "approval", AWKWARD, {}, AWKWARD))
    failed = events.CallEnded("c", "s", "tool", "t", 0.1, AWKWARD, 0)
    lines = frame(*started(AWKWARD[-20:], arguments=AWKWARD), failed, waiting, width=1000)
    assert len(lines) == 4 and all(map(str.isprintable, lines))
    assert all(map(str.isprintable, run(cli, awkward_plan()).split("\n")))


def test_nothing_is_kept_of_steps_that_ended():
    progress = Progress()
    pacc.run("step l = for x in [1, 2, 3] { step a = read() }", tools=TOOLS, on_event=progress.apply)
    assert (progress.root.inside, progress.calls["tool"], progress.ended["completed"]) == ({}, 3, 1)


class Typed(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("tool", "message", "typed", "answer", "shows_arguments"),
    [
        ("pay", "`pay` needs approval.", "what\nY\n", True, True),
        ("pay", "`pay` needs approval.", "", None, True),
        ("plan", "It calls no tool and no model.", "n\n", False, False),
        ("plan", "`plan` needs approval.", "\n", None, True),
    ],
)
def test_the_prompt(monkeypatch, tool, message, typed, answer, shows_arguments):
    monkeypatch.setattr(sys, "stdin", Typed(typed))
    monkeypatch.setattr(sys, "stderr", Typed())
    assert (
        Watcher(Console(), quiet=True).approver(pacc.Waiting("c", "approval", tool, {"n": 42}, message))
        is answer
    )
    assert message in sys.stderr.getvalue()
    assert ("42" in sys.stderr.getvalue()) is shows_arguments
