"""An agent of the first release compiles its planner's replies again, and must judge each as it did."""

import shutil

import pytest

import pacc
from fixtures import agent_1_replies as stored
from pacc.testing import ScriptedModel

FAILURES = (
    "There is no method `join` on a list.",
    "The expression `[...1]` failed: A list or a text is needed here, not a number.",
    "The expression `/a/.trim()` failed: There is no method `trim` on a regular expression.",
)


@pytest.fixture
def journal(tmp_path):
    return shutil.copy(stored.JOURNAL, tmp_path)


@pytest.mark.parametrize(
    ("run_id", "text"), [("repaired", "repaired"), ("accepted", "|".join(FAILURES)), ("supplied", "supplied")]
)
def test_a_run_goes_on_with_the_plan_that_it_had(run_id, text, journal, tmp_path):
    (waiting,) = pacc.replay(run_id, journal=journal).waiting
    assert waiting.args == {"text": text}
    pacc.approve(run_id, waiting.call, journal=journal)
    result = pacc.resume(
        run_id, tools=stored.TOOLS, model=ScriptedModel([]), journal=journal, workdir=tmp_path
    )
    assert (result.status, result.output) == ("completed", text)


def test_a_prompt_that_failed_fails_again(journal):
    assert [error.code for error in pacc.replay("unprompted", journal=journal).errors] == ["bad-prompt"]


def test_a_new_run_has_the_whole_language():
    agent = pacc.Agent(
        tools=[stored.stored_plan], model=ScriptedModel(["step a = `${1} left`"]), verify="off"
    )
    assert agent.run("Count.").output == "1 left"
