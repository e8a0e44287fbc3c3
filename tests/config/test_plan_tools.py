from pathlib import Path

import pytest

import pacc
from pacc import PlanError, UsageError, tool
from pacc.toolsources.loader import load_tools

DOUBLE = """plan double "Twice n."
input n: integer
input by: integer = 2
step d = multiply(a: n, b: by)
output {twice: d}
"""


@pytest.fixture
def sent():
    return []


@pytest.fixture
def kit(sent):
    @tool(guarded=["to"])
    def send(to: str, body: str = "") -> str:
        sent.append(to)
        return to

    @tool(effect="read", untrusted=True)
    def fetch() -> str:
        return "stranger"

    return [send, fetch]


def rejection(plan, tools):
    with pytest.raises(PlanError) as caught:
        pacc.compile(plan, tools=tools)
    return caught.value


def test_a_plan_is_typed_by_its_inputs_and_output(cli):
    tools = [cli.write("sub.plan", DOUBLE), "math"]
    assert pacc.run("step a = double(n: 4)\noutput a.twice", tools=tools).output == 8
    assert load_tools(tools).specs["double"].description == "Twice n."
    for call, code in (
        ("n: 'x'", "type-mismatch"),
        ("", "missing-argument"),
        ("n: 1, m: 1", "unknown-argument"),
    ):
        assert rejection(f"step a = double({call})", tools).diagnostics[0].code == code
    assert rejection("step a = double(n: 1)\noutput a.thrice", tools).diagnostics[0].code == "unknown-field"


def test_a_json_plan_is_named_by_its_file_and_its_inputs_keep_their_references(cli):
    tree = {"type": "array", "items": {"$ref": "#"}}
    inputs = {"tree": tree, "note": {"type": "string", "default": None}}
    tools = [
        cli.write("echo.json", {"inputs": inputs, "steps": [{"value": [{"$ref": "tree"}, {"$ref": "note"}]}]})
    ]
    assert pacc.run("step a = echo(tree: [[], [[]]], note: null)", tools=tools).output == [[[], [[]]], None]
    assert rejection("step a = echo(tree: [[1]])", tools).diagnostics[0].code == "type-mismatch"


def test_a_program_keeps_its_own_tools_to_itself():
    program = pacc.compile(DOUBLE, tools=["math"])
    assert pacc.run("step a = double(n: 3, by: 3)", tools=[program]).output == {"twice": 9}
    assert rejection("step a = multiply(a: 1, b: 1)", [program]).diagnostics[0].code == "unknown-tool"
    with pytest.raises(UsageError, match="needs a name"):
        load_tools([pacc.compile("step a = 1")])


def test_effect_trust_and_guards_carry_through(cli, kit):
    cli.write("look.plan", "step a = fetch()")
    cli.write("mail.plan", "input who: string\ninput text: string\nstep a = send(to: who, body: text)")
    cli.write("both.plan", "step a = look()\nstep b = mail(who: 'me', text: a)")
    tools = ["both.plan", "mail.plan", "look.plan", cli.write("one.plan", "step a = 1"), *kit]
    specs = load_tools(tools).specs
    assert [
        (specs[n].effect, specs[n].untrusted, specs[n].guarded) for n in ("one", "look", "mail", "both")
    ] == [
        ("pure", False, ()),
        ("read", True, ()),
        ("write", False, ("who",)),
        ("write", True, ()),
    ]
    error = rejection("step a = look()\nstep b = mail(who: a, text: '')", tools)
    assert error.diagnostics[0].code == "untrusted-flow"


@pytest.mark.parametrize(
    ("calls", "path"),
    [({"a": "a"}, "`a` -> `a`"), ({"a": "b", "b": "c", "c": "b"}, ": `b` -> `c` -> `b`")],
)
def test_recursion_is_a_cycle_with_its_path(cli, calls, path):
    files = [
        cli.write(f"{a}.plan", f"step x = 1\nstep y = if x > 0 {{ step z = {b}() }}")
        for a, b in calls.items()
    ]
    error = rejection("step s = a()", files)
    (fault,) = error.diagnostics
    assert (fault.code, fault.line, error.source.name) == ("cycle", 2, files[-1])
    assert path in fault.message


