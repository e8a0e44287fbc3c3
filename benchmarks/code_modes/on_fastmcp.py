"""FastMCP's CodeMode, with approvals by elicitation.

The client pins the handshake protocol, since on 2026-07-28 connections `execute` cannot carry a question.
"""

import asyncio

from fastmcp import Client, Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.experimental.transforms.code_mode import CodeMode

from code_modes import shop

SCRIPT = """
receipts = []
for order in {orders}:
    cents = (await call_tool("amount_due", dict(order=order)))["result"]
    receipts.append((await call_tool("refund", dict(order=order, cents=cents)))["result"])
return await call_tool("mail", dict(to="{to}", receipts=receipts))
"""

server = FastMCP("shop", transforms=[CodeMode()])


@server.tool(annotations={"readOnlyHint": True})
async def amount_due(order: int) -> int:
    return shop.amount_due(order)


@server.tool
async def refund(order: int, cents: int, context: Context) -> str:
    if shop.needs_approval(order):
        answer = await context.elicit(f"Refund order {order}?", bool)
        if answer.action != "accept" or not answer.data:
            raise ToolError("The refund was denied.")
    return shop.refund(order, cents)


@server.tool
async def mail(to: str, receipts: list[str]) -> str:
    try:
        return shop.mail(to, receipts)
    except shop.UnknownAddress as error:
        raise ToolError(str(error)) from None


async def approve(message, response_type, params, context):
    return {"value": shop.ask_person()}


async def main() -> None:
    async with Client(server, mode="legacy", elicitation_handler=approve) as client:
        for failures in range(2):
            code = SCRIPT.format(orders=shop.ORDERS, to=shop.address_written(failures))
            result = await client.call_tool("execute", {"code": code}, raise_on_error=False)
            if not result.is_error:
                return
    raise SystemExit(f"The script failed twice: {result.content}")


if __name__ == "__main__":
    asyncio.run(main())
    shop.leave()
