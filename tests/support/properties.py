"""What the property tests share. `EXAMPLES=20 pytest tests/properties` tries twenty times as many examples."""

import json
import os

from hypothesis import HealthCheck, settings

import pacc
from pacc.testing import ScriptedModel, plans, sample_reply
from pacc.toolsources.loader import load_tools

TOOLS = load_tools(["pacc.testing.sample_tools"])
PLANS = plans(tasks=True, undos=True, waits=True)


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


def waits_in(part):
    """The `wait` steps of a plan, by the name of their event."""
    inner = (step for key in ("steps", "then", "else") for step in part.get(key, ()))
    found = {name: wait for step in inner for name, wait in waits_in(step).items()}
    return found | ({part["wait"]: part} if "wait" in part else {})


def events_for(plan):
    """Values of two types, so that some are dropped. Only a wait that can time out may run short of them."""
    counts = {None: 40, "1d 12h": 1, "0s": 0}
    return {
        name: [value for n in range(counts[wait.get("within")]) for value in (n, f"text {n}")]
        for name, wait in waits_in(plan).items()
    }


def essence(result):
    """What timing may not change, as text, so that the order of keys counts."""
    whole = result.to_dict()
    return json.dumps(
        {key: whole[key] for key in ("status", "output", "steps", "errors", "warnings")}, indent=1
    )
