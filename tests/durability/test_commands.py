import json

import pytest

TOOLS = """
from pacc import tool
from pacc_runtime.errors import OutcomeUnknown

@tool(approval=True)
def pay(amount: int) -> int:
    return amount

@tool
def wire() -> int:
    raise OutcomeUnknown("The line went dead.")
"""
PLAN = "plan payday step a = pay(amount: 5) step b after none = wire() output a + b"


@pytest.fixture
def waiting(cli):
    """A run that waits for an approval and for an unknown outcome."""
    done = cli("run", cli.write("p.plan", PLAN), "--tools", cli.write("paying.py", TOOLS), "--run-id", "r")
    assert done.status == 3
    assert "pacc approve r a:approval" in done.err and "pacc resolve r b:outcome" in done.err
    return cli


def test_a_run_is_listed_shown_decided_and_resumed(waiting):
    cli = waiting
    assert cli("runs").out.splitlines()[1].split()[:2] == ["r", "waiting"]
    assert [each["call"] for each in cli.json("show", "r")["waiting"]] == ["a:approval", "b:outcome"]
    assert cli("approve", "r", "a:approval").status == 0
    assert cli("resume", "r").status == 3
    assert cli("resolve", "r", "b:outcome", "--result", "2").status == 0
    assert cli("resume", "r")[:2] == cli("replay", "r")[:2] == (0, "7\n")
    calls = {call["id"]: (call["outcome"], call["result"]) for call in cli.json("show", "r")["calls"]}
    assert calls == {
        "a:approval": ("approved", None),
        "a": ("returned", 5),
        "b": ("unknown", None),
        "b:outcome": ("returned", 2),
    }
    assert "Output: 7" in cli("show", "r").out


def test_a_denied_run_is_exported_replayed_and_deleted(waiting):
    cli = waiting
    cli("deny", "r", "a:approval", "--reason", "Not today.")
    cli("resolve", "r", "b:outcome", "--fail")
    done = cli("resume", "r")
    assert (done.status, "Not today." in done.err) == (1, True)
    assert cli("export", "r", "-o", "r.json").status == 0
    assert cli.json("delete", "--older-than", "0s") == {"deleted": ["r"]}
    assert cli.json("runs") == {"runs": []}
    assert [error["code"] for error in cli.json("replay", "r.json")["errors"]] == ["denied", "tool-failed"]
    edited = cli("replay", "r.json", "--plan", cli.write("q.plan", PLAN.replace("5", "6")))
    assert (edited.status, "it is 6, and the recording has 5" in edited.err) == (1, True)


def test_misuse_is_refused_with_its_cause(waiting):
    waiting.write("junk.db", "Dear diary,\n" * 100)
    waiting.write("junk.json", "[]")
    for command, complaint in {
        "show nope": "no run `nope`",
        "resume nope": "no run `nope`",
        "replay nope": "no run `nope`",
        "delete nope": "no run `nope`",
        "delete": "Name the runs",
        "delete --older-than soon": "a number and a unit",
        "approve r nope": "No call `nope`",
        "approve r b:outcome": "takes `resolve`",
        "deny r b:outcome": "takes `resolve`",
        "resolve r a:approval --retry": "`approve` or `deny`",
        "resolve r b:outcome": "exactly one",
        "resolve r b:outcome --retry --fail": "exactly one",
        "resolve r b:outcome --result done": "takes JSON",
        "resolve r b:outcome --result []": "not a result that `wire` could have given",
        "runs --journal junk.db": "not a journal",
        "show r --journal none.db": "There is no journal",
        "replay junk.json": "not a recording",
        "replay r --plan none.plan": "none.plan",
        "resume r --tools math": "needs the tool",
        "run p.plan --tools paying.py --run-id r": "already a run",
    }.items():
        done = waiting(*command.split(), "--json")
        assert done.status == 2, command
        assert complaint in json.loads(done.out)["errors"][0]["message"], command
    assert len(waiting.json("resume", "r")["waiting"]) == 2
