"""A waiting run meets new versions of its tools."""

from contextlib import closing
from typing import Literal, TypedDict

import attrs
import pytest

import pacc
from pacc import RegexGuardrail, Tool, ToolChanged, tool
from pacc_runtime.journal.journal import Journal
from pacc_runtime.schemas.changes import input_changes, result_changes
from pacc_runtime.tools.spec import ToolSpec
from support.properties import model

TEXT, WHOLE, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def takes(*required, **changed):
    properties = {"order": TEXT, "cents": WHOLE, "note": TEXT | {"default": ""}} | changed
    kept = {name: schema for name, schema in properties.items() if schema}
    return {"input_schema": record(*(name for name in ("order", "cents", *required) if name in kept), **kept)}


def gives(**fields):
    return {"output_schema": record(*fields, **fields)}


def refund(**changed):
    spec = ToolSpec(name="refund", idempotent=True, **takes(), **gives(id=TEXT, fee=WHOLE))
    made = Tool.from_spec(attrs.evolve(spec, **changed), lambda arguments, context: {"id": "r1", "fee": 1})
    return made.with_options()


@tool(approval=True)
def gate() -> int:
    return 5


@tool
def other() -> int:
    return 1


@pytest.fixture
def deploy(tmp_path):
    """Runs a plan until it waits, approves it, and resumes it with other tools."""
    journal = tmp_path / "runs.db"

    def history():
        with closing(Journal(journal)) as opened:
            return opened.history("r").entries

    def deploy(plan, old, new, decide=pacc.approve):
        for waiting in pacc.run(plan, tools=old, journal=journal, run_id="r").waiting:
            decide("r", waiting.call, journal=journal)
        before = history()
        try:
            return pacc.resume("r", tools=new, journal=journal)
        except ToolChanged:
            assert history() == before
            raise

    return deploy


PLAN = 'step g = gate()  step r = refund(order: "a", cents: g)  step = r.id'


@pytest.mark.parametrize(
    "change",
    [
        takes(cents=WHOLE | {"description": "In cents.", "title": "Cents", "examples": [1]}),
        takes(extra=TEXT),
        takes(cents=NUMBER),
        takes(cents={"anyOf": [WHOLE, TEXT]}),
        takes(order={"enum": ["b", "a"]}),
        takes(note=None),
        gives(id=TEXT, fee=TEXT, more=WHOLE),
        gives(id=TEXT),
        {"key": ("order",), "retries": 3, "guarded": ("note",)},
    ],
)
def test_a_change_that_the_run_still_fits_is_accepted(deploy, change):
    assert deploy(PLAN, [gate, refund()], [gate, refund(**change)]).output == "r1"


@pytest.mark.parametrize(
    "change, said",
    [
        (takes(cents=TEXT), "the parameter `cents` was `int.*`, and is now `str"),
        (takes(cents=WHOLE | {"maximum": 9}), "`cents` was without `maximum`, and is now with `maximum` 9"),
        (takes(cents=None), "`cents` was .*, and is now absent"),
        (takes(order={"enum": ["b"]}), "the parameter `order`"),
        (takes("note"), "`note` was optional, and is now required"),
        (takes("why", why=TEXT), "`why` was absent, and is now required"),
        (takes(note=TEXT | {"default": "x"}), '`note` was `""` by default, and is now `"x"` by default'),
        (gives(id=WHOLE, fee=WHOLE), "the result's `id` was `str.*`, and is now `int"),
        (gives(fee=WHOLE), "the result's `id` was required, and is now absent"),
        ({"idempotent": False}, "`idempotent` was `true`, and is now `false`"),
        ({"declared_effect": "read"}, "`effect` was `write`, and is now `read`"),
        ({"approval": True}, "`approval` was `false`"),
        ({"untrusted": True}, "`untrusted`"),
        ({"guarded": ("cents",)}, "`guarded`"),
    ],
)
def test_any_other_change_is_named(deploy, change, said):
    with pytest.raises(ToolChanged, match=f"In the tool `refund`, .*{said}"):
        deploy(PLAN, [gate, refund()], [gate, refund(**change)])


def guarded(pattern, message="No.", **changed):
    return refund(**changed).with_options(guardrails=[RegexGuardrail(pattern, message=message)])


def test_a_stricter_guardrail_is_refused(deploy):
    with pytest.raises(ToolChanged, match="guardrail"):
        deploy(PLAN, [gate, guarded("zz")], [gate, guarded("a")])


def test_a_guarded_call_is_seen_through_its_guardrails(deploy):
    assert deploy(PLAN, [gate, guarded("zz")], [gate, guarded("zz", "Never.", **takes(note=None))]).output


def test_a_guardrail_function_has_to_stay(deploy):
    with pytest.raises(ToolChanged, match="a function that the run calls"):
        deploy(PLAN, [gate, refund().with_options(approval=lambda cents: cents > 9)], [gate, refund()])


