"""`retry_failed`: a failed run goes on from its failures."""

from contextlib import closing

import attrs
import pytest

import pacc
from pacc import ModelError, ToolContext, ToolError, UsageError, tool
from pacc.engine import prepare
from pacc.engine.runs import load_record
from pacc.testing import ScriptedModel
from pacc_runtime.journal.journal import Journal
from pacc_runtime.machine.notes import CutOff
from pacc_runtime.sandbox import scripts

PLAN = "step a = pay(n: 1)\nstep b = look(n: a + 1)\nstep c = pay(n: b + 1)"
UNDO = "\non_failure pay(n: -1)"


class Service:
    """Its calls fail for the numbers that are `down`."""

    def __init__(self, journal):
        self.down, self.paid, self.looked, self.keys = {}, [], [], []

        @tool
        def pay(n: int, context: ToolContext) -> int:
            self.keys.append(context.idempotency_key)
            if n in self.down:
                raise self.down[n]
            self.paid.append(n)
            return n

        @tool(effect="read")
        def look(n: int) -> int:
            self.looked.append(n)
            if n in self.down:
                raise self.down[n]
            return n

        self.journal, self.tools = journal, {"pay": pay, "look": look}

    def change(self, name, **options):
        self.tools[name] = self.tools[name].with_options(**options)

    def fail(self, plan, *down, error=None, **options):
        self.down = dict.fromkeys(down, error or ToolError("down"))
        result = pacc.run(plan, tools=list(self.tools.values()), journal=self.journal, run_id="r", **options)
        assert result.status == "failed"

    def retry(self, *down, **options):
        self.down = dict.fromkeys(down, ToolError("down"))
        return pacc.resume(
            "r", tools=list(self.tools.values()), journal=self.journal, retry_failed=True, **options
        )

    def stored(self):
        with closing(Journal(self.journal)) as journal:
            return journal.history("r").stored


@pytest.fixture
def service(journal):
    return Service(journal)


def test_every_view_gives_the_run_as_it_stands(service, journal, tmp_path):
    service.fail(PLAN, 2)
    before = service.stored()
    assert service.retry(2).status == "failed"
    assert service.retry(3).status == "failed"
    result = service.retry()

    assert (result.output, service.paid, service.looked) == (3, [1, 3], [2, 2, 2])
    assert service.stored()[: len(before)] == before
    pacc.export("r", tmp_path / "r.json", journal=journal)
    assert pacc.replay("r", journal=journal) == pacc.replay(tmp_path / "r.json") == result
    assert [call.outcome for call in load_record("r", journal).calls] == ["returned"] * 3
    assert [run.status for run in pacc.runs(journal=journal)] == ["completed"]
    assert service.retry() == result


def test_items_that_started_in_the_place_of_failed_ones_stay(service, journal):
    service.fail("step all = for n in [0, 1, 2, 3, 4, 5] concurrency 2 { step p = pay(n: n) }", 0, 1)
    times = {call.id: (call.started, call.ended) for call in load_record("r", journal).calls if call.result}
    assert service.retry(1).status == "failed"
    assert service.retry().output == sorted(service.paid) == list(range(6))
    assert {c.id: (c.started, c.ended) for c in load_record("r", journal).calls if c.id in times} == times


def test_a_caught_failure_stays(service):
    service.fail("step a = try pay(n: 1)\nstep b = look(n: 2)\nstep c = [a.ok, b]", 1, 2)
    assert (service.retry().output, service.paid) == ([False, 2], [])


def test_a_write_has_all_its_attempts_again_and_keeps_its_key(service, short_back_off):
    service.change("pay", retries=2)
    service.fail("step a = pay(n: 1)", 1)
    assert "after 3 attempts" in service.retry(1).errors[0].message
    assert service.retry().output == 1
    assert service.keys == service.keys[:1] * 7


def test_a_write_that_raised_waits_and_what_a_person_settled_stays(service, journal):
    service.fail("step a = pay(n: 1)", 1, error=OSError("reset"))
    (waiting,) = service.retry().waiting
    assert (waiting.reason, service.paid) == ("unknown-outcome", [])
    pacc.resolve("r", waiting.call, retry=True, journal=journal)
    assert service.retry(1).status == "failed"
    assert (service.retry().output, service.paid) == (1, [1])


