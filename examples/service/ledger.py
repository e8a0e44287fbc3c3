"""Stands in for the courier, the bank and the mail server: a table of all that they were asked to do."""

import sqlite3
from contextlib import closing
from pathlib import Path

from pacc import ToolContext

FILE = Path("out/service/ledger.db")


def record(action: str, detail: object, context: ToolContext) -> None:
    """Act for the user who opened the case. The run remembers them, whichever process goes on with it."""
    who = context.values
    row = (who["tenant"], who["user"], action, str(detail), context.idempotency_key)
    with closing(_connect()) as database, database:
        database.execute("INSERT INTO ledger VALUES (?, ?, ?, ?, ?)", row)


def has(context: ToolContext) -> bool:
    """Whether an earlier attempt at this call got through."""
    with closing(_connect()) as database:
        found = database.execute("SELECT 1 FROM ledger WHERE reference = ?", [context.idempotency_key])
        return found.fetchone() is not None


def _connect() -> sqlite3.Connection:
    FILE.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(FILE)
    database.execute("CREATE TABLE IF NOT EXISTS ledger (tenant, user, action, detail, reference)")
    return database
