"""Checks an operation: its tool, its arguments, and what a model is to write."""

from collections.abc import Container, Mapping

import attrs

from pacc.checker.checked import Generation, Operation, Scope
from pacc.checker.types import mismatch
from pacc.checker.values import bind_arguments, bind_value
from pacc.diagnostics import Report
from pacc.model import Generate, Op
from pacc_runtime.ir.operands import NULL, Constant, ObjectOf, Operand
from pacc_runtime.schemas import arguments_schema, normalise_schema, parameters, schema_problem
from pacc_runtime.schemas.structure import TYPE_NAMES
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.text.places import Place
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, Schema

_TEXT: Schema = {"type": "string"}
_ONLY_IN_SCHEMAS = frozenset(
    {
        "enum",
        "anyOf",
        "oneOf",
        "allOf",
        "$defs",
        "additionalProperties",
        "minLength",
        "maxLength",
        "prefixItems",
    }
)


def find_tool(name: str, tools: Mapping[str, ToolSpec], at: Place, report: Report) -> ToolSpec | None:
    if name not in tools:
        report.error("unknown-tool", f"There is no tool `{name}`.{suggestion(name, tools, 'tools')}", at)
    return tools.get(name)


def check_operation(
    op: Op, tools: Mapping[str, ToolSpec], scope: Scope, report: Report
) -> tuple[Operation, Schema]:
    """The operation, and the type of its result."""
    generation = _check_prompt(op.generate, scope, report) if op.generate else None
    if op.tool is None:
        assert op.generate is not None and generation is not None
        generation = _for_value(op.generate, generation, report)
        value_type = generation.schemas[0] if generation.schemas else _TEXT
        return Operation(None, NULL, generation, op.at), value_type
    tool = find_tool(op.tool, tools, op.at.child("tool"), report)
    if tool is None:
        bind_value(op.args, op.at.child("args"), scope, report)
        return Operation(None, NULL, None, op.at), {}
    if op.generate is None or generation is None:
        return Operation(
            tool, bind_arguments(op.args, op.at, tool, scope, report), None, op.at
        ), tool.output_schema
    return _check_generated_call(op, op.generate, generation, tool, scope, report), tool.output_schema


def _check_prompt(generate: Generate, scope: Scope, report: Report) -> Generation:
    at, context = generate.at, generate.context
    return Generation(
        instructions=bind_value(generate.instructions, at.child("instructions"), scope, report).operand,
        context=None if context is None else bind_value(context, at.child("context"), scope, report).operand,
        model=generate.model,
        temperature=generate.temperature,
        max_tokens=generate.max_tokens,
    )


def _for_value(generate: Generate, generation: Generation, report: Report) -> Generation:
    schema, example = _shape(generate, (), report)
    if schema is None and example is not None:
        schema = {"type": "object", "properties": {key: {} for key in example}, "required": list(example)}
    return attrs.evolve(generation, schemas=() if schema in (None, _TEXT) else (schema,), example=example)


def _check_generated_call(
    op: Op, generate: Generate, generation: Generation, tool: ToolSpec, scope: Scope, report: Report
) -> Operation:
    if not isinstance(op.args, dict | None):
        message = "With `generate`, `args` must name each fixed argument, so that the rest is known."
        report.error("invalid-plan", message, op.at.child("args"))
        return Operation(tool, NULL, None, op.at)
    accepted = parameters(tool.input_schema)
    schema, example = _shape(generate, accepted.types, report)
    asked = _asked_for(generate, schema, example, tool, report)
    arguments = bind_arguments(op.args, op.at, tool, scope, report, supplied=asked)
    fixed = _keys(arguments)
    written = tuple(name for name in asked if name not in fixed)
    if not written and accepted.extra is None:
        # Where the plan asks only for arguments that do not exist, that has been reported.
        if asked or not accepted.types:
            message = f"Every argument of `{tool.name}` is fixed, so no model is asked."
            report.warning("nothing-to-generate", message, generate.at)
        return Operation(tool, arguments, None, op.at)
    schemas = [arguments_schema(tool.input_schema, written) if written else {"type": "object"}]
    if schema is not None and written:
        schemas.insert(0, arguments_schema(schema, written))
    if example is not None:
        example = {key: value for key, value in example.items() if key not in fixed}
    generation = attrs.evolve(
        generation, schemas=tuple(schemas), example=example, written=written, fixed=fixed
    )
    return Operation(tool, arguments, generation, op.at)


