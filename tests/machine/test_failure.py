import pytest

from support.running import called, errors, once, statuses, trace

FAIL = "halve(n: 3)"


def test_a_failure_blocks_only_what_waits_for_it():
    run = trace(f"""
        step a = {FAIL}
        step user = add(a: a)
        step further = try add(a: user)
        step named after a = add(a: 1)
        step apart = halve(n: 2)
        step write = store(key: "k")
        step freed after none = store(key: "k")
    """)
    completed = [name for name, status in statuses(run).items() if status == "completed"]
    assert (completed, statuses(run)["a"], statuses(run)["further"]) == (
        ["apart", "freed"],
        "failed",
        "blocked",
    )
    assert (errors(run), called(run)) == ([("tool-failed", "a")], ["a", "apart", "freed"])
    assert (run.result.status, run.result.output) == ("failed", None)


@pytest.mark.parametrize(
    ("form", "calls", "failed"),
    [
        (f"sequence [add(a: 1), {FAIL}, add(a: 1)]", 2, ["a"]),
        (f"parallel [{FAIL}, add(a: 1), {FAIL}]", 3, ["a", "a"]),
        (f"do {{ step x = {FAIL} step y = add(a: 1) }}", 2, ["a.x"]),
        ("for n in [2, 3, 3, 2] { step x = halve(n: n) }", 4, ["a[1].x", "a[2].x"]),
        ("for n in [3, 2, 2, 3] concurrency 2 { step x = halve(n: n) }", 4, ["a[0].x", "a[3].x"]),
        ("for n in [2, 3, 3, 2] concurrency 1 { step x = halve(n: n) }", 2, ["a[1].x"]),
        ("for n in [1, 4, 1] { step x = `bank.pay`(amount: n) }", 2, ["a[1].x"]),
        ("repeat 5 { step x = halve(n: previous?.x ?? 12) } until false", 3, ["a[2].x"]),
        (f"do {{ step x after z = {FAIL} step y = {FAIL} step z = 1 }}", 2, ["a.x", "a.y"]),
    ],
)
def test_a_failure_inside_a_step(form, calls, failed):
    run = trace(f"step a = {form}")
    assert (len(run.calls), [error.path for error in run.result.errors]) == (calls, failed)
    assert {error.step for error in run.result.errors} == {"a"}


def test_try_joins_the_messages_in_written_order_and_counts_the_rest():
    run = trace(
        f'step a = try for n in {list(range(12))} {{ step x = add(a: n) require x < 0 else t"{{{{ n }}}}" }}'
    )
    assert run.result.output["error"].split("\n") == [*map(str, range(10)), "There are 2 more errors."]


@pytest.mark.parametrize(
    ("guard", "status"),
    [
        ("require false", "blocked"),
        ("if true { require false }", "blocked"),
        ("for x in [1] { do { require false } }", "blocked"),
        (f"do {{ step = {FAIL} require true }}", "blocked"),
        ("try require false", "completed"),
        ("try do { require false }", "completed"),
        (f"do {{ step = {FAIL} try require true }}", "completed"),
    ],
)
def test_a_guard_holds_back_even_a_freed_step_below_it(guard, status):
    run = trace(f'step above = add(a: 1) {guard} step below after none = store(key: "k")')
    assert (statuses(run)["above"], statuses(run)["below"]) == ("completed", status)


@pytest.mark.parametrize(
    ("result", "passes"),
    [
        *(
            (text, True)
            for text in ("true", "0", '""', "[]", "{}", "{passed: true}", "{exit_code: 0}", '"error"')
        ),
        *(
            (text, False)
            for text in ("null", "false", "{passed: false}", "{exit_code: 2}", '"an ERROR here"')
        ),
        ("{passed: true, exit_code: 1}", False),
        ("""'{"passed": false}'""", False),
        ("""'{"passed": true, "log": "no ERROR"}'""", True),
        ('"false"', False),
        ('''"{'passed': False}"''', False),
        ('"None"', True),
    ],
)
def test_a_validation_without_a_condition(result, passes):
    run = once(f"step a = 1 validate echo(value: {result})")
    assert errors(run) == ([] if passes else [("validation-failed", "validation[0]")])


@pytest.mark.parametrize(
    ("result", "condition", "code"),
    [
        ("[]", "$", None),
        ("0", "$", "validation-failed"),
        ("{}", "$.passed", "validation-failed"),
        ("""'{"n": 2}'""", "$.n > a", None),
        ('"True"', '$ === "True"', None),
        ('"ERROR"', '$.includes("ERROR")', None),
        ("{}", "!$.a.b", "expression-failed"),
    ],
)
def test_a_validations_condition_takes_truthiness(result, condition, code):
    run = once(f"step a = 1 validate echo(value: {result}) expect {condition}")
    assert errors(run) == ([(code, "validation[0]")] if code else [])


