"""Each kind of guardrail, with each `on_fail`, at each place where it can stand."""

import pytest

import pacc
from pacc import Guardrail, GuardrailResult, ModelGuardrail, ModelReply, RegexGuardrail, ToolContext, tool
from support.durability import Script, codes, outcome

KINDS = pytest.mark.parametrize("kind", ["regex", "function", "model"])
FIXED = 'step a = send(text: "a secret")'
GENERATED = 'step a = send() generate "Write it."'


class Judge:
    async def complete(self, request):
        passed = "secret" not in request.messages[-1]["content"]
        verdict = {"reason": "It tells too much.", "passed": passed, "replacement": {"text": "a ***"}}
        return await Script(verdict).complete(request)


def guardrail(kind, **options):
    if kind == "model":
        return ModelGuardrail("Keep quiet.", model="judge", **options)
    if kind == "regex":
        replacement = "***" if options["on_fail"] == "fix" else None
        return RegexGuardrail("secret", replacement=replacement, message="It tells too much.", **options)
    return Guardrail(
        lambda subject: GuardrailResult(
            "secret" not in subject["text"], "It tells too much.", {"text": "a ***"}
        ),
        **options,
    )


class Trial:
    """`send` returns its `results` in turn, or else its arguments. The writer's second reply is clean."""

    def __init__(self, journal, *guardrails, results=(), **options):
        self.sent, self.keys, results = [], [], list(results)
        self.writer = Script({"text": "a secret"}, {"text": "clean"})

        @tool(guardrails=list(guardrails), **options)
        async def send(text: str, context: ToolContext) -> dict:
            self.sent.append(text)
            self.keys.append(context.idempotency_key)
            return {"text": results.pop(0) if results else text}

        self.options = {
            "tools": [send],
            "journal": journal,
            "model": self.writer,
            "models": {"judge": Judge()},
        }

    def run(self, plan):
        result = pacc.run(plan, run_id="r", **self.options)
        assert outcome(pacc.replay("r", journal=self.options["journal"])) == outcome(result)
        return result

    def decide(self, decide, waiting):
        decide("r", waiting.call, journal=self.options["journal"])
        return pacc.resume("r", **self.options)


@KINDS
@pytest.mark.parametrize(
    "on, on_fail, plan, effect, sent, output",
    [
        ("arguments", "raise", FIXED, "write", [], None),
        ("arguments", "raise", GENERATED, "write", [], None),
        ("arguments", "retry", FIXED, "write", [], None),
        ("arguments", "retry", GENERATED, "write", ["clean"], "clean"),
        ("arguments", "fix", FIXED, "write", ["a ***"], "a ***"),
        ("arguments", "fix", GENERATED, "write", ["a ***"], "a ***"),
        ("result", "raise", FIXED, "write", ["a secret"], None),
        ("result", "retry", FIXED, "write", ["a secret"], None),
        ("result", "retry", GENERATED, "write", ["a secret"], None),
        ("result", "retry", FIXED, "read", ["a secret"] * 3, None),
        ("result", "retry", GENERATED, "read", ["a secret", "clean"], "clean"),
        ("result", "fix", FIXED, "write", ["a secret"], "a ***"),
    ],
)
def test_what_follows_a_rejection(journal, kind, on, on_fail, plan, effect, sent, output):
    trial = Trial(journal, guardrail(kind, on=on, on_fail=on_fail), effect=effect)
    result = trial.run(plan)
    assert (trial.sent, result.output) == (sent, output and {"text": output})
    if output is None:
        assert codes(result) == ["guardrail"] and "It tells too much." in result.errors[0].message
    if output == "clean":
        assert ["It tells too much." in prompt for prompt in trial.writer.prompts] == [False, True]


