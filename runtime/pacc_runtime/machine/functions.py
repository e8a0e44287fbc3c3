"""The pure functions of INLINE nodes. Stored programs call them by name, so a name keeps its meaning."""

import json
from collections.abc import Callable

from pacc_runtime.errors import EvaluationError
from pacc_runtime.schemas import schema_faults, with_integers
from pacc_runtime.suggest import listed
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.tools.guardrails import regex_verdict
from pacc_runtime.values import Json, Schema, as_text, dump, kind_of, preview, shorten

_CUT_OFF = "The reply was cut off at the model's token limit."

_ECHOED_REPLY_LENGTH = 2_000
_FIXED_ARGUMENT_LENGTH = 500
_SHOWN_LENGTH = 20_000

# Stands for the tool of a call that a task's model may not make. A real tool's name is never empty.
REFUSED = ""

_TASK_BRIEFING = (
    "You carry out one task. Call the tools that you are given, if they help. "
    "When the task is done, reply with its result alone, as text."
)


# `generate`: what a model is told, and how its reply is read.


def _prompt(request: Json, rejected: Json, previous: Json) -> list[Json]:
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
            raise EvaluationError(_CUT_OFF)
        value = _read_typed(reply["text"], schemas, fixed) if schemas else _read_text(reply["text"])
    except (ReadError, EvaluationError) as error:
        return {"ok": False, "error": str(error), "reply": reply["text"]}
    return {"ok": True, "value": value}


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


# Task steps: a conversation in which a model calls tools until it has an answer.


def _task_messages(task: Json, previous: Json) -> list[Json]:
    """The conversation so far. `task` has `description`, `goal` and the `values` of earlier steps."""
    if previous is not None:
        return list(previous)
    parts = [f"The overall goal: {task['goal']}"] if task["goal"] else []
    parts += [f"The result of step `{name}`:\n{_shown(value)}" for name, value in task["values"].items()]
    parts.append(f"Your task: {task['description']}")
    return [{"role": "system", "content": _TASK_BRIEFING}, {"role": "user", "content": "\n\n".join(parts)}]


def _read_turn(
    reply: Json, tools: list[str], max_calls: int, so_far: list[Json], untrusted: list[str]
) -> Json:
    """`done`, `text`, `calls`, and whether the model had been `exposed` to one of the `untrusted` tools' results.

    A call has `tool` and `arguments`, or is REFUSED and has an `error`.
    """
    from pacc_runtime.text.replies import reply_text

    if reply["cut_off"]:
        raise EvaluationError(_CUT_OFF, "generate-failed")
    if reply["tool_calls"]:
        earlier = (call["function"]["name"] for message in so_far for call in message.get("tool_calls", ()))
        calls = [_read_call(call, tools) for call in reply["tool_calls"][:max_calls]]
        return {
            "done": False,
            "text": None,
            "calls": calls,
            "exposed": any(name in untrusted for name in earlier),
        }
    try:
        text = reply_text(reply["text"])
    except ReadError as error:
        raise EvaluationError(str(error), "generate-failed") from None
    if not text.strip():
        raise EvaluationError("The model gave neither an answer nor a tool call.", "generate-failed")
    return {"done": True, "text": text, "calls": []}


def _next_messages(so_far: list[Json], reply: Json, results: list[Json]) -> list[Json]:
    """The conversation with a turn's calls and their results. Calls past the cap have no result."""
    requested = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": call["arguments"]},
        }
        for call in reply["tool_calls"]
    ]
    answers = [_shown(result["value"]) if result["ok"] else f"Error: {result['error']}" for result in results]
    answers += [f"Error: not run, as a turn may make {len(results)} calls."] * (len(requested) - len(results))
    said = {"role": "assistant", "content": reply["text"] or None, "tool_calls": requested}
    if reply.get("state") is not None:
        said["state"] = reply["state"]
    return [
        *so_far,
        said,
        *(
            {"role": "tool", "tool_call_id": call["id"], "content": answer}
            for call, answer in zip(requested, answers, strict=True)
        ),
    ]


def _read_call(call: Json, tools: list[str]) -> Json:
    if call["name"] not in tools:
        allowed = f"You may call {listed(tools)}." if tools else "This task has no tools."
        return {"tool": REFUSED, "error": f"`{shorten(call['name'])}` was not run. {allowed}"}
    try:
        return {"tool": call["name"], "arguments": read_json(call["arguments"].strip() or "{}")}
    except ReadError as error:
        return {"tool": REFUSED, "error": f"The arguments are not JSON. {error}"}


def _shown(value: Json) -> str:
    text = as_text(value)
    if len(text) <= _SHOWN_LENGTH:
        return text
    return f"{text[:_SHOWN_LENGTH]}\n[{len(text) - _SHOWN_LENGTH} more characters are not shown]"


# Tool calls, validations and guardrails.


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
    "preview": lambda value: preview(value, 1_500),
    "merge": lambda generated, fixed: generated | fixed,
    "check_arguments": check_arguments,
    "parse_if_json": _parse_if_json,
    "passes": _passes,
    "regex_verdict": regex_verdict,
    "judged_verdict": _judged_verdict,
    "replacement": _replacement,
    "prompt": _prompt,
    "read_reply": read_generated,
    "task_messages": _task_messages,
    "read_turn": _read_turn,
    "next_messages": _next_messages,
}
