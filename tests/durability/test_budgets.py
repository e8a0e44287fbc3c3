import anyio
import pytest
import trio
import trio.testing

import pacc
from pacc import tool
from pacc_runtime.drivers import policy
from support.durability import PATIENCE, Script, codes, outcome


class Hours:
    """Runs on a clock that only tools and approvers move."""

    def __init__(self):
        self.clock = trio.testing.MockClock()
        self.worked = []

        @tool
        async def work(hours: int) -> None:
            self.worked.append(hours)
            self.pass_by(hours)

        self.work = work

    def pass_by(self, hours):
        self.clock.jump(hours * 3600)

    def __call__(self, function, subject, **options):
        return trio.run(lambda: function(subject, **options), clock=self.clock)


def test_the_time_limit_is_not_caught_and_on_failure_still_runs(run, journal, pay, paid):
    @tool(effect="read")
    async def slow() -> None:
        await anyio.sleep(PATIENCE)

    plan = "step a = try slow() step b = pay(amount: 1) on_failure pay(amount: -1)"
    result = run(plan, tools=[slow, pay], journal=journal, run_id="r", timeout=0.02)
    assert (codes(result), paid) == (["budget"], [-1])
    assert outcome(pacc.replay("r", journal=journal)) == outcome(result)


def test_a_write_that_the_time_limit_cuts_short_waits_for_a_person(journal):
    hours = Hours()

    @tool
    async def slow() -> None:
        hours.pass_by(2)
        await anyio.sleep_forever()

    result = hours(pacc.run_async, "step a = slow()", tools=[slow], journal=journal, timeout=3600)
    assert [each.reason for each in result.waiting] == ["unknown-outcome"]


def test_no_call_starts_after_the_limit_even_if_tools_never_yield():
    hours = Hours()
    plan = "step all = for n in [1, 1, 1, 1] { step w = work(hours: n) }"
    result = hours(pacc.run_async, plan, tools=[hours.work], timeout=1.5 * 3600)
    assert (codes(result), hours.worked) == (["budget"], [1, 1])


def test_the_time_limit_still_ends_other_calls_after_clean_up_that_was_in_flight():
    hours, ended = Hours(), []
    hours.clock.autojump_threshold = 0

    @tool(effect="read")
    async def nap(hours: int) -> int:
        await anyio.sleep(hours * 3600)
        ended.append(hours)
        return hours

    failing = 'plan inner "Fails." step a = nap(hours: 0) step b = 1 / a on_failure nap(hours: 2)'
    plan = "step a = try inner() step b after none = nap(hours: 9)"
    tools = [nap, pacc.compile(failing, tools=[nap])]
    assert (codes(hours(pacc.run_async, plan, tools=tools, timeout=3600)), ended) == (["budget"], [0, 2])


def test_time_adds_up_across_resumes(journal, pay):
    hours = Hours()
    options = {"tools": [hours.work, pay.with_options(approval=True)], "journal": journal}
    plan = "step = work(hours: 2) step = pay(amount: 1) step = work(hours: 2) step = work(hours: 1)"
    (waiting,) = hours(pacc.run_async, plan, run_id="r", timeout=3 * 3600, **options).waiting
    pacc.approve("r", waiting.call, journal=journal)
    assert (codes(hours(pacc.resume_async, "r", **options)), hours.worked) == (["budget"], [2, 2])


def test_time_spent_asking_is_not_counted(journal, pay):
    hours, answers = Hours(), [None, True]

    async def approver(waiting):
        hours.pass_by(5)
        return answers.pop(0)

    options = {"tools": [pay.with_options(approval=True)], "journal": journal, "approver": approver}
    assert hours(pacc.run_async, "step a = pay(amount: 1)", run_id="r", timeout=3600, **options).waiting
    assert hours(pacc.resume_async, "r", **options).status == "completed"


def test_the_time_limit_ends_a_plan_that_only_computes(run, journal, monkeypatch):
    monkeypatch.setattr(policy, "_SECONDS_TO_WIND_UP", 0.001)
    plan = "step a = try repeat 1000000 { step b = repeat 1000000 { step c = 1 } until false } until false"
    result = run(plan, journal=journal, run_id="r", timeout=0.01)
    assert (result.status, codes(result)) == ("failed", ["budget"])
    assert pacc.runs(journal=journal)[0].status == "failed"
    for again in (pacc.replay, pacc.resume):
        assert outcome(again("r", journal=journal)) == outcome(result)


def test_tool_calls_add_up_across_resumes_and_are_not_caught(journal, pay, paid):
    options = {"tools": [pay.with_options(approval=lambda amount: amount == 2)], "journal": journal}
    plan = "step all = try for n in [1, 2, 3] { step p = try pay(amount: n) } on_failure pay(amount: -1)"
    (waiting,) = pacc.run(plan, run_id="r", max_tool_calls=2, **options).waiting
    pacc.approve("r", waiting.call, journal=journal)
    result = pacc.resume("r", **options)
    assert (codes(result), paid) == (["budget"], [1, 2, -1])
    assert outcome(pacc.replay("r", journal=journal)) == outcome(result)


def test_calls_side_by_side_and_retries_stay_within_the_budget(short_back_off):
    made = []
    flaky = tool(lambda: made.append(True) or 1 / 0, name="flaky", effect="read", retries=9)
    result = pacc.run("step all = parallel [flaky(), flaky(), flaky()]", tools=[flaky], max_tool_calls=5)
    assert (set(codes(result)), len(made)) == ({"budget"}, 5)


@pytest.mark.parametrize("budget", [{"max_model_calls": 2}, {"max_tokens": 15}])
def test_model_budgets_add_up_across_resumes_and_are_not_caught(journal, pay, budget):
    model = Script("Text.", tokens=10)
    options = {"tools": [pay.with_options(approval=True)], "journal": journal, "model": model}
    plan = """
        step a = generate "One."
        step p = pay(amount: a.length)
        step b = generate "Two." context p
        step c = try generate "Three." context b
    """
    (waiting,) = pacc.run(plan, run_id="r", **budget, **options).waiting
    pacc.approve("r", waiting.call, journal=journal)
    result = pacc.resume("r", **options)
    assert (codes(result), len(model.prompts), result.usage.tokens) == (["budget"], 2, 20)
