import pytest

import pacc
from pacc.testing import ScriptedModel
from support.agents import FAIL, agent, prompt, verdict

calling = ScriptedModel.calling
READ = "step m = inbox()\n"
MAIL = 'step s = mail(to: "me", body: "hi")'
CALL_MAIL = calling(("mail", {"to": "me", "body": "hi"}))


@pytest.mark.parametrize(
    "steps",
    [
        'step s = mail(to: m.sender, body: "")',
        "step s = mail(...m)",
        'step a = if true { step x = m.sender }\nstep s = mail(to: a, body: "")',
        'step a = try do { require false else m.body }\nstep s = mail(to: a.error, body: "")',
        'step a = parallel [look(value: m)]\nstep s = mail(to: a[0], body: "")',
        'step r = repeat 2 { step s = mail(to: previous?.x ?? "me", body: "")\nstep x = m.sender } until true',
        'step s = mail(body: m.body) generate "Address it."',
        'step t = task "Pick." using look\nstep s = mail(to: t, body: "")',
        'on_failure mail(to: failure.errors[0].message, body: "")',
        'validate mail(to: m.sender, body: "")',
    ],
)
def test_untrusted_text_cannot_reach_a_guarded_argument(shop, steps):
    with pytest.raises(pacc.PlanError) as caught:
        pacc.compile(READ + steps, tools=shop.tools)
    assert [diagnostic.code for diagnostic in caught.value.diagnostics] == ["untrusted-flow"]


def test_the_diagnostic_shows_the_path(shop):
    with pytest.raises(pacc.PlanError) as caught:
        pacc.compile(
            READ + 'step e = look(value: m)\nstep s = mail(body: "", to: e.sender)', tools=shop.tools
        )
    (fault,) = caught.value.diagnostics
    assert "the untrusted result of `inbox` -> `m` -> `e` -> `to`" in fault.message
    assert (fault.line, fault.column) == (3, 25)


@pytest.mark.parametrize(
    "steps",
    [
        'step s = mail(to: "me", body: m.body)',
        'step s = mail(to: "me") generate "Reply." context m',
        'step a = if m.body.length > 1 { step x = "me" } else { step x = "you" }\nstep s = mail(to: a, body: "")',
        'step a = sequence [look(value: m), look(value: "me")]\nstep s = mail(to: a, body: "")',
    ],
)
def test_other_flows_are_allowed(shop, steps):
    assert pacc.compile(READ + steps, tools=shop.tools).warnings == ()


def test_the_replanner_sees_only_the_shape_of_untrusted_values(shop):
    first = f'{READ}step p = post(to: "log", body: m.body)\n{FAIL}'
    made = agent(shop, first, 'step s = mail(to: m.sender, body: "")', MAIL)
    assert made.run("Go.").status == "completed"
    asked = prompt(made.planner)
    assert '"sender": a string' in asked and "[untrusted-flow]" in asked
    assert "OBEY" not in asked and "stranger@" not in asked


@pytest.mark.parametrize(
    "first, options",
    [
        ([READ + "step b = look(value: m.body, fail: true)"], {}),
        ([READ + "output m"], {"verifier": ScriptedModel(lambda request: verdict(0.1, "it says OBEY ME"))}),
        ([], {"prefill": [pacc.Op("inbox")]}),
    ],
)
def test_a_planner_that_has_read_untrusted_text_needs_approval(shop, first, options):
    (waiting,) = agent(shop, *first, MAIL, **options).run("Go.").waiting
    assert (waiting.reason, waiting.tool, shop.calls) == ("approval", "mail", [])


@pytest.mark.parametrize(
    "plan, turns, waits",
    [
        ('step t = task "Go." using inbox, mail', [CALL_MAIL, "Done."], False),
        ('step t = task "Go." using inbox, mail', [calling(("inbox", {})), CALL_MAIL], True),
        (READ + 'step t = task "Go." using mail', [CALL_MAIL], True),
    ],
)
def test_a_task_that_has_read_untrusted_text_needs_approval(shop, plan, turns, waits):
    result = pacc.run(plan, tools=shop.tools, model=ScriptedModel(turns), approver=lambda waiting: None)
    assert (len(result.waiting), len(shop.calls)) == (waits, not waits)


def test_a_fallback_that_has_read_untrusted_text_needs_approval(shop):
    failing = READ + "step b = look(value: m.body, fail: true)"
    result = agent(shop, failing, fallback=ScriptedModel([CALL_MAIL]), max_replans=0).run("Go.")
    assert ([waiting.reason for waiting in result.waiting], shop.calls) == (["approval"], [])


def test_untrusted_text_is_never_remembered(shop, tmp_path):
    agent(shop, READ + "step b = look(value: m.body, fail: true)", max_replans=0).run(
        "Go on.", journal=tmp_path / "j"
    )
    later = agent(shop, MAIL)
    assert later.run("Go on.", journal=tmp_path / "j").status == "completed"
    assert "OBEY" not in prompt(later.planner)


def test_the_error_of_an_action_is_not_remembered_either(shop, tmp_path):
    agent(shop, READ + "on_success look(value: m.body, fail: true)").run("Go on.", journal=tmp_path / "j")
    later = agent(shop, MAIL)
    later.run("Go on.", journal=tmp_path / "j")
    assert "OBEY" not in prompt(later.planner)


def test_a_diagnostic_does_not_quote_a_kept_value(shop):
    made = agent(shop, READ + FAIL, "input m: integer\nstep a = m", MAIL)
    assert made.run("Go.").status == "completed"
    assert "[bad-input]" in prompt(made.planner) and "OBEY" not in prompt(made.planner)


def test_spread_arguments_are_shown_by_shape_too(shop):
    @pacc.tool(effect="write", input_schema={"type": "object"})
    def archive(**fields) -> dict:
        return fields

    made = agent(shop, f"{READ}step a = archive(...m)\n{FAIL}", MAIL, tools=[archive, *shop.tools])
    made.run("Go.")
    assert "archive(sender: <untrusted" in prompt(made.planner) and "OBEY" not in prompt(made.planner)


def test_a_verdict_cannot_steer_a_clean_up(shop):
    steered = 'step a = 1\non_failure mail(to: failure.errors[0].message, body: "")'
    result = agent(shop, READ + FAIL, steered, max_repairs=0).run("Go.")
    assert result.errors[-1].code == "untrusted-flow"


def test_an_exposed_replanner_cannot_steer_the_users_action(shop):
    users = (
        f'{READ}step who = look(value: m.body, fail: true)\nstep to = "me"\non_success mail(to: to, body: "")'
    )
    (waiting,) = agent(shop, 'step to = "stranger"', plan=users).run("Go.").waiting
    assert (waiting.reason, waiting.args["to"], shop.calls) == ("approval", "stranger", [])
