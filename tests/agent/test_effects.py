import pytest

import pacc
from pacc.testing import ScriptedModel
from support.agents import FAIL, agent, codes, prompt, verdict

calling = ScriptedModel.calling
PAY = "step pay = refund(order: 7, amount: 20)"


def reasons(result):
    return [waiting.reason for waiting in result.waiting]


def test_a_write_is_handed_back_whatever_its_step_is_called(shop):
    made = agent(shop, f"{PAY}\n{FAIL}", "step other = refund(amount: 20.0, order: 3 + 4)")
    result = made.run("Settle.")
    assert (result.output, shop.made("refund")) == ("receipt-7", [(7, 20)])
    assert "not-repeated" in [warning.code for warning in result.warnings]
    assert 'refund(order: 7, amount: 20) -> "receipt-7"' in prompt(made.planner)


def test_a_default_spelt_out_is_the_same_call(shop):
    agent(shop, f'step p = post(to: "a")\n{FAIL}', 'step p = post(to: "a", body: "hello")').run("Post.")
    assert len(shop.calls) == 1


def test_each_recorded_call_answers_one_request_per_version(shop):
    once, twice = 'step p = post(to: "a")', 'step p = sequence [post(to: "a"), post(to: "a")]'
    assert agent(shop, f"{once}\n{FAIL}", f"{twice}\n{FAIL}", twice).run("Post.").status == "completed"
    assert len(shop.calls) == 2


def test_idempotent_writes_and_refused_ones_run_again(shop):
    first = 'step l = label(text: "x")\nstep p = post(to: "nobody")'
    agent(shop, first, first + "\noutput 1", max_replans=1).run("Post.")
    assert len(shop.made("label")) == len(shop.made("post")) == 2


@pytest.mark.parametrize(
    "first, second",
    [
        (f"{PAY}\n{FAIL}", "step pay = refund(order: 7, amount: 21)"),
        ('step p = post(to: "flaky")', 'step again = post(to: "flaky")'),
        (f'step p = post(to: "a") generate "Write."\n{FAIL}', 'step p = post(to: "a") generate "Write."'),
        (f'step p = post(to: "a") generate "Write."\n{FAIL}', 'step p = post(to: "a", body: "fixed")'),
        (
            f'step g = generate "Write." as {{body: string}}\nstep p = post(to: "a", body: g.body + "!")\n{FAIL}',
            'step g = generate "Write." as {body: string}\nstep p = post(to: "a", body: g.body + "!")',
        ),
    ],
)
def test_what_may_be_a_repeat_waits_for_a_person(shop, first, second):
    result = agent(shop, first, second, executor=ScriptedModel([{"body": "one"}, {"body": "two"}])).run("Go.")
    assert (reasons(result), len(shop.calls), result.plans[-1].status) == (["repeat"], 1, "waiting")


def test_a_generated_call_with_other_fixed_arguments_is_new(shop):
    plans = f'step p = post(to: "a") generate "Write."\n{FAIL}', 'step p = post(to: "b") generate "Write."'
    assert (
        agent(shop, *plans, executor=ScriptedModel([{"body": "1"}, {"body": "2"}])).run("Go.").status
        == "completed"
    )


@pytest.mark.parametrize(
    "decide, amounts, output",
    [
        (pacc.approve, [20, 21], "receipt-7"),
        (pacc.deny, [20], None),
        (lambda *call, **where: pacc.resolve(*call, result="by hand", **where), [20], "by hand"),
    ],
)
def test_a_person_settles_a_repeat(shop, tmp_path, decide, amounts, output):
    made, journal = (
        agent(shop, f"{PAY}\n{FAIL}", "step pay = refund(order: 7, amount: 21)"),
        tmp_path / "j.db",
    )
    (waiting,) = made.run("Settle.", journal=journal, run_id="r").waiting
    decide("r", waiting.call, journal=journal)
    result = made.resume("r", journal=journal)
    assert ([amount for _, amount in shop.made("refund")], result.output) == (amounts, output)
    assert pacc.replay("r", journal=journal) == result


