"""A call's digest covers the prompts that pacc words, so rewording one would strand the runs that users have stored."""

import shutil

import pytest

import pacc
from fixtures.journal_2_runs import JOURNAL, PLANS
from fixtures.release_1.runs import AGENTS
from released.stored import load

FIRST_FORMAT = load("runs.json")


@pytest.mark.parametrize("run_id", [*PLANS, *AGENTS])
def test_a_stored_run_replays_to_what_it_did_in_the_first_format(run_id, journal):
    result, first = pacc.replay(run_id, journal=shutil.copy(JOURNAL, journal)), FIRST_FORMAT[run_id]["result"]
    assert (result.status, result.output) == (first["status"], first["output"])
    assert result.usage.tool_calls == first["usage"]["tool_calls"]
