"""The owner's handle on a run: it appends entries, and commits them in groups."""

import threading

from pacc_runtime.journal.database import Database
from pacc_runtime.journal.entries import Entry
from pacc_runtime.journal.ownership import RunLock
from pacc_runtime.journal.rows import insert_decision, insert_entries, select_decisions
from pacc_runtime.machine.commands import Outcome


class RunLog:
    def __init__(self, database: Database, run: int, lock: RunLock, stored: int) -> None:
        self._database = database
        self._run = run
        self._lock = lock
        # Counts of entries: those that are durable, and all of them.
        self.stored = self.appended = stored
        self._buffer: list[Entry] = []
        # Threads take turns at the connection.
        self._turn = threading.RLock()

    def append(self, entry: Entry) -> None:
        self._buffer.append(entry)
        self.appended += 1

    def commit(self) -> None:
        """Make the entries so far durable, or keep them for another try. A thread may do this while more arrive."""
        with self._turn:
            if entries := self._buffer[:]:
                with self._database.transaction() as connection:
                    insert_entries(connection, self._run, self.stored, entries)
                del self._buffer[: len(entries)]
                self.stored += len(entries)

    def decisions(self) -> dict[str, Outcome]:
        """What people have answered, from this process or any other."""
        with self._turn, self._database.explained():
            return select_decisions(self._database, self._run)

    def decide(self, call: str, decision: Outcome) -> Outcome:
        """Answer a question here. Returns the answer that stands, which another process may have given first."""
        with self._turn:
            # An answer must never outlive its question, or it could meet a call with other arguments.
            self.commit()
            with self._database.transaction() as connection:
                insert_decision(connection, self._run, call, decision)
                return select_decisions(self._database, self._run, call)[call]

    def release(self, *, finished: bool) -> None:
        self._lock.release(for_good=finished and self.stored == self.appended)
