"""Runs small plans over the sample tools. `halve` refuses 3, and `bank.pay` refuses 4 and breaks on 7."""

import pacc
from pacc.testing import run_in_order
from pacc.toolsources.loader import load_tools
from support.properties import essence


@pacc.tool(approval=True)
def publish(n: int) -> int:
    return n


TOOLS = load_tools(["pacc.testing.sample_tools", publish])


def trace(plan, **options):
    """One run, after checking that another order of completion gives the same result."""
    program = pacc.compile(plan, tools=TOOLS)
    first, second = (run_in_order(program, order=seed, **options) for seed in (0, 1))
    assert essence(first.result) == essence(second.result)
    return first


def once(plan, **options):
    return run_in_order(plan, tools=TOOLS, order=0, **options)


def errors(run):
    return [(error.code, error.path) for error in run.result.errors]


def statuses(run):
    return {name: step.status for name, step in run.result.steps.items()}


def called(run):
    """The paths of the steps that made calls, sorted."""
    return sorted(call.path for call in run.calls)
