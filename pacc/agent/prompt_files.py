"""Prompts are Jinja files, which users can override. They render in the sandbox, so a replay gives the same text."""

import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from pacc.engine.options import StrPath
from pacc_runtime.errors import EvaluationError, UsageError
from pacc_runtime.machine.commands import Failed
from pacc_runtime.sandbox.templates import inspect_template, render_template
from pacc_runtime.schemas.describing import TypeTable
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.lenient import ReadError
from pacc_runtime.text.places import Place, Source, decode_bytes
from pacc_runtime.tools.spec import ToolSpec, signature_text
from pacc_runtime.values import Json, dump

# What each template is given.
_VARIABLES = {
    "planner": ("form", "tools", "types", "examples", "instructions", "on_untrusted", "can_wait"),
    "catalogue": ("shapes", "hidden", "searches", "can_search"),
    "goal": ("goal", "context", "memory", "progress"),
    "progress": ("plan", "plan_text", "kept", "writes", "findings", "validations"),
    "rounds": ("seen", "last"),
    "repair": ("diagnostics",),
    "verifier": ("subject", "goal", "plan", "steps", "step", "value", "conversation"),
    "conversation": ("turns",),
    "fallback": ("instructions", "context", "progress"),
}

_SUFFIX = ".jinja"


def load_prompts(folder: StrPath | None) -> dict[str, str]:
    """The shipped templates, with those of `folder` in their place."""
    shipped = resources.files(__package__) / "prompts"
    prompts = {name: (shipped / f"{name}{_SUFFIX}").read_text(encoding="utf-8") for name in _VARIABLES}
    if folder is None:
        return prompts
    if not (files := sorted(Path(folder).glob(f"*{_SUFFIX}"))):
        raise UsageError(f"There is no `{_SUFFIX}` file in the prompts folder `{os.fspath(folder)}`.")
    return prompts | {file.stem: _read_override(file) for file in files}


def render(prompts: dict[str, str], name: str, variables: dict[str, Json], *, is_first_format: bool) -> str:
    try:
        return render_template(prompts[name], variables, is_first_format=is_first_format).strip()
    except EvaluationError as error:
        raise Failed("bad-prompt", f"The prompt `{name}{_SUFFIX}` cannot be rendered. {error}") from None


def describe_catalogue(specs: Sequence[ToolSpec]) -> dict[str, Json]:
    """The `tools`, each with a `declaration` that has its types in full, and the `types` that those name."""
    table = TypeTable()
    drafts = [signature_text(spec, table.draft) for spec in specs]
    tools = [
        describe_tool(spec) | {"declaration": table.finish(draft)}
        for spec, draft in zip(specs, drafts, strict=True)
    ]
    types = [{"name": name, "definition": text} for name, text in table.definitions().items()]
    return {"tools": tools, "types": types}


def describe_tool(spec: ToolSpec) -> dict[str, Json]:
    properties = spec.input_schema.get("properties", {})
    notes = {
        name: p["description"] for name, p in properties.items() if isinstance(p, dict) and "description" in p
    }
    signature = signature_text(spec)
    return {
        "name": spec.name,
        "signature": signature,
        # The short spelling of a large type leaves parts out.
        "schema": dump(spec.input_schema) if "..." in signature.rpartition("->")[0] else None,
        "description": " ".join(spec.description.split()),
        "arguments": [f"{name}: {' '.join(str(note).split())}" for name, note in notes.items()],
        "effect": spec.effect,
        "untrusted": bool(spec.untrusted),
        "untrusted_fields": list(spec.untrusted) if isinstance(spec.untrusted, tuple) else [],
        "guarded": list(spec.guarded),
    }


def abridged(value: Json, length: int) -> str:
    text = value if isinstance(value, str) else dump(value)
    return text if len(text) <= length else f"{text[:length]}... [{len(text) - length} more characters]"


def _read_override(file: Path) -> str:
    if file.stem not in _VARIABLES:
        raise UsageError(f"`{file}` overrides no prompt.{suggestion(file.stem, _VARIABLES, 'prompts')}")
    try:
        text = decode_bytes(file.read_bytes())
    except (OSError, ReadError) as error:
        raise UsageError(f"Cannot read the prompt `{file}`: {error}") from None
    known = _VARIABLES[file.stem]
    found = inspect_template(text, known)
    faults = [(fault.offset, fault.message) for fault in found.faults]
    faults += [
        (use.offset, f"It has no variable `{use.name}`.{suggestion(use.name, known, 'variables')}")
        for use in found.uses
        if use.name not in known
    ]
    if faults:
        offset, message = min(faults)
        line, _ = Source(text).locate(Place(offset)) or (1, 1)
        raise UsageError(f"The prompt `{file}` has a fault on line {line}. {message}")
    return text
