import json

import pytest

import pacc
from pacc import JournalError, UsageError, tool
from support.durability import Script, codes, outcome

BALANCE = "step have = balance()"
FIRST, SECOND = "step a = pay(amount: 1)", "step b = pay(amount: 2)"
NOTE = 'step note = generate "Thank them." context b'


def plan(*steps):
    return "\n".join(steps)


PLAN = plan(BALANCE, FIRST, SECOND, NOTE)


@pytest.fixture
def recorded(journal, pay, paid):
    tools = [pay, tool(lambda: 100, name="balance", effect="read"), tool(lambda: None, name="unused")]
    result = pacc.run(PLAN, tools=tools, model=Script("Thanks."), journal=journal, run_id="r")
    yield result
    assert paid == [1, 2]


@pytest.fixture
def recording(recorded, journal, tmp_path):
    pacc.export("r", tmp_path / "kept/run.json", journal=journal)
    journal.unlink()
    return tmp_path / "kept/run.json"


@pytest.mark.parametrize(
    "edited, difference",
    [
        (
            PLAN.replace("amount: 2", "amount: 3"),
            "`pay` differs at `amount`: it is 3, and the recording has 2",
        ),
        (PLAN.replace("Thank", "Scold"), "the model differs at `messages[1].content`"),
        (plan(PLAN, "step c = pay(amount: 9)"), "the recording does not have: `c`"),
        (plan(PLAN, "step c = pay(amount: 1)"), "the recording does not have: `c`"),
        (plan(BALANCE, "step c = unused()", FIRST, SECOND, NOTE), "the recording does not have: `c`"),
        (plan(BALANCE, SECOND, NOTE), "no longer makes: `a`"),
        (plan(BALANCE, SECOND, FIRST, NOTE), "the other way round"),
        (plan(FIRST, BALANCE, SECOND, NOTE), "the other way round"),
    ],
    ids=["argument", "prompt", "added", "repeated", "new tool", "dropped", "writes swapped", "read moved"],
)
def test_the_first_difference_is_reported(recorded, journal, edited, difference):
    result = pacc.replay("r", journal=journal, plan=edited)
    assert (result.status, codes(result)) == ("failed", ["diverged"])
    assert difference in result.errors[0].message


@pytest.mark.parametrize(
    "edited, output",
    [
        (PLAN, "Thanks."),
        (PLAN.replace("step a", "step renamed"), "Thanks."),
        (
            plan(BALANCE, "step all = for n in [1, 2] { step p = pay(amount: n) } step b = all[1]", NOTE),
            "Thanks.",
        ),
        (plan(PLAN, "output have - a - b"), 97),
    ],
    ids=["same", "renamed", "made a loop", "new output"],
)
def test_an_edit_that_keeps_the_calls_passes(recorded, journal, edited, output):
    result = pacc.replay("r", journal=journal, plan=edited)
    assert (result.status, result.output) == ("completed", output)


def test_retries_failures_and_decisions_replay(journal, pay, short_back_off):
    tools = [pay.with_options(approval=True), tool(lambda: 1 / 0, name="flaky", effect="read", retries=2)]
    text = plan("step f = try flaky()", FIRST, SECOND)
    first = pacc.run(text, tools=tools, journal=journal, run_id="r", approver=lambda w: w.args["amount"] == 1)
    assert codes(first) == ["denied"]
    for edited in (None, text):
        assert outcome(pacc.replay("r", journal=journal, plan=edited)) == outcome(first)


def test_a_recording_replays_without_its_journal(recorded, recording):
    assert pacc.replay(recording).to_dict() == recorded.to_dict()
    assert pacc.replay(recording, plan=PLAN).output == "Thanks."
    assert codes(pacc.replay(recording, plan=FIRST)) == ["diverged"]


def answer_of_model(data):
    return next(event for event in data["events"] if isinstance(event["value"], dict))


@pytest.mark.parametrize(
    "edit, complaint",
    [
        (lambda data: data.update(pacc_recording=3), "newer format"),
        (lambda data: data.pop("events"), "not a recording"),
        (lambda data: data.update(header=[]), "is damaged"),
        (lambda data: answer_of_model(data).update(kind="vanished"), "not a recording"),
        (lambda data: answer_of_model(data).update(call=[]), "not a recording"),
        (lambda data: answer_of_model(data).update(value=float("nan")), "not a recording"),
        (lambda data: answer_of_model(data).update(value="Thanks."), "does not fit"),
        (lambda data: answer_of_model(data).update(call="other"), "does not fit"),
    ],
)
def test_a_spoilt_recording_is_refused(recording, edit, complaint):
    data = json.loads(recording.read_text())
    edit(data)
    recording.write_text(json.dumps(data))
    with pytest.raises(JournalError, match=complaint):
        pacc.replay(recording)


def test_an_export_cannot_replace_its_journal(recorded, journal):
    with pytest.raises(UsageError, match="the journal itself"):
        pacc.export("r", journal, journal=journal)
