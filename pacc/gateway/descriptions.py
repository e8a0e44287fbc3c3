"""What a calling model is told of the three functions. It is all that it knows of the language."""

from collections.abc import Mapping

from pacc_runtime.tools.spec import ToolSpec, signature_text, spelled_name

# In bytes, for the list of a small catalogue.
_CATALOGUE_BUDGET = 1_800

PARAMETERS = {
    "find_tools": {"query": "Words for what the tool should do, or its name. Empty lists them all."},
    "run_plan": {
        "plan": "The plan's text.",
        "inputs": "Values for the plan's `input name: type` lines, if it has any.",
        "request_id": "Optional. The same plan under the same id never runs twice, and gives its first result.",
    },
    "get_run": {"run_id": "From an earlier answer."},
}

EXAMPLE = """\
step orders = list_orders(customer: "c7")
step late = orders.filter(o => o.days_late > 3)
step paid = for order in late max 20 {
  step receipt = refund(order: order.id, amount: Math.min(order.total, 50))
}
output {count: paid.length, receipts: paid}"""

_LANGUAGE = """\
Run a plan: a short program that calls the tools that find_tools lists. It is checked as a whole before anything runs, \
and independent steps run side by side. Do a whole job in one plan.

An example, with made-up tools:
{example}

A plan is a list of statements. `step name = ...` names one tool call, one value, or one of these:
- for item in list max 100 {{ steps }}: the list of each item's last step.
- if condition {{ steps }} else {{ steps }}
- repeat 20 {{ steps }} until condition collect value: the list of each round's value. `previous?.name` is a step of \
the round before.
- sleep "1h", or wait "name" as {{text: string}} within "3d" for an outside event's value.
{models}\
- try, before any of them: {{ok: true, value}} or {{ok: false, error}} in place of a failure.
Steps inside braces are not visible outside. `step b after a = ...` waits for `a` without reading it. \
`step name = CALL undo CALL` takes a write back if the plan fails. The other statements:
- require condition else "message": stops the plan.
- output value: the answer. By default, the last step.
- continue value: in place of output, if you must see a value before you can plan the rest of the job.
A value is JavaScript over earlier steps, with `${{x}}`, Math, Set, Map, RegExp, Date of a given time, and functions \
with const, if and for...of. There is no clock, randomness, await or while.
A tool call has named arguments and is a whole step, never part of a value. Comments start with #.
The top-level steps of your earlier plans stay readable by name, whole, even if their output was cut.

The answer's status:
- rejected: nothing ran. Mend the errors and send it again.
- failed: `writes` lists what was done. Send a corrected plan. Until a plan completes without `continue`, a call that \
was already made gives its recorded result, and is not repeated.
- waiting: for a person, an event or a time. You cannot approve a call. Tell the user, and call get_run later."""

_MODELS = """\
- generate "instructions" context value as {kind: "x" | "y"}: a model reads the context and writes a value of that \
type, or text without `as`.
"""
_UNTRUSTED = """

Strangers can write an `untrusted` result. A `guarded` argument that is made from one {fate}. \
Once an output or an error has shown you such text, every call of a tool with guarded arguments waits for a person. \
So pass it from step to step, and output it only if you must read it."""
_GET_RUN = (
    "Take a waiting run on as far as it can go, and give the same answer as run_plan. It repeats nothing."
)


def describe(specs: Mapping[str, ToolSpec], *, has_model: bool, asks: bool) -> dict[str, str]:
    """By function. `asks` says that a person is asked about an untrusted argument, and the plan is not rejected."""
    language = _LANGUAGE.format(example=EXAMPLE, models=_MODELS if has_model else "")
    if any(spec.guarded for spec in specs.values()):
        language += _UNTRUSTED.format(fate="waits for a person" if asks else "is rejected")
    finding = (
        f"Search the {len(specs):,} tools that a plan can call. It gives their signatures and result types. "
        "They are called only inside run_plan."
    )
    return {"find_tools": finding + _overview(specs), "run_plan": language, "get_run": _GET_RUN}


def docstring(name: str, description: str) -> str:
    """In Google's style, from which frameworks take the parameters' descriptions."""
    parameters = "".join(f"\n    {parameter}: {text}" for parameter, text in PARAMETERS[name].items())
    return f"{description}\n\nArgs:{parameters}\n"


def _overview(specs: Mapping[str, ToolSpec]) -> str:
    """Their signatures if those fit, or else their names if those do."""
    for spell, separator in ((signature_text, "\n"), (spelled_name, ", ")):
        spelled, room = [], _CATALOGUE_BUDGET
        for spec in specs.values():
            spelled.append(spell(spec))
            if (room := room - len(spelled[-1].encode()) - len(separator)) < 0:
                break
        else:
            return f" They are these.\n{separator.join(spelled)}" if spelled else ""
    return ""
