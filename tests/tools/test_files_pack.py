"""The `files` pack, on real files."""

import codecs
import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from pacc_runtime import ToolContext, ToolError
from pacc_tools import _storage, files


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def call(work):
    context = ToolContext(workdir=work, protected=(work / "kit.py", work / "runs.db-wal", work / "vault"))
    return lambda name, **arguments: getattr(files, name).invoke(arguments, context)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("content", ["", "Grüße 😀", "a\r\nb\nc\r", "\x0c\x1a\u2028 \n\n"])
def test_text_is_kept_byte_for_byte(call, work, content):
    assert call("write_file", path=str(work / "a/b/../c.txt"), content=content) == "a/c.txt"
    assert (work / "a/c.txt").read_bytes() == content.encode()
    assert call("read_file", path="a/c.txt") == content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "bom"])
@pytest.mark.parametrize("named", [False, True])
def test_edits_keep_the_mark_the_encoding_the_line_endings_and_the_mode(call, work, encoding, mark, named):
    file = work / "a.txt"
    file.write_bytes(f"{mark}é\r\nb\r\n".encode(encoding))
    file.chmod(0o750)
    assert call("read_file", path="a.txt") == "é\r\nb\r\n"
    assert (
        call(
            "edit_file",
            path="a.txt",
            old_string="é\nb",
            new_string="x\ny",
            encoding=encoding if named else None,
        )["replacements"]
        == 1
    )
    call("append_file", path="a.txt", content="ü")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (f"{mark}x\r\ny\r\nü".encode(encoding), 0o750)


def test_another_encoding_is_used_only_when_named(call, work):
    (work / "a.txt").write_bytes("a\n€".encode("cp1252"))
    with pytest.raises(ToolError, match="line 2"):
        call("read_file", path="a.txt")
    call("edit_file", path="a.txt", old_string="a", new_string="é", encoding="windows-1252")
    assert call("read_file", path="a.txt", encoding="cp1252") == "é\n€"


def test_an_unmarked_utf_16_file_can_be_read_by_naming_it(call, work):
    (work / "a.txt").write_bytes(codecs.encode("ab", "utf-16-le"))
    assert call("read_file", path="a.txt", encoding="utf-16-le") == "ab"


@pytest.fixture
def furnished(work):
    (work.parent / "outside.txt").write_text("aaa")
    for name in ("kit.py", "a.txt", "locked.txt", ".pacc/runs.db", "vault/key", "pacc.toml"):
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text("aaa")
    (work / "locked.txt").chmod(0o444)
    (work / "picture.png").write_bytes(b"\x89PNG\0\0")
    links = {"up": "..", "out": "../outside.txt", "dangling": "../new", "alias": "kit.py", "loop": "loop"}
    for name, target in links.items():
        (work / name).symlink_to(target)
    os.link(work / "kit.py", work / "twin")
    os.link(work / ".pacc/runs.db", work / "journal-twin")
    os.mkfifo(work / "pipe")
    return work


OUTSIDE = ["../outside.txt", "../work2/a", "up/outside.txt", "out", "dangling", "new/../../x", "~/x"]
PROTECTED = ["kit.py", "KIT.py", "alias", "twin", "journal-twin", "runs.db-wal", "vault/new", "pacc.toml"]
PROTECTED += [".pacc/runs.db", "sub/.pacc/x", "sub/pacc.toml", "runs.db-wal/x"]
UNUSABLE = ["", ".", "pipe", "loop", "loop/../out", "a\0b", "a.txt/b", "x" * 300, "new/"]


