import pytest

import pacc
from pacc import Action, Expr, Generate, Literal, Op, Plan, Ref, Step, Template, Validation
from support.properties import compiled

ONE = [Step("one", value=1)]
ADD, HALVE = Op("add", {"a": 1}), Op("halve", args={"n": 2})

STEPS = {
    "step a = add(a: 1)": Step("a", [ADD]),
    "step = sequence [add(a: 1), halve(n: 2)]": Step(operations=[ADD, HALVE]),
    "step a after none = parallel [add(a: 1)]": Step("a", [ADD], [], True),
    'step a "Why." after first = try 1': Step(
        "a", depends_on=["first"], description="Why.", try_=True, value=1
    ),
    "step a = null": Step("a", value=None),
    'step a = [first.id, first.id + 1, t"{{ first }}", {$ref: "x"}]': Step(
        "a", value=(Ref("first.id"), Expr("first.id+1"), Template("{{ first }}"), Literal({"$ref": "x"}))
    ),
    'require first.active else "No."': Step(require="first.active", message="No."),
    "if first.active { step one = 1 } else { step = 2 }": Step(
        if_=Ref("first.active"), then=ONE, else_=[Step(value=2)]
    ),
    "if false { step one = 1 }": Step(if_=False, then=ONE),
    "for x in first.tags max 5 concurrency 2 { step one = 1 }": Step(
        for_="x", in_=Ref("first.tags"), max=5, concurrency=2, steps=ONE
    ),
    "repeat 3 { step one = 1 } until one > 0": Step(repeat=3, until="one > 0", steps=ONE),
    "do { step one = 1 }": Step(steps=ONE),
    "do {}": Step(steps=[]),
    'task "Look." using lookup': Step(description="Look.", tools=["lookup"]),
    'step = add(a: 1) generate "Write." context first max_tokens 9 output_schema {b: 0}': Step(
        operations=[Op("add", {"a": 1}, Generate("Write.", '{"b": 0}', 9, Ref("first")))]
    ),
    'step = generate "Write." as integer model "m" temperature 0': Step(
        operations=[Op(generate=Generate("Write.", schema={"type": "integer"}, model="m", temperature=0))]
    ),
}


@pytest.mark.parametrize("text", STEPS)
def test_a_built_step_compiles_as_its_text_does(text):
    built = Plan([Step("first", [Op("lookup", {"key": "k"})]), STEPS[text]])
    expected = compiled(f'step first = lookup(key: "k")\n{text}').to_dict()
    assert compiled(built).to_dict() == expected
    assert compiled(built.to_dict()).to_dict() == expected


def test_a_built_plan_has_every_section():
    built = Plan(
        ONE,
        [Validation("inspect", {"n": Ref("n")}, "$.passed")],
        [Action("store", {"key": "yes"})],
        [Action("store", {"key": "no", "value": Ref("failure")})],
        name="whole",
        description="All of it.",
        inputs={"n": {"type": "integer", "default": 2}},
        output=None,
    )
    text = """plan whole "All of it."
        input n: integer = 2
        step one = 1
        validate inspect(n: n) expect $.passed
        on_success store(key: "yes")
        on_failure store(key: "no", value: failure)
        output null"""
    assert compiled(built).to_dict() == compiled(text).to_dict()


def test_the_wire_form_is_conductors():
    write = Op("store", generate=Generate("Write.", '{"key": ""}', max_tokens=9))
    plan = Plan(
        steps=[Step("a", [ADD]), Step("b", [Op("echo", {"value": Ref("a")}), write], ["a"], parallel=True)],
        validation=[Validation("inspect", {"n": 1}, "$.passed")],
    )
    generate = {"instructions": "Write.", "output_schema": '{"key": ""}', "max_tokens": 9}
    operations = [{"tool": "echo", "args": {"value": {"$ref": "a"}}}, {"tool": "store", "generate": generate}]
    assert plan.to_dict() == {
        "steps": [
            {"id": "a", "operations": [{"tool": "add", "args": {"a": 1}}]},
            {"id": "b", "operations": operations, "depends_on": ["a"], "parallel": True},
        ],
        "validation": [{"tool": "inspect", "args": {"n": 1}, "success_condition": "$.passed"}],
    }


@pytest.mark.parametrize(
    "plan",
    [
        Plan(),
        Plan([Step("a")]),
        Plan([Step("a", [ADD], value=1)]),
        Plan([Step("a", [Op()])]),
        Plan([Step("a", value=object())]),
        Plan([Step("a", value=float("nan"))]),
        Plan([Step("a", for_="x", steps=ONE)]),
        Plan([Step("a", repeat=0, until="true", steps=ONE)]),
    ],
)
def test_a_badly_built_plan_is_rejected_like_any_other(plan):
    with pytest.raises(pacc.PlanError) as caught:
        compiled(plan)
    assert [each.code for each in caught.value.diagnostics] == ["invalid-plan"]


def test_one_id_is_not_taken_for_a_list_of_letters():
    with pytest.raises(TypeError, match="Expected a list"):
        Step("a", [ADD], depends_on="first")
