"""Checks a run's inputs against what its plan declares."""

from collections.abc import Mapping

from pacc.diagnostics import Report
from pacc_runtime.schemas import describe_type, schema_faults, with_integers
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import NOWHERE, Place
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json, Schema


def check_inputs(
    declared: Mapping[str, Schema], given: Mapping[str, object], report: Report, at: Place = NOWHERE
) -> dict[str, Json]:
    """The run's own copy of the inputs. `at` is the place of their declarations."""
    inputs = {}
    for name, value in given.items():
        if name not in declared:
            hint = suggestion(str(name), declared, "inputs")
            report.error("bad-input", f"The plan has no input `{name}`.{hint}", at)
            continue
        try:
            inputs[name] = to_result(value)
        except ResultError as error:
            report.error("bad-input", f"The input `{name}` is not JSON. {error}", at.key(name))
            continue
        if faults := input_faults(declared[name], inputs[name]):
            report.error(
                "bad-input", f"The input `{name}` does not fit its type. {' '.join(faults)}", at.key(name)
            )
        else:
            inputs[name] = with_integers(inputs[name], declared[name])
    for name, schema in declared.items():
        if name not in given and "default" not in schema:
            message = f"The input `{name}` is missing. Its type is `{describe_type(schema)}`."
            report.error("bad-input", message, at.key(name))
    return inputs


def input_faults(schema: Schema, value: Json) -> list[str]:
    """A default of null also allows null."""
    return [] if value is None and schema.get("default", True) is None else schema_faults(schema, value)


def with_defaults(declared: Mapping[str, Schema], inputs: dict[str, Json]) -> dict[str, Json]:
    return {name: schema["default"] for name, schema in declared.items() if "default" in schema} | inputs
