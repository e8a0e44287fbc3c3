"""Refuses a plan with too many steps before the work of reading it.

Only the top-level steps of a bare plan are counted, so the count never overstates. The decoder's is exact.
"""

import json

from pacc.diagnostics import Report
from pacc.model import Plan
from pacc.syntax import keys
from pacc_runtime.limits import MAX_STEPS
from pacc_runtime.text.places import Place


def refuse_too_many_steps(plan: object, at: Place, report: Report) -> None:
    steps = plan.steps if isinstance(plan, Plan) else plan.get("steps") if type(plan) is dict else plan
    if isinstance(steps, list | tuple) and len(steps) > MAX_STEPS:
        report.error("limit", f"The plan has more than {MAX_STEPS:,} steps.", at)
        raise report.rejection()


def refuse_too_many_json_steps(text: str, start: int, report: Report) -> None:
    """The standard library's reader keeps no places, and is many times as fast as ours."""
    if (
        len(text) < MAX_STEPS
        or sum(text.count(f'"{form}"') for form in keys.FORMS if form != "steps") <= MAX_STEPS
    ):
        return
    try:
        plan = json.loads(text[start:])
    except (ValueError, RecursionError):
        return
    refuse_too_many_steps(plan, Place(start), report)
