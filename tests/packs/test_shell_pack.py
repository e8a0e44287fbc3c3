import os
import select
import shutil

import anyio
import pytest

import pacc
from pacc import ToolContext, ToolError
from pacc_runtime import OutcomeUnknown
from pacc_tools import shell

# The pipe `alive` is held open by a child that ignores SIGTERM, so its reader sees when the whole group is gone.
WITH_CHILD = (
    "exec 3>alive; (trap '' TERM; touch started; exec sleep 60) & until [ -e started ]; do sleep 0.01; done"
)


@pytest.fixture
def invoke(tmp_path):
    def invoke(command, settings=None, **arguments):
        (tool,) = shell.tools({"allow": ["sh", "echo", "cat", "env"], **(settings or {})})
        return tool.invoke({"command": command, **arguments}, ToolContext(workdir=tmp_path))

    return invoke


@pytest.fixture
def run(invoke):
    return lambda *given, backend="asyncio", **named: anyio.run(
        lambda: invoke(*given, **named), backend=backend
    )


@pytest.fixture
def group_has_ended(tmp_path):
    os.mkfifo(tmp_path / "alive")
    pipe = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    yield lambda: bool(select.select([pipe], [], [], 20)[0]) and os.read(pipe, 1) == b""
    os.close(pipe)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_result(run, backend):
    result = run(["sh", "-c", r"printf 'a\377'; echo b >&2; exit 3"], backend=backend)
    assert result == {"exit_code": 3, "stdout": "a\ufffd", "stderr": "b\n", "truncated": False}


def test_arguments_reach_no_shell(tmp_path):
    plan = 'step a = run_command(command: ["echo", "$HOME; *", "a  b"])\noutput a.stdout'
    assert (
        pacc.run(plan, tools=shell.tools({"allow": ["echo"]}), workdir=tmp_path).output == "$HOME; * a  b\n"
    )
    with pytest.raises(pacc.PlanError):
        pacc.compile('step a = run_command(command: "echo hi")', tools=shell.tools({"allow": ["echo"]}))


def test_input_is_given_or_empty(run):
    assert run(["cat"])["stdout"] == ""
    assert run(["cat"], stdin="é" * 200_000)["stdout"] == "é" * 200_000
    assert run(["echo"], stdin="x" * 200_000)["exit_code"] == 0


def test_the_environment_is_scrubbed(run, monkeypatch):
    monkeypatch.setenv("PACC_HIDDEN", "1")
    monkeypatch.setenv("PACC_SHOWN", "2")
    lines = run(["env"], {"env": ["PACC_SHOWN", "PACC_UNSET"]})["stdout"].splitlines()
    assert [line for line in lines if line.startswith("PACC_")] == ["PACC_SHOWN=2"]


def test_long_output_keeps_its_ends(run):
    result = run(["sh", "-c", "seq 100000 >&2; seq 100000"], {"max_bytes": 14})
    assert result["stdout"] == result["stderr"] == "1\n2\n3\n4\n[588,881 bytes left out]\n100000\n"
    assert result["truncated"]


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        ([], {}, "is empty"),
        (["ecko"], {}, "Did you mean `echo`"),
        (["echo hi"], {}, "an item of its own"),
        (["./echo"], {}, "not an allowed program"),
        (["echo", "a\0"], {}, "NUL"),
        (["echo"], {"cwd": ".."}, "outside the working folder"),
        (["echo"], {"cwd": "missing"}, "not a folder"),
        (["echo", "x" * 3_000_000], {}, "Cannot start .* too long"),
    ],
)
def test_refusals(run, command, arguments, message):
    with pytest.raises(ToolError, match=message):
        run(command, **arguments)


def test_a_file_in_the_working_folder_cannot_pose_as_a_program(run, tmp_path, tmp_path_factory, monkeypatch):
    for path in ("cat", "bin/cat", "bin/only-here"):
        impostor = script(tmp_path / path, "#!/bin/sh\necho impostor\n")
    links = tmp_path_factory.mktemp("links")
    (links / "env").symlink_to(impostor)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f".::bin:{tmp_path}/bin:{links}:{os.environ['PATH']}")
    for command in (["cat"], ["sh", "-c", "cat"], ["env", "cat"]):
        assert run(command, stdin="real")["stdout"] == "real"
    with pytest.raises(ToolError, match="not found outside the working folder"):
        run(["only-here"], {"allow": ["only-here"]})
    assert run(["only-here"], {"allow": [impostor]})["stdout"] == "impostor\n"


def test_the_folder_can_be_chosen(run, tmp_path):
    script(tmp_path / "inner/note", "hi")
    assert run(["cat", "note"], cwd="inner")["stdout"] == "hi"


def test_a_timeout_ends_the_group(run, group_has_ended):
    with pytest.raises(OutcomeUnknown, match=r"timed out after 1 seconds.*'stuck'"):
        run(["sh", "-c", f"echo stuck >&2; {WITH_CHILD}; wait"], {"timeout": 1})
    assert group_has_ended()


def test_a_child_left_behind_neither_delays_nor_survives(run, group_has_ended):
    assert run(["sh", "-c", f"{WITH_CHILD}; echo done"])["stdout"] == "done\n"
    assert group_has_ended()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancelling_ends_the_group(invoke, tmp_path, group_has_ended, backend):
    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(invoke, ["sh", "-c", f"{WITH_CHILD}; wait"])
            while not (tmp_path / "started").exists():
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()

    anyio.run(main, backend=backend)
    assert group_has_ended()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs the programs"),
        ({"allow": ["sh"], "timout": 1}, "Did you mean `timeout`"),
        ({"allow": ["./run.sh"]}, "relative path"),
        ({"allow": ["git status"]}, "without arguments"),
        ({"allow": ["sh", shutil.which("sh")]}, "two programs named `sh`"),
        ({"allow": ["sh"], "env": ["A=1"]}, "without values"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        shell.tools(settings)
