"""What the planner is told of the tools and the language, and the form in which it is asked."""

import json

import pytest

import pacc
from pacc.agent.examples import worked_examples
from pacc.agent.prompt_files import describe_catalogue
from pacc.compiler import compile_read
from pacc.syntax.sources import read_plan
from pacc.testing import ScriptedModel
from pacc.toolsources.loader import load_tools
from pacc_runtime.tools.spec import ToolSpec
from support.agents import agent, codes, prompt

LOOK = "step a = look(value: 81)"
TEXT = {"type": "string"}


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def spec(name, result=TEXT, **arguments):
    return ToolSpec(name=name, input_schema=record(**arguments), output_schema=result)


def schemas_sent(made):
    return [request.schema is not None for request in made.planner.requests]


@pytest.mark.parametrize(
    "replies, options, sent",
    [
        (["No idea.", LOOK], {}, [False, True]),
        (["No idea.", LOOK], {"max_repairs": 0}, [False, True]),
        (["No idea.", "step a = lok()", LOOK], {}, [False, True, True]),
        (["step a = lok()", LOOK], {}, [False, False]),
        (["step a = lok()", LOOK], {"max_repairs": 0}, [False, True]),
        (['```plan\nstep p = post(to: "a")\n', LOOK], {}, [False, False]),
        (["No idea.", LOOK], {"form": "plan"}, [False, False]),
        (["Saved."], {"plan_source": pacc.Op("look", {"value": LOOK})}, [False]),
    ],
)
def test_auto_turns_to_the_schema_when_text_yields_no_plan(shop, replies, options, sent):
    made = agent(shop, *replies, **options)
    assert (made.run("Look.").output, schemas_sent(made), shop.calls) == (81, sent, [])
    assert ("```plan block" in prompt(made.planner)) != sent[-1]


def test_a_last_try_that_the_server_fails_keeps_the_diagnostics(shop):
    result = agent(shop, "step a = lok()", max_repairs=0).run("Look.")
    assert codes(result) == ["no-valid-plan", "unknown-tool"]
    assert [warning.code for warning in result.warnings] == ["model-failed"]


def test_a_users_template_is_told_the_form_of_each_try(shop, tmp_path):
    (tmp_path / "planner.jinja").write_text("{{ form }} {{ tools[0].signature }}")
    made = agent(shop, "No idea.", LOOK, prompts=tmp_path)
    made.run("Look.")
    assert [request.messages[0]["content"] for request in made.planner.requests] == [
        f"{form} refund(order: integer, amount: number) -> string" for form in ("plan", "constrained")
    ]


def test_the_standard_packs_fit_a_small_request_that_starts_with_the_language(shop):
    briefings = []
    for tools in (["files", "text", "math", "data"], shop.tools):
        made = agent(shop, "step a = 1", tools=tools, executor=ScriptedModel([]))
        made.run("Count.")
        assert len(json.dumps(made.planner.requests[0].messages)) < 13_000
        briefings.append(prompt(made.planner).partition("The tools:")[0])
    assert briefings[0] == briefings[1] and "Jinja" in briefings[0]


@pytest.mark.parametrize("form", ["plan", "json"])
def test_waiting_and_undoing_are_offered_only_where_they_can_serve(shop, tmp_path, form):
    def offered(tools, **options):
        made = agent(shop, "step a = 1", tools=tools, form=form)
        made.run("Count.", **options)
        return [word for word in ("sleep", "within", "undo") if word in prompt(made.planner)]

    assert offered(["math"]) == ["sleep"]
    assert offered(shop.tools, journal=tmp_path / "j.db") == ["sleep", "within", "undo"]


AWKWARD = [
    spec("by-date", day={"type": "string", "pattern": "^[0-9]+$"}),
    spec("crm.find", record(id={"type": "integer"}), **{"x-mode": {"enum": ["a", "b"]}}),
    spec("crm.get", id={"type": "integer", "minimum": 100}),
]


@pytest.mark.parametrize(
    "tools, number",
    [
        (["math"], 2),
        (["files"], 3),
        (["data"], 3),
        (AWKWARD, 2),
        (AWKWARD[:1], 0),
        ([spec("ping")], 1),
        ([], 0),
    ],
)
def test_the_examples_compile_against_the_catalogue(tools, number):
    specs = load_tools(tools).specs if tools and isinstance(tools[0], str) else {t.name: t for t in tools}
    examples = worked_examples(list(specs.values()), can_generate=True)
    assert len(examples) == number
    for example in examples:
        text, as_json = (compile_read(*read_plan(example[form]), specs) for form in ("plan", "json"))
        assert text.ir.tools and text.plan == as_json.plan


def test_no_example_generates_without_a_model():
    assert "generate" not in str(worked_examples([spec("find", query=TEXT)], can_generate=False))


def declared(*specs):
    shown = describe_catalogue(specs)
    types = {each["name"]: each["definition"] for each in shown["types"]}
    return [tool["declaration"] for tool in shown["tools"]], types


def test_types_are_shown_in_full_and_shared_ones_once():
    fields = {f"header_number_{n}": TEXT for n in range(20)}
    spelt = "{" + ", ".join(f"{name}: string" for name in fields) + "}"
    inbox = spec(
        "inbox", {"type": "array", "items": {"$ref": "#/$defs/Email"}, "$defs": {"Email": record(**fields)}}
    )
    assert declared(inbox) == ([f"inbox() -> [{spelt}]"], {})
    assert declared(inbox, spec("send", record(id=TEXT), mail=record(**fields))) == (
        ["inbox() -> [Email]", "send(mail: Email) -> {id: string}"],
        {"Email": spelt},
    )


def test_recursive_types_of_one_name_are_defined_apart():
    def tree(field):
        node = record(**{field: {"type": "array", "items": {"$ref": "#/$defs/Node"}}})
        return spec(field, {"$ref": "#/$defs/Node", "$defs": {"Node": node}})

    assert declared(tree("files"), tree("staff")) == (
        ["files() -> Node", "staff() -> Node_2"],
        {"Node": "{files: [Node]}", "Node_2": "{staff: [Node_2]}"},
    )


def test_a_type_that_multiplies_stays_small():
    levels = {f"L{n}": record(**{key: {"$ref": f"#/$defs/L{n + 1}"} for key in "abcdef"}) for n in range(30)}
    assert len(str(declared(spec("deep", {"$ref": "#/$defs/L0", "$defs": levels | {"L30": TEXT}})))) < 4_000
