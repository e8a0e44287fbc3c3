"""What a run has recorded never meets the compiler again, so a later release cannot strand it."""

import json
import sys
from contextlib import contextmanager

import pytest

import pacc
from pacc.checker.plans import check_plan
from pacc.engine.runs import load_history
from pacc.testing import ScriptedModel
from support.agents import FAIL, agent

USERS = f"""step p = post(to: "a")
{FAIL}
on_failure label(text: "undone")"""
PASSES = ("pacc.syntax", "pacc.checker", "pacc.lowering", "pacc.expressions", "pacc.compiler")


@contextmanager
def no_compiler():
    """Any call of a function of the passes raises."""

    def refuse(frame, event, argument):
        if event == "call" and frame.f_globals.get("__name__", "").startswith(PASSES):
            raise AssertionError(f"{frame.f_code.co_qualname} was called.")

    sys.setprofile(refuse)
    try:
        yield
    finally:
        sys.setprofile(None)


def reject_everything(monkeypatch):
    def stricter(plan, tools, report, *arguments, **options):
        report.error("bad-input", "A new rule.")
        return check_plan(plan, tools, report, *arguments, **options)

    monkeypatch.setattr("pacc.compiler.check_plan", stricter)


def every_kind_of_plan(shop, **options):
    """The user's plan, a rejection, a replan and the fallback, after a guardrail and a prefill."""
    return agent(
        shop,
        "step x = missing()",
        "step m = inbox()\nstep y = look(value: m.body + p, fail: true)",
        plan=USERS,
        max_replans=1,
        fallback=ScriptedModel(["Done."]),
        prefill=[pacc.Op("look", {"value": 1})],
        goal_guardrails=[pacc.RegexGuardrail("secret")],
        **options,
    )


@pytest.mark.parametrize("form", ["constrained", "plan"])
def test_a_replay_calls_no_pass_of_the_compiler(shop, tmp_path, form):
    journal = tmp_path / "runs.db"
    result = every_kind_of_plan(shop, form=form).run("Go.", journal=journal, run_id="r")
    pacc.export("r", tmp_path / "r.json", journal=journal)

    with no_compiler():
        replays = [pacc.replay("r", journal=journal), pacc.replay(tmp_path / "r.json")]

    assert (result.output, len(result.plans)) == ("Done.", 2)
    assert [each.to_dict() for each in replays] == [result.to_dict()] * 2


def test_a_resume_runs_and_cleans_up_plans_that_a_stricter_checker_rejects(shop, tmp_path, monkeypatch):
    journal = tmp_path / "runs.db"
    made = agent(
        shop, "step x = missing()", FAIL.replace("moon", "sun"), plan=USERS, max_replans=1, confirm=True
    )
    (first,) = made.run("Go.", journal=journal, run_id="r").waiting
    pacc.approve("r", first.call, journal=journal)
    (second,) = made.resume("r", journal=journal).waiting
    reject_everything(monkeypatch)

    assert made.resume("r", journal=journal).waiting == (second,)
    pacc.approve("r", second.call, journal=journal)
    result = made.resume("r", journal=journal)

    assert "the sun" in result.errors[0].message
    assert shop.calls == [("post", "a", "hello"), ("label", "undone")]


def test_a_plan_past_the_end_of_the_record_meets_the_present_checker(shop, tmp_path, monkeypatch):
    journal = tmp_path / "runs.db"
    made = agent(shop, "step x = look()", plan=USERS, max_replans=1, max_repairs=0, confirm=True)
    (first,) = made.run("Go.", journal=journal, run_id="r").waiting
    pacc.approve("r", first.call, journal=journal)
    reject_everything(monkeypatch)
    result = made.resume("r", journal=journal)
    monkeypatch.undo()

    assert "A new rule." in [error.message for error in result.errors]
    assert pacc.replay("r", journal=journal).errors == result.errors


def test_a_reply_that_is_edited_in_a_recording_is_compiled_anew(shop, tmp_path):
    journal, path = tmp_path / "runs.db", tmp_path / "r.json"
    agent(shop, "step x = 1").run("Go.", journal=journal, run_id="r")
    pacc.export("r", path, journal=journal)
    path.write_text(path.read_text().replace("step x = 1", "step x = 2"))

    assert pacc.replay(path).output == 2


def test_no_note_repeats_the_catalogue(shop, tmp_path):
    every_kind_of_plan(shop).run("Go.", journal=tmp_path / "runs.db", run_id="r")
    history = load_history("r", tmp_path / "runs.db")
    notes = json.dumps([entry.value for entry in history.entries if entry.kind == "note"])

    assert "refund" in notes
    assert "Pay an order back." in json.dumps(history.header)
    assert "Pay an order back." not in notes
