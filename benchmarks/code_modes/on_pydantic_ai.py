"""pydantic-ai's CodeMode, with the handler that its documentation advises for approvals inside a script."""

from pydantic_ai import Agent, ApprovalRequired, ModelRetry, RunContext
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_harness import CodeMode

from code_modes import shop

SCRIPT = """
receipts = []
for order in {orders}:
    cents = await amount_due(order=order)
    receipts.append(await refund(order=order, cents=cents))
await mail(to="{to}", receipts=receipts)
"""


async def amount_due(order: int) -> int:
    return shop.amount_due(order)


async def refund(context: RunContext, order: int, cents: int) -> str:
    if shop.needs_approval(order) and not context.tool_call_approved:
        raise ApprovalRequired
    return shop.refund(order, cents)


async def mail(to: str, receipts: list[str]) -> str:
    try:
        return shop.mail(to, receipts)
    except shop.UnknownAddress as error:
        raise ModelRetry(str(error)) from None


async def reply(messages, _):
    outcomes = [
        part.outcome for message in messages for part in message.parts if isinstance(part, ToolReturnPart)
    ]
    if "success" in outcomes:
        return ModelResponse([TextPart("Done.")])
    code = SCRIPT.format(orders=shop.ORDERS, to=shop.address_written(len(outcomes)))
    return ModelResponse([ToolCallPart("run_code", {"code": code})])


def clerk(*capabilities) -> Agent:
    tools = [amount_due, refund, mail]
    return Agent(FunctionModel(reply), name="clerk", tools=tools, capabilities=[CodeMode(), *capabilities])


async def approve(_, requests):
    return requests.build_results(approve_all=shop.ask_person())


if __name__ == "__main__":
    clerk(HandleDeferredToolCalls(handler=approve)).run_sync("Refund the orders.")
    shop.leave()
