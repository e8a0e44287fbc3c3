"""The Hypothesis strategies. Each imports Hypothesis when it is called, so the rest of the package works without."""

import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pacc.program import Tools, catalogue_of
from pacc_runtime.errors import UsageError
from pacc_runtime.schemas import normalise_schema, schema_problem
from pacc_runtime.values import Json, Schema

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def json_values() -> "SearchStrategy[Json]":
    """Any value that can pass through a run."""
    return values_of({})


def values_of(schema: Schema) -> "SearchStrategy[Json]":
    """Values that fit a JSON Schema."""
    _need_hypothesis()
    from pacc.testing.schema_values import fitting

    schema = normalise_schema(schema)
    if problem := schema_problem(schema):
        raise UsageError(f"This schema cannot be used. {problem}")
    return fitting(schema)


def arguments_for(tool: Callable[..., Any]) -> "SearchStrategy[dict[str, Json]]":
    """The arguments, as JSON, that a plan could pass to a tool."""
    (spec,) = catalogue_of([tool]).specs.values()
    return values_of({"type": "object"} | spec.input_schema)


def plans(
    *,
    tools: Tools = None,
    generate: bool = True,
    tasks: bool = False,
    undos: bool = False,
    waits: bool = False,
    max_steps: int = 6,
) -> "SearchStrategy[dict[str, Json]]":
    """Plans in the JSON form that compile against `tools`, and can use every form of the language. Some fail when run.

    Args:
        tools: By default, `pacc.testing.sample_tools`. Running a plan really calls them.
        generate: Whether plans may use `generate`, and so need a model.
        tasks: Whether they may have task steps, which need one too.
        undos: Whether calls may have an `undo`, which calls any of the tools.
        waits: Whether they may `wait` and `sleep`, and so need a journal, or `run_in_order`. A sleep is at most 1 ms.
        max_steps: The most steps at the top level.
    """
    _need_hypothesis()
    from hypothesis import strategies as st

    from pacc.testing.random_plans import PlanMaker
    from pacc.testing.schema_values import Drawing

    specs = list(catalogue_of(["pacc.testing.sample_tools"] if tools is None else tools).specs.values())
    if not specs or max_steps < 1:
        raise UsageError("`plans` needs at least one tool, and room for at least one step.")

    @st.composite
    def plan(draw: st.DrawFn) -> dict[str, Json]:
        maker = PlanMaker(Drawing(draw), specs, generate=generate, tasks=tasks, undos=undos, waits=waits)
        return maker.plan(max_steps)

    return plan()


def _need_hypothesis() -> None:
    if importlib.util.find_spec("hypothesis") is None:
        raise UsageError('Strategies need Hypothesis. Install it with `pip install "pacc-lang[testing]"`.')
