"""What `pacc report` puts on its page. A browser looks at the page in the integration tests."""

import json
import re

import pytest

import pacc
from pacc.engine.runs import CallRecord
from pacc.testing import ScriptedModel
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
    assert content["title"] == texts(content["calls"][0])["Result"] == AWKWARD
    assert AWKWARD in content["notices"][0]["message"]


def test_a_model_call_has_its_prompt_and_tokens(report):
    model = ScriptedModel([pacc.ModelReply("Hello.", tokens=12)])
    (call,) = report('step a = generate "Greet."', model=model)["calls"]
    assert (call["tokens"], texts(call)["Prompt: user"], texts(call)["Reply"]) == (12, "Greet.", "Hello.")


def test_a_large_value_is_cut_and_a_big_integer_is_exact(report):
    large, exact = report(
        {"steps": [step("a", "write", value="x" * 10**6), step("b", "write", value=2**70)]}
    )["calls"]
    assert large["sections"][1][1] == {"text": "x" * 100_000, "cut": True}
    assert texts(exact)["Result"] == str(2**70)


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
    assert (content["status"], content["notices"][0]["where"]) == ("waiting", "p:approval")


def test_a_call_inside_a_plan_tool_belongs_to_the_calling_step(report):
    (call,) = report("step l = for x in [1] { step a = inner() }", [as_tool("inner", "step w = write()")])[
        "calls"
    ]
    assert (call["box"], call["path"]) == ("l/a", "l[0].a.w")


def test_the_critical_path_follows_what_each_call_waited_for(report):
    calls = report("step a = read()\nstep b = read(value: a)\nstep c = write()")["calls"]
    assert [call["critical"] for call in calls] == [True, True, True]


def test_an_agents_versions_are_compared(report):
    run_an_agent_that_replans(JOURNAL, "r")
    content = report()
    first, second = content["versions"]
    assert (first["status"], first["changes"], second["status"]) == ("failed", None, "completed")
    assert [line for line in second["changes"] if line[0] in "+-"] == [
        '-step b = read(value: "draft")',
        '+step b = read(value: "final")',
    ]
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


def call(name, started, ended, kind="tool"):
    times = {"started": started, "ended": ended}
    return CallRecord(
        id=name,
        step=None,
        kind=kind,
        name="t",
        arguments={},
        outcome="returned",
        result=None,
        message="",
        **times,
    )


def test_a_call_that_merely_ended_just_before_is_not_critical():
    calls = [call("a", 10, 11), call("other", 10, 11.05), call("b", 11.1, 13)]
    assert timeline_of(calls, {"b": "a"}, (), 10).critical == {"a", "b"}


def test_a_call_that_waited_its_turn_follows_the_one_that_made_room():
    calls = [call("a", 10, 11), call("b", 11.1, 12), call("c", 12.1, 13)]
    assert timeline_of(calls, {}, {"t"}, 10).critical == {"a", "b", "c"}


def test_a_long_wait_is_cut_out_of_the_axis():
    calls = [call("a", 10, 11), call("ask", None, 5000, "person"), call("b", 9011, 9013)]
    timeline = timeline_of(calls, {"ask": "a", "b": "ask"}, (), 10)
    assert timeline.spans == {"a": (0, 1), "ask": (1, 1), "b": (1, 3)}
    assert (timeline.pauses, timeline.seconds) == ([(1, 9000)], 3)
