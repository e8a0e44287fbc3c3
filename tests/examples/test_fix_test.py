import pytest

import pacc
from support.examples import AnsweringModel, copy_example

HALF_FIXED = "def median(values):\n    return sorted(values)[len(values) // 2]\n"
FIXED = "from statistics import median\n"


@pytest.fixture
def example(tmp_path):
    return copy_example("fix_test", tmp_path)


def fix(example, *patches):
    remaining = iter(patches)
    model = AnsweringModel(lambda prompt: {"content": next(remaining)})
    tools = ["files", example / "runner.py"]
    return pacc.run(example / "fix_test.plan", tools=tools, model=model, workdir=example / "project"), model


def test_each_round_sees_the_last_failure(example):
    result, model = fix(example, HALF_FIXED, FIXED)
    assert result.output.startswith("The tests pass now.")
    assert (example / "project/stats.py").read_text() == FIXED
    first, second = model.prompts
    assert "failures=2" in first and "sorted(values)" not in first
    assert "failures=1" in second and "sorted(values)" in second


def test_it_gives_up_after_three_rounds(example):
    result, model = fix(example, "def median(:\n", HALF_FIXED, HALF_FIXED, FIXED)
    assert [error.code for error in result.errors] == ["out-of-rounds"]
    assert len(model.prompts) == 3
    assert "SyntaxError" in model.prompts[1]


def test_passing_tests_need_no_model_call(example):
    (example / "project/stats.py").write_text(FIXED)
    result, model = fix(example)
    assert (result.output, model.prompts) == ("The tests already pass.", [])
