"""Worked examples for the planner. They call the catalogue's own tools, since small models copy placeholders."""

from collections.abc import Iterator, Sequence

import attrs

from pacc.compiler import compile_read
from pacc.diagnostics import PlanError
from pacc.syntax.sources import read_plan
from pacc_runtime.schemas import parameters, schema_faults
from pacc_runtime.tools.spec import ToolSpec, spelled_name
from pacc_runtime.values import Json, Schema, dump

_CANDIDATES = 12
_SCALARS = ("string", "number", "integer")


def worked_examples(tools: Sequence[ToolSpec], *, can_generate: bool) -> list[Json]:
    """Each has a `purpose`, and its `plan` also as `json`. The simplest is first, and all of them compile."""
    harmless_first = sorted(tools, key=lambda tool: (tool.effect == "write", not _has_required(tool)))
    calls = [call for tool in harmless_first[:_CANDIDATES] if (call := _Call.of(tool))]
    kinds = {
        "calls, one after another.": _chains(calls),
        "a call for each item, where some may fail.": _loops(calls),
        "a value that a model has to read out of a text.": _extractions(calls if can_generate else []),
    }
    specs = {tool.name: tool for tool in tools}
    examples = []
    for purpose, drafts in kinds.items():
        for draft in drafts:
            try:
                plan = compile_read(*read_plan(draft), specs).plan
            except PlanError:
                continue
            examples.append({"purpose": purpose, "plan": draft, "json": dump(plan.to_dict())})
            break
    return examples


@attrs.frozen
class _Call:
    tool: ToolSpec
    samples: dict[str, Json]
    # An argument that takes any text or any number, and which of them.
    slot: str | None
    kind: str | None

    @classmethod
    def of(cls, tool: ToolSpec) -> "_Call | None":
        """None if no arguments can be made up for it."""
        accepted = parameters(tool.input_schema)
        types = {name: accepted.types[name] for name in accepted.required}
        samples = {name: _sample(name, types[name], index) for index, name in enumerate(types)}
        if schema_faults(tool.input_schema, samples):
            return None
        slots = (
            name
            for name, schema in types.items()
            if schema.get("type") in _SCALARS and "enum" not in schema and name not in tool.guarded
        )
        slot = next(slots, None)
        return cls(tool, samples, slot, None if slot is None else types[slot]["type"])

    def spelled(self, value: str | None = None) -> str:
        """With the expression `value` in its slot."""
        arguments = (
            f"{name if name.isidentifier() else dump(name)}: {value if value and name == self.slot else dump(sample)}"
            for name, sample in self.samples.items()
        )
        return f"{spelled_name(self.tool)}({', '.join(arguments)})"


def _chains(calls: list[_Call]) -> Iterator[str]:
    for first in calls:
        for second in calls:
            if second is not first and second.kind and (value := _part("s1", first.tool, second.kind)):
                yield f"step s1 = {first.spelled()}\nstep s2 = {second.spelled(value)}\noutput s2"
    for call in calls:
        yield f"step s1 = {call.spelled()}\noutput s1"


def _loops(calls: list[_Call]) -> Iterator[str]:
    for call in calls:
        if call.slot:
            items = '["a", "b"]' if call.kind == "string" else "[1, 2]"
            yield (
                f"step tries = for item in {items} {{ step one = try {call.spelled('item')} }}\n"
                "output tries.filter(t => t.ok).map(t => t.value)"
            )


def _extractions(calls: list[_Call]) -> Iterator[str]:
    """Only for tools that take text: shown this beside any others, a small model generates what it already knows."""
    for call in calls:
        if call.kind == "string":
            yield (
                'step found = generate "Find the value." context "A text." as {value: string | null}\n'
                'require found.value != null else "The text has none."\n'
                f"step result = {call.spelled('found.value')}"
            )


def _part(step: str, tool: ToolSpec, kind: str) -> str | None:
    """A reference to the tool's result, or to a field of it, that is of this kind."""
    result = tool.output_schema
    if result.get("type") == kind:
        return step
    for name, field in result.get("properties", {}).items():
        if name.isidentifier() and isinstance(field, dict) and field.get("type") == kind:
            return f"{step}.{name}"
    return None


def _has_required(tool: ToolSpec) -> bool:
    return bool(parameters(tool.input_schema).required)


def _sample(name: str, schema: Schema, index: int) -> Json:
    for keyword in ("enum", "examples"):
        if isinstance(schema.get(keyword), list) and schema[keyword]:
            return schema[keyword][0]
    guesses: list[Json] = [f"some {name}", index + 2, schema.get("minimum"), True, [], {}]
    return next((guess for guess in guesses if not schema_faults(schema, guess)), None)
