"""Checks every unfinished run against the present tools, as a resume or a worker would, and changes nothing."""

from functools import cache

import attrs

from pacc.engine.deploys import Difference, differences, fits_from_start, remaining_after
from pacc.engine.header import Header
from pacc.engine.options import StrPath
from pacc.engine.store import open_store
from pacc.engine.temporal.settings import Temporal
from pacc.program import catalogue_of
from pacc.toolsources.catalogue import Catalogue, resources_of
from pacc_runtime.errors import PaccError
from pacc_runtime.values import Json


@attrs.frozen
class RunCheck:
    run_id: str
    status: str
    differences: list[Difference] = attrs.Factory(list)
    # Why the run or its tools could not be read.
    error: str | None = None

    @property
    def fits(self) -> bool:
        return not (self.differences or self.error)

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self) | {"fits": self.fits}


def check_waiting(catalogue: Catalogue | None, journal: StrPath, engine: Temporal | None) -> list[RunCheck]:
    """Without a catalogue, each run's tools are loaded from where it had them."""
    checked, load = [], cache(catalogue_of)
    # On Temporal, an interrupted run is one that was ended from outside.
    unfinished = ("running", "waiting") if engine else ("running", "waiting", "interrupted")
    with open_store(journal, engine) as store:
        for run in store.runs():
            if run.status not in unfinished:
                continue
            try:
                history = store.history(run.run_id)
                header, found = Header.of(history), []
                tools = resources_of(catalogue or load(header.tool_sources)).tools
                if not fits_from_start(header, tools):
                    cancel = store.cancel_request(run.run_id)
                    remaining = remaining_after(header, history, store.decisions(run.run_id), cancel=cancel)
                    found = differences(remaining, tools)
                checked.append(RunCheck(run.run_id, run.status, found))
            except PaccError as error:
                checked.append(RunCheck(run.run_id, run.status, error=str(error)))
    return checked