def test_a_write_that_a_person_marked_as_failed_stays_so(service, journal):
    service.fail("step a = pay(n: 1)", 1, error=OSError("reset"))
    pacc.resolve("r", service.retry().waiting[0].call, fail=True, journal=journal)
    assert service.retry().status == "failed"
    with pytest.raises(UsageError, match="marked it as failed"):
        service.retry()


def test_approvals_and_denials_hold(service):
    service.change("pay", approval=True)
    plan = "step all = for n in [1, 2] concurrency 2 { step p = pay(n: n) }"
    service.fail(plan, 1, approver=lambda waiting: waiting.args == {"n": 1})
    assert ([error.code for error in service.retry().errors], service.paid) == (["denied"], [1])
    with pytest.raises(UsageError, match="denied"):
        service.retry()


def test_an_approval_does_not_pass_to_other_arguments(service, journal):
    service.change("pay", approval=True)
    plan = "step a = look(n: 1)\nstep b = look(n: 3)\non_failure pay(n: failure.errors.length)"
    service.fail(plan, 1, 2, 3, approver=lambda waiting: True)
    (waiting,) = service.retry(3).waiting
    assert (waiting.args, service.retry(3).status, service.paid) == ({"n": 1}, "waiting", [])
    pacc.approve("r", waiting.call, journal=journal)
    assert (service.retry(3).status, service.paid) == ("failed", [1])


