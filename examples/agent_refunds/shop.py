"""A shop whose payments go to a ledger file, and whose mail server is down."""

from typing import TypedDict

from pacc import ToolContext, ToolError, tool


class Return(TypedDict):
    order: int
    amount: int


@tool(effect="read")
def open_returns() -> list[Return]:
    """The returns that have been accepted."""
    return [{"order": 7, "amount": 20}, {"order": 8, "amount": 35}, {"order": 9, "amount": 12}]


# The key says what makes two refunds the same one, even if a later plan names another amount.
@tool(effect="write", key=["order"])
def refund(order: int, amount: int, context: ToolContext) -> str:
    """Pay an order back, and return the receipt."""
    _record(context, f"refund {order} {amount}")
    return f"receipt-{order}"


@tool(effect="write", key=["order"])
def send_email(order: int, text: str) -> str:
    """Email the customer of an order. This is the usual way to reach them."""
    raise ToolError("The mail server is down. Send a text message instead.")


@tool(effect="write", key=["order"])
def send_text(order: int, text: str, context: ToolContext) -> str:
    """Send a text message to the customer of an order."""
    _record(context, f"text {order} {text}")
    return "sent"


def _record(context: ToolContext, line: str) -> None:
    ledger = context.workdir / "out/ledger.txt"
    ledger.parent.mkdir(exist_ok=True)
    with ledger.open("a", encoding="utf-8") as file:
        file.write(" ".join(line.split()) + "\n")
