"""The keys of the JSON form. `plan.schema.json` publishes the same ones."""

from typing import NamedTuple

from pacc.model import Form

PLAN = (
    "steps",
    "name",
    "description",
    "format",
    "inputs",
    "validation",
    "on_success",
    "on_failure",
    "output",
    "continue",
)
# The first release lacked these. See `Report.is_first_language`.
ADDED = frozenset({"collect", "continue", "wait", "as", "within", "sleep", "undo"})
OPERATION = ("tool", "args", "generate")
GENERATE = ("instructions", "context", "schema", "output_schema", "model", "temperature", "max_tokens")
VALIDATION = ("tool", "args", "success_condition")
ACTION = ("tool", "args")
# An object with one of these is a reference, an expression, a template or a literal.
VALUE_FORMS = frozenset({"$ref", "$expr", "$template", "$literal"})

_ANY_STEP = ("id", "description", "depends_on", "try")


class _FormKeys(NamedTuple):
    form: Form
    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


# By the key that announces the form.
FORMS = {
    "operations": _FormKeys("operations", optional=("parallel", "undo")),
    "value": _FormKeys("value"),
    "require": _FormKeys("require", optional=("message",)),
    "if": _FormKeys("if", ("then",), ("else",)),
    "for": _FormKeys("for", ("in", "steps"), ("max", "concurrency")),
    "repeat": _FormKeys("repeat", ("until", "steps"), ("collect",)),
    "steps": _FormKeys("do"),
    "tools": _FormKeys("task", ("description",)),
    "wait": _FormKeys("wait", optional=("as", "within")),
    "sleep": _FormKeys("sleep"),
}
# A key that is no form by itself, and the form that it belongs to.
OWNERS = {
    key: form
    for form, (_, needed, optional) in FORMS.items()
    for key in needed + optional
    if key not in FORMS and key not in _ANY_STEP
}
STEP = (*_ANY_STEP, *FORMS, *OWNERS)
STEP_ALIASES = {"dependencies": "depends_on", "tools_needed": "tools"}

# Ignoring one of these cannot change what a plan does. So is any key that starts with `x-`.
COMMENTARY = frozenset(
    {
        *("$comment", "$schema", "//", "_comment", "comment", "comments", "description", "label", "metadata"),
        *("analysis", "assumptions", "explanation", "goal", "justification", "note", "notes", "objective"),
        *("purpose", "rationale", "reason", "reasoning", "summary", "thinking", "thought", "thoughts"),
        "title",
    }
)
PLAN_LABELS = ("id", "version", "status", "agent_id", "created_at", "updated_at", "parent_plan_id")
STEP_LABELS = ("name",)
# What xraph/ai-sdk records on a step of a saved plan, which always has the first two.
SAVED_STEP = (
    *("index", "status", "result", "error", "retries", "max_retries"),
    *("verification", "start_time", "end_time"),
)

# Other formats' words for our keys, which no spelling distance would find.
SYNONYMS = {
    **dict.fromkeys(("arguments", "parameters", "params", "input", "inputs", "kwargs"), "args"),
    **dict.fromkeys(("name", "function", "action", "tool_name"), "tool"),
    **dict.fromkeys(("after", "needs", "requires", "deps"), "depends_on"),
    **dict.fromkeys(("ops", "calls", "actions", "tool_calls"), "operations"),
    **dict.fromkeys(("tasks", "body", "do"), "steps"),
    **dict.fromkeys(("result", "return"), "output"),
    "condition": "success_condition",
    **dict.fromkeys(("compensate", "compensation", "rollback"), "undo"),
    "prompt": "instructions",
    "step_id": "id",
}
# These mislead anywhere but in a `wait`.
WAIT_SYNONYMS = {"timeout": "within", "schema": "as", "type": "as"}


def is_commentary(key: str) -> bool:
    return key in COMMENTARY or key.startswith("x-")
