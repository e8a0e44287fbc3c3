"""What the property tests share. `EXAMPLES=20 pytest tests/properties` tries twenty times as many examples."""

import json
import os

from hypothesis import HealthCheck, settings

import pacc
from pacc.testing import ScriptedModel, plans, sample_reply
from pacc.toolsources.loader import load_tools

TOOLS = load_tools(["pacc.testing.sample_tools"])
PLANS = plans(tasks=True)


def examples(count):
    return settings(
        max_examples=int(count * float(os.environ.get("EXAMPLES", 1))),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def compiled(plan):
    return pacc.compile(plan, tools=TOOLS)


def model():
    return ScriptedModel(sample_reply)


def essence(result):
    """What timing may not change, as text, so that the order of keys counts."""
    whole = result.to_dict()
    return json.dumps(
        {key: whole[key] for key in ("status", "output", "steps", "errors", "warnings")}, indent=1
    )