@pytest.mark.parametrize(
    "plan, options, reason",
    [
        ('step a = try look(n: 2)\nrequire a.ok else "No."', {}, "nothing to retry"),
        ("step a = pay(n: 1)\nstep b = JSON.parse(a + '{')", {}, "nothing to retry"),
        (PLAN, {"max_tool_calls": 1}, "budget of 1 tool calls is spent"),
        (PLAN, {"timeout": 1e-9}, "time limit"),
        (PLAN + UNDO, {}, "clean-up .* has already written, with `pay`"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(service, plan, options, reason):
    service.fail(plan, 2, **options)
    before = service.stored()
    with pytest.raises(UsageError, match=reason):
        service.retry()
    assert service.stored() == before


def test_clean_up_that_wrote_nothing_is_set_aside(service):
    service.fail(PLAN + UNDO, 2, -1)
    assert (service.retry().output, service.paid) == (3, [1, 3])


def test_after_clean_up_has_written_only_its_failures_are_retried(service):
    service.fail(PLAN + UNDO + "\non_failure pay(n: -2)\non_failure pay(n: -3)", 2, -2)
    result = service.retry()
    assert (result.status, service.paid, service.looked) == ("failed", [1, -1, -3, -2], [2])
    assert "has already written" in result.warnings[0].message


def test_a_failed_action_is_retried(service):
    service.fail("step a = pay(n: 1)\non_success pay(n: 2)\non_success pay(n: 3)" + UNDO, 3)
    assert (service.retry().output, service.paid) == (1, [1, 2, 3])


def test_a_guardrail_that_crashed_is_asked_again(service):
    def check(result):
        if service.down:
            raise OSError("down")
        return True

    service.change("pay", guardrails=[pacc.Guardrail(check, on="result")])
    service.fail("step a = pay(n: 1)", 0)
    assert (service.retry().output, service.paid) == (1, [1])


@pytest.mark.parametrize("replies", [[ModelError("No credit.")], ["?", ModelError("No credit.")], ["?", "?"]])
def test_a_model_is_asked_again(service, replies):
    model = ScriptedModel([{"n": 1}, *replies, {"n": 2}])
    service.fail('step all = for n in [1, 2] { step a = pay() generate "How much?" }', model=model)
    assert service.retry(model=model).output == service.paid == [1, 2]


def test_a_plan_that_is_a_tool_goes_on_and_caught_clean_up_is_no_obstacle(service):
    inner = pacc.compile(
        "plan inner\ninput n: integer\nstep a = pay(n: n)\nstep b = look(n: a + 1)\non_failure pay(n: -n)",
        tools=list(service.tools.values()),
    )
    service.tools["inner"] = inner
    service.fail("step y = try inner(n: 5)\nstep x = inner(n: 1)\nstep z = [x, y.ok]", 2, -1, 6)
    assert (service.retry().output, sorted(service.paid)) == ([2, False], [-5, 1, 5])


@pytest.mark.parametrize(
    "replies, verify",
    [
        ([ModelError("down"), PLAN], "off"),
        (["step a = nope()", "step a = nope()", PLAN], "off"),
        (["step a = pay(n: 1)\nstep b = look(n: a + 8)", ModelError("down"), PLAN], "off"),
        (["step a = pay(n: 1)\nstep b = look(n: a + 8)\nstep c = pay(n: b - 6)"] * 2, "off"),
        ([PLAN, ModelError("down"), {"is_valid": True, "score": 1}], "final"),
    ],
    ids=["planner", "no valid plan", "replanner", "no progress", "verifier"],
)
def test_an_agent_goes_on_and_repeats_no_write(service, journal, replies, verify):
    service.down = {9: ToolError("down")}
    agent = pacc.Agent(
        tools=list(service.tools.values()),
        model=ScriptedModel(replies),
        verify=verify,
        fallback=False,
        max_repairs=0,
    )
    assert agent.run("Pay.", journal=journal, run_id="r").status == "failed"
    service.down = {}
    result = agent.resume("r", journal=journal, retry_failed=True)
    assert (result.output, service.paid) == (3, [1, 3])
    assert pacc.replay("r", journal=journal).output == 3


def test_reconcile_settles_a_write_that_raised(service):
    service.change("pay", reconcile=lambda n: pacc.Done(7))
    service.fail("step a = pay(n: 1)", 1, error=OSError("reset"))
    assert (service.retry().output, service.paid) == (7, [])


def test_a_task_goes_on_in_mid_conversation(service):
    model = ScriptedModel([ScriptedModel.calling(("pay", {"n": 1})), " ", ModelError("down"), "Paid."])
    service.fail({"steps": [{"id": "t", "description": "Pay.", "tools": ["pay"]}]}, model=model)
    assert service.retry(model=model).status == "failed"
    assert (service.retry(model=model).output, service.paid) == ("Paid.", [1])


@pytest.mark.parametrize("is_slow_at_first", [True, False])
def test_an_expression_ends_as_it_did_before_the_retry(service, monkeypatch, is_slow_at_first):
    evaluate, is_slow = scripts.evaluate_script, is_slow_at_first

    def run(code, values, is_limited, notes):
        if is_slow and is_limited and "1234" in code:
            raise CutOff("It took too long.")
        return evaluate(code, values, is_limited, notes)

    monkeypatch.setattr(scripts, "evaluate_script", run)
    body = "step a = pay(n: n)\nstep e = try a + 1234\nstep p = pay(n: e.ok ? a * 10 : a * 100)"
    service.fail(f"step all = for n in [1, 2] concurrency 2 {{ {body} }}", 1)
    is_slow = not is_slow
    first, second = (10, 200) if is_slow_at_first else (100, 20)
    assert (service.retry().output, service.paid) == ([first, second], [2, second, 1, first])


def test_a_run_of_the_first_format(service, journal, monkeypatch):
    header = prepare.Header
    monkeypatch.setattr(prepare, "Header", lambda **fields: attrs.evolve(header(**fields), format=1))
    service.fail(PLAN, 2)
    assert (service.retry().output, service.paid) == (3, [1, 3])
    assert load_record("r", journal).header.format == 1


def test_a_failed_run_keeps_its_lock_file(service, journal):
    service.fail(PLAN, 2)
    locks = journal.with_name("runs.db-locks")
    assert len(list(locks.iterdir())) == 1
    service.retry()
    assert list(locks.iterdir()) == []


def test_temporal_is_refused():
    with pytest.raises(UsageError, match="on Temporal cannot be retried"):
        pacc.resume("r", engine=pacc.Temporal(), retry_failed=True)


def test_the_command_is_named_only_when_it_can_help(cli):
    failed = cli("run", cli.write("p.plan", 'step a = read_file(path: "late.txt")'), "--run-id", "r")
    assert "pacc resume r --retry-failed" in failed.err
    cli.write("late.txt", "here")
    assert cli("resume", "r", "--retry-failed").out == "here\n"
    hopeless = cli(
        "run", cli.write("q.plan", 'step a = read_file(path: "late.txt")\nrequire a == "" else "No."')
    )
    assert (hopeless.status, "--retry-failed" in hopeless.err) == (1, False)
