"""pacc's gateway. Like the peers' models, this one sends the whole plan each time, and gives no `request_id`."""

import asyncio

import pacc
from code_modes import shop

JOURNAL = "runs.db"
PLAN = """
step receipts = for order in {orders} {{
  step cents = amount_due(order: order)
  step receipt = refund(order: order, cents: cents)
}}
step sent = mail(to: "{to}", receipts: receipts)
"""

TOOLS = [
    pacc.tool(effect="read")(shop.amount_due),
    pacc.tool(effect="write", approval=shop.needs_approval)(shop.refund),
    pacc.tool(effect="write")(shop.mail),
]


def attend_to(run_id: str, waiting: dict) -> None:
    """The person's part, which the model cannot reach."""
    assert shop.ask_person()
    if waiting["reason"] == "approval":
        pacc.approve(run_id, waiting["call"], journal=JOURNAL)
    else:
        order = waiting["args"]["order"]
        assert f"refund {order} " in shop.WRITES.read_text()
        pacc.resolve(run_id, waiting["call"], result=shop.receipt(order), journal=JOURNAL)


async def main() -> None:
    async with pacc.Gateway(tools=TOOLS, journal=JOURNAL) as gateway:
        _, run_plan, get_run = gateway.functions(session="clerk")
        for failures in range(2):
            answer = await run_plan(PLAN.format(orders=shop.ORDERS, to=shop.address_written(failures)))
            if answer["status"] == "waiting":
                (waiting,) = answer["waiting"]
                await asyncio.to_thread(attend_to, answer["run_id"], waiting)
                answer = await get_run(answer["run_id"])
            if answer["status"] == "completed":
                return
    raise SystemExit(f"The plan failed twice: {answer}")


if __name__ == "__main__":
    asyncio.run(main())
