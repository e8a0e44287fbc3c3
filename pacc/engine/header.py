"""All that is fixed when a run begins. It is a journal's first entry, so a run outlives edits to its plan file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote_to_bytes

import attrs

from pacc.runnable import Runnable, RunnablePlan, dump_runnable, load_runnable
from pacc_runtime.collector import collector_paused
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.entries import History
from pacc_runtime.machine.execution import Embedding
from pacc_runtime.machine.machine import FORMAT, Budget, Machine
from pacc_runtime.result import Fault, Result, copied_when_read
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, detach, dump

if TYPE_CHECKING:
    from pacc_runtime.events import RunStarted

# Among the `values` of a gateway's run. The shell pack looks for it too.
SESSION_VALUE = "pacc.session"


@attrs.frozen(kw_only=True)
class Header:
    run_id: str
    nonce: str
    title: str | None
    runnable: Runnable
    inputs: dict[str, Json]
    # From the compiler.
    warnings: tuple[Fault, ...]
    budget: Budget
    max_in_flight: int
    workdir: Path
    # Where the tools came from, and all that were on offer, against which an edited plan can be replayed.
    tool_sources: tuple[str, ...]
    catalogue: tuple[ToolSpec, ...]
    # The models' settings, without their keys.
    models: dict[str, Json]
    format: int = FORMAT
    # For tools, and never for a model.
    values: dict[str, Json] = attrs.Factory(dict)
    scope: str | None = None

    def machine(self) -> Machine:
        return Machine(self.runnable.job(self.inputs, Embedding()), self.budget, self.format)

    def started(self, *, resumed: bool) -> RunStarted:
        from pacc_runtime.events import RunStarted

        steps = len(self.runnable.ir.steps) if isinstance(self.runnable, RunnablePlan) else None
        return RunStarted(self.run_id, self.title, resumed, steps)

    def present(self, result: Result) -> Result:
        """The result as the caller gets it, sharing no value with the program or the inputs."""
        copies: dict[int, Json] = {}
        steps = {
            name: copied_when_read(step, copies) if isinstance(step.output, (dict, list)) else step
            for name, step in result.steps.items()
        }
        output, warnings = detach(result.output, copies), (*self.warnings, *result.warnings)
        return attrs.evolve(result, run_id=self.run_id, output=output, steps=steps, warnings=warnings)

    @collector_paused()
    def to_json(self) -> str:
        """The dictionaries are gone again before the collector could walk them."""
        return dump(self.to_dict())

    def to_dict(self) -> dict[str, Json]:
        return {
            "format": self.format,
            "nonce": self.nonce,
            "title": self.title,
            # The first release ignores `format`. Under another key, it cannot take a later run for one of its own.
            "work" if self.format == 1 else "program": dump_runnable(self.runnable),
            "inputs": self.inputs,
            "warnings": [warning.to_dict() for warning in self.warnings],
            "budget": attrs.asdict(self.budget),
            "max_in_flight": self.max_in_flight,
            "workdir": _encode_path(self.workdir),
            "tool_sources": list(map(_encode_path, self.tool_sources)),
            "catalogue": [spec.to_dict() for spec in self.catalogue],
            "models": self.models,
            **({"values": self.values} if self.values else {}),
            **({"scope": self.scope} if self.scope is not None else {}),
        }

    @classmethod
    def from_dict(cls, run_id: str, data: dict[str, Json]) -> Self:
        try:
            if (format := data.get("format", 1)) > FORMAT:
                raise JournalError(
                    f"The run `{run_id}` has format {format}, which is newer than this pacc's {FORMAT}. Upgrade pacc."
                )
            return cls(
                format=format,
                run_id=run_id,
                nonce=data["nonce"],
                title=data["title"],
                runnable=load_runnable(data.get("work") or data["program"]),
                inputs=data["inputs"],
                warnings=tuple(Fault(**warning) for warning in data["warnings"]),
                budget=Budget(**data["budget"]),
                max_in_flight=data["max_in_flight"],
                workdir=Path(_decode_path(data["workdir"])),
                tool_sources=tuple(map(_decode_path, data["tool_sources"])),
                catalogue=tuple(map(ToolSpec.from_dict, data["catalogue"])),
                models=data["models"],
                values=data.get("values", {}),
                scope=data.get("scope"),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise JournalError(
                f"The record of the run `{run_id}` is damaged: its program cannot be read."
            ) from error

    @classmethod
    def of(cls, history: History) -> Self:
        return cls.from_dict(history.run_id, history.header)


def _encode_path(path: str | Path) -> str:
    """A file's name need not be valid UTF-8, and JSON has to be."""
    return quote(os.fsencode(path), safe="/\\: ")


def _decode_path(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))