ACTIONS = 'on_success store(key: "yes") on_failure store(key: "no")'


@pytest.mark.parametrize(
    ("plan", "calls"),
    [
        ("step a = 1", ["on_success[0]"]),
        (f"step a = try {FAIL}", ["a", "on_success[0]"]),
        (f"step a = {FAIL} validate inspect(n: 1)", ["a", "on_failure[0]"]),
        ("step a = 1 validate inspect(n: 1)", ["on_success[0]", "validation[0]"]),
        (
            f"step a = 1 validate {FAIL} validate inspect(n: 1)",
            ["on_failure[0]", "validation[0]", "validation[1]"],
        ),
    ],
)
def test_which_actions_run(plan, calls):
    run = trace(f"{plan} {ACTIONS}")
    assert called(run) == calls
    assert run.calls[-1].path.startswith("on_")


def test_validations_start_together_after_every_step():
    run = trace("step a = add(a: 1) step b = add(a: 2) validate inspect(n: 1) validate inspect(n: 2)")
    assert [call.started for call in run.calls] == [0, 0, 2, 2]


def test_a_failed_on_success_action_fails_the_run_and_ends_it():
    run = trace(f"step a = 1 on_success {FAIL} {ACTIONS}")
    assert (errors(run), called(run)) == ([("tool-failed", "on_success[0]")], ["on_success[0]"])
    assert (run.result.status, run.result.output) == ("failed", None)


def test_on_failure_goes_on_past_a_failure_and_leaves_out_what_has_no_value():
    run = trace(f"""
        step good = add(a: 1)
        step bad = {FAIL}
        step blocked = add(a: bad)
        on_failure {FAIL}
        on_failure echo(value: bad)
        on_failure echo(value: t"{{{{ blocked }}}}")
        on_failure echo(value: good)
    """)
    assert [(call.path, call.started) for call in run.calls[2:]] == [
        ("on_failure[0]", 2),
        ("on_failure[3]", 3),
    ]
    assert errors(run) == [("tool-failed", "bad"), ("tool-failed", "on_failure[0]")]
    assert [warning.path for warning in run.result.warnings if warning.code == "left-out"] == [
        "on_failure[1]",
        "on_failure[2]",
    ]


def test_failure_holds_the_errors_and_the_completed_calls_in_written_order():
    run = trace("step a = for n in [4, 3, 2] { step h = halve(n: n) } on_failure echo(value: failure)")
    assert run.calls[-1].args["value"] == {
        "errors": [error.to_dict() for error in run.result.errors],
        "calls": [
            {"step": "a[0].h", "tool": "halve", "args": {"n": 4}, "result": 2},
            {"step": "a[2].h", "tool": "halve", "args": {"n": 2}, "result": 1},
        ],
    }


def test_waiting_outranks_failing_and_is_not_caught():
    plan = f"step a = {FAIL} step b after none = try publish(n: 1) step c = b {ACTIONS}"
    run = trace(plan, approver=lambda waiting: None)
    assert (run.result.status, called(run)) == ("waiting", ["a"])
    assert statuses(run) == {"a": "failed", "b": "waiting", "c": "blocked"}


def test_a_denied_call_fails():
    run = trace(f"step a = publish(n: 1) {ACTIONS}", approver=lambda waiting: False)
    assert (errors(run), called(run)) == ([("denied", "a")], ["on_failure[0]"])


@pytest.mark.parametrize(
    "form",
    [
        "sequence [add(a: 1), add(a: 1), add(a: 1)]",
        "for x in [1, 2, 3, 4] concurrency 1 { try add(a: x) }",
        "repeat 9 { try add(a: 1) } until false",
    ],
)
def test_a_spent_budget_is_not_caught_and_on_failure_still_runs(form):
    run = once(f"step a = try {form} {ACTIONS}", max_tool_calls=2)
    assert [code for code, _ in errors(run)] == ["budget"]
    assert [call.tool for call in run.calls] == ["add", "add", "store"]


def test_a_spent_budget_ends_a_loop_that_runs_items_side_by_side():
    run = once("step a = for x in Array(500).fill(1) { step = add(a: x) }", max_tool_calls=3)
    assert len(run.calls) == 3
    assert 0 < len(run.result.errors) <= 8