def _asked_for(
    generate: Generate, schema: Schema | None, example: Json, tool: ToolSpec, report: Report
) -> list[str]:
    """The arguments that the plan asks the model for: all of them, unless it gives a schema or an example."""
    accepted = parameters(tool.input_schema)
    at = generate.at.child("output_schema" if generate.schema is None else "schema")
    if schema is not None and (fault := mismatch(schema, {"type": "object"})):
        report.error(
            "type-mismatch", f"The model writes the arguments of `{tool.name}`, an object. {fault}", at
        )
        return list(accepted.types)
    asked: dict[str, Schema] = parameters(schema).types if schema else {key: {} for key in example or ()}
    known = []
    for name, written_type in (asked or accepted.types).items():
        expected = accepted.types.get(name, accepted.extra)
        if expected is None:
            hint = suggestion(name, accepted.types, "arguments")
            report.error("unknown-argument", f"`{tool.name}` has no argument `{name}` to generate.{hint}", at)
            continue
        known.append(name)
        if fault := mismatch(written_type, expected):
            report.error(
                "type-mismatch", f"The generated argument `{name}` does not fit `{tool.name}`. {fault}", at
            )
    return known


def _shape(
    generate: Generate, arguments: Container[str], report: Report
) -> tuple[Schema | None, dict[str, Json] | None]:
    """The schema and the example that a `generate` gives. `output_schema` can be either."""
    schema, example, at = generate.schema, generate.output_schema, generate.at.child("output_schema")
    if isinstance(example, str):
        try:
            example = read_json(example) if example.strip() else None
        except ReadError as error:
            report.error(
                "invalid-plan", f"`output_schema` is not a JSON object. {error}", at.inside(error.offset)
            )
            example = None
    if not isinstance(example, dict | None):
        report.error("invalid-plan", "`output_schema` must be an example object, or a JSON Schema.", at)
        example = None
    if example is not None and _is_schema(example, arguments):
        if schema is not None:
            report.error("invalid-plan", "Give one schema, in `schema` or in `output_schema`.", at)
        schema, example = example, None
    if schema is not None and (problem := schema_problem(schema := normalise_schema(schema))):
        at = at if generate.schema is None else generate.at.child("schema")
        report.error("invalid-plan", f"This schema cannot be used. {problem}", at)
        schema = {}
    return schema, example or None


def _is_schema(shape: dict[str, Json], arguments: Container[str]) -> bool:
    """An example can have keys such as `type` and `items` too, so a schema needs more than those to be one."""
    if "$schema" in shape:
        return True
    schema = normalise_schema(shape)
    kind, fields = schema.get("type"), schema.get("properties")
    if isinstance(fields, dict) and all(isinstance(field, dict | bool) for field in fields.values()):
        return kind == "object" or (kind is None and isinstance(shape.get("required"), list))
    if kind == "array" and isinstance(schema.get("items"), dict):
        return True
    if all(key in arguments for key in shape) or schema_problem(schema):
        return False
    return not _ONLY_IN_SCHEMAS.isdisjoint(shape) or any(shape == {"type": name} for name in TYPE_NAMES)


def _keys(arguments: Operand) -> tuple[str, ...]:
    if isinstance(arguments, ObjectOf):
        return tuple(arguments.fields)
    return tuple(arguments.value) if isinstance(arguments, Constant) and arguments.value else ()
