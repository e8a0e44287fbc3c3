import json

import pytest

import pacc
from pacc import AlreadyDecided, OutcomeUnknown, UsageError, tool

MIXED = """
step pays = for n in [1, 2, 3] concurrency 3 { step p = pay(amount: n) }
step mail after none = send()
"""


@pytest.fixture
def gated(pay):
    return [pay.with_options(approval=True), tool(lambda: "sent", name="send", approval=True)]


@pytest.fixture
def resume_doubtful(cli, paid):
    """Leaves three payments of the run `r` in doubt, and resumes it with a bank that answers."""

    def lost(amount: int) -> int:
        raise OutcomeUnknown("No answer.")

    def pay(amount: int) -> int:
        paid.append(amount)
        return amount

    plan = "step all = for n in [1, 2, 3] concurrency 3 { step p = pay(amount: n) }"
    pacc.run(plan, tools=[tool(lost, name="pay")], journal=".pacc/runs.db", run_id="r")
    return lambda: pacc.resume("r", tools=[pay])


def test_all_is_narrowed_by_tool(journal, gated, paid):
    pacc.run(MIXED, tools=gated, journal=journal, run_id="r")
    assert len(pacc.approve("r", all=True, tool="pay", journal=journal)) == 3
    assert pacc.approve("r", all=True, tool="pay", journal=journal) == []
    assert pacc.resolve("r", all=True, retry=True, journal=journal) == []
    assert [each.tool for each in pacc.resume("r", tools=gated, journal=journal).waiting] == ["send"]
    assert sorted(paid) == [1, 2, 3]


def test_the_only_undecided_call_needs_no_id(journal, gated):
    pacc.run(MIXED, tools=gated, journal=journal, run_id="r")
    with pytest.raises(UsageError, match="4 calls wait"):
        pacc.approve("r", journal=journal)
    pacc.deny("r", all=True, tool="pay", journal=journal)
    assert pacc.approve("r", journal=journal) == ["mail:approval"]
    with pytest.raises(AlreadyDecided):
        pacc.approve("r", journal=journal)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["mail:approval", "--all"], "takes no call's id"),
        (["--tool", "pay"], "go together"),
        (["--all", "--tool", "pays"], "Did you mean `pay`"),
    ],
)
def test_a_choice_that_makes_no_sense_decides_nothing(cli, gated, arguments, complaint):
    pacc.run(MIXED, tools=gated, journal=".pacc/runs.db", run_id="r")
    assert complaint in cli("approve", "r", *arguments).err
    assert len(cli.json("show", "r")["waiting"]) == 4


def test_a_decided_call_is_not_shown_as_waiting(cli, gated):
    pacc.run(MIXED, tools=gated, journal=".pacc/runs.db", run_id="r")
    assert not pacc.runs()[0].ready
    cli("approve", "r", "--all", "--tool", "pay")
    shown = cli.json("show", "r")
    assert ([each["call"] for each in shown["waiting"]], shown["ready"]) == (["mail:approval"], True)
    assert [call["outcome"] for call in shown["calls"]].count("approved") == 3
    assert "ready" in cli("runs").out
    cli("report", "r", "-o", "r.html")
    assert (cli.folder / "r.html").read_text().count('"state":"waiting"') == 1
    pacc.resume("r", tools=gated)
    assert not pacc.runs()[0].ready


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_file_settles_each_write_in_its_own_way(cli, resume_doubtful, paid, encoding, newline):
    first, second, _ = (each["call"] for each in cli.json("show", "r")["waiting"])
    rows = [json.dumps({"call": first, "result": 10}), "", json.dumps({"call": second, "retry": True})]
    cli.write("found.jsonl", newline.join(rows).encode(encoding))
    assert cli.json("resolve", "r", "--from", "found.jsonl")["calls"] == [first, second]
    assert cli("resolve", "r", "--all", "--result", "30").status == 0
    assert (resume_doubtful().output, paid) == ([10, 2, 30], [2])


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ('{"call": "SECOND", "result": "ten"}', "not a result that `pay` could have given"),
        ('{"call": "SECOND", "retry": "false"}', "`retry` is true or false"),
        ('{"call": "SECOND", "retry": true, "fail": true}', "exactly one"),
        ('{"call": "SECOND", "reslt": 1}', "Did you mean `result`"),
        ('{"call": "SECOND", "result": 1', "Line 2"),
        ('{"call": "FIRST", "fail": true}', "An earlier line"),
        ('{"call": "other", "fail": true}', "No call `other`"),
        ("[]", "Each line is one object"),
    ],
)
def test_one_bad_line_settles_nothing(cli, resume_doubtful, row, complaint):
    first, second, _ = (each["call"] for each in cli.json("show", "r")["waiting"])
    text = f'{{"call": "FIRST", "retry": true}}\n{row}'.replace("FIRST", first).replace("SECOND", second)
    assert complaint in cli("resolve", "r", "--from", cli.write("found.jsonl", text)).err
    assert len(resume_doubtful().waiting) == 3
