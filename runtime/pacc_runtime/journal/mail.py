"""What reaches a run from outside, and so when a run that has no owner is due: decisions, events and cancel requests.

No wake-up is lost, because both sides hold the write lock. Whoever stores mail that the run can act on makes it due,
and the commit that closes a run looks at all its mail once more.
"""

import json
import sqlite3
import time
from typing import NamedTuple

from pacc_runtime.decisions import TIMED
from pacc_runtime.drivers.mailbox import Delivery, Mailbox, delivery_time
from pacc_runtime.journal.entries import History
from pacc_runtime.journal.sqlite import (
    Database,
    checksum,
    select_decisions,
    split_attribution,
    with_attribution,
)
from pacc_runtime.machine.commands import Attribution, Outcome
from pacc_runtime.values import Json, dump

# A `due_at` that is past on any clock. 0 is for a run whose last entry has to say more (see `listing.py`).
_AT_ONCE = 1.0


class Mail(NamedTuple):
    decisions: dict[str, Outcome]
    events: list[Delivery]


def has_event(database: Database, run: int, event_id: str) -> bool:
    select = "SELECT 1 FROM signals WHERE run = ? AND id = ?"
    return database.is_current() and bool(database.connection.execute(select, (run, event_id)).fetchone())


def deliver(
    database: Database,
    run: int,
    history: History,
    name: str,
    value: Json,
    event_id: str | None,
    by: str | None,
) -> None:
    """Under the write lock, which an owner takes too before it lets a wait time out. So the two agree on the time."""
    connection = database.connection
    (previous,) = connection.execute("SELECT max(at) FROM signals WHERE run = ?", (run,)).fetchone()
    at, text = delivery_time(time.time(), previous or 0.0), dump(value)
    if _mailbox(database, run, history).would_answer(Delivery(name, value, at)):
        make_due(database, run)
    if by is not None:
        text = with_attribution(Attribution(at, by), text)
    row = run, at, name, event_id, text, checksum(f"{name}\n{event_id}\n{text}", at)
    connection.execute("INSERT INTO signals VALUES (?, ?, ?, ?, ?, ?)", row)


def select_events(database: Database, run: int, after: float, taken: set[float]) -> list[Delivery]:
    """In the order of their delivery."""
    if not database.is_current():
        return []
    events = []
    select = "SELECT at, name, id, value, checksum FROM signals WHERE run = ? AND at > ? ORDER BY at"
    for at, name, event_id, text, stored_checksum in database.connection.execute(select, (run, after)):
        if at not in taken:
            if stored_checksum != checksum(f"{name}\n{event_id}\n{text}", at):
                raise database.damaged("a delivered event is altered")
            sender, text = split_attribution(text)
            events.append(Delivery(name, json.loads(text), at, sender.by if sender else None))
    return events


def select_cancel_request(database: Database, run: int) -> bool | None:
    """Whether to undo, or None if nobody has asked to cancel the run."""
    if not database.is_current():
        return None
    row = database.connection.execute("SELECT cancel_undo FROM runs WHERE run = ?", (run,)).fetchone()
    return None if row is None or row[0] is None else bool(row[0])


def make_due(database: Database, run: int) -> None:
    if database.is_current():
        update = "UPDATE runs SET due_at = min(coalesce(due_at, ?1), ?1) WHERE run = ?2"
        database.connection.execute(update, (_AT_ONCE, run))


def note_progress(database: Database, run: int) -> None:
    """The run is neither waiting nor ended, so it is due whenever it has no owner."""
    if database.is_current():
        _set_times(database.connection, run, 0.0, None)


def note_end(database: Database, run: int) -> None:
    if database.is_current():
        _set_times(database.connection, run, None, None)


def note_waiting(database: Database, run: int, history: History) -> None:
    if not database.is_current():
        return
    wakes_at = min(history.wake_times().values(), default=None)
    has_mail = (
        not select_decisions(database, run).keys().isdisjoint(history.open_questions())
        or bool(_mailbox(database, run, history).answers(now=0.0))
        or (select_cancel_request(database, run) is not None and history.cancellation() is None)
    )
    _set_times(database.connection, run, _AT_ONCE if has_mail else wakes_at, wakes_at)


def _set_times(
    connection: sqlite3.Connection, run: int, due_at: float | None, wakes_at: float | None
) -> None:
    connection.execute("UPDATE runs SET due_at = ?, wakes_at = ? WHERE run = ?", (due_at, wakes_at, run))


def _mailbox(database: Database, run: int, history: History) -> Mailbox:
    """As the run's next owner will find it. The journal has no written order, so the waits are in that of their ids."""
    mailbox, asked = Mailbox(), history.asked_times()
    for call, question in history.open_questions().items():
        if question["reason"] in TIMED:
            mailbox.open(call, question["args"], asked[call])
    if mailbox.names():
        for event in select_events(database, run, 0.0, history.events_taken()):
            mailbox.add(event)
    return mailbox
