import io
import json
import subprocess
import sys

import pytest

from support.model_server import ModelServer, says

SUM = {"steps": [{"id": "a", "operations": [{"tool": "add", "args": {"a": 40, "b": 2}}]}]}
FAILING = (
    "step shares = for n in [1, 0] {\n  step share = divide(a: 1, b: n)\n}\nstep count = shares.length\n"
)
NOISY = """
import subprocess, sys
from pacc import tool

print("on import")

@tool
def noisy() -> int:
    print("from the tool")
    subprocess.run([sys.executable, "-S", "-c", "print('from the child')"], check=True)
    return 42
"""


def real(*arguments, python_options=(), stdin=None):
    command = [sys.executable, *python_options, "-c", "from pacc.cli import main; main()", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=120)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.plan", "step a = add(a: 40, b: 2)"),
        ("p.json", SUM),
        ("reply.txt", f"Here is the plan:\n```json\n{json.dumps(SUM)}\n```\nEnjoy!"),
    ],
)
def test_any_spelling_runs_from_a_file_and_from_standard_input(cli, monkeypatch, name, content):
    assert cli("run", cli.write(name, content))[:2] == (0, "42\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((cli.folder / name).read_bytes())))
    assert cli("run", "-")[:2] == (0, "42\n")


@pytest.mark.parametrize(
    ("value", "printed"),
    [('"Zoë\\n"', "Zoë\n"), ('{a: "é"}', '{\n  "a": "é"\n}\n'), ("null", ""), ("false", "false\n")],
)
def test_text_is_printed_as_it_is_and_other_values_as_json(cli, value, printed):
    assert cli("run", cli.write("p.plan", f"step a = {value}")).out == printed


def test_progress_goes_to_standard_error_unless_quiet(cli):
    plan = cli.write("p.json", SUM)
    loud, quiet = cli("run", plan, "--run-id", "one"), cli("run", plan, "--run-id", "two", "--quiet")
    assert quiet.err == "Run two completed (1 tool call).\n"
    assert loud.err.endswith("Run one completed (1 tool call).\n")
    assert len(loud.err.splitlines()) > 1


def test_the_json_result(cli):
    assert cli.json("run", cli.write("p.json", SUM), "--run-id", "r") == {
        "run_id": "r",
        "status": "completed",
        "output": 42,
        "steps": {"a": {"status": "completed", "output": 42}},
        "errors": [],
        "warnings": [],
        "waiting": [],
        "usage": {"tool_calls": 1, "model_calls": 0, "tokens": 0},
    }


def test_a_failure_is_shown_with_its_line_and_its_item(cli):
    done = cli("run", cli.write("p.plan", FAILING))
    assert done[:2] == (1, "")
    assert "p.plan:2:3: error[tool-failed]: In `shares[1].share`: `divide` failed" in done.err
    assert " 2 |   step share = divide(a: 1, b: n)\n" in done.err


def test_a_failure_as_json(cli):
    result = cli.json("run", cli.write("p.plan", FAILING))
    (error,) = result["errors"]
    assert (error["step"], error["path"], error["line"]) == ("shares", "shares[1].share", 2)
    assert [step["status"] for step in result["steps"].values()] == ["failed", "blocked"]


def test_many_failures_are_cut_short_for_people_only(cli):
    plan = cli.write("p.plan", f"step a = for n in {[0] * 25} {{ step = divide(a: 1, b: n) }}")
    shown = cli("run", plan).err
    assert shown.count("error[tool-failed]") == 20
    assert "5 more are not shown" in shown
    assert len(cli.json("run", plan)["errors"]) == 25


def test_a_rejected_plan_leaves_nothing_behind(cli):
    plan = cli.write("p.plan", 'step a = write_file(path: "a", content: "")\nstep b = ad()')
    assert cli("run", plan)[:2] == (2, "")
    assert cli.json("run", plan)["status"] == "rejected"
    assert [path.name for path in cli.folder.iterdir()] == ["p.plan"]


def test_a_waiting_run_says_how_to_go_on(cli):
    tools = cli.write("asking_first.py", "import pacc\n@pacc.tool(approval=True)\ndef pay() -> None: ...")
    done = cli("run", cli.write("p.plan", "step a = pay()"), "--tools", tools, "--run-id", "r")
    assert done[:2] == (3, "")
    assert "pacc approve r a:approval" in done.err
    assert "pacc resume r" in done.err


def test_file_tools_work_in_the_working_folder(cli):
    (cli.folder / "work").mkdir()
    plan = cli.write("p.plan", 'step a = write_file(path: "a.txt", content: "hi")')
    assert cli("run", plan, "--workdir", "work").status == 0
    assert (cli.folder / "work/a.txt").read_text() == "hi"


def test_a_spent_budget_fails_the_run_and_still_lets_on_failure_run(cli):
    text = """
        step a = try sequence [add(a: 1, b: 1), add(a: 2, b: 2)]
        on_failure write_file(path: "why", content: failure.errors[0].code)
    """
    assert cli("run", cli.write("p.plan", text), "--max-tool-calls", "1").status == 1
    assert (cli.folder / "why").read_text() == "budget"


def test_the_model_comes_from_the_environment_or_an_option(cli, monkeypatch):
    plan = cli.write("p.plan", 'step a = generate "Say hi."')
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        server.script("usual", says("Hi."))
        server.script("other", says("Hello."))
        assert [error["code"] for error in cli.json("run", plan)["errors"]] == ["no-model"]
        monkeypatch.setenv("PACC_MODEL", "usual")
        assert cli("run", plan).out == "Hi.\n"
        done = cli("run", plan, "--model", "other")
    assert done.out == "Hello.\n"
    assert "1 model call, 10 tokens" in done.err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["missing.plan"], "missing.plan"),
        (["."], "`.`"),
        ([], "PLAN"),
        (["p.json", "--tols", "math"], "--tools"),
        (["p.json", "--tools", "missing.py"], "missing.py"),
        (["p.json", "--workdir", "missing"], "missing"),
        (["p.json", "--timeout", "0"], "timeout"),
        (["p.json", "--max-tokens", "many"], "--max-tokens"),
        (["p.json", "--run-id", ""], "one line"),
    ],
)
def test_a_bad_command_line_is_refused_in_words_and_as_json(cli, arguments, named):
    cli.write("p.json", SUM)
    done = cli("run", *arguments)
    assert done[:2] == (2, "")
    assert named in done.err
    (error,) = cli.json("run", *arguments)["errors"]
    assert error["code"] == "usage"
    assert named in error["message"]


