"""What the runs of a journal know of the writes of `once` tools.

A key has a row for each write that was made under it: one, unless a person allowed another. A row outlives its run.

    claimed   no attempt can have taken effect   it counts only while its run has a process
    writing   an attempt may have                once its run has no process, it is in doubt
    doubt     nobody knows whether it happened
    done      it returned, and the row has the result

For a call that claims a key, the first line that fits decides:

    Another row is             So the call
    done, with equal arguments   gets that result
    in flight                    waits
    in doubt, or done            asks a person, whose approval lets it seize the key
    not there                    holds the key

A claim can be days old when its attempt starts, since its run may have been stopped in between. So each attempt checks
that its row is still the newest, in the transaction that marks it as `writing`.

Each use has a connection of its own, so that it can run on any thread and a run holds no descriptor for it.
"""

from pathlib import Path
from typing import Literal, TypeAlias

import attrs

from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

State: TypeAlias = Literal["claimed", "writing", "doubt", "done"]

# Made on first use. `record` is a `_Row` as JSON.
_TABLES = (
    """CREATE TABLE IF NOT EXISTS keys (
        row INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, expires REAL, record TEXT NOT NULL,
        checksum INTEGER NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS keys_by_key ON keys (key)",
    "CREATE INDEX IF NOT EXISTS keys_by_expiry ON keys (expires) WHERE expires IS NOT NULL",
)


@attrs.frozen(kw_only=True)
class KeyedWrite:
    """One call of a `once` tool."""

    scope: str | None
    run_id: str
    # Unique to the call among all runs, and the same on each attempt.
    holder: str
    tool: ToolSpec
    arguments: Json


class Keys:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
