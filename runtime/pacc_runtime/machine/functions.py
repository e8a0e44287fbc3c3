"""The pure functions of INLINE nodes. Stored programs call them by name, so a name keeps its meaning.

Those whose text a model reads, or that read its reply, are in conversations.py.
"""

import json
from collections.abc import Callable

from pacc_runtime.errors import EvaluationError
from pacc_runtime.schemas import schema_faults
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.tools.guardrails import regex_verdict
from pacc_runtime.values import Json, Schema, as_text, kind_of


def check_arguments(tool: str, schema: Schema, arguments: Json) -> Json:
    if type(arguments) is not dict:
        message = f"The arguments of `{tool}` must be an object, but they are {kind_of(arguments)}."
        raise EvaluationError(message, "bad-arguments")
    if faults := schema_faults(schema, arguments):
        raise EvaluationError(f"The arguments do not fit `{tool}`. {' '.join(faults)}", "bad-arguments")
    return arguments


def _parse_if_json(result: Json) -> Json:
    """A printed Python dict counts, so that its `'passed': False` is seen. The words `None` and `True` stay text."""
    if not isinstance(result, str):
        return result
    try:
        parsed = read_json(result)
        if not isinstance(parsed, dict | list):
            json.loads(result)
    except (ReadError, ValueError):
        return result
    return parsed


def _passes(result: Json) -> bool:
    """The verdict of a validation that has no condition."""
    if isinstance(result, dict):
        return result.get("passed") is not False and result.get("exit_code") in (0, "0", None)
    if isinstance(result, str):
        return "ERROR" not in result
    return result is not None and result is not False


def _judged_verdict(judgement: Json, message: str | None) -> Json:
    """A judge's answer in the form of a guardrail's verdict."""
    reason = " ".join(filter(None, (message, judgement["reason"]))) or "The judge gave no reason."
    verdict = {"ok": judgement["passed"], "error": reason}
    if judgement.get("replacement") is not None:
        verdict["replacement"] = judgement["replacement"]
    return verdict


def _replacement(verdict: Json, complaint: str) -> Json:
    if "replacement" not in verdict:
        raise EvaluationError(f"{complaint} It offered no replacement.", "guardrail")
    return verdict["replacement"]


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "value": lambda value: value,
    "concat": lambda *parts: "".join(map(as_text, parts)),
    "merge": lambda generated, fixed: generated | fixed,
    "check_arguments": check_arguments,
    "parse_if_json": _parse_if_json,
    "passes": _passes,
    "regex_verdict": regex_verdict,
    "judged_verdict": _judged_verdict,
    "replacement": _replacement,
}
