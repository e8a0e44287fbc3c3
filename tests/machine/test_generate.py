import pytest

from pacc import ModelError, ModelReply
from pacc.testing import ScriptedModel
from support.running import errors, once


def ask(plan, *replies, **options):
    model = ScriptedModel(replies)
    return once(plan, model=model, **options), model.requests


@pytest.mark.parametrize(
    ("type_", "reply", "value"),
    [
        ("", '{"a": 1}', '{"a": 1}'),
        ("", "<think>Hm.</think>Yes.", "Yes."),
        ("as integer", "3", 3),
        ("as boolean", "false", False),
        ("as integer | null", "null", None),
        ('as "red" | "green"', "green\n", "green"),
        ('as "1" | "2"', "1", "1"),
        ("as [integer]", "Here:\n```json\n[1, 2,]\n```", [1, 2]),
        ("as any", '{"$ref": "a"}', {"$ref": "a"}),
        ('as schema {type: "dict", properties: {n: {type: "float"}}}', '{"n": 1.5}', {"n": 1.5}),
        ("output_schema {n: 0}", '{"n": "any type"}', {"n": "any type"}),
    ],
)
def test_a_generated_value(type_, reply, value):
    run, _ = ask(f'step a = generate "Write." {type_}', reply)
    assert (errors(run), run.result.output) == ([], value)


def test_the_request_holds_the_instructions_the_context_and_the_options():
    plan = 'step n = 7 step a = generate t"Write {{ n }}." context {n} temperature 0 max_tokens 9 as integer'
    _, (request,) = ask(plan, 1)
    assert request.messages[-1]["content"] == 'Write 7.\n\nContext:\n{"n": 7}'
    assert (request.schema, request.temperature, request.max_tokens) == ({"type": "integer"}, 0, 9)


def test_a_model_cannot_override_a_fixed_argument():
    run, (request,) = ask('step a = `bank.pay`(amount: 1) generate "Write."', {"amount": 999, "note": "n"})
    assert run.result.output == {"amount": 1, "note": "n"}
    assert list(request.schema["properties"]) == ["note"]


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ({"a": "one"}, "`a` must be `integer`"),
        ({"b": 1}, "`a`"),
        ({"a": 1, "c": 1}, "`c`"),
        ("No.", "JSON"),
        ('{"a": 1', "cut off"),
        (ModelReply('{"a": 1}', cut_off=True), "cut off"),
    ],
)
def test_a_bad_reply_is_asked_for_once_more_with_its_faults(bad, fault):
    plan = 'step a = add() generate "Write."'
    run, (_, second) = ask(plan, bad, {"a": 1})
    assert run.result.output == 2
    assert fault in second.messages[-1]["content"]

    run, _ = ask(plan, bad, bad, {"a": 1})
    assert (errors(run), [call.tool for call in run.calls]) == ([("generate-failed", "a")], [None, None])


def test_a_reply_must_fit_both_the_plans_schema_and_the_tools():
    plan = 'step a = add() generate "Write." as {a: number(minimum: 5)}'
    assert errors(ask(plan, {"a": 1}, {"a": 5.5})[0]) == [("generate-failed", "a")]


def test_a_fault_in_a_fixed_argument_costs_no_model_call():
    run, requests = ask('step a = echo(value: 1) step b = add(a: a.m) generate "Write."')
    assert (errors(run), requests) == ([("unknown-field", "b")], [])


def test_a_models_error_fails_the_step_at_once():
    run, _ = ask('step a = try generate "Write."', ModelError("The key is wrong."))
    assert run.result.output == {"ok": False, "error": "The key is wrong."}


@pytest.mark.parametrize("budget", [{"max_model_calls": 1}, {"max_tokens": 10}])
def test_a_spent_model_budget_is_not_caught(budget):
    run, requests = ask('step a = try generate "Write." as integer', ModelReply("No.", tokens=10), **budget)
    assert (errors(run), len(requests)) == ([("budget", "a")], 1)


def test_a_generated_integer_has_no_point():
    run, _ = ask('step a = generate "Write." as {id: integer}\noutput t"order-{{ a.id }}"', '{"id": 3.0}')
    assert run.result.output == "order-3"
