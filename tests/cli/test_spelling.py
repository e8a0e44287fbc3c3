"""`pacc convert` and `pacc fmt`."""

import io
import json
import stat
import sys

import pytest

UNTIDY = "step  a=unknown( n:1 ) # Zoë's\n"
TIDY = "step a = unknown(n: 1)  # Zoë's\n"


def read(cli, name):
    return (cli.folder / name).read_bytes().decode()


def test_convert_goes_both_ways_without_tools(cli):
    as_json = cli("convert", cli.write("p.plan", UNTIDY), "--to", "json").out
    assert json.loads(as_json) == {
        "steps": [{"id": "a", "operations": [{"tool": "unknown", "args": {"n": 1}}]}]
    }
    assert cli("convert", cli.write("p.json", as_json), "--to", "plan") == (0, "step a = unknown(n: 1)\n", "")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["--to", "json"], "error[syntax]"), (["--to", "yaml"], "yaml"), ([], "--to")],
)
def test_convert_prints_nothing_on_a_fault(cli, arguments, named):
    done = cli("convert", cli.write("p.plan", "step a = = 1"), *arguments)
    assert done[:2] == (2, "")
    assert named in done.err


def test_fmt_formats_in_place_once(cli):
    cli.write("p.plan", UNTIDY)
    assert cli("fmt", "p.plan") == (0, "", "Formatted p.plan\n")
    assert read(cli, "p.plan") == TIDY
    assert cli("fmt", "p.plan") == cli("fmt", "--check", "p.plan") == (0, "", "")


def test_check_changes_nothing(cli):
    assert cli("fmt", "--check", cli.write("p.plan", UNTIDY)) == (1, "", "Would format p.plan\n")
    assert read(cli, "p.plan") == UNTIDY


def test_fmt_keeps_line_endings_permissions_and_links(cli):
    target = cli.folder / cli.write("target.plan", UNTIDY.replace("\n", "\r\n"))
    target.chmod(0o640)
    (cli.folder / "link.plan").symlink_to(target)
    assert cli("fmt", "link.plan").status == 0
    assert read(cli, "target.plan") == TIDY.replace("\n", "\r\n")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert (cli.folder / "link.plan").is_symlink()


def test_a_folder_stands_for_its_visible_plans(cli):
    names = [cli.write(name, UNTIDY) for name in ("a.plan", "b.plan/c.plan", ".hidden/d.plan", "e.txt")]
    assert cli("fmt", ".").status == 0
    assert [read(cli, name) for name in names] == [TIDY, TIDY, UNTIDY, UNTIDY]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("bad.plan", "step a = = 1", "bad.plan:1:10: error[syntax]"),
        ("bad.json", '{"steps": [{"value": 1}]}', "pacc convert bad.json --to plan"),
        ("json.plan", '{"steps": [{"value": 1}]}', "pacc convert json.plan --to plan"),
    ],
)
def test_a_file_that_cannot_be_formatted_is_kept_and_stops_no_other(cli, name, content, named):
    done = cli("fmt", cli.write(name, content), cli.write("good.plan", UNTIDY))
    assert done.status == 2
    assert named in done.err
    assert (read(cli, name), read(cli, "good.plan")) == (content, TIDY)


def test_fmt_filters_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(UNTIDY.encode())))
    assert cli("fmt", "-") == (0, TIDY, "")
