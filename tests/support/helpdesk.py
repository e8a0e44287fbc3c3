"""Tools that ask every kind of question. Each write leaves a line in the run's working folder."""

from typing import TypedDict

from pacc import OutcomeUnknown, ToolContext, ToolError, tool


class Receipt(TypedDict):
    number: int
    note: str


def _note(context, line):
    with (context.workdir / "calls.log").open("a", encoding="utf-8") as log:
        log.write(f"{line}\n")


@tool(effect="write", approval=True, editable=["cents", "memo"])
def refund(order: str, cents: int, context: ToolContext, memo: str = "") -> int:
    """Pay a customer back, to the card that they paid with."""
    _note(context, f"refund {order} {cents}")
    return cents


@tool(effect="read", untrusted=True)
def read_ticket(ticket: int) -> str:
    return "stranger@example.com"


@tool(effect="write", guarded=["to"])
def mail(to: str, body: str, context: ToolContext) -> None:
    """Send a message from the support address."""
    _note(context, f"mail {to}")


@tool(effect="write")
def charge(order: str, context: ToolContext) -> Receipt:
    """Charge the customer's card."""
    if not (context.workdir / "mended").exists():
        raise OutcomeUnknown("The bank did not answer.")
    _note(context, f"charge {order}")
    return {"number": 1, "note": "again"}


@tool(effect="read")
def balance(context: ToolContext) -> int:
    if not (context.workdir / "mended").exists():
        raise ToolError("The ledger is down.", retry=False)
    return 5


@tool(effect="write")
def hold(order: str) -> str:
    return order


@tool(effect="write")
def release(order: str, context: ToolContext) -> None:
    _note(context, f"release {order}")
