"""Real agents of other frameworks use the gateway. Their models are scripted, and check each answer they get."""

import sys
from pathlib import Path

import pytest

from integration.frameworks.environment import run_script

PACC = Path(sys.executable).with_name("pacc")
FRAMEWORKS = ["pydantic_ai", "langchain", "openai_agents"]


def converse(framework, conversation, folder):
    printed = run_script(
        "-m", "integration.frameworks.conversations", framework, conversation, PACC, cwd=folder
    )
    assert printed.endswith("Every answer was right.\n")


@pytest.mark.parametrize("way_in", ["functions", "mcp"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_agent_repairs_and_resends_a_plan_and_waits_for_a_person(framework, way_in, tmp_path):
    converse(framework, way_in, tmp_path)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_plan_sent_again_after_its_server_was_killed_goes_on_in_the_same_run(framework, tmp_path):
    converse(framework, "killed_server", tmp_path)


# The OpenAI Agents SDK has no elicitation.
@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_a_person_approves_each_turn_of_a_loop_through_the_client(framework, tmp_path):
    converse(framework, "elicitation", tmp_path)