@pytest.mark.parametrize(
    "plan",
    [
        "step o = other()  step g = gate()",
        "step o = other()  step g = if o == 2 { step = other() } else { step = gate() }",
        "step o = other()  step g = gate()  step = if o == 2 { step = other() } else { step = 0 }",
        "step = for n in [1] { step o = other()  step = gate() }",
    ],
)
def test_a_tool_that_cannot_be_called_again_may_go(deploy, plan):
    assert deploy(plan, [gate, other], [gate]).status == "completed"


@pytest.mark.parametrize(
    "plan",
    [
        "step g = gate()  step = if g == 2 { step = other() } else { step = 0 }",
        "step g = gate()  on_failure other()",
        "step g = gate()  on_success other()",
        "step = for n in [1, 2] { step o = other()  step = gate() }",
    ],
)
def test_one_that_can_may_not(deploy, plan):
    with pytest.raises(ToolChanged, match="needs the tool `other`, which is not loaded"):
        deploy(plan, [gate, other], [gate])


def test_a_denied_call_needs_no_tool(deploy):
    assert deploy(PLAN, [gate, refund()], [other], pacc.deny).errors[0].code == "denied"


def inner(tmp_path, text):
    (tmp_path / "inner.plan").write_text(text)
    return tmp_path / "inner.plan"


def test_a_nested_plan_needs_only_what_is_left_of_it(deploy, tmp_path):
    saved = inner(tmp_path, "step o = other()  step = gate()")
    assert deploy("step = inner()", [gate, other, saved], [gate]).output == 5


def test_the_steps_after_a_nested_plan_count(deploy, tmp_path):
    with pytest.raises(ToolChanged, match="`other`"):
        deploy("step i = inner()  step = other()", [gate, other, inner(tmp_path, "step = gate()")], [gate])


def test_an_agent_can_call_any_of_its_tools(tmp_path):
    where = {"journal": tmp_path / "runs.db"}
    agent = pacc.Agent(tools=[gate, other], model=model(), verify="off", fallback=False, plan="step = gate()")
    waiting = agent.run("Pass.", **where)
    with pytest.raises(ToolChanged, match="`other`"):
        pacc.resume(waiting.run_id, tools=[gate], **where)


def test_the_folder_and_a_model_are_needed_only_while_they_can_be_used(tmp_path):
    @tool
    def here(context: pacc.ToolContext) -> str:
        return str(context.workdir)

    where, folder = {"journal": tmp_path / "runs.db", "tools": [gate, here]}, tmp_path / "old"
    folder.mkdir()
    plans = {
        "past": 'step h = here()  step t = generate("Hi.")  step = if t != null { step = gate() } else { step = 0 }',
        "ahead": "step g = gate()  step = here()",
    }
    for run_id, plan in plans.items():
        (waiting,) = pacc.run(plan, run_id=run_id, workdir=folder, model=model(), **where).waiting
        pacc.approve(run_id, waiting.call, journal=where["journal"])
    folder.rmdir()
    assert pacc.resume("past", **where).output == 5
    with pytest.raises(pacc.UsageError, match="the tool `here` is given it"):
        pacc.resume("ahead", **where)
    assert pacc.resume("ahead", workdir=tmp_path, **where).output == str(tmp_path.resolve())


def test_a_property_named_description_is_no_wording():
    was, now = (record("description", description=kind) for kind in (TEXT, WHOLE))
    assert [change.path for change in input_changes(was, now)] == [("description",)]


class Tree(TypedDict):
    kind: Literal["a", "b"]
    children: "list[Tree]"


class Renamed(TypedDict):
    children: "list[Renamed]"
    kind: Literal["b", "a", "c"]


def test_recursive_types_are_compared_whatever_their_names():
    def old(tree: Tree) -> Tree: ...
    def new(tree: Renamed) -> Renamed: ...

    was, now = tool(old).spec, tool(new).spec
    assert input_changes(was.input_schema, now.input_schema) == []
    assert ("kind",) in [each.path for each in result_changes(was.output_schema, now.output_schema, ())]


def test_check_waiting_names_the_runs_that_would_be_stranded(cli):
    source = "import pacc\n@pacc.tool(approval=True)\ndef pay(cents: int) -> str:\n    return 'ok'\n"
    old, new = cli.write("old.py", source), cli.write("new.py", source.replace("cents: int", "cents: str"))
    assert (
        cli("run", cli.write("p.plan", "step = pay(cents: 1)"), "--tools", old, "--run-id", "r").status == 3
    )

    assert cli("check", "--waiting").status == 0
    refused = cli("check", "--waiting", "--tools", new)
    assert (refused.status, "r (waiting)\n  In the tool `pay`, the parameter `cents`" in refused.out) == (
        1,
        True,
    )
    (run,) = cli.json("check", "--waiting", "--tools", new)["runs"]
    assert (run["run_id"], run["fits"], run["differences"][0]["tool"]) == ("r", False, "pay")
    assert cli("check").status == cli("check", "--waiting", "--journal", "typo.db").status == 2
