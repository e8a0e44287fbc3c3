"""What a case can do in the world, and what is safe after a crash in the middle of each."""

from typing import Annotated, TypedDict

import ledger
from pydantic import Field

from pacc import Done, NotDone, ToolContext, tool

Cents = Annotated[int, Field(gt=0, le=100_000)]


class Payment(TypedDict):
    order: str
    cents: int


# The courier and the mail server ignore a key that they have seen, so a call that was cut off is made again.
@tool(effect="write", idempotent=True)
def book_pickup(order: str, context: ToolContext) -> str:
    """Book a courier, and return the booking's id."""
    booking = f"pickup-{order}"
    if not ledger.has(context):
        ledger.record("book", booking, context)
    return booking


@tool(effect="write", idempotent=True)
def cancel_pickup(booking: str, context: ToolContext) -> None:
    """Call a courier off."""
    if not ledger.has(context):
        ledger.record("unbook", booking, context)


@tool(effect="write", idempotent=True, rate="10/s")
def tell_customer(order: str, text: str, context: ToolContext) -> None:
    """Write to the customer of an order."""
    if not ledger.has(context):
        ledger.record("mail", f"{order}: {text}", context)


def find_refund(order: str, cents: int, context: ToolContext) -> Done | NotDone:
    return Done({"order": order, "cents": cents}) if ledger.has(context) else NotDone()


# The bank pays as often as it is asked, so a call that was cut off is looked up.
@tool(effect="write", key=["order"], approval=True, editable=["cents"], reconcile=find_refund)
def refund(order: str, cents: Cents, context: ToolContext) -> Payment:
    """Pay an order back."""
    ledger.record("refund", f"{order}: {cents}", context)
    return {"order": order, "cents": cents}