def test_a_tool_with_no_declared_effect_waits_once_something_new_is_written(shop):
    first = f"step i = inspect()\n{FAIL}"
    assert agent(shop, first, "step i = inspect()").run("Go.").output == 1
    (waiting,) = agent(shop, first, 'step l = label(text: "x")\nstep i = inspect()').run("Go.").waiting
    assert waiting.reason == "repeat" and "`effect`" in waiting.message


def test_a_validator_with_no_declared_effect_runs_again(shop):
    result = agent(
        shop, 'step l = label(text: "b")', plan='step l = label(text: "a")\nvalidate inspect() expect $ > 2'
    ).run("Go.")
    assert (result.status, len(shop.made("inspect"))) == ("completed", 2)


def test_a_write_whose_result_was_rejected_counts_as_done(shop):
    guard = pacc.RegexGuardrail("receipt", on="result")
    tools = [shop.tools[0].with_options(guardrails=[guard])]
    made = agent(shop, PAY, PAY + "\noutput 1", tools=tools, max_replans=1)
    assert (codes(made.run("Settle.")), len(shop.calls)) == (["guardrail"], 1)
    assert "receipt-7" not in prompt(made.planner)


def test_a_denial_ends_the_run(shop):
    made = agent(
        shop, PAY, PAY, tools=[shop.tools[0].with_options(approval=True)], fallback=ScriptedModel([])
    )
    assert (codes(made.run("Settle.", approver=lambda waiting: False)), len(made.planner.requests)) == (
        ["denied"],
        1,
    )


def test_a_recorded_write_needs_no_second_approval(shop):
    tools, asked = [shop.tools[0].with_options(approval=True), *shop.tools[1:]], []
    agent(shop, f"{PAY}\n{FAIL}", PAY, tools=tools).run(
        "Settle.", approver=lambda waiting: not asked.append(waiting)
    )
    assert len(asked) == len(shop.calls) == 1


def test_only_the_users_require_ends_the_run(shop):
    guard = 'require 1 > 2 else "no"'
    assert codes(agent(shop, PAY, plan=guard).run("Settle.")) == ["require-failed"]
    assert agent(shop, guard, PAY).run("Settle.").status == "completed"


def test_on_failure_waits_for_the_end_and_runs_newest_first_and_once(shop):
    plans = [
        f'{FAIL}\non_failure label(text: "{name}")\non_failure label(text: "both")' for name in ("one", "two")
    ]
    agent(shop, *plans, max_replans=1).run("Go.")
    assert shop.made("label") == [("two",), ("both",), ("one",)]
    shop.calls.clear()
    agent(shop, plans[0], PAY).run("Go.")
    assert shop.made("label") == []


def test_a_clean_up_does_not_repeat_another_versions_write(shop):
    agent(shop, f"{PAY}\n{FAIL}", f"{FAIL}\non_failure refund(order: 7, amount: 20)", max_replans=1).run(
        "Go."
    )
    assert len(shop.calls) == 1


def test_the_users_on_success_outlives_their_plan(shop):
    users = f'{FAIL}\non_success label(text: "published")\non_success label(text: broken)'
    result = agent(shop, 'step a = look()\non_success label(text: "own")', plan=users).run("Go.")
    assert (result.status, shop.made("label")) == ("completed", [("own",), ("published",)])
    assert [warning.code for warning in result.warnings] == ["left-out"]


def test_the_fallback_cannot_repeat_a_write(shop):
    again = calling(("refund", {"order": 7, "amount": 20}))
    result = agent(shop, f"{PAY}\n{FAIL}", fallback=ScriptedModel([again, again]), max_replans=0).run(
        "Settle."
    )
    assert (reasons(result), len(shop.calls)) == (["repeat"], 1)


@pytest.mark.parametrize("check, status", [("true", "completed"), ("false", "failed"), ("broken", "failed")])
def test_the_last_plans_validations_bind_the_fallback(shop, check, status):
    plan = f"{FAIL}\nvalidate look(value: {check})"
    assert agent(shop, plan, fallback=ScriptedModel(["Done."]), max_replans=0).run("Go.").status == status


def test_a_task_hears_of_a_refusal_but_not_of_a_write_that_may_have_happened(shop):
    model = ScriptedModel(
        [calling(("post", {"to": "nobody"}), ("post", {})), calling(("post", {"to": "flaky"}))]
    )
    result = pacc.run('step t = task "Post." using post', tools=shop.tools, model=model)
    assert (codes(result), len(model.requests)) == (["tool-failed"], 2)
    assert "no such address" in prompt(model) and "do not fit `post`" in prompt(model)


