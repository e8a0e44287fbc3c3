"""A tool's signature in the `.plan` spelling, for people and for prompts."""

from pacc_runtime.schemas import describe_type, parameters
from pacc_runtime.tools.spec import ToolSpec


def signature_text(spec: ToolSpec) -> str:
    accepted = parameters(spec.input_schema)
    arguments = [
        f"{name}{'' if name in accepted.required else '?'}: {describe_type(schema)}"
        for name, schema in accepted.types.items()
    ]
    if accepted.extra is not None:
        arguments.append("...")
    name = spec.name if spec.name.isidentifier() else f"`{spec.name}`"
    return f"{name}({', '.join(arguments)}) -> {describe_type(spec.output_schema)}"
