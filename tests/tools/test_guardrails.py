"""Declaring guardrails and approvals, and their verdicts."""

import re

import anyio
import pytest

from pacc_runtime import Guardrail, GuardrailResult, ModelGuardrail, RegexGuardrail, tool
from pacc_runtime.errors import UsageError
from pacc_runtime.tools.guardrails import function_verdict, regex_verdict
from pacc_runtime.tools.results import ResultError


def pay(to: str, amount: int = 500): ...


def verdict(guardrail, subject):
    return regex_verdict(guardrail.to_spec().options, subject)


@pytest.mark.parametrize(
    ("guardrail", "subject", "ok"),
    [
        (RegexGuardrail(r"a\sb"), {"x": [{"y": "a\nb"}]}, False),
        (RegexGuardrail(r"\\n"), {"x": "a\nb"}, True),
        (RegexGuardrail("é"), {"x": "é"}, False),
        (RegexGuardrail(re.compile("drop", re.I)), {"x": "DROP"}, False),
        (RegexGuardrail("password"), {"password": "x"}, True),
        (RegexGuardrail("password"), {"x": {"password": 1}}, False),
        (RegexGuardrail("password", on="result"), {"password": "x"}, False),
        (RegexGuardrail("x", fields=["to"]), {"to": "a", "body": "x"}, True),
        (RegexGuardrail(r"\d{4}", fields="pin"), {"pin": 1234}, False),
        (RegexGuardrail("x", fields=["to"], on="result"), "x", False),
        (RegexGuardrail(["@a$", "@b$"], "allow"), {"to": ["x@a", "x@b"]}, True),
        (RegexGuardrail(["@a$", "@b$"], "allow"), {"to": ["x@a", "x@c"]}, False),
    ],
)
def test_regex(guardrail, subject, ok):
    assert verdict(guardrail, subject)["ok"] is ok


def test_a_verdict_names_the_place_and_never_the_match():
    said = verdict(RegexGuardrail(r"sk-\w+"), {"to": "a", "body": ["sk-hunter2"]})
    assert said == {"ok": False, "error": r"`body[0]` holds text that matches the blocked pattern `sk-\w+`."}
    assert verdict(RegexGuardrail("a", message="No."), {"to": "a"})["error"] == "No."


def test_fix_replaces_matches_in_a_copy():
    subject = {"to": "1", "body": ["a1b22", None]}
    said = verdict(RegexGuardrail(r"\d+", on_fail="fix", replacement=r"\N", fields=["body"]), subject)
    assert said["replacement"] == {"to": "1", "body": [r"a\Nb\N", None]}
    assert subject == {"to": "1", "body": ["a1b22", None]}


@pytest.mark.parametrize("subject", ["secsecretret", {"secret1": 1, "1secret": 2}])
def test_a_fix_that_leaves_a_match_or_loses_a_key_is_not_offered(subject):
    said = verdict(RegexGuardrail("secret", on="result", on_fail="fix", replacement=""), subject)
    assert (said["ok"], "replacement" in said) == (False, False)


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (True, {"ok": True, "error": ""}),
        (False, {"ok": False, "error": "Default."}),
        (GuardrailResult(False, "Why."), {"ok": False, "error": "Why."}),
        (GuardrailResult(False, replacement=None), {"ok": False, "error": "Default.", "replacement": None}),
        (GuardrailResult(False, replacement=(1,)), {"ok": False, "error": "Default.", "replacement": [1]}),
    ],
)
def test_function_verdicts(returned, expected):
    assert function_verdict(returned, "Default.") == expected


@pytest.mark.parametrize(
    "returned", [None, 1, "fine", (False, "x"), GuardrailResult("no"), GuardrailResult(False, "", b"")]
)
def test_an_unreadable_verdict_fails_closed(returned):
    with pytest.raises(ResultError):
        function_verdict(returned)


def test_names_are_unique_and_approval_comes_last():
    def polite(arguments): ...

    given = [
        RegexGuardrail("a"),
        RegexGuardrail("b", name="regex"),
        polite,
        Guardrail(polite, on="result", on_fail="retry"),
        ModelGuardrail("Be kind."),
        {"patterns": ["c"], "mode": "allow"},
        {"kind": "model", "policy": "Be brief.", "on_fail": "human"},
    ]
    made = tool(pay, guardrails=given, approval=lambda args: True)
    names = ["regex-2", "regex", "polite", "polite-2", "model", "regex-3", "model-2", "approval"]
    assert [each.name for each in made.spec.guardrails] == names
    assert made.checks["polite-2"] is polite
    assert (made.spec.guardrails[3].retries, made.spec.guardrails[-1].on_fail) == (2, "human")
    assert not made.spec.approval


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda: RegexGuardrail("("), "not valid"),
        (lambda: RegexGuardrail([]), "at least one"),
        (lambda: RegexGuardrail("a", "deny"), "`block`, `allow`"),
        (lambda: RegexGuardrail("a", on="output"), "`arguments`, `result`"),
        (lambda: RegexGuardrail("a", on_fail="fix"), "needs a `replacement`"),
        (lambda: RegexGuardrail("a", replacement=""), '"fix"'),
        (lambda: RegexGuardrail("a", retries=1), '"retry"'),
        (lambda: ModelGuardrail(" "), "`policy`"),
        (lambda: tool(pay, guardrails=[RegexGuardrail("a", fields=["too"])]), "Did you mean `to`?"),
        (lambda: tool(pay, guardrails=[{"pattern": "a"}]), "Did you mean `patterns`?"),
        (lambda: tool(pay, guardrails=[RegexGuardrail("a", name="x")] * 2), "Two guardrails"),
        (lambda: tool(pay, guardrails=[lambda to, amount: True]), "one parameter"),
        (lambda: tool(pay, approval=lambda amont, **_: True), "Did you mean `amount`?"),
        (lambda: tool(lambda args: 1, name="run", approval=lambda args: True), "may mean"),
    ],
)
def test_a_bad_declaration_is_refused(declare, said):
    with pytest.raises(UsageError) as caught:
        declare()
    assert said in str(caught.value)


@pytest.mark.parametrize(
    "needs",
    [
        lambda args: args["amount"] > 100,
        lambda amount, **_: amount > 100,
        lambda amount: amount > 100,
        lambda to, amount: amount > 100,
        lambda **given: given["amount"] > 100,
        lambda amount: False if amount <= 100 else None,
    ],
)
def test_approval_sees_the_arguments_with_their_defaults(needs):
    check = tool(pay, approval=needs).checks["approval"]
    calls = [{"to": "a", "amount": 5}, {"to": "a", "amount": 101}, {"to": "a"}]
    assert [function_verdict(check(call))["ok"] for call in calls] == [True, False, False]


def test_approval_may_be_async():
    async def needs(amount):
        return amount > 100

    assert anyio.run(tool(pay, approval=needs).checks["approval"], {"amount": 5}).passed
