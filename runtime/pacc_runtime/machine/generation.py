"""What a model is told at a `generate`, and how its reply is read."""

from pacc_runtime.errors import EvaluationError
from pacc_runtime.schemas import schema_faults, with_integers
from pacc_runtime.text.lenient import ReadError
from pacc_runtime.values import Json, Schema, as_text, dump, preview, shorten

CUT_OFF = "The reply was cut off at the model's token limit."

_ECHOED_REPLY_LENGTH = 2_000
_FIXED_ARGUMENT_LENGTH = 500


def prompt(request: Json, rejected: Json, previous: Json) -> list[Json]:
    """The messages for one attempt.

    `request` has `instructions`, and perhaps `context`, `tool`, `fixed`, `example` and `schema`. `rejected` is a
    guardrail's objection to the last answer, and `previous` the reading of a reply that did not fit.
    """
    parts = [as_text(request["instructions"])]
    if "context" in request:
        parts.append(f"Context:\n{as_text(request['context'])}")
    if rejected is not None:
        parts.append(f"An earlier answer was rejected, so write a different one. {rejected['error']}")
    messages = [
        {"role": "system", "content": _briefing(request)},
        {"role": "user", "content": "\n\n".join(parts)},
    ]
    if previous is not None:
        messages += [
            {"role": "assistant", "content": shorten(previous["reply"], _ECHOED_REPLY_LENGTH) or "(nothing)"},
            {
                "role": "user",
                "content": f"That reply cannot be used. {previous['error']} Reply again, in full.",
            },
        ]
    return messages


def read_generated(reply: Json, schemas: list[Schema], fixed: list[str]) -> Json:
    """`{"ok": true, "value"}` or `{"ok": false, "error", "reply"}`.

    The value fits all of `schemas`, and is text if there are none. What it says about `fixed` arguments is dropped.
    """
    try:
        if reply["cut_off"]:
            raise EvaluationError(CUT_OFF)
        value = _read_typed(reply["text"], schemas, fixed) if schemas else _read_text(reply["text"])
    except (ReadError, EvaluationError) as error:
        return {"ok": False, "error": str(error), "reply": reply["text"]}
    return {"ok": True, "value": value}


def judged_verdict(judgement: Json, message: str | None) -> Json:
    """A judge's answer in the form of a guardrail's verdict."""
    reason = " ".join(filter(None, (message, judgement["reason"]))) or "The judge gave no reason."
    verdict = {"ok": judgement["passed"], "error": reason}
    if judgement.get("replacement") is not None:
        verdict["replacement"] = judgement["replacement"]
    return verdict


def _briefing(request: Json) -> str:
    if "schema" not in request:
        return "Do what the user asks. Reply with the requested text alone: a program uses it as it is."
    if "tool" in request:
        tool = request["tool"]
        lines = [
            f"You write the arguments for a call of the tool `{tool['name']}`. {tool['description']}".strip()
        ]
        if fixed := request.get("fixed"):
            shown = ", ".join(
                f"{name} = {preview(value, _FIXED_ARGUMENT_LENGTH)}" for name, value in fixed.items()
            )
            lines.append(f"These arguments are already set, so leave them out: {shown}")
    else:
        lines = ["Do what the user asks."]
    lines.append(f"Reply with JSON alone, which fits this JSON Schema: {dump(request['schema'])}")
    if "example" in request:
        lines.append(f"Follow the shape of this example: {as_text(request['example'])}")
    return "\n".join(lines)


def _read_text(reply: str) -> str:
    from pacc_runtime.text.replies import reply_text

    if not (text := reply_text(reply)).strip():
        raise EvaluationError("The reply is empty.")
    return text


def _read_typed(reply: str, schemas: list[Schema], fixed: list[str]) -> Json:
    from pacc_runtime.text.replies import read_reply

    def faults_of(value: Json) -> list[str]:
        return next(filter(None, (schema_faults(schema, value) for schema in schemas)), [])

    expected = schemas[0]["type"] if schemas[0].get("type") in ("object", "array") else "any"
    try:
        value = read_reply(reply, expected)
        if isinstance(value, dict):
            value = {key: item for key, item in value.items() if key not in fixed}
        if not (faults := faults_of(value)):
            return with_integers(value, schemas[0])
        objection: Exception = EvaluationError(" ".join(faults))
    except ReadError as error:
        if error.code == "truncated":
            raise
        objection = error
    # Asked for one of a few words, a model rightly answers with the bare word.
    if expected == "any" and not faults_of(text := _read_text(reply).strip()):
        return text
    raise objection
