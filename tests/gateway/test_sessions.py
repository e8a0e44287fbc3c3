"""No way of sending a plan again repeats a write."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

import pacc

pytestmark = pytest.mark.anyio

PAY = "step pay = refund(order: 7)\n"
FAIL = 'require pay == "" else "No."\n'
DELETE = 'step gone after pay = delete(name: "x")\n'
HOLD = "step held after pay = hold()\n"


def statuses(answer):
    return [(write["tool"], write["status"]) for write in answer["writes"]]


def reasons(answer):
    return [waiting["reason"] for waiting in answer["waiting"]]


async def test_writes_are_shared_across_restarts_until_a_plan_completes(shop):
    async with shop.open() as chat:
        failed = await chat.run_plan(PAY + FAIL)
        assert failed["writes"] == [
            {"tool": "refund", "args": {"order": 7}, "status": "made", "result": "receipt-7"}
        ]
    async with shop.open() as chat:
        assert (await chat.run_plan("step a = nothing()"))["status"] == "rejected"
        assert (await chat.run_plan("step look = 1\ncontinue look"))["output"] == 1
        assert statuses(await chat.run_plan(PAY + FAIL)) == [("refund", "reused")]
        mended = await chat.run_plan(PAY)
        assert (mended["output"], shop.log) == ("receipt-7", ["refund 7"])
        assert statuses(await chat.run_plan(PAY)) == [("refund", "made")]
    pacc.delete_runs(failed["run_id"], journal=shop.journal)
    assert pacc.replay(mended["run_id"], journal=shop.journal).output == "receipt-7"


async def test_two_equal_writes_stay_two(shop):
    twice = 'step a = save(text: "x")\nstep pay = save(text: "x")\n'
    async with shop.open() as chat:
        await chat.run_plan('step pay = save(text: "x")\n' + FAIL)
        await chat.run_plan(twice + FAIL)
        await chat.run_plan(twice)
    assert shop.log == ["save x"] * 2


async def test_what_may_be_a_repeat_waits_for_a_person(shop):
    async with shop.open() as chat:
        failed = await chat.run_plan(PAY + "step l after pay = lose(known: true)")
        assert statuses(failed) == [("refund", "made"), ("lose", "unknown")]
        for plan in ("step l = lose(known: true)", "step pay = refund(order: 7, amount: 5)"):
            assert reasons(await chat.run_plan(plan)) == ["repeat"]
    assert shop.log == ["refund 7", "lose"]


async def test_a_write_in_doubt_stays_so_when_its_run_is_cancelled(shop):
    async with shop.open() as chat:
        first = await chat.run_plan("step l = lose(known: false)")
        assert reasons(first) == ["unknown-outcome"] and "pacc resolve" in first["notes"][0]
        pacc.cancel(first["run_id"], journal=shop.journal)
        cancelled = await chat.get_run(first["run_id"])
        assert (cancelled["status"], statuses(cancelled)) == ("cancelled", [("lose", "unknown")])
        assert reasons(await chat.run_plan("step l = lose(known: false)")) == ["repeat"]


async def test_an_undone_write_leaves_the_record_whichever_run_undid_it(shop):
    save, undo = 'step pay = save(text: "x")', " undo unsave(text: pay)\n"
    async with shop.open() as chat:
        await chat.run_plan(f"{save}\n{FAIL}")
        assert statuses(await chat.run_plan(save + undo + FAIL)) == [("save", "undone"), ("unsave", "made")]
        await chat.run_plan(save + undo + FAIL)
        await chat.run_plan(save)
    assert shop.log == ["save x", "unsave x", "save x", "unsave x", "save x"]


async def test_a_once_write_of_another_run_is_not_undone(shop):
    shop.tools[1] = shop.tools[1].with_options(once=True, key=["text"])
    async with shop.open() as chat:
        await chat.run_plan('step pay = save(text: "x")\n' + FAIL)
        answer = await chat.run_plan('step pay = save(text: "x") undo unsave(text: pay)\n' + FAIL)
    assert ([each["code"] for each in answer["warnings"]], shop.log) == (["not-undone"], ["save x"])


async def test_a_waiting_run_is_attached_to_until_its_end_is_told(shop):
    async with shop.open() as chat:
        first = await chat.run_plan(PAY + DELETE)
        assert statuses(first) == [("refund", "made")]
        assert await chat.run_plan("# Again.\n" + PAY + DELETE) == first
    shop.decide(first)
    await pacc.resume_async(first["run_id"], tools=shop.tools, journal=shop.journal)
    async with shop.open() as chat:
        again = await chat.run_plan(PAY + DELETE)
        assert (again["run_id"], again["output"]) == (first["run_id"], "x")
        assert shop.log == ["refund 7", "delete x"]
        assert (await chat.run_plan(PAY + DELETE))["run_id"] != first["run_id"]


async def test_a_waiting_run_shares_what_it_has_done_and_what_it_may_yet_do(shop):
    async with shop.open() as chat:
        first = await chat.run_plan(PAY + DELETE + 'step s after gone = save(text: "later")')
        assert (await chat.run_plan('step s = save(text: "other")'))["status"] == "completed"
        assert statuses(await chat.run_plan(PAY)) == [("refund", "reused")]
        clash = await chat.run_plan('step s = save(text: "later")')
        assert reasons(clash) == ["repeat"] and first["run_id"] in clash["waiting"][0]["message"]
        asked_once = await chat.run_plan('step d = delete(name: "x")')
        assert reasons(asked_once) == ["approval"] and first["run_id"] in asked_once["waiting"][0]["message"]
        shop.decide(first)
        assert (await chat.get_run(first["run_id"]))["output"] == "later"
    assert shop.log == ["refund 7", "save other", "delete x", "save later"]


async def test_a_cancelled_request_leaves_its_run_to_be_attached_to(shop):
    async with shop.open() as chat:
        request = asyncio.create_task(chat.run_plan(PAY + HOLD))
        await shop.held.wait()
        request.cancel()
        shop.release.set()
        assert statuses(await chat.run_plan(PAY + "step changed = 1")) == [("refund", "reused")]
        assert statuses(await chat.run_plan(PAY + HOLD)) == [("refund", "made")]
    assert (shop.log, len(pacc.runs(journal=shop.journal))) == (["refund 7"], 2)


async def test_an_answer_is_lost_unless_the_transport_says_that_it_arrived(shop):
    async with shop.open() as chat:
        first = await chat.gateway.session("chat").run_plan(PAY)
    async with shop.open() as chat:
        session = chat.gateway.session("chat")
        assert await session.run_plan(PAY) == first
        await session.delivered(first)
        await session.lost(first)
        assert await session.run_plan(PAY) == first
        assert await session.run_plan(PAY) != first


async def test_a_request_id_names_one_run_for_good(shop):
    async with shop.open() as chat:
        assert (await chat.run_plan("step a =", request_id="r"))["status"] == "rejected"
        first = await chat.run_plan(PAY, request_id="r")
        await chat.run_plan("step a = 1")
        as_json = pacc.compile(PAY, tools=shop.tools).plan.to_dict()
        assert await chat.run_plan(as_json, request_id="r") == first
        assert (await chat.run_plan("step a = 1", request_id="r"))["errors"][0]["code"] == "bad-request"
        pacc.delete_runs(first["run_id"], journal=shop.journal)
        assert (await chat.run_plan(PAY, request_id="r"))["errors"][0]["code"] == "unknown-run"
    assert shop.log == ["refund 7"]


async def test_plans_side_by_side_in_two_gateways(shop):
    async with shop.open() as one, shop.open() as two:
        equal = [
            asyncio.create_task(chat.run_plan(PAY + HOLD + "require [held].length == 0 else 'No.'"))
            for chat in (one, two)
        ]
        await shop.held.wait()
        clashing = asyncio.create_task(two.run_plan(PAY))
        assert (await two.run_plan('step s = save(text: "x")'))["status"] == "completed"
        assert not clashing.done()
        shop.release.set()
        first, second, third = await asyncio.gather(*equal, clashing)
    assert first == second and statuses(third) == [("refund", "reused")]
    assert shop.log == ["refund 7", "save x"]


async def test_equal_plans_with_ids_of_their_own_are_two_jobs(shop):
    async with shop.open() as chat:
        await asyncio.gather(*(chat.run_plan(PAY, request_id=each) for each in "aab"))
    assert shop.log == ["refund 7"] * 2


async def test_a_session_reaches_nothing_of_another(shop):
    async with shop.open() as chat:
        first = await chat.run_plan(PAY + FAIL, request_id="r")
        _, run_plan, get_run = chat.gateway.functions("other")
        assert (await get_run(first["run_id"]))["errors"][0]["code"] == "unknown-run"
        assert (await run_plan("step a = pay"))["status"] == "rejected"
        assert statuses(await run_plan(PAY, request_id="r")) == [("refund", "made")]


async def test_once_holds_across_the_sessions_of_a_scope(tmp_path):
    paid = []
    pay = pacc.tool(name="pay", effect="write", key=["order"], once=True)(lambda order: paid.append(order))
    async with pacc.Gateway(tools=[pay], journal=tmp_path / "runs.db") as gateway:
        for session, scope, expected in [("a", None, [7]), ("b", None, [7]), ("c", "other shop", [7, 7])]:
            _, run_plan, _ = gateway.functions(session, scope=scope)
            assert ((await run_plan("step p = pay(order: 7)"))["status"], paid) == ("completed", expected)


async def test_a_failed_run_is_not_retried_behind_its_sessions_back(shop):
    async with shop.open() as chat:
        failed = await chat.run_plan("step a = lose(known: true)\n" + PAY)
        await chat.run_plan(PAY)
    with pytest.raises(pacc.UsageError, match="Send its plan again"):
        await pacc.resume_async(failed["run_id"], journal=shop.journal, retry_failed=True)
    assert shop.log == ["lose", "refund 7"]


async def test_policies_and_budgets_hold(shop):
    async with shop.open(policy={"max_calls": {"refund": 1}}, max_tool_calls=2) as chat:
        many = await chat.run_plan("step a = for n in [1, 2] { step r = refund(order: n) }")
        assert (many["status"], many["errors"][0]["code"]) == ("rejected", "policy")
        await chat.run_plan(PAY + FAIL)
        assert (await chat.run_plan("step r = refund(order: 8)"))["errors"][0]["code"] == "policy"
        spent = await chat.run_plan("step a = for n in [1, 2, 3] { step r = inbox() }")
        assert spent["errors"][0]["code"] == "budget"
        assert (await chat.run_plan(PAY))["status"] == "completed"
        assert (await chat.run_plan("step r = refund(order: 8)"))["status"] == "completed"


async def test_a_run_whose_tool_has_gone_says_so(shop):
    async with shop.open() as chat:
        first = await chat.run_plan(PAY + DELETE)
    shop.decide(first)
    async with shop.open(tools=shop.tools[:1]) as chat:
        stuck = await chat.get_run(first["run_id"])
        assert (stuck["status"], stuck["errors"][0]["code"]) == ("interrupted", "interrupted")
        assert statuses(await chat.run_plan(PAY)) == [("refund", "reused")]


async def test_other_commands_runs_are_left_alone(shop):
    other = await pacc.run_async(PAY + DELETE, tools=shop.tools, journal=shop.journal)
    pacc.approve(other.run_id, journal=shop.journal)
    async with shop.open() as chat:
        assert (await chat.get_run(other.run_id))["status"] == "rejected"
        await chat.run_plan("step a = 1")
    assert shop.log == ["refund 7"]


async def test_an_altered_session_is_refused(shop):
    async with shop.open() as chat:
        await chat.run_plan("step m = inbox()")
        with closing(sqlite3.connect(shop.journal)) as database, database:
            database.execute(
                """UPDATE sessions SET state = replace(state, '"exposed":true', '"exposed":false')"""
            )
        with pytest.raises(pacc.JournalError, match="session is altered"):
            await chat.run_plan('step m = mail(to: "x")')
