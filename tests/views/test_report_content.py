"""What `pacc report` puts on its page. A browser looks at the page in the integration tests."""

import json
import re

import pytest

import pacc
from pacc.engine.runs import CallRecord
from pacc.testing import ScriptedModel
from pacc.views.report.excerpts import Budget
from pacc.views.report.timeline import timeline_of
from support.views import AWKWARD, TOOLS, as_tool, awkward_plan, run_an_agent_that_replans, step

JOURNAL = ".pacc/runs.db"


@pytest.fixture
def report(cli):
    def content(plan=None, tools=TOOLS, **options):
        if plan is not None:
            pacc.run(plan, tools=tools, journal=JOURNAL, run_id="r", **options)
        assert cli("report", "r", "-o", "out/r.html").status == 0
        page = (cli.folder / "out/r.html").read_text(encoding="utf-8")
        assert "<img" not in page and str(cli.folder) not in page
        return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])

    return content


def texts(call):
    return {heading: value["text"] for heading, value in call["sections"]}


def test_text_arrives_unchanged(report):
    content = report(awkward_plan())
    assert (content["title"], texts(content["calls"][0])["Result"]) == (AWKWARD, f'"{AWKWARD}"')
    assert AWKWARD in content["errors"][0]["message"]


def test_a_model_call_has_its_prompt_and_tokens(report):
    model = ScriptedModel([pacc.ModelReply("Hello.", tokens=12)])
    (call,) = report('step a = generate "Greet."', model=model)["calls"]
    assert (call["tokens"], texts(call)["Prompt: user"], texts(call)["Reply"]) == (12, "Greet.", "Hello.")


def test_a_large_value_is_cut_and_a_big_integer_is_exact(report):
    large, exact = report(
        {"steps": [step("a", "write", value="x" * 10**6), step("b", "write", value=2**70)]}
    )["calls"]
    assert large["sections"][1][1] == {"text": '"' + "x" * 99_999, "cut": True}
    assert texts(exact)["Result"] == str(2**70)


def test_what_short_values_leave_goes_to_the_long_ones():
    budget = Budget(30_000)
    short, long, huge = (
        [budget.value(1) for _ in range(100)],
        budget.prose("x" * 9_000),
        budget.prose("y" * 10**6),
    )
    assert budget.fill() == 0
    assert (short[0], long) == ({"text": "1"}, {"text": "x" * 9_000})
    assert huge == {"text": "y" * 20_900, "cut": True}


@pytest.mark.parametrize("exhausted", ["_ROOM", "_RESERVED_ROOM"])
def test_a_planners_prompt_is_whole_while_there_is_room(report, monkeypatch, exhausted):
    monkeypatch.setattr(f"pacc.views.report.content.{exhausted}", 0)
    run_an_agent_that_replans(JOURNAL, "r")
    planner = report()["calls"][0]
    assert len(texts(planner)["Prompt: system"]) > 2_000
    assert not any("cut" in value for _, value in planner["sections"])


def test_a_failure_that_was_caught_has_a_row_beside_its_item(report):
    content = report("step l = try for x in [0, 1] { step r = read(value: x)  step q = require r > 0 }")
    (failed,) = content["failed_steps"]
    assert (failed["path"], failed["after"]) == ("l[0].q", "l/r@0") and "r > 0" in texts(failed)["Error"]


def test_an_error_leads_to_the_last_attempt(report):
    content = report("step a = inner()", [as_tool("inner", "step w = flaky()")])
    calls = content["calls"]
    assert [row["step_failed"] for row in calls] == [False, False, True]
    (led_to,) = [row for row in calls + content["failed_steps"] if row["id"] == content["errors"][0]["row"]]
    assert "It is down." in texts(led_to)["Error"]


def test_commands_name_the_journal_without_the_working_folder(cli):
    journal = str(cli.folder / "my runs.db")
    pacc.run("step p = pay(amount: 1)", tools=TOOLS, journal=journal, run_id="r")
    assert cli("report", "r", "-o", "r.html", "--journal", journal).status == 0
    page = (cli.folder / "r.html").read_text(encoding="utf-8")
    assert "pacc approve r p:approval --journal 'my runs.db'" in page and str(cli.folder) not in page


def test_a_cancelled_runs_steps_are_abandoned(report):
    report("step a = read()\nstep l = for x in [1, 2] { step p = pay(amount: x) }")
    pacc.cancel("r")
    content = report()
    endings = [each["endings"] for each in content["versions"][0]["steps"]]
    assert endings == [{"completed": 1}, {"abandoned": 1}, {"abandoned": 1}]
    assert [row["state"] for row in content["calls"]] == ["", "abandoned"]
    assert (content["questions"], content["next"]) == ([], None)


def test_steps_say_how_they_ended(report):
    content = report(
        "step l = try for x in [0, 1, 2] { step q = require x > 0  step r = read() }\n"
        "step p after none = pay(amount: 1)"
    )
    assert {each["path"]: each["endings"] for each in content["versions"][0]["steps"]} == {
        "l": {"completed": 1},
        "l.q": {"failed": 1, "completed": 2},
        "l.r": {"blocked": 1, "completed": 2},
        "p": {"unfinished": 1},
    }
    assert (content["status"], content["questions"][0]["call"]) == ("waiting", "p:approval")


