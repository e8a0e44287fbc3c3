"""The page's questions and answers, without a browser."""

import time
from pathlib import Path

import pytest

import pacc
import pacc.testing
from pacc.engine.page_address import announcing, inbox_address
from pacc.engine.runs import load_record
from pacc.engine.store import open_store
from pacc.ui.desk import Desk, Place
from pacc.ui.questions import Answer, questions_of
from support import helpdesk

JOURNAL = Path("runs.db")
TOOLS = [helpdesk.refund]
REFUND = 'input cents: integer\nstep p = refund(order: "A", cents: cents)'


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(JOURNAL, None)


def run(plan, run_id="r", **inputs):
    return pacc.run(plan, tools=TOOLS, journal=JOURNAL, run_id=run_id, inputs=inputs)


def answer(desk, question, verb, by="Dana", **given):
    return desk.answer([Answer(**question, verb=verb, **given)], by)[0]


def test_an_answer_is_not_used_for_other_arguments_under_the_same_id(desk):
    run(REFUND, cents=200)
    (shown,) = desk.inbox()["questions"]
    with open_store(JOURNAL) as store:
        (checked,) = questions_of(load_record("r", JOURNAL), store)
        pacc.delete_runs("r", journal=JOURNAL)
        run(REFUND, cents=9000)
        assert "has changed" in answer(desk, shown, "approve")["message"]
        # Also if it changes after the fingerprint was compared.
        with pytest.raises(pacc.UsageError, match="other arguments"):
            checked.store_answer(store, Answer(**shown, verb="approve"), "Dana")
        assert store.decisions("r") == {}


@pytest.mark.parametrize(
    ("verb", "texts", "complaint"),
    [
        ("approve", {'["order"]': "B"}, "Only the `editable`"),
        ("approve", {'["cents"]': "1.5"}, "do not fit"),
        ("approve", {'["cents"]': "1e999"}, "cannot be stored"),
        ("retry", {}, "takes no `retry`"),
    ],
)
def test_a_refused_answer_leaves_the_question_open(desk, verb, texts, complaint):
    run(REFUND, cents=200)
    (question,) = desk.inbox()["questions"]
    outcome = answer(desk, question, verb, texts=texts)
    assert outcome["status"] == "refused" and complaint in outcome["message"]
    assert desk.inbox()["questions"] == [question]


def test_a_second_answer_to_a_wait_is_not_kept_for_the_next_one(desk):
    run('step a = wait "n" as integer\nstep b = wait "n" as integer')
    (first,) = desk.inbox()["questions"]
    assert answer(desk, first, "send", texts={"[]": "1"}) == {"status": "stored"}
    late = {"status": "gone", "message": "Already answered by Dana."}
    assert answer(desk, first, "send", by="Eli", texts={"[]": "2"}) == late
    assert pacc.resume("r", journal=JOURNAL).status == "waiting"
    assert answer(desk, first, "send", by="Eli", texts={"[]": "2"}) == late
    assert [each["call"] for each in desk.inbox()["questions"]] == ["b"]


def test_a_wait_whose_time_is_over_takes_no_answer(desk, monkeypatch):
    run('step a = wait "n" within "1h"')
    (question,) = desk.inbox()["questions"]
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    assert answer(desk, question, "send") == {"status": "gone", "message": "Its time ran out."}


def test_answering_one_page_skips_nothing_on_the_next(desk):
    run('step s = sleep "1d"', "asleep")
    run('step r = for n in [...Array(60).keys()] concurrency 60 { step p = refund(order: "A", cents: n) }')
    run(REFUND, "later", cents=1)
    first = desk.inbox()
    desk.answer([Answer(**question, verb="deny") for question in first["questions"]], "Dana")
    second = desk.inbox(Place(*first["next"]))
    assert (len(first["questions"]), len(second["questions"]), second["next"]) == (50, 11, None)
    assert desk.inbox()["questions"] == second["questions"]


def test_a_question_that_a_retry_asks_again_is_a_new_one(desk):
    @pacc.tool(effect="write")
    def charge() -> int:
        raise RuntimeError("The line went dead.")

    def asked_after_retry():
        desk.act("r", "retry")
        pacc.resume("r", tools=[charge], journal=JOURNAL)
        return desk.inbox()["questions"][0]

    pacc.run("step c = charge()", tools=[charge], journal=JOURNAL, run_id="r")
    first = asked_after_retry()
    answer(desk, first, "retry")
    assert pacc.resume("r", tools=[charge], journal=JOURNAL).status == "failed"
    second = asked_after_retry()
    assert [answer(desk, each, "retry")["status"] for each in (first, second)] == ["gone", "stored"]


def test_a_repeated_write_can_be_given_a_result(desk):
    @pacc.tool(effect="write", key=["order"])
    def pay(order: int, cents: int) -> int:
        return cents

    plans = ["step a = pay(order: 1, cents: 1)\nrequire a == 0", "step b = pay(order: 1, cents: 2)"]
    agent = pacc.Agent(tools=[pay], model=pacc.testing.ScriptedModel(plans), verify="off")
    assert [each.reason for each in agent.run("Pay.", journal=JOURNAL, run_id="r").waiting] == ["repeat"]
    (question,) = desk.inbox()["questions"]
    assert answer(desk, question, "result", texts={"[]": "7"}) == {"status": "stored"}
    assert pacc.resume("r", tools=[pay], model=pacc.testing.ScriptedModel([]), journal=JOURNAL).output == 7


def test_the_address_is_known_only_while_it_is_served(desk):
    with announcing(JOURNAL, "http://127.0.0.1:7"):
        assert inbox_address(JOURNAL, "a&b") == "http://127.0.0.1:7/?run=a%26b"
    assert inbox_address(JOURNAL, "r") is None
