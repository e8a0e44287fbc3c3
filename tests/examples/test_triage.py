import json

import pytest

import pacc
from support.examples import AnsweringModel, copy_example


def classify(prompt):
    if "Dark mode" in prompt:
        return {"category": "wishes", "urgent": False}
    if "error 500" in prompt or "CSV" in prompt:
        return {"category": "bug", "urgent": "error 500" in prompt}
    return {"category": "other" if "Thank you" in prompt else "billing", "urgent": False}


@pytest.fixture
def example(tmp_path):
    return copy_example("triage", tmp_path)


def triage(example):
    tools = ["files", example / "helpdesk.py"]
    return pacc.run(example / "triage.plan", tools=tools, model=AnsweringModel(classify), workdir=example)


def queues(example):
    folders = (example / "out/triage/queues").glob("*")
    return {folder.name: sorted(int(file.stem) for file in folder.iterdir()) for folder in folders}


def test_tickets_are_routed_and_single_failures_are_listed(example):
    result = triage(example)
    assert (result.status, result.warnings) == ("completed", ())
    assert queues(example) == {
        "finance": [101, 106],
        "on-call": [102],
        "engineering": [105],
        "support": [107],
    }
    digest = (example / "out/triage/digest.md").read_text()
    routed, _, not_routed = digest.partition("## Not routed\n\n")
    assert "Routed 5 of 7 tickets." in routed
    assert "## finance\n\n- 101: Charged twice\n- 106: Refund\n" in routed
    unclassified, locked = not_routed.splitlines()
    assert unclassified.startswith("- 103: The model gave no usable reply")
    assert locked.startswith("- 104: `assign` failed: Ticket 104 is locked")


@pytest.mark.parametrize("count", [0, 3, 40])
def test_the_source_may_have_any_length(example, count):
    tickets = [{"id": n, "subject": "Invoice", "body": "", "locked": False} for n in range(count)]
    (example / "tickets.json").write_text(json.dumps(tickets))
    result = triage(example)
    assert f"Routed {count} of {count} tickets." in result.output
    assert queues(example).get("finance", []) == list(range(count))
    assert result.usage.model_calls == count
