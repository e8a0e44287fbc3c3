"""No engine at all: the least that a durable chain can cost, which is one synced commit per step."""

import sqlite3
from contextlib import closing

from speed.workloads import Run


def _chain(size: int) -> Run:
    def run() -> int:
        with closing(sqlite3.connect("floor.db", isolation_level=None)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("CREATE TABLE IF NOT EXISTS steps (x INTEGER)")
            x = 0
            for _ in range(size):
                x += 1
                connection.execute("INSERT INTO steps VALUES (?)", (x,))
        return x

    return run


FORMULATIONS = {"durable-chain": {"a commit per step": _chain}}
