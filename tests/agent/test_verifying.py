import pytest

import pacc
from pacc.testing import ScriptedModel
from support.agents import FAIL, agent, codes, prompt, verdict

ONE, TWO = (f'step a = look(value: {n})\non_success label(text: "{n}")' for n in (1, 2))


def test_on_success_follows_the_final_verdict(shop):
    verifier = ScriptedModel([verdict(0.2, "too small"), verdict(0.9)])
    made = agent(shop, ONE, TWO, verifier=verifier)
    result = made.run("Count.")
    assert (result.output, shop.made("label")) == (2, [("2",)])
    assert [(each["version"], each["passed"]) for each in result.to_dict()["verdicts"]] == [
        (1, False),
        (2, True),
    ]
    assert "too small" in prompt(made.planner) and "Result: 2" in prompt(verifier)


@pytest.mark.parametrize(
    "reply",
    [
        "Looks fine.",
        verdict(0.9) | {"is_valid": False},
        verdict(0.5) | {"is_valid": True},
        verdict(9),
        {"is_valid": "true", "score": 1},
        pacc.ModelReply('{"is_valid": true, "score": 1}', cut_off=True),
    ],
)
def test_only_a_clear_pass_passes(shop, reply):
    result = agent(shop, ONE, verifier=ScriptedModel(lambda request: reply), max_replans=0).run("Count.")
    assert (codes(result), result.output, shop.calls) == (["verdict"], None, [])


def test_the_verifier_may_say_that_replanning_is_useless(shop):
    made = agent(shop, ONE, TWO, verifier=ScriptedModel([verdict(0.1, should_replan=False)]))
    assert (made.run("Count.").status, len(made.planner.requests)) == ("failed", 1)


def test_a_verifier_that_cannot_be_reached_ends_the_run(shop):
    result = agent(shop, ONE, TWO, verifier=ScriptedModel([pacc.ModelError("It is down.")])).run("Count.")
    assert (codes(result), [plan.status for plan in result.plans]) == (["model-failed"], ["failed"])


def test_steps_judges_the_plan_before_it_runs(shop):
    verifier = ScriptedModel([verdict(0.1, "reckless")])
    result = agent(shop, 'step p = post(to: "a")', verifier=verifier, verify="steps", max_replans=0).run(
        "Go."
    )
    assert (codes(result), shop.calls) == (["verdict"], [])


def test_a_step_that_the_verifier_fails_blocks_what_waits_for_it(shop):
    plan = 'step all = for n in [1, 2] { step x = look(value: n) }\nstep p = post(to: "a")'
    verifier = ScriptedModel([verdict(1), verdict(0.3, "wrong numbers")])
    result = agent(shop, plan, verifier=verifier, verify="steps", max_replans=0).run("Go.")
    assert ([step.status for step in result.steps.values()], shop.calls) == (["failed", "blocked"], [])
    assert "Step all gave: [1,2]" in prompt(verifier)


def test_the_same_plan_in_another_spelling_is_no_progress(shop):
    again = {"name": "new", "steps": [{"id": "b", "operations": [{"tool": "look", "args": {"fail": True}}]}]}
    assert codes(agent(shop, "step b = look(fail: true)", again).run("Go.")) == ["tool-failed", "no-progress"]


def test_replanning_is_bounded(shop):
    result = agent(shop, *(f"{FAIL}\noutput {n}" for n in range(9))).run("Go.")
    assert [plan.status for plan in result.plans] == ["failed"] * 4


def test_long_values_are_shortened_for_the_replanner_but_kept_whole(shop):
    made = agent(shop, f'step a = look(value: "x".repeat(50000))\n{FAIL}', "step b = a.length")
    assert made.run("Go.").output == 50_000 and len(prompt(made.planner)) < 8_000


def test_a_guardrail_on_the_goal_stops_or_mends_it(shop):
    blocked = agent(shop, ONE, goal_guardrails=[lambda goal: "secret" not in goal])
    assert (codes(blocked.run("Tell the secret.")), blocked.planner.requests) == (["guardrail"], [])
    mended = agent(
        shop, ONE, goal_guardrails=[pacc.RegexGuardrail(r"\d{4}", on_fail="fix", replacement="####")]
    )
    assert mended.run("Charge card 4242.").status == "completed"
    assert "card ####" in prompt(mended.planner) and "4242" not in prompt(mended.planner)
    assert "agent:goal" not in prompt(mended.planner)


@pytest.mark.parametrize("on_fail, output", [("raise", None), ("retry", 2), ("fix", 99), ("human", 1)])
def test_a_guardrail_on_the_answer(shop, on_fail, output):
    def above_one(answer):
        return pacc.GuardrailResult(answer > 1, "It is too low.", replacement=99)

    made = agent(shop, ONE, TWO, answer_guardrails=[pacc.Guardrail(above_one, on_fail=on_fail)])
    assert made.run("Count.", approver=lambda waiting: True).output == output
    assert len(shop.calls) == (output is not None)


@pytest.mark.parametrize("issues, texts", [(None, []), ("small", ["small"]), ([{"n": 1}], ['{"n": 1}'])])
def test_a_verdicts_commentary_may_have_any_shape(shop, issues, texts):
    result = agent(shop, ONE, verifier=ScriptedModel([verdict(0.9) | {"issues": issues}])).run("Count.")
    assert (result.output, result.verdicts[0]["issues"]) == (1, texts)


def test_true_in_place_of_one_is_progress(shop):
    plans = [f'step a = look(value: {value})\nrequire a === true else "no"' for value in ("1", "true")]
    assert agent(shop, *plans).run("Go.").status == "completed"


def test_a_plan_that_computes_past_the_time_limit_has_failed(shop):
    endless = "step a = repeat 1000 { step b = try repeat 1000 { step c = 0 } until false } until false"
    result = agent(shop, plan=endless).run("Go.", timeout=0.01)
    assert (codes(result)[-1], result.plans[0].status) == ("budget", "failed")
