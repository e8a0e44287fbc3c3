"""What the first release stored must keep opening. If these fail, mend the code, and leave the fixtures alone."""

import shutil

import pytest

import pacc
from fixtures import agent_1_run
from fixtures.journal_1_runs import JOURNAL, PLAN, RECORDING, Writer, tools
from pacc.engine.runs import load_record

RECEIPT = "R{} SORRY ABOUT CARD ****.; "
OUTPUT = f"{RECEIPT.format(1)}{RECEIPT.format(2)}120 cents, 2 tries"


@pytest.fixture
def journal(journal):
    return shutil.copy(JOURNAL, journal)


@pytest.fixture
def resume(journal, tmp_path, paid):
    return lambda run: pacc.resume(
        run, tools=tools(paid.append), model=Writer(), journal=journal, workdir=tmp_path
    )


def test_its_runs_are_listed_and_shown(journal):
    assert [(run.run_id, run.title) for run in pacc.runs(journal=journal) if run.status == run.run_id] == [
        (name, "refunds") for name in ("interrupted", "waiting", "completed")
    ]
    calls = load_record("completed", journal).calls
    assert [call.kind for call in calls] == ["tool", *["model", "guardrail", "tool"] * 2]


def test_the_completed_run_replays(journal, resume, paid):
    for result in (pacc.replay("completed", journal=journal), resume("completed"), pacc.replay(RECORDING)):
        assert (result.output, result.usage.tokens) == (OUTPUT, 24)
    assert paid == []


def test_the_waiting_run_goes_on_once_approved(journal, resume, paid):
    (waiting,) = resume("waiting").waiting
    assert waiting.args == {"ticket": 3, "cents": 900, "note": "Sorry about card ****."}
    pacc.approve("waiting", waiting.call, journal=journal)
    assert resume("waiting").output.endswith(f"{RECEIPT.format(3)}1020 cents, 2 tries")
    assert paid == [3]


def test_the_interrupted_write_is_not_repeated(journal, resume, paid):
    (waiting,) = resume("interrupted").waiting
    assert (waiting.reason, waiting.args["ticket"]) == ("unknown-outcome", 2)
    pacc.resolve("interrupted", waiting.call, result=RECEIPT.format(2)[:-2], journal=journal)
    assert (resume("interrupted").output, paid) == (OUTPUT, [])


def test_new_runs_can_join_it(journal, paid):
    result = pacc.run(PLAN, tools=tools(paid.append), inputs={"most": 100}, model=Writer(), journal=journal)
    assert (result.output, len(pacc.runs(journal=journal))) == (OUTPUT, 4)


def test_the_agents_run_replays():
    result = pacc.replay(agent_1_run.RECORDING)
    assert (result.output, result.usage.tool_calls) == ("Paid.", 3)
    assert [plan.status for plan in result.plans] == ["failed", "failed"]