def test_a_run_id_is_used_once(cli):
    arguments = (
        "run",
        cli.write("p.plan", 'step a = append_file(path: "log", content: "x")'),
        "--run-id",
        "r",
    )
    assert [cli(*arguments).status, cli(*arguments).status] == [0, 2]
    assert (cli.folder / "log").read_text() == "x"


def test_what_tools_and_their_children_print_stays_out_of_the_json(cli):
    done = real("run", "-", "--tools", cli.write("noise.py", NOISY), "--json", stdin="step a = noisy()")
    assert (done.returncode, json.loads(done.stdout)["output"]) == (0, 42)
    assert {"on import", "from the tool", "from the child"} <= set(done.stderr.splitlines())


def test_a_plan_without_generate_never_imports_openai(cli):
    plan = cli.write("p.plan", 'step a = add(a: 1, b: 2)\nstep b = a * 14\noutput t"{{ b }}"')
    model = ("--model", "unused", "--base-url", "http://127.0.0.1:9/v1")
    done = real("run", plan, *model, python_options=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "42\n"
    assert "click" in imported and "openai" not in imported


def test_length_counts_alike_in_references_expressions_and_templates(cli):
    plan = cli.write("p.plan", 'step s = "a😀"\noutput [s.length, s.length + 0, t"{{ s.length }}"]')
    assert cli.json("run", plan)["output"] == [3, 3, "3"]


def test_the_environment_turns_logging_on(cli, monkeypatch, caplog):
    monkeypatch.setenv("PACC_LOG", "info")
    done = cli("run", cli.write("p.plan", "step total = add(a: 1, b: 2)"), "--quiet")
    assert "total" in done.err + caplog.text
