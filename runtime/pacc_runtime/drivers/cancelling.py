"""Acts on a request to cancel a local run, once none of its calls is in flight.

The machine first learns all that is known of its writes. One that a person has resolved with a result is then undone
like any other, and one that began and has no outcome is named in a warning.
"""

import time
from collections.abc import Container, Mapping

from pacc_runtime.drivers.policy import INTERRUPTED
from pacc_runtime.drivers.replay import drain
from pacc_runtime.drivers.write_ahead import WriteAhead, is_write, store_notes
from pacc_runtime.journal.entries import CANCELLED_FOR_GOOD, Entry, History
from pacc_runtime.journal.journal import RunLog
from pacc_runtime.machine.commands import AskPerson, Outcome
from pacc_runtime.machine.machine import Machine


def cancel(
    machine: Machine, ahead: WriteAhead, interrupted: Container[str], decisions: Mapping[str, Outcome]
) -> None:
    """`interrupted` has the ids of calls that started, and whose outcome was never seen."""
    log = ahead.log
    assert log is not None
    drain(machine)
    for command in machine.pending():
        outcome = decisions.get(command.id) if isinstance(command, AskPerson) else None
        if is_write(command) and command.id in interrupted:
            outcome = INTERRUPTED
        if outcome is not None and outcome.kind in ("returned", "unknown"):
            ahead.record(command, outcome, None)
            machine.deliver(command.id, outcome)
            drain(machine)
    undo = bool(log.cancel_request)
    log.append(Entry("cancel", time.time(), value={"undo": undo}))
    machine.cancel(undo)


def cancel_at_once(machine: Machine, log: RunLog, history: History) -> bool:
    """End a restored run as its stored request asks, if that takes no call. Otherwise it stores nothing.

    Either way, the machine and the log are of no further use.
    """
    if history.has_finished() or log.cancel_request is None:
        return False
    store_notes(machine, log)
    log.append(Entry("opened", time.time()))
    if history.cancellation() is None:
        cancel(machine, WriteAhead(log, machine.format), history.unfinished_writes(), log.decisions())
    drain(machine)
    if not (machine.finished and machine.cancellation):
        return False
    now = time.time()
    log.append(Entry("closed", now, value=CANCELLED_FOR_GOOD, started=now))
    log.commit()
    return True
