"""`find_tools`: the planner's search, and the planner's way of declaring what it finds."""

from collections.abc import Mapping
from functools import cached_property

from pacc.agent.prompt_files import abridged, describe_catalogue
from pacc.agent.shortlist import within_budget
from pacc.agent.tool_search import ToolIndex
from pacc.gateway.answers import FoundTool, FoundTools
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

# In characters.
_BUDGET = 8_000
_QUERY_LENGTH = 2_000
_DESCRIPTION_LENGTH = 2_000
_MAX_MATCHES = 20


class Finder:
    def __init__(self, specs: Mapping[str, ToolSpec]) -> None:
        self._specs = specs

    @cached_property
    def _index(self) -> ToolIndex:
        return ToolIndex(self._specs.values())

    def find(self, query: str) -> FoundTools:
        """A tool that the query names comes first. An empty query lists the catalogue from its start."""
        specs, query = self._specs, query[:_QUERY_LENGTH].strip()
        if query in ("", "*"):
            matches = candidates = list(specs)
        else:
            named = (name for word in query.split() if (name := word.strip("`,()")) in specs)
            matches = list(dict.fromkeys([*named, *self._index.search(query)]))
            candidates = matches[:_MAX_MATCHES]
        chosen = [specs[name] for name in within_budget(specs, candidates, _BUDGET)]
        described, notes = describe_catalogue(chosen), []
        if not matches:
            notes.append(f"None of the {len(specs):,} tools matches. Try other words, or an empty query.")
        elif len(chosen) < len(matches):
            notes.append(f"These are {len(chosen)} of {len(matches):,}. Other words may find other tools.")
        return FoundTools(
            tools=[_found(spec, each) for spec, each in zip(chosen, described["tools"], strict=True)],
            types={each["name"]: each["definition"] for each in described["types"]},
            notes=notes,
        )


def _found(spec: ToolSpec, described: Json) -> FoundTool:
    found = FoundTool(
        name=spec.name,
        signature=described["declaration"],
        effect=spec.effect,
        description=abridged(described["description"], _DESCRIPTION_LENGTH),
    )
    if described["arguments"]:
        found["arguments"] = described["arguments"]
    if spec.approval:
        found["needs_approval"] = True
    if spec.untrusted:
        found["untrusted"] = described["untrusted_fields"] or True
    if spec.guarded:
        found["guarded"] = described["guarded"]
    return found
