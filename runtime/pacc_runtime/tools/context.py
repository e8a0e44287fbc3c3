"""What a tool may know of the call that it is serving."""

from pathlib import Path

import attrs


@attrs.frozen(kw_only=True)
class ToolContext:
    """Passed to a tool's parameter of this type, which plans neither see nor set.

    Attributes:
        workdir: The run's working folder.
        idempotency_key: The same on every attempt at this call, and after a resume.
        run_id: The run that makes the call.
        attempt: Counts from 1.
        protected: Files and folders that a tool must neither read nor change: the journal and its sidecar
            files, the configuration and the loaded tool files.
    """

    workdir: Path
    idempotency_key: str = ""
    run_id: str = ""
    attempt: int = 1
    protected: tuple[Path, ...] = ()
