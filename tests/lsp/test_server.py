"""One session with a real server. Those that allow tool code are in tests/integration."""

import asyncio
import sys

from lsprotocol import types

from support.editor import editing

LEAVES_A_MARK = "open(__file__ + '.ran', 'w').close()\n"


def test_a_session_in_a_folder_that_is_not_trusted(tmp_path):
    for name in ("tools.py", "pygls.py", "lark.py"):
        (tmp_path / name).write_text(LEAVES_A_MARK)
    (tmp_path / "pacc.toml").write_text('tools = ["tools.py"]\n')
    options = {"tools": ["tools.py"], "trust": [str(tmp_path)]}

    async def session():
        async with editing(tmp_path, "--stdio", environment={"PYTHONPATH": "."}, options=options) as editor:
            await the_folders_tools_are_only_hinted_at(editor)
            await a_plan_is_written(editor)
            await json_is_checked_and_left_alone(editor)
            await no_text_breaks_a_request(editor)
            assert editor.messages == []

    asyncio.run(session())
    assert list(tmp_path.glob("*.ran")) == []


async def the_folders_tools_are_only_hinted_at(editor):
    (hint,) = await editor.open("a.plan", "step a = own_tool(n: 1)")
    assert (hint.code, hint.severity) == ("unknown-tool", types.DiagnosticSeverity.Hint)
    assert "--trust" in hint.message


async def a_plan_is_written(editor):
    text = 'step found = search_files(query:"x")\r\noutput ["😀", found.'
    assert [each.code for each in await editor.change("a.plan", text)] == ["truncated"]
    assert await editor.complete("a.plan", 1, 20) == ["matches", "truncated", "skipped"]
    assert "Effect: **read**" in (await editor.hover("a.plan", 0, 15)).contents.value
    assert (await editor.definition("a.plan", 1, 14)).range.start == types.Position(0, 5)
    assert (await editor.definition("a.plan", 0, 15)).uri.endswith("pacc_tools/files.py")
    assert await editor.format("a.plan") is None

    (error,) = await editor.change("a.plan", text + "nope]")
    assert (error.code, error.severity) == ("unknown-field", types.DiagnosticSeverity.Error)
    assert error.range == types.Range(types.Position(1, 14), types.Position(1, 24))
    (edit,) = await editor.format("a.plan")
    assert edit.new_text == 'step found = search_files(query: "x")\r\noutput ["😀", found.nope]\r\n'
    assert edit.range == types.Range(types.Position(0, 0), types.Position(1, 25))
    assert await editor.close("a.plan") == []


async def json_is_checked_and_left_alone(editor):
    (warning,) = await editor.open("a.json", '{"steps": [{"value": 1}, {"value": 2}]}', "json")
    assert (warning.code, warning.severity) == ("unused-step", types.DiagnosticSeverity.Warning)
    assert await editor.format("a.json") is None


async def no_text_breaks_a_request(editor):
    for number, text in enumerate(["", "\ud800\0`", "output " + "[" * 5000, 'step a = """']):
        name = f"odd{number}.plan"
        assert await editor.open(name, text)
        await editor.complete(name, 0, 9)
        assert await editor.hover(name, 7, 7) is None
    assert await editor.complete("never-opened.plan", 0, 0) == []


def test_without_pygls_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "pacc.lsp.server", raising=False)
    monkeypatch.setitem(sys.modules, "pygls.lsp.server", None)
    result = cli("lsp")
    assert result.status == 2
    assert "pacc-lang[lsp]" in result.err
