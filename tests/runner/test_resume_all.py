import pytest

import pacc

TOOLS = """
import pacc

@pacc.tool
def note(text: str) -> str:
    if text == "no":
        raise pacc.ToolError("Refused.")
    return text
"""


def test_it_resumes_every_ready_run_with_the_tools_that_each_names(cli):
    cli.write("notes.py", TOOLS)
    cli.write("p.plan", 'step w = wait "go" as string\nstep n = note(text: w)')
    for run_id in "abc":
        cli("run", "p.plan", "--tools", "notes.py", "--run-id", run_id)
    assert cli("resume", "--all") == (0, "", "No run is ready.\n")

    pacc.signal("a", "go", "yes")
    assert cli("resume", "--all") == (0, "a  completed\n", "Resumed 1 run.\n")

    pacc.signal("b", "go", "no")
    own = pacc.tool(name="own")(lambda: None)
    pacc.run('step w = wait "go"\nstep o = own()', tools=[own], journal=".pacc/runs.db", run_id="d")
    pacc.signal("d", "go")
    found = {run["run_id"]: run["status"] for run in cli.json("resume", "--all")["runs"]}
    assert found == {"b": "failed", "d": "refused"}
    again = cli("resume", "--all")
    assert (again.status, again.out, "`own`" in again.err) == (2, "d  refused\n", True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "Missing argument"),
        ("--watch", "goes with `--all`"),
        ("r --all", "takes no run's id"),
        ("--all --retry-failed", "one run at a time"),
        ("--all --engine temporal", "pacc worker"),
        ("--all --workdir absent", "does not exist"),
        ("--all --journal absent.db", "There is no journal"),
    ],
)
def test_what_it_cannot_do_is_refused(cli, arguments, complaint):
    done = cli("resume", *arguments.split())
    assert (done.status, complaint in done.err, list(cli.folder.iterdir())) == (2, True, [])
