"""The tools that a plan is checked against, as data."""

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from pacc.catalogue import AnyTool, Catalogue
from pacc_runtime.tools.signatures import innermost
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json


@attrs.frozen(kw_only=True, eq=False)
class Toolbox:
    specs: Mapping[str, ToolSpec] = attrs.Factory(dict)
    # The file and line of each tool's function, where that is known.
    definitions: Mapping[str, tuple[Path, int]] = attrs.Factory(dict)
    # When one of these changes, the tools may have.
    files: tuple[Path, ...] = ()
    # Why sources could not be loaded.
    problems: tuple[str, ...] = ()
    # Why a tool that is missing here may exist all the same. Empty if it cannot.
    caveat: str = ""

    @staticmethod
    def of(catalogue: Catalogue) -> "Toolbox":
        definitions = {name: found for name, tool in catalogue.tools.items() if (found := _definition(tool))}
        return Toolbox(specs=catalogue.specs, definitions=definitions, files=catalogue.files)

    def joined(self, other: "Toolbox") -> "Toolbox":
        return Toolbox(
            specs={**self.specs, **other.specs},
            definitions={**self.definitions, **other.definitions},
            files=self.files + other.files,
            problems=self.problems + other.problems,
        )

    def to_dict(self) -> dict[str, Json]:
        return {
            "specs": [spec.to_dict() for spec in self.specs.values()],
            "definitions": {name: [str(file), line] for name, (file, line) in self.definitions.items()},
            "files": list(map(str, self.files)),
            "problems": list(self.problems),
        }

    @staticmethod
    def from_dict(data: dict[str, Json]) -> "Toolbox":
        return Toolbox(
            specs={spec["name"]: ToolSpec.from_dict(spec) for spec in data["specs"]},
            definitions={name: (Path(file), line) for name, (file, line) in data["definitions"].items()},
            files=tuple(map(Path, data["files"])),
            problems=tuple(data["problems"]),
        )


def _definition(tool: AnyTool) -> tuple[Path, int] | None:
    """None also for a tool that pacc's own code stands in for, such as an MCP server's."""
    function = innermost(tool.function)
    code, home = getattr(function, "__code__", None), getattr(function, "__module__", None) or ""
    if code is None or home.startswith(("pacc.", "pacc_runtime.")) or not os.path.isfile(code.co_filename):
        return None
    return Path(os.path.abspath(code.co_filename)), code.co_firstlineno
