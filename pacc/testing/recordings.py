"""Turns a recorded run into a regression test."""

import json
import os
from pathlib import Path

from pacc.program import PlanSource, Program, Tools
from pacc.running.stored import replay
from pacc_runtime.result import Result
from pacc_runtime.values import preview


def assert_replays(
    recording: str | os.PathLike[str], plan: PlanSource | Program, *, tools: Tools = None
) -> Result:
    """Assert that a plan makes the calls of a run that `pacc export` wrote, and ends with its status and output.

    No tool or model is called. The plan is checked against the tools as they were recorded, unless `tools` is given.
    """
    __tracebackhide__ = True
    path = Path(recording)
    recorded, result = replay(path), replay(path, plan=plan, tools=tools)
    if diverged := [error.message for error in result.errors if error.code == "diverged"]:
        raise AssertionError(f"The plan no longer makes the calls in {path}. {diverged[0]}")
    if result.status != recorded.status:
        reasons = "".join(f" {error.message}" for error in result.errors)
        raise AssertionError(
            f"The status in {path} is `{recorded.status}`, and is now `{result.status}`.{reasons}"
        )
    # As text, since to Python `true` equals 1.
    if json.dumps(result.output, sort_keys=True) != json.dumps(recorded.output, sort_keys=True):
        was, now = preview(recorded.output, 500), preview(result.output, 500)
        raise AssertionError(f"The output in {path} is {was}, and is now {now}.")
    return result