@KINDS
@pytest.mark.parametrize("on, plan", [("arguments", FIXED), ("arguments", GENERATED), ("result", FIXED)])
@pytest.mark.parametrize("decide", [pacc.approve, pacc.deny])
def test_a_person_has_the_last_word(journal, kind, on, plan, decide):
    trial = Trial(journal, guardrail(kind, on=on, on_fail="human"))
    (waiting,) = trial.run(plan).waiting
    before = ["a secret"] if on == "result" else []
    assert (waiting.reason, waiting.args, trial.sent) == ("approval", {"text": "a secret"}, before)
    assert "It tells too much." in waiting.message
    result = trial.decide(decide, waiting)
    expected = ([], ["a secret"]) if decide is pacc.approve else (["denied"], before)
    assert (codes(result), trial.sent) == expected


@KINDS
@pytest.mark.parametrize("on_fail", ["raise", "retry", "fix", "human"])
def test_what_passes_goes_through_unchanged(journal, kind, on_fail):
    trial = Trial(journal, *(guardrail(kind, on=on, on_fail=on_fail) for on in ("arguments", "result")))
    assert (trial.run('step a = send(text: "hello")').output, trial.sent) == ({"text": "hello"}, ["hello"])


def test_an_idempotent_write_is_called_again_with_the_same_key(journal):
    check = guardrail("regex", on="result", on_fail="retry")
    trial = Trial(journal, check, results=["secret", "fine"] * 2, idempotent=True)
    assert trial.run("step all = for n in [1, 2] { step a = send(text: 'x') }").status == "completed"
    first, _, second, _ = trial.keys
    assert trial.keys == [first, first, second, second] and first != second


def test_a_writer_that_never_complies_is_asked_a_bounded_number_of_times(journal):
    trial = Trial(journal, guardrail("regex", on_fail="retry", retries=4))
    trial.writer.replies.pop()
    assert (codes(trial.run(GENERATED)), len(trial.writer.prompts), trial.sent) == (["guardrail"], 5, [])


@pytest.mark.parametrize("on_fail", ["raise", "retry", "fix", "human"])
@pytest.mark.parametrize("function", [lambda _: 1 / 0, lambda _: None, lambda _: "yes"], ids=range(3))
def test_a_faulty_function_fails_closed(journal, function, on_fail):
    trial = Trial(journal, Guardrail(function, on_fail=on_fail))
    assert (codes(trial.run(GENERATED)), trial.sent) == (["guardrail"], [])


@pytest.mark.parametrize(
    "reply",
    [
        "Looks fine to me.",
        {"reason": "", "passed": "true"},
        ModelReply('{"reason": "", "passed": true}', cut_off=True),
        pacc.ModelError("The server is down."),
    ],
    ids=range(4),
)
def test_a_judge_without_a_verdict_fails_closed(journal, reply):
    trial = Trial(journal, guardrail("model", on_fail="raise"))
    trial.options["models"] = {"judge": Script(reply)}
    assert (trial.run(FIXED).status, trial.sent) == ("failed", [])


@pytest.mark.parametrize(
    "verdict", [False, GuardrailResult(False, "", {"text": 5}), GuardrailResult(False, "", None)]
)
def test_a_fix_needs_a_replacement_that_fits_the_tool(journal, verdict):
    trial = Trial(journal, Guardrail(lambda _: verdict, on_fail="fix"))
    assert (trial.run(FIXED).status, trial.sent) == ("failed", [])


def test_later_guardrails_and_the_approval_see_the_fix(journal):
    fix, block = guardrail("function", on_fail="fix"), guardrail("regex", on_fail="raise")
    (waiting,) = Trial(journal, fix, block, approval=True).run(FIXED).waiting
    assert waiting.args == {"text": "a ***"}


@pytest.mark.parametrize("place", ["validate", "on_success", "step = require false on_failure"])
def test_validations_and_actions_are_guarded_too(journal, place):
    trial = Trial(journal, guardrail("function", on_fail="raise"))
    assert "guardrail" in codes(trial.run(f'step a = 1 {place} send(text: "a secret")'))
    assert trial.sent == []


def test_a_rejected_result_reaches_no_later_step(journal):
    trial = Trial(journal, guardrail("regex", on="result", on_fail="raise", name="quiet"), results=["secret"])
    result = trial.run("step a = try send(text: 'x')")
    assert result.output["ok"] is False and '"secret"' not in outcome(result)
