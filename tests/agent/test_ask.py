from pathlib import Path

import pytest

from support.model_server import ModelServer, says

BROKEN = 'step text = write_file(path: "a.txt", content: "hi")\nstep b = divide(a: 1, b: 0)'
SUM = "step b = add(a: text.length, b: 37)"


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        server.script("planner", says(BROKEN), says(SUM))
        yield server


def ask(cli, *options, goal="Count the letters of the file's name."):
    return cli.json("ask", goal, "--planner-model", "planner", "--verify", "off", *options)


def test_the_store_lists_shows_compares_and_deletes(cli, server):
    assert ask(cli, "--run-id", "r")["output"] == 42
    listed = cli.json("plans")["plans"]
    assert [(plan["id"], plan["status"], plan["parent"]) for plan in listed] == [
        ("r/2", "completed", 1),
        ("r/1", "failed", None),
    ]
    assert "# [tool-failed] b: `divide` failed" in cli("plans", "show", "r/1").out
    assert f"+{SUM}" in cli("plans", "diff", "r").out
    assert "are the same plan" in cli("plans", "diff", "r/1", "r/1").err
    assert "Did you mean `r/" in cli("plans", "show", "r/3").err
    assert cli.json("plans", "delete", "r/1")["deleted"] == ["r/1"]
    assert cli("plans").out.count("r/") == 1


def test_similar_plans_good_and_bad_reach_the_planner(cli, server):
    ask(cli)
    for options, goal, recalled in [
        ((), "Count the letters of the name.", True),
        (["--no-memory"], "Count the letters of the name.", False),
        ((), "Bake bread.", False),
    ]:
        server.script("planner", says("step b = add(a: 1, b: 1)"))
        ask(cli, *options, goal=goal)
        asked = server.asked("planner")[-1].prompt
        assert ("A plan that worked" in asked, "A plan that failed" in asked) == (recalled, recalled)


@pytest.mark.parametrize("name", ["saved.plan", "saved.json"])
def test_a_saved_plan_runs_without_a_model(cli, server, name):
    ask(cli, "--save-plan", name)
    assert cli.json("run", name)["output"] == 42


def test_a_dry_run_prints_the_plan_as_text(cli, server):
    done = cli("ask", "Go.", "--planner-model", "planner", "--dry-run")
    assert (done.status, done.out.strip(), (cli.folder / "a.txt").exists()) == (0, BROKEN, False)


def test_a_failed_run_says_how_each_version_went(cli, server):
    server.script("planner", says(BROKEN), says("step c = divide(a: 2, b: 0)"))
    done = cli("ask", "Go.", "--planner-model", "planner", "--verify", "off", "--max-replans", "1")
    assert done.status == 1 and "Plan 1 failed too: [tool-failed] b:" in done.err and "In `c`" in done.err


def test_no_plan_is_saved_when_none_compiled(cli, server):
    server.script("planner", says("No idea."))
    done = cli(
        "ask", "Go.", "--planner-model", "planner", "--dry-run", "--max-repairs", "0", "--save-plan", "p.plan"
    )
    assert "no plan to save" in done.err and not (cli.folder / "p.plan").exists()


def test_confirm_waits_when_there_is_no_terminal(cli, server):
    server.script("planner", says('step w = write_file(path: "a.txt", content: "hi")'))
    (waiting,) = ask(cli, "--confirm", "--run-id", "r")["waiting"]
    assert "write_file" in waiting["message"] and not (cli.folder / "a.txt").exists()
    assert "(line" not in waiting["message"]
    assert cli("resolve", "r", waiting["call"], "--result", "1").status == 2
    cli("approve", "r", waiting["call"])
    assert cli.json("resume", "r")["status"] == "completed"
    assert (len(server.requests), cli.json("plans")["plans"][0]["status"]) == (1, "completed")


def test_context_prefill_and_inputs(cli, server):
    cli.write("rules.txt", "Round up.")
    server.script("planner", says("step n = who.length"))
    result = ask(cli, "--context", "@rules.txt", "--prefill", "add(a: 600, b: 66)", "--input", "who=Ada")
    assert result["output"] == 3
    assert all(text in server.requests[0].prompt for text in ("Round up.", "666", 'who = "Ada"'))


def test_the_policy_binds_the_planner_and_plain_runs(cli, server):
    cli.write("pacc.toml", "[policy.max_calls]\nadd = 1\n")
    twice = "step a = sequence [add(a: 1, b: 1), add(a: 1, b: 2)]"
    server.script("planner", says(twice), says("step a = add(a: 1, b: 2)"))
    assert ask(cli)["output"] == 3 and "[policy]" in server.requests[-1].prompt
    for command in ("run", "check"):
        assert cli.json(command, cli.write("p.plan", twice))["errors"][0]["code"] == "policy"


def test_the_policy_binds_the_sum_of_all_versions(cli, server):
    cli.write("pacc.toml", "[policy.max_calls]\nappend_file = 2\n")
    note = 'append_file(path: "log.txt", content: "{}")'.format
    first = f"step a = {note('a')}\nstep broken = divide(a: 1, b: 0)"
    server.script("planner", says(first), says(f"step b = {note('b')}\nstep c = {note('c')}"))
    (error,) = ask(cli, "--max-replans", "1")["errors"]
    assert (error["code"], error["step"]) == ("policy", "c")
    assert Path("log.txt").read_text() == "ab"


@pytest.mark.parametrize(
    "arguments, code",
    [(["Go."], "no-model"), ([" ", "--model", "m"], "usage"), (["Go.", "--prefill", "ad()"], "unknown-tool")],
)
def test_refusals(cli, arguments, code):
    result = cli.json("ask", *arguments)
    assert (result["status"], result["errors"][0]["code"]) == ("rejected", code)


def test_a_run_follows_on_from_another_of_its_scope(cli, server):
    ask(cli, "--run-id", "r", "--scope", "ann")
    assert (
        "another scope"
        in cli("ask", "Double it.", "--planner-model", "planner", "--verify", "off", "--after", "r").err
    )
    server.script("planner", says("step b = add(a: 42, b: 42)"))
    options = "--after", "r", "--scope", "ann", "--value", "user=u-4711"
    assert ask(cli, *options, goal="Double it.")["output"] == 84
    asked = server.asked("planner")[-1].prompt
    assert "Its answer: 42" in asked and "u-4711" not in asked
