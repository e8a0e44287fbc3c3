"""Reads a run's inputs from `--inputs FILE` and `--input NAME=VALUE`."""

import functools
from collections.abc import Mapping
from pathlib import Path

from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.running.inputs import check_inputs, input_faults
from pacc_runtime.errors import UsageError
from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.schemas import describe_type
from pacc_runtime.schemas.faults import find_faults
from pacc_runtime.schemas.structure import spell_path
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.decoding import EncodingError, decode_bytes
from pacc_runtime.text.lenient import ReadError, read_json, read_located
from pacc_runtime.text.places import Place, Source
from pacc_runtime.values import Json, Schema, kind_of, shorten


def read_inputs(
    file: str | None, assignments: tuple[str, ...], declared: Mapping[str, Schema], *, is_closed: bool = False
) -> dict[str, Json]:
    """An assignment overrides the file. With `is_closed`, the file may hold only what is declared."""
    inputs: dict[str, Json] = {}
    faults = []
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            faults.append(f"`--input {shorten(assignment)}` needs the form NAME=VALUE.")
        elif name in inputs:
            faults.append(f"The input `{name}` is given twice.")
        elif name not in declared or _is_text(declared[name]):
            inputs[name] = text
        else:
            try:
                inputs[name] = read_json(text)
            except ReadError as error:
                kind = describe_type(declared[name])
                faults.append(
                    f"The input `{name}` has the type `{kind}`, so its value is read as JSON. {error}"
                )
    if faults:
        raise PlanError(Diagnostic("bad-input", fault) for fault in faults)
    if file is None:
        return inputs
    source, saved = _read_file(file)
    misfits = [
        name
        for name, value in saved.items()
        if name not in inputs and (input_faults(declared[name], value) if name in declared else is_closed)
    ]
    if misfits:
        raise _rejection(source, misfits, saved | inputs, declared)
    return saved | inputs


def _rejection(
    source: Source, misfits: list[str], inputs: dict[str, Json], declared: Mapping[str, Schema]
) -> PlanError:
    """Points into the file, and lists the faults of the other inputs too."""
    report, root = Report(source), read_located(source.text)[1]
    for name in misfits:
        if name not in declared:
            hint = suggestion(name, declared, "inputs")
            message = f"`{source.name}` gives `{shorten(name)}`, and the plan has no such input.{hint}"
            report.error("bad-input", message, root.key(name))
            continue
        for fault in find_faults(declared[name], inputs[name]):
            path = (name, *fault.path)
            message = f"In `{source.name}`, the input `{spell_path(path)}` {fault.complaint}"
            report.error("bad-input", message, functools.reduce(Place.child, path, root))
    shown = set(misfits)
    check_inputs(
        {name: schema for name, schema in declared.items() if name not in shown},
        {name: value for name, value in inputs.items() if name not in shown},
        report,
    )
    return report.rejection()


def _is_text(schema: Schema) -> bool:
    """Whether it is a string, or an optional one."""
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return all(isinstance(b, dict) and (_is_text(b) or b.get("type") == "null") for b in branches)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return all(isinstance(choice, str | None) for choice in choices)
    return schema.get("type") in ("string", ["string"], ["string", "null"], ["null", "string"])


def _read_file(file: str) -> tuple[Source, dict[str, Json]]:
    try:
        with Path(file).open("rb") as opened:
            data = opened.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the inputs `{file}`: {error.strerror}.") from None
    if len(data) > MAX_SOURCE_BYTES:
        raise PlanError(
            [Diagnostic("limit", f"The inputs `{file}` are larger than {MAX_SOURCE_BYTES >> 20} MB.")]
        )
    text = ""
    try:
        text = decode_bytes(data)
        inputs = read_json(text)
        if not isinstance(inputs, dict):
            raise ReadError(
                f"It must hold an object with a key for each input, and holds {kind_of(inputs)}.", 0, "syntax"
            )
    except ReadError as error:
        report = Report(Source(error.text if isinstance(error, EncodingError) else text, file))
        code = "limit" if error.code == "limit" else "bad-input"
        report.error(code, f"The inputs `{file}` cannot be read. {error}", Place(error.offset))
        raise report.rejection() from None
    return Source(text, file), inputs
