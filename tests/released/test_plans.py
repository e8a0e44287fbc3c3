"""Plans compile to the IR that the first release gave them, and are explained alike.

A replay compiles an agent's plans anew, so a stored run depends on the ids and the shapes of these nodes.
"""

from pathlib import Path

import pytest

import pacc
from fixtures.release_1 import runs, views
from released.stored import differences, load

PLANS = load("plans.json")


@pytest.fixture(params=PLANS)
def name(request, cli):
    cli.write("settle.plan", runs.SETTLE)
    return cli.write(request.param, PLANS[request.param]["text"])


def test_a_plan_has_the_same_ir_and_views(name, cli):
    ir = pacc.compile(Path(name), tools=views.PLAN_TOOLS).to_dict()
    # The tools are described by their own code, which may improve.
    stored = {key: value for key, value in PLANS[name]["ir"].items() if key not in ("version", "tools")}
    assert differences(stored, ir) == []
    assert differences(PLANS[name]["views"], views.of_plan(lambda *words: cli(*words).out, name)) == []
