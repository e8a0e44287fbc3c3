"""An agent undoes when it gives up, and its ledger follows undos and edits."""

import pytest

import pacc
from support.agents import FAIL, agent, codes, prompt

CAR = 'step a = book(kind: "car") undo unbook(id: a)'
ROOM = 'step b = book(kind: "room") undo unbook(id: b)'
FULL = 'step c = book(kind: "full")'
CAUGHT = f"step t = try do {{ {ROOM}\n{FULL} }}"


@pytest.fixture
def log(shop):
    made = []

    @pacc.tool(effect="write", key=["kind"])
    async def book(kind: str, nights: int = 1) -> str:
        if kind == "full":
            raise pacc.ToolError("No room.")
        made.append(f"+{kind}")
        return kind

    @pacc.tool(effect="write")
    async def unbook(id: str) -> None:
        if id == "stuck":
            raise ConnectionError("the line dropped")
        made.append(f"-{id}")

    shop.tools += [book, unbook]
    return made


def tried(shop, *plans, **options):
    return agent(shop, *plans, max_replans=len(plans) - 1, **options)


@pytest.mark.parametrize(
    "plans, status, calls",
    [
        # Nothing is undone while a later plan may build on it.
        ([f"{CAR}\n{FULL}", ROOM], "completed", "+car +room"),
        ([f"{CAR}\n{FULL}", f"{ROOM}\n{FULL}"], "failed", "+car +room -room -car"),
        ([f"{CAR}\ncontinue a", f"{ROOM}\n{FULL}"], "failed", "+car +room -room -car"),
        # A write that two plans share is undone once, whichever has the undo.
        ([f"{CAR}\n{FULL}", f"{CAR}\n{FAIL}"], "failed", "+car -car"),
        ([f'step a = book(kind: "car")\n{FULL}', f"{CAR}\n{FULL}"], "failed", "+car -car"),
        ([f"{CAR}\n{FULL}", f'step a = book(kind: "car")\n{FULL}'], "failed", "+car -car"),
        # One that is undone can be made, and undone, again.
        ([f"{CAUGHT}\n{FAIL}", ROOM], "completed", "+room -room +room"),
        ([f"{CAUGHT}\n{FAIL}", f"{ROOM}\n{FULL}"], "failed", "+room -room +room -room"),
        ([f"{ROOM}\n{FULL}", f"{CAUGHT}\n{FAIL}"], "failed", "+room -room"),
        (
            [f"{ROOM}\n{FULL}", f'{CAUGHT}\nstep d = book(kind: "room", nights: 2)'],
            "completed",
            "+room -room +room",
        ),
        # A later plan has taken the write back itself.
        ([f"{CAR}\n{FULL}", f"step u = unbook(id: a)\n{FULL}"], "failed", "+car -car"),
        (
            [f'{CAR}\n{FULL}\non_failure unbook(id: "deposit")', f"{ROOM}\n{FULL}"],
            "failed",
            "+car +room -room -car -deposit",
        ),
    ],
)
def test_what_is_undone_across_plans(shop, log, plans, status, calls):
    made = agent(shop, *plans, max_replans=0 if "continue" in plans[0] else 1)
    result = made.run("Book.")
    assert (result.status, " ".join(log), len(result.plans)) == (status, calls, 2)
    assert "undo-failed" not in codes(result)


def test_a_planner_is_not_told_of_a_write_that_is_undone(shop, log):
    made = tried(shop, f"{CAR}\n{CAUGHT}\n{FAIL}", "step z = 1")
    made.run("Book.")
    changes = prompt(made.planner).partition("must not be made again:\n")[2].partition("\n\n")[0]
    assert changes == '- book(kind: "car") -> "car"'


def test_a_plan_that_repeats_an_undo_waits_for_a_person(shop, log, tmp_path):
    made = tried(shop, f"{CAUGHT}\n{FAIL}", 'step u = unbook(id: "room")')
    result = made.run("Book.", journal=tmp_path / "j.db")
    assert ([each.reason for each in result.waiting], log) == (["repeat"], ["+room", "-room"])


def test_a_write_whose_undo_may_have_happened_is_neither_reused_nor_repeated(shop, log, tmp_path):
    stuck = 'step s = book(kind: "stuck") undo unbook(id: s)'
    made = tried(shop, f"step t = try do {{ {stuck}\n{FULL} }}\n{FAIL}", stuck)
    (question,) = made.run("Book.", journal=tmp_path / "j.db").waiting
    assert "Its undo failed" in question.message and log == ["+stuck"]


def test_an_undo_that_fails_is_reported_once_and_stops_no_other(shop, log):
    stuck = 'step s = book(kind: "stuck") undo unbook(id: s)'
    result = tried(shop, f"{CAR}\n{FULL}", f"{stuck}\n{FULL}").run("Book.")
    assert (codes(result), log) == (["tool-failed", "undo-failed"], ["+car", "+stuck", "-car"])


