"""Where `pacc ui` serves a journal, for other processes to pass on. The page's token is never stored.

The address counts only while its server holds a lock, so one that was killed leaves nothing to go stale.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from pacc_runtime.journal.sqlite import RunLock, locks_folder


@contextmanager
def announcing(journal: Path, origin: str) -> Iterator[None]:
    """Of two servers for one journal, the first is announced."""
    lock, file = _lock_and_file(journal)
    try:
        if lock.acquire():
            file.write_text(origin, encoding="utf-8")
        yield
    finally:
        lock.release()


def inbox_address(journal: Path, run_id: str) -> str | None:
    """The page with a run's questions, or None if none is being served."""
    lock, file = _lock_and_file(journal)
    if not (lock.is_held() and file.exists()):
        return None
    return f"{file.read_text(encoding='utf-8')}/?{urlencode({'run': run_id})}"


def _lock_and_file(journal: Path) -> tuple[RunLock, Path]:
    path = Path(os.path.realpath(journal))
    return RunLock(path, "ui"), locks_folder(path) / "ui-address"
