"""`pacc check` and `pacc compile`."""

import pytest

FAULTY = "step a = ad(a: 1, b: 2)\nstep b = add(a: a)\n"
WASTEFUL = "step a = add(a: 1, b: 2)\nstep b = 1\n"


def test_a_sound_plan_is_not_run_and_needs_no_inputs_or_model(cli):
    plan = cli.write("p.plan", 'input path: string\nstep a = write_file(path: path) generate "Write."')
    assert cli("check", plan) == (0, "", "No errors.\n")
    assert cli.json("check", plan) == {"errors": [], "warnings": []}
    assert [path.name for path in cli.folder.iterdir()] == ["p.plan"]


@pytest.mark.parametrize("command", ["check", "compile"])
def test_all_faults_are_shown_with_their_lines(cli, command):
    done = cli(command, cli.write("p.plan", FAULTY))
    assert done[:2] == (2, "")
    heading, line, caret, second, *_ = done.err.splitlines()
    assert heading.startswith("p.plan:1:10: error[unknown-tool]: ")
    assert "`add`" in heading
    assert (line, caret) == (" 1 | step a = ad(a: 1, b: 2)", "   |          ^^")
    assert second.startswith("p.plan:2:10: error[missing-argument]: ")


@pytest.mark.parametrize("command", ["check", "compile"])
def test_faults_as_json(cli, command):
    errors = cli.json(command, cli.write("p.plan", FAULTY))["errors"]
    found = [(error["code"], error["step"], error["line"], error["column"]) for error in errors]
    assert found == [("unknown-tool", "a", 1, 10), ("missing-argument", "b", 2, 10)]


def test_a_fault_in_json_is_placed_in_that_file(cli):
    plan = cli.write("p.json", '{"steps": [\n  {"id": "a", "operations": [{"tool": "ad"}]}\n]}')
    assert cli("check", plan).err.startswith("p.json:2:39: error[unknown-tool]")


def test_a_warning_does_not_reject(cli):
    done = cli("check", cli.write("p.plan", WASTEFUL))
    assert done.status == 0
    assert done.err.startswith("p.plan:1:1: warning[unused-step]")
    assert done.err.endswith("No errors, and 1 warning.\n")
    assert [warning["code"] for warning in cli.json("check", "p.plan")["warnings"]] == ["unused-step"]


def test_a_plan_cannot_steer_the_terminal(cli):
    done = cli("check", cli.write("p.plan", "step a = `\x1b[2J`()"))
    assert done.status == 2
    assert "\x1b" not in done.err and "[2J" in done.err


def test_compile_prints_the_listing_apart_from_warnings(cli):
    done = cli("compile", cli.write("p.plan", WASTEFUL))
    assert done.out == 'main:\n  %a = CALL add {"a": 1, "b": 2}\n  %b = INLINE value(1)\noutput: %b\n'
    assert "unused-step" in done.err


def test_the_ir_as_json_does_not_depend_on_layout(cli):
    program = cli.json("compile", cli.write("p.plan", WASTEFUL))
    assert program["version"] == 1
    assert [(node["id"], node["kind"]) for node in program["nodes"]] == [("a", "CALL"), ("b", "INLINE")]
    assert cli.json("compile", cli.write("q.plan", f"# Moved down.\n\n{WASTEFUL}")) == program


def test_a_misspelled_command_gets_a_suggestion(cli):
    done = cli("chek", "p.plan")
    assert done.status == 2
    assert "`check`" in done.err


def test_a_tool_of_a_pack_that_is_not_loaded_names_the_pack(cli):
    plan = cli.write("p.plan", 'step a = read_file(path: "x")')
    assert "`--tools files` adds it." in cli("check", plan, "--tools", "math").err


def test_an_optional_chain_without_a_default_is_a_warning(cli):
    plan = cli.write("p.plan", "step r = repeat 2 { step n = add(a: previous?.n, b: 1) } until n > 1")
    assert [warning["code"] for warning in cli.json("check", plan)["warnings"]] == ["may-be-undefined"]


def test_a_bare_call_in_a_block_is_told_to_be_a_step(cli):
    plan = cli.write("p.plan", "step all = for x in [1] { add(a: x, b: 1) }")
    assert "`step result = add(...)`" in cli("check", plan).err


def test_a_misspelt_tool_in_the_policy_does_not_pass_silently(cli):
    cli.write("pacc.toml", "[policy.max_calls]\nmultipy = 1\n")
    plan = cli.write("p.plan", "step a = multiply(a: 1, b: 2)")
    refused, warned = cli("check", plan), cli("check", plan, "--tools", "math")
    assert (refused.status, warned.status) == (2, 0)
    assert all("Did you mean `multiply`?" in done.err for done in (refused, warned))