def test_a_verdict_that_fails_the_last_plan_undoes_it(shop, log):
    verifier = pacc.testing.ScriptedModel([{"is_valid": False, "score": 0}])
    assert (codes(tried(shop, CAR, verifier=verifier).run("Book.")), log) == (["verdict"], ["+car", "-car"])


def test_an_agent_that_succeeds_as_a_tool_leaves_its_undos_to_its_caller(shop, log):
    clerk = tried(shop, f"{CAR}\n{FULL}", ROOM).as_tool()
    result = pacc.run(f'step x = agent(goal: "Book.")\n{FULL}', tools=[clerk, *shop.tools])
    assert (result.status, log) == ("failed", ["+car", "+room", "-room", "-car"])


def test_an_agent_that_serves_as_an_undo_repeats_no_write(shop, log):
    clerk = tried(shop, f'step u = unbook(id: "car")\n{FULL}', 'step u = unbook(id: "car")').as_tool()
    pacc.run(f'step a = book(kind: "car") undo agent(goal: "Cancel.")\n{FULL}', tools=[clerk, *shop.tools])
    assert log == ["+car", "-car"]


def test_the_undos_of_a_plan_that_is_called_twice_run_once(shop, log):
    trip = pacc.compile(f"plan trip\n{CAR}\n{ROOM}", tools=shop.tools)
    plans = f"step t = trip()\n{FULL}", f"step u = trip()\n{FAIL}"
    assert tried(shop, *plans, tools=[trip, *shop.tools]).run("Book.").status == "failed"
    assert log == ["+car", "+room", "-room", "-car"]


@pytest.mark.parametrize("undo, undone", [(True, ["-room", "-car"]), (False, [])])
def test_cancelling_undoes_every_plan_if_asked(shop, log, tmp_path, undo, undone):
    journal = tmp_path / "j.db"
    made = agent(shop, f"{CAR}\n{FULL}", f'{ROOM}\nstep w = wait "go"\non_failure unbook(id: "deposit")')
    assert made.run("Book.", journal=journal, run_id="r").status == "waiting"
    pacc.cancel("r", undo=undo, journal=journal)
    result = made.resume("r", journal=journal)
    assert (result.status, log[2:]) == ("cancelled", undone)
    assert [plan.status for plan in result.plans] == ["failed", "cancelled"]
    assert pacc.replay("r", journal=journal) == result


@pytest.mark.parametrize("cents", [900, 300])
def test_an_edited_write_answers_as_it_was_asked_for_and_as_it_was_made(shop, log, tmp_path, cents):
    @pacc.tool(effect="write", approval=True, editable=["cents"], key=["order"])
    async def pay(order: int, cents: int) -> int:
        log.append(cents)
        return cents

    shop.tools.append(pay)
    journal = tmp_path / "j.db"
    made = agent(
        shop, f"step p = pay(order: 1, cents: 900)\n{FULL}", f"step q = pay(order: 1, cents: {cents})"
    )
    (gate,) = made.run("Pay.", journal=journal, run_id="r").waiting
    pacc.approve("r", gate.call, args={"cents": 300}, journal=journal)
    assert (made.resume("r", journal=journal).output, log) == (300, [300])
    assert "- pay(order: 1, cents: 300) -> 300" in prompt(made.planner)


def test_undos_count_as_clean_up_for_a_retry(shop, log, tmp_path):
    journal = tmp_path / "j.db"
    made = tried(shop, f"{CAR}\n{FULL}", FAIL)
    made.run("Book.", journal=journal, run_id="r")
    with pytest.raises(pacc.UsageError, match=r"`undo`.* has already written"):
        made.resume("r", journal=journal, retry_failed=True)


def test_a_once_key_is_freed_by_the_undo_of_a_later_plan(shop, log, tmp_path):
    tools = [*shop.tools[:-2], shop.tools[-2].with_options(once=True), shop.tools[-1]]
    journal = tmp_path / "j.db"
    tried(shop, f"{CAR}\n{FULL}", f"{CAR}\n{FAIL}", tools=tools).run("Book.", journal=journal)
    tried(shop, CAR, tools=tools).run("Book.", journal=journal)
    # This run only borrows that write, so it is not its to undo.
    tried(shop, f"{CAR}\n{FULL}", f"{CAR}\n{FAIL}", tools=tools).run("Book.", journal=journal)
    assert log == ["+car", "-car", "+car"]


def test_an_exposed_planners_guarded_call_can_be_edited_and_is_not_repeated(shop, log, tmp_path):
    journal, sent = tmp_path / "j.db", 'step m = mail(to: "stranger", body: "Hi")'
    tools = [each.with_options(editable=["to"]) if each.spec.guarded else each for each in shop.tools]
    made = agent(shop, "step i = inbox()\ncontinue i", f"{sent}\n{FULL}", sent, tools=tools)
    (gate,) = made.run("Reply.", journal=journal, run_id="r").waiting
    pacc.approve("r", gate.call, args={"to": "boss"}, journal=journal)
    assert (made.resume("r", journal=journal).output, shop.made("mail")) == ("sent", [("boss", "Hi")])