def test_a_call_inside_a_plan_tool_belongs_to_the_calling_step(report):
    (call,) = report("step l = for x in [1] { step a = inner() }", [as_tool("inner", "step w = write()")])[
        "calls"
    ]
    assert (call["box"], call["path"]) == ("l/a", "l[0].a.w")


def test_the_critical_path_follows_what_each_call_waited_for(report):
    calls = report("step a = read()\nstep b = read(value: a)\nstep c = write()")["calls"]
    assert [call["critical"] for call in calls] == [True, True, True]


def test_the_graphs_critical_path_has_only_the_values_on_it(report):
    plan = """
    step a = read(value: 1)
    step on = a + 1
    step b = read(value: on)
    step beside = a + 2
    step c = read(value: [b, beside])
    """
    assert set(report(plan)["versions"][0]["drawing"]["critical"]) == {"a", "on", "b", "c"}


def test_an_agents_versions_are_compared(report):
    run_an_agent_that_replans(JOURNAL, "r")
    content = report()
    first, second = content["versions"]
    assert (first["status"], first["changes"], second["status"]) == ("failed", None, "completed")
    assert [line for line in second["changes"] if line[0] in "+-"] == [
        '-step b = read(value: "draft")',
        '+step b = read(value: "final")',
    ]
    assert (first["planner"], second["planner"]) == (["plan1"], ["plan2"])
    assert [verdict["passed"] for verdict in content["verdicts"]] == [False, True]
    assert {call["box"] for call in content["calls"]} == {None, "v1/a", "v1/b", "v2/a", "v2/b"}


def test_a_verdict_on_a_step_is_no_part_of_what_it_does(report):
    plan, verdict = "step a = read()\nstep b = try read(value: a)", {"is_valid": True, "score": 1}
    agent = pacc.Agent(tools=TOOLS, model=ScriptedModel(lambda _: verdict), plan=plan, verify="steps")
    agent.run("Go.", journal=JOURNAL, run_id="r")
    assert [each["does"] for each in report()["versions"][0]["steps"]] == ["read()", "try read()"]


@pytest.mark.parametrize(
    ("run", "output", "words"),
    [("other", "r.html", "other"), ("r", JOURNAL, "is the journal itself"), ("r", ".pacc", "Cannot write")],
)
def test_what_cannot_be_done_is_refused(cli, run, output, words):
    pacc.run("step a = 1", journal=JOURNAL, run_id="r")
    done = cli("report", run, "-o", output)
    assert done.status == 2 and words in done.err
    assert cli("show", "r").status == 0


def call(name, started, ended, kind="tool", outcome="returned"):
    times = {"started": started, "ended": ended}
    return CallRecord(
        id=name,
        step=None,
        kind=kind,
        name="t",
        arguments={},
        outcome=outcome,
        result=None,
        message="",
        **times,
    )


def test_a_call_that_merely_ended_just_before_is_not_critical():
    calls = [call("a", 10, 11), call("other", 10, 11.05), call("b", 11.1, 13)]
    assert timeline_of(calls, {"b": "a"}, {}, 10).critical == {"a", "b"}


def test_a_call_that_waited_its_turn_follows_the_one_that_made_room():
    calls = [call("a", 10, 11), call("b", 11.1, 12), call("c", 12.1, 13)]
    assert timeline_of(calls, {}, {"t": 1}, 10).critical == {"a", "b", "c"}


def test_a_retry_follows_its_failed_attempt_when_its_tool_had_room():
    calls = [call("a", 10, 11), call("other", 10, 11.5), call("again", 12, 13)]
    assert timeline_of(calls, {"again": "a"}, {"t": 2}, 10).critical == {"a", "again"}


def test_a_call_that_was_cut_off_has_no_length_and_the_gap_is_a_pause():
    calls = [call("a", 10, 110), call("lost", None, 153, outcome="unknown"), call("b", 153, 154)]
    timeline = timeline_of(calls, {"lost": "a", "b": "lost"}, {}, 10)
    assert (timeline.spans["lost"], timeline.pauses, timeline.seconds) == ((100, 100), [(100, 43)], 101)


def test_the_gap_before_a_resume_is_a_pause_however_short():
    calls = [call("a", 10, 110), call("b", 111, 112), call("c", 113, 114)]
    assert timeline_of(calls, {}, {}, 10, resumes=[110.5]).pauses == [(100, 1)]


def test_a_long_wait_is_cut_out_of_the_axis():
    calls = [call("a", 10, 11), call("ask", None, 5000, "person"), call("b", 9011, 9013)]
    timeline = timeline_of(calls, {"ask": "a", "b": "ask"}, {}, 10)
    assert timeline.spans == {"a": (0, 1), "ask": (1, 1), "b": (1, 3)}
    assert (timeline.pauses, timeline.seconds) == ([(1, 9000)], 3)
