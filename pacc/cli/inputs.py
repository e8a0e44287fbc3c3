"""Reads a run's inputs from `--inputs FILE` and `--input NAME=VALUE`."""

from collections.abc import Mapping
from pathlib import Path

from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc_runtime.errors import UsageError
from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.schemas import describe_type
from pacc_runtime.text.decoding import EncodingError, decode_bytes
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.text.places import Place, Source
from pacc_runtime.values import Json, Schema, kind_of, shorten


def read_inputs(
    file: str | None, assignments: tuple[str, ...], declared: Mapping[str, Schema]
) -> dict[str, Json]:
    """An assignment overrides the file."""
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
    return (_read_file(file) if file is not None else {}) | inputs


def _is_text(schema: Schema) -> bool:
    """Whether it is a string, or an optional one."""
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return all(isinstance(b, dict) and (_is_text(b) or b.get("type") == "null") for b in branches)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return all(isinstance(choice, str | None) for choice in choices)
    return schema.get("type") in ("string", ["string"], ["string", "null"], ["null", "string"])


def _read_file(file: str) -> dict[str, Json]:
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
    return inputs
