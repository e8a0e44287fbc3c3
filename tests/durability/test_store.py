"""What `open_store` does before it reaches a run. Nothing here connects to Temporal."""

import pytest

import pacc
from pacc.engine.store import open_store
from pacc.testing import ScriptedModel


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_looking_creates_no_journal(tmp_path):
    with open_store("runs.db") as store:
        assert store.runs() == []
        with pytest.raises(pacc.JournalError, match="no journal"):
            store.history("june")
    assert not (tmp_path / "runs.db").exists()


def test_an_agent_without_a_journal_stores_no_plan(tmp_path):
    result = pacc.Agent(model=ScriptedModel(["step one = add(a: 1, b: 2)"]), verify="off").run("Add.")
    assert (result.output, len(result.plans)) == (3, 1)
    assert not (tmp_path / ".pacc").exists()


@pytest.mark.parametrize("on_temporal", [False, True])
def test_an_export_never_overwrites_the_journal(on_temporal):
    run_id = pacc.run("step one = 1", journal="runs.db").run_id
    with pytest.raises(pacc.UsageError, match="the journal itself"):
        pacc.export(
            run_id,
            "runs.db",
            journal="runs.db",
            engine=pacc.Temporal(client=object()) if on_temporal else None,
        )
    assert [run.run_id for run in pacc.runs(journal="runs.db")] == [run_id]


def test_an_engine_is_no_name():
    with pytest.raises(pacc.UsageError, match=r"`engine` must be a `pacc\.Temporal"):
        pacc.cancel("june", engine="temporal")
