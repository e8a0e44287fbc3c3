"""A help desk made of files: tickets come from tickets.json, and a team's queue is a folder."""

import json
from pathlib import Path
from typing import Literal, TypedDict

from pacc import ToolContext, ToolError, tool

PAGE_SIZE = 3

Team = Literal["on-call", "engineering", "finance", "support"]


class Ticket(TypedDict):
    id: int
    subject: str
    body: str
    locked: bool


class Page(TypedDict):
    tickets: list[Ticket]
    next: int | None


@tool(effect="read")
def list_tickets(cursor: int | None = None) -> Page:
    """One page of open tickets.

    Args:
        cursor: The `next` of the page before. Leave it out for the first page.
    """
    tickets, start = _tickets(), cursor or 0
    end = start + PAGE_SIZE
    return {"tickets": tickets[start:end], "next": end if end < len(tickets) else None}


@tool(effect="write", idempotent=True)
def assign(ticket: int, team: Team, context: ToolContext) -> Team:
    """Put a ticket into a team's queue, and return the team."""
    found = next((each for each in _tickets() if each["id"] == ticket), None)
    if found is None:
        raise ToolError(f"There is no ticket {ticket}.")
    if found["locked"]:
        raise ToolError(f"Ticket {ticket} is locked, because someone is editing it.")
    queue = context.workdir / "out/triage/queues" / team
    queue.mkdir(parents=True, exist_ok=True)
    (queue / f"{ticket}.json").write_text(json.dumps(found), encoding="utf-8")
    return team


def _tickets() -> list[Ticket]:
    return json.loads(Path(__file__).with_name("tickets.json").read_text(encoding="utf-8"))
