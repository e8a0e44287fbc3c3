"""The journal: an append-only record of runs, in SQLite."""
