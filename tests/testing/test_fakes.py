import random

import pytest

import pacc
from pacc.testing import ScriptedModel, assert_replays, run_in_order, sample_reply, sample_tools

TOOLS = [sample_tools]


def test_a_scripted_model_calls_tools_and_then_answers():
    model = ScriptedModel([ScriptedModel.calling(("add", {"a": 2})), "Three."])
    trace = run_in_order('task "Add." using add', tools=TOOLS, order=0, model=model)
    assert (trace.result.output, [call.tool for call in trace.calls]) == ("Three.", [None, "add", None])
    assert model.requests[1].messages[-1] == {"role": "tool", "tool_call_id": "call_0", "content": "3"}


def test_a_script_that_runs_out_fails_the_step():
    (error,) = pacc.run('step a = generate "Write."', tools=TOOLS, model=ScriptedModel([])).errors
    assert (error.code, error.message) == ("model-failed", "The script has no reply for request 1.")


def test_one_reply_is_not_taken_for_a_list_of_letters():
    with pytest.raises(pacc.UsageError, match="in a list"):
        ScriptedModel("Yes.")


@pytest.mark.parametrize(
    "type_",
    ['"a" | "b"', "[{n: integer(minimum: 50), s?: string}]", "string(minLength: 20) | null", "boolean"],
)
def test_sample_replies_fit_the_type(type_):
    plan = f'step a = generate "Write." as {type_}'
    assert pacc.run(plan, tools=TOOLS, model=ScriptedModel(sample_reply)).status == "completed"


def test_the_order_is_chosen_by_its_seed():
    program = pacc.compile("step a = parallel [add(a: 1), add(a: 2), add(a: 3)]", tools=TOOLS)

    def ended(order):
        return tuple(call.args["a"] for call in run_in_order(program, order=order).calls)

    assert ended(5) == ended(random.Random(5))
    assert len({ended(seed) for seed in range(30)}) == 6


PLAN = "step a = add(a: 0) output {a, b: 2}"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    run_id = pacc.run(PLAN, tools=TOOLS, journal=folder / "runs.db").run_id
    pacc.export(run_id, folder / "run.json", journal=folder / "runs.db")
    return str(folder / "run.json")


def test_a_plan_that_means_the_same_replays(recording):
    assert assert_replays(recording, "step a = add(a: 0) output {b: a + 1, a}").output == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("edited", "words"),
    [
        (PLAN.replace("a: 0", "a: 5"), "no longer makes the calls"),
        (PLAN.replace("{a,", "{a: true,"), 'is now {"a": true'),
        (PLAN + ' require a > 1 else "Too few."', "is now `failed`. Too few."),
    ],
)
def test_a_plan_that_differs_does_not(recording, edited, words):
    with pytest.raises(AssertionError, match=words):
        assert_replays(recording, edited)