def test_a_fault_points_into_the_saved_plan(cli):
    cli.write("sub.plan", "step a = 1\nstep b = multipy(a: a, b: 2)")
    arguments = ("check", cli.write("main.plan", "step s = sub()"), "--tools", "sub.plan", "--tools", "math")
    assert "sub.plan:2:10: error[unknown-tool]" in cli(*arguments).err
    assert "`sub.plan`" in cli.json(*arguments)["errors"][0]["message"]


def test_a_name_that_is_taken(cli):
    with pytest.raises(UsageError, match=r"`add`.*`add\.plan`"):
        load_tools(["math", cli.write("add.plan", "step a = add(a: 1, b: 1)")])


@pytest.mark.parametrize("option", ["retries", "timeout", "concurrency"])
def test_options_that_cannot_apply_are_refused(cli, option):
    cli.write("one.plan", "step a = 1")
    cli.write("pacc.toml", f"tools = ['one.plan']\n[overrides.one]\n{option} = 2")
    assert f"`{option}` cannot apply" in cli("tools").err


def test_approvals_of_the_plan_and_inside_it_wait_in_the_callers_run(cli):
    cli.write("note.plan", "input text: string\nstep a = append_file(path: 'log', content: text)")
    cli.write(
        "pacc.toml",
        "tools = ['files', 'note.plan']\n[overrides]\nappend_file.approval = true\nnote.approval = true",
    )
    result = cli.json("run", cli.write("main.plan", "step s = note(text: 'hi')"), "--run-id", "r")
    for name in ("note", "append_file"):
        (waiting,) = result["waiting"]
        assert waiting["tool"] == name
        assert not Path("log").exists()
        cli("approve", "r", waiting["call"])
        result = cli.json("resume", "r")
    assert (result["status"], Path("log").read_text()) == ("completed", "hi")
    assert cli("replay", "r").status == 0


def test_the_callers_budget_holds_inside_and_cannot_be_caught(cli, kit, sent):
    tools = [cli.write("two.plan", "step a = send(to: 'a')\nstep b = send(to: 'b')"), *kit]
    result = pacc.run("step x = try two()\nstep y = try two()", tools=tools, max_tool_calls=3)
    assert (sent, result.status, result.errors[0].code) == (["a", "b", "a"], "failed", "budget")


def test_a_failure_inside_fails_the_calling_step(cli):
    tools = ["math", cli.write("bad.plan", "step a = divide(a: 1, b: 0)")]
    (error,) = pacc.run("step n = 1\nstep x = bad()\noutput [n, x]", tools=tools).errors
    assert (error.step, error.line) == ("x", 2)
    assert "`bad` failed: In `a`: `divide` failed" in error.message


def chain(cli, levels, names):
    """At each level, every plan calls every plan of the next one three times."""
    files = []
    for level in range(levels):
        calls = [f"{name}{level + 1}()" for name in names * 3] if level + 1 < levels else ["add(a: 1, b: 1)"]
        files += [
            cli.write(f"{name}{level}.plan", f"step s = parallel [{', '.join(calls)}]") for name in names
        ]
    return ["math", *files]


def test_plans_that_multiply_their_calls_are_compiled_and_stored_once(cli):
    result = pacc.run("step s = if false { step t = a0() }", tools=chain(cli, 20, "ab"), journal="runs.db")
    assert result.status == "completed"
    assert sum(file.stat().st_size for file in cli.folder.glob("runs.db*")) < 2_000_000


@pytest.mark.parametrize("order", [1, -1])
def test_too_deep_is_refused(cli, order):
    assert rejection("step s = a0()", chain(cli, 21, "a")[::order]).diagnostics[0].code == "limit"


def test_a_program_may_be_called_directly_and_through_another():
    def constant(value):
        return pacc.compile(f"plan inner\nstep n = {value}")

    inner = constant(1)
    middle = pacc.compile("plan middle\nstep n = inner()\noutput n + 1", tools=[inner])
    plan = "step a = inner()\nstep b = middle()\noutput [a, b]"
    assert pacc.run(plan, tools=[inner, middle]).output == [1, 2]
    with pytest.raises(pacc.UsageError, match="a different one of that name"):
        pacc.run(plan, tools=[constant(5), middle])
