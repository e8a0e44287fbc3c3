"""A real server that is allowed to run tool code."""

import asyncio

import pytest
from lsprotocol import types

from pacc.lsp import tools as loader
from support.editor import editing

TOOLS = '''import os, sys
from pacc import tool

open(__file__ + ".ran", "w").close()
print("Content-Length: 5\\r\\n\\r\\n")
os.system("echo noise")
sys.stdin.read()


@tool(effect="read")
def weather(city: str) -> int:
    """Today's temperature."""
'''
PLAN = 'step w = weather(city: "Oslo")'
ERROR, HINT = types.DiagnosticSeverity.Error, types.DiagnosticSeverity.Hint


def project(folder, tools=TOOLS):
    folder.mkdir(exist_ok=True)
    (folder / "tools.py").write_text(tools)
    (folder / "pacc.toml").write_text('tools = ["tools.py"]\n')
    return folder


def faults(diagnostics):
    return [(each.code, each.severity) for each in diagnostics]


def test_trust_covers_one_folder_and_follows_its_edits(tmp_path):
    mine = project(tmp_path / "mine")
    project(tmp_path / "mine-too")
    project(mine / "vendored")

    async def session():
        async with editing(tmp_path, "--trust", str(mine)) as editor:
            assert faults(await editor.open("mine-too/a.plan", PLAN)) == [("unknown-tool", HINT)]
            assert list(tmp_path.rglob("*.ran")) == []

            assert await editor.open("mine/a.plan", PLAN) == []
            assert await editor.open("mine/vendored/a.plan", PLAN) == []
            assert "Today's temperature." in (await editor.hover("mine/a.plan", 0, 10)).contents.value
            source = await editor.definition("mine/a.plan", 0, 10)
            assert (source.uri, source.range.start.line) == ((mine / "tools.py").as_uri(), 9)

            (mine / "tools.py").write_text(TOOLS.replace("weather", "forecast"))
            assert faults(await editor.change("mine/a.plan", PLAN)) == [("unknown-tool", ERROR)]
            assert editor.messages == []

    asyncio.run(session())
    assert list(tmp_path.rglob("*.ran")) == [mine / "tools.py.ran"]


def test_a_faulty_file_gives_one_message_until_it_is_mended(tmp_path):
    project(tmp_path, "raise RuntimeError('no key')")

    async def session():
        async with editing(tmp_path, "--tools", "tools.py", "--tools", "math") as editor:
            found = await editor.open("a.plan", PLAN + "\nstep n = add(a: w)")
            assert faults(found) == [("unknown-tool", HINT), ("missing-argument", ERROR)]
            editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.document("a.plan")))
            assert faults(await editor.change("a.plan", PLAN)) == [("unknown-tool", HINT)]
            (message,) = editor.messages
            assert "tools.py`, line 1): RuntimeError: no key" in message

            project(tmp_path)
            assert await editor.change("a.plan", PLAN) == []

    asyncio.run(session())


def test_a_faulty_configuration_gives_a_message(tmp_path):
    (tmp_path / "pacc.toml").write_text("tools = [")

    async def session():
        async with editing(tmp_path, "--trust", ".") as editor:
            assert await editor.open("a.plan", "step n = add(a: 1, b: 2)") == []
            (message,) = editor.messages
            assert "pacc.toml" in message

    asyncio.run(session())


def test_a_modules_name_is_not_looked_for_in_the_open_folder(tmp_path):
    project(tmp_path)

    async def session():
        async with editing(tmp_path, "--tools", "tools", environment={"PYTHONPATH": "."}) as editor:
            assert faults(await editor.open("a.plan", PLAN)) == [("unknown-tool", HINT)]
            assert "no standard pack, module or file named `tools`" in editor.messages[0]

    asyncio.run(session())
    assert list(tmp_path.glob("*.ran")) == []


@pytest.mark.parametrize(
    ("code", "seconds", "reason"),
    [
        ("import os; os._exit(3)", 60, "ended the process"),
        ("import time; time.sleep(600)", 1, "took more than"),
    ],
)
def test_code_that_dies_or_hangs_is_a_problem_and_no_more(code, seconds, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "TIMEOUT_SECONDS", seconds)
    toolbox = asyncio.run(loader.load_apart([str(project(tmp_path, code) / "tools.py")], None))
    (problem,) = toolbox.problems
    assert reason in problem
