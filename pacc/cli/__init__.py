"""The `pacc` command."""

import gc
from typing import NoReturn

__all__ = ["main"]

_ALLOCATIONS_PER_COLLECTION = 10_000


def main() -> NoReturn:
    # Our modules live as long as the process, so the collector need not walk them: not now, and not at exit.
    gc.disable()
    from pacc.cli import app

    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    gc.enable()
    app.main()