@pytest.mark.parametrize(
    ("paths", "said"),
    [(OUTSIDE, "outside the working folder"), (PROTECTED, "protected"), (UNUSABLE, "path|use")],
)
def test_every_tool_refuses_these_paths_and_changes_nothing(call, furnished, paths, said):
    before = snapshot(furnished.parent)
    for path in paths:
        calls = [
            ("read_file", {"path": path}),
            ("write_file", {"path": path, "content": "x"}),
            ("append_file", {"path": path, "content": "x"}),
            ("edit_file", {"path": path, "old_string": "aaa", "new_string": "x"}),
            ("assemble_files", {"output_path": path, "input_paths": ["a.txt"]}),
            ("assemble_files", {"output_path": "joined", "input_paths": [path]}),
        ]
        if paths is not UNUSABLE:
            calls += [(name, {"path": path}) for name in ("create_directory", "file_exists", "list_files")]
            calls.append(("search_files", {"path": path, "query": "a"}))
        for name, arguments in calls:
            with pytest.raises(ToolError, match=said):
                call(name, **arguments)
    assert snapshot(furnished.parent) == before


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("read_file", {"path": "missing"}, "no such file"),
        ("read_file", {"path": "picture.png"}, "binary"),
        ("read_file", {"path": "a.txt", "encoding": "rot13"}, "not a usable encoding"),
        ("append_file", {"path": "picture.png", "content": "x"}, "binary"),
        ("write_file", {"path": "locked.txt", "content": "x"}, "read-only"),
        ("append_file", {"path": "locked.txt", "content": "x"}, "read-only"),
        ("edit_file", {"path": "a.txt", "old_string": "b", "new_string": ""}, "does not occur"),
        ("edit_file", {"path": "a.txt", "old_string": "aa", "new_string": ""}, "2 times"),
        ("edit_file", {"path": "a.txt", "old_string": "", "new_string": "x"}, "empty"),
        ("assemble_files", {"output_path": "a.txt", "input_paths": ["./a.txt"]}, "both"),
        ("assemble_files", {"output_path": "b", "input_paths": "a.txt"}, "a list"),
        ("create_directory", {"path": "a.txt"}, "exists"),
        ("list_files", {"path": "missing"}, "no such file"),
        ("list_files", {"pattern": "../*"}, "inside"),
        ("list_files", {"pattern": "*.{md,txt}"}, "braces"),
    ],
)
def test_refusals(call, furnished, name, arguments, said):
    before = snapshot(furnished)
    with pytest.raises(ToolError, match=said):
        call(name, **arguments)
    assert snapshot(furnished) == before


def test_listings_and_searches_leave_out_what_is_refused(call, furnished):
    (furnished / "inner").symlink_to("a.txt")
    assert call("list_files") == ["a.txt", "inner", "locked.txt", "picture.png"]
    assert call("list_files", pattern=".*/*") == []
    found = call("search_files", query="aaa")
    assert [match["path"] for match in found["matches"]] == ["a.txt", "inner", "locked.txt"]
    assert found["skipped"] == ["picture.png"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ["b.md", "d/a.md", "d/e/c.txt"]),
        ({"recursive": False}, ["b.md"]),
        ({"pattern": "*.md"}, ["b.md", "d/a.md"]),
        ({"pattern": "**/*.md"}, ["b.md", "d/a.md"]),
        ({"pattern": "d/*"}, ["d/a.md"]),
        ({"pattern": "d/**"}, ["d/a.md", "d/e/c.txt"]),
        ({"pattern": ".env"}, [".env"]),
        ({"path": "d/e"}, ["d/e/c.txt"]),
        ({"pattern": "**/" * 40 + "*a" * 40}, []),
    ],
)
def test_globs(call, arguments, expected):
    for name in ("d/e/c.txt", "d/a.md", "b.md", ".env", ".git/x.md"):
        call("write_file", path=name, content="")
    assert call("list_files", **arguments) == expected


def test_search_takes_text_literally_and_says_when_it_stops(call):
    call("write_file", path="a", content="x\r\n(A+)+\x0c\r\n" + "." * 999 + "(a+)+")
    found = call("search_files", query="(a+)+", ignore_case=True, max_results=1)
    assert (found["matches"], found["truncated"]) == ([{"path": "a", "line": 2, "text": "(A+)+\x0c"}], True)
    assert call("search_files", query="(a+)+", path="a")["matches"][0]["text"] == "." * 295 + "(a+)+"


@pytest.mark.parametrize("paths", [["b", "a"], '["b", "a"]'])
def test_assemble(call, paths):
    for name in "ab":
        call("append_file", path=name, content=name)
    assert call("read_file", path=call("assemble_files", output_path="o/all", input_paths=paths)) == "b\n\na"


def test_parallel_edits_of_one_file_all_land(call):
    call("write_file", path="a", content="abcdefgh")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda c: call("edit_file", path="a", old_string=c, new_string=c.upper()), "abcdefgh"))
    assert call("read_file", path="a") == "ABCDEFGH"


@pytest.mark.parametrize("name", ["write_file", "append_file"])
def test_a_full_disk_leaves_the_old_file(call, work, monkeypatch, name):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (work / "a").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="no space"):
        call(name, path="a", content="new")
    assert snapshot(work) == {work / "a": b"old"}


def test_the_size_limit(call, work, monkeypatch):
    monkeypatch.setattr(_storage, "MAX_FILE_BYTES", 5)
    (work / "big").write_text("123456")
    (work / "a").write_text("aaa")
    for name, arguments in [
        ("read_file", {"path": "big"}),
        ("append_file", {"path": "a", "content": "bbb"}),
        ("edit_file", {"path": "a", "old_string": "a", "new_string": "bb", "replace_all": True}),
        ("assemble_files", {"output_path": "b", "input_paths": ["a", "a"]}),
    ]:
        with pytest.raises(ToolError, match="limit"):
            call(name, **arguments)
