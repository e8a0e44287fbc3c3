"""Lowering writes the table of origins, and decoding infers the same one for IR that was stored without it."""

import json

import pytest
from hypothesis import given

import pacc
from pacc.agent.compiler import _add_judge
from pacc.agent.versions import JUDGE
from pacc.compiler import compile_read
from pacc.lowering.steps import Options
from pacc.syntax.sources import read_plan
from pacc_runtime.ir import codec
from pacc_runtime.tools.spec import ToolSpec
from spec.test_examples import examples as spec_examples
from spec.test_examples import tools as spec_tools
from support.properties import PLANS, compiled, examples
from support.views import TOOLS


def assert_inferred_alike(program):
    stored = json.loads(json.dumps(program.to_dict()))
    if any(node["kind"] in ("WAIT", "UNDO") for node in stored["nodes"]):
        # These are newer than the table, so they were never stored without it.
        return
    written = stored.pop("origins")
    assert codec.decode(stored).origins == written


@pytest.mark.parametrize(
    ("plan", "origins"),
    [
        ("step a = read()\nstep b = a\noutput b\non_success write()", {}),
        ("step a = try read()", {"a": "wrapper"}),
        (
            "step a = try for x in [1] { step b = require true }",
            {"a": "wrapper", "a.try": "for", "a/b": "require"},
        ),
        ("step a = if true { step b = do { step c = 1 } }", {"a": "if", "a/b": "do"}),
        ("step a = repeat 2 { step b = parallel [read()] } until true", {"a": "repeat", "a/b": "parallel"}),
        ('step a = task "Go." using read', {"a": "task", "a.calls": "task-calls"}),
        ('step a = write() generate "Hi."', {"a": "call", "a.fixed": "arguments", "a.generate": "generate"}),
        (
            "step a = judged()",
            {"a": "call", "a.retry": "retry", "a.arguments": "arguments", "a.guard0.judge": "judge"},
        ),
        (
            "step a = 1\nvalidate read()\non_failure write()",
            {".validation.0": "call", ".on_failure.0": "call"},
        ),
        ("step fixed = do { step arguments = 1 }", {"fixed": "do"}),
    ],
)
def test_origins(plan, origins):
    program = pacc.compile(plan, tools=TOOLS)
    assert program.to_dict()["origins"] == origins
    assert_inferred_alike(program)


def test_the_examples_of_the_spec():
    tools, accepted = spec_tools([]), 0
    for example in (*spec_examples("case"), *spec_examples("listing")):
        _, plan, expected = example.values
        if "rejected" not in expected:
            assert_inferred_alike(pacc.compile(plan, tools=tools))
            accepted += 1
    assert accepted > 10


@examples(40)
@given(PLANS)
def test_random_plans(plan):
    assert_inferred_alike(compiled(plan))


def test_steps_that_an_agent_judges():
    options = Options(judge_step=_add_judge, own_tools={JUDGE: ToolSpec(name=JUDGE, declared_effect="pure")})
    ir = compile_read(*read_plan("step a = for x in [1] { step b = x }"), {}, options=options).ir
    assert ir.origins == codec.decode(codec.encode(ir) | {"origins": None}).origins
    assert ir.origins == {"a": "wrapper", "a.try": "for"}


def test_a_stored_table_is_kept_unless_it_has_an_unknown_origin():
    stored = compiled("step a = do { step b = 1 }").to_dict()
    assert codec.decode(stored | {"origins": {"a": "call"}}).origins == {"a": "call"}
    assert codec.decode(stored | {"origins": {"a": "race"}}).origins == {"a": "do"}