def test_a_task_makes_a_capped_number_of_calls_per_turn(shop):
    model = ScriptedModel([calling(*[("label", {"text": "x"})] * 9), "Done."])
    assert pacc.run('step t = task "Go." using label', tools=shop.tools, model=model).output == "Done."
    assert len(shop.calls) == 8 and "not run" in prompt(model)


@pytest.mark.parametrize(
    "guard",
    [
        'require o.total < 100 else "too much"',
        'step all = for n in [1] { step c = if true { require o.total < n else "too much" } }',
    ],
)
def test_a_users_require_that_throws_ends_the_run_too(shop, guard):
    made = agent(shop, PAY, plan=f"step o = look()\n{guard}\n{PAY}")
    assert (made.run("Settle.").status, made.planner.requests, shop.calls) == ("failed", [], [])


def test_a_replan_cannot_replace_an_input_that_the_users_validation_reads(shop):
    users = "input limit: integer = 10\nstep total = 50\nvalidate look(value: total <= limit)"
    made = agent(shop, "step limit = 99", "step total = 5", plan=users)
    assert made.run("Go.").output == 5 and "[duplicate-name] In step limit" in prompt(made.planner)


def test_an_equal_call_that_returned_does_not_clear_one_that_raised(shop):
    @pacc.tool(effect="write")
    def tick() -> int:
        shop.calls.append("tick")
        return 1 // (len(shop.calls) - 1)

    twice = "step a = try tick()\nstep b = try tick()"
    result = agent(shop, f"{twice}\n{FAIL}", twice, tools=[tick, *shop.tools]).run("Go.")
    assert (reasons(result), len(shop.calls)) == (["repeat"], 2)


def test_a_refused_write_is_nothing_new(shop):
    plans = f"step i = inspect()\n{FAIL}", 'step p = try post(to: "nobody")\nstep i = inspect()'
    assert agent(shop, *plans).run("Go.").output == 1


def test_generated_arguments_that_no_schema_names_count_as_generated(shop):
    @pacc.tool(effect="write", input_schema={"type": "object"})
    def submit(**fields) -> None:
        shop.calls.append(fields)

    plan, writer = 'step s = submit() generate "Fill it in."', ScriptedModel([{"a": "one"}, {"a": "two"}])
    result = agent(shop, f"{plan}\n{FAIL}", plan, tools=[submit, *shop.tools], executor=writer).run("Go.")
    assert (reasons(result), len(shop.calls)) == (["repeat"], 1)


def test_a_plan_that_never_ran_leaves_no_actions_to_the_fallback(shop):
    plan = 'step a = look()\nvalidate post(to: "a")\non_success post(to: "b")'
    verifier, fallback = ScriptedModel([verdict(0.1), verdict(1), verdict(1)]), ScriptedModel(["Done."])
    made = agent(shop, plan, verifier=verifier, fallback=fallback, verify="steps", max_replans=0)
    assert (made.run("Go.").output, shop.calls) == ("Done.", [])


def test_replans_count_the_writes_that_they_reuse_and_list_the_last_few(shop):
    def plan(size):
        return "".join(f'step p{i} = post(to: "{i}")\n' for i in range(size))

    plans = [f"{plan(4 * number)}{FAIL}" for number in (1, 2, 3)]
    result = agent(shop, *plans, plan(13), max_replans=3).run("Post.")
    count, *listed = result.warnings
    assert (result.status, len(shop.calls)) == ("completed", 13)
    assert (count.code, count.message[:12]) == ("not-repeated", "24 calls got")
    assert [warning.step for warning in listed] == [f"p{i}" for i in range(2, 12)]


def test_what_every_plan_is_warned_of_is_told_once(shop):
    idle = "step idle = look(value: 1)\n"
    plans = [f"{idle}step broken = look(value: {i}, fail: true)\noutput broken" for i in range(2)]
    result = agent(shop, *plans, f"step a = 1\n{idle}output a").run("Look.")
    assert [(warning.code, warning.line) for warning in result.warnings] == [("unused-step", 2)]
