import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pacc
from pacc import ToolContext, ToolError
from pacc_tools import data

ROWS = [{"name": "Zoë", "zip": "01234"}, {"name": "Bo", "zip": "00501"}]


@pytest.fixture
def read(tmp_path):
    def read(content, kind="csv", **options):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return getattr(data, f"read_{kind}")("t", **options, context=ToolContext(workdir=tmp_path))

    return read


@pytest.fixture
def written(tmp_path):
    def written(value, kind="csv", **options):
        name = getattr(data, f"write_{kind}")(
            f"out/t.{kind}", value, **options, context=ToolContext(workdir=tmp_path)
        )
        return (tmp_path / name).read_bytes().decode()

    return written


@pytest.mark.parametrize(
    "content",
    [
        "name,zip\nZoë,01234\nBo,00501",
        "\ufeffname,zip\r\nZoë,01234\r\nBo,00501\r\n",
        "name\tzip\r\nZoë\t01234\r\nBo\t00501\r\n".encode("utf-16"),
        "name;zip\rZoë;01234\rBo;00501\r",
        "name|zip\nZoë|01234\nBo|00501\n\x1a",
        "sep=;\nname;zip\nZoë;01234\nBo;00501\n",
        '"sep=:"\r\nname:zip\nZoë:01234\nBo:00501\n',
        '"name";"zip"\n"Zoë";"01234"\n"Bo";"00501"\n',
        'name, zip\nZoë, "01234"\nBo, 00501\n',
        '\n name ,zip,,\n\nZoë,01234,,\n,,,\n""\nBo,00501,,,,\n\n',
        "name,zip\nZoë,'01234\nBo,'00501\n",
        "```csv\nname,zip\nZoë,01234\nBo,00501\n```\n",
    ],
)
def test_csv_is_read_however_it_was_saved(read, content):
    assert read(content) == ROWS


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ('a,b\n"x\r\ny","say ""hi"", 5"""\n', {}, [{"a": "x\r\ny", "b": 'say "hi", 5"'}]),
        ("a,b,c\n1\n", {}, [{"a": "1", "b": "", "c": ""}]),
        (
            "a,b\n1,2\n3,4,5\n",
            {"extra_cells": True},
            [{"a": "1", "b": "2", "column_3": ""}, {"a": "3", "b": "4", "column_3": "5"}],
        ),
        ("a,a,a_2,,a\n1,2,3,4,5\n", {}, [{"a": "1", "a_3": "2", "a_2": "3", "column_4": "4", "a_4": "5"}]),
        ("a;b\n1,5;2,5\n", {}, [{"a": "1,5", "b": "2,5"}]),
        ("a,b\nx;y, z\n", {}, [{"a": "x;y", "b": " z"}]),
        ("a;b,c\n1;2,3\n", {"delimiter": ";"}, [{"a": "1", "b,c": "2,3"}]),
        ("Report, 2024\n\na;b\n1;2\n", {"skip_lines": 2}, [{"a": "1", "b": "2"}]),
        ("a,,\n1,2,3\n", {"skip_lines": 0}, [{"a": "1", "column_2": "2", "column_3": "3"}]),
        ("1,2\n", {"header": False}, [{"column_1": "1", "column_2": "2"}]),
        ("a\né\n".encode("cp1252"), {"encoding": "cp1252"}, [{"a": "é"}]),
        ("a\n'tis\n", {}, [{"a": "'tis"}]),
        ("a,b\n", {}, []),
        ("", {}, []),
    ],
)
def test_awkward_tables_lose_nothing(read, content, options, rows):
    assert read(content, **options) == rows


def test_a_cell_may_be_long(read):
    assert read("a\n" + "x" * 200_000) == [{"a": "x" * 200_000}]


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        (["1", "", " -2.5 ", "1e3", ".5"], None, [1, None, -2.5, 1000.0, 0.5]),
        (["1.234,5", "1.234"], None, [1234.5, 1234]),
        (["1,234.5", "12,34,567", "1\u00a0000"], None, [1234.5, 1234567, 1000]),
        (["(7.25)", "3-", "−1", "１２"], None, [-7.25, -3, -1, 12]),
        (["1,234"], ",", [1.234]),
        (["0,125"], None, [0.125]),
        (["12345678901234567890123"], None, [12345678901234567890123]),
    ],
)
def test_named_columns_become_numbers(read, cells, decimal, values):
    rows = read("id;n\n" + "".join(f"01;{cell}\n" for cell in cells), numbers=["n"], decimal=decimal)
    assert rows == [{"id": "01", "n": value} for value in values]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('a,b\n1,"x\ny"\n2,Lee, Ann\n', {}, "Line 4 .* has 3 cells, and the header has 2"),
        ('a,b\n1,2\n3,"x\n4,5\n', {}, "line 3 .* never closed"),
        ('a,b\n1,"x"y\n', {}, "line 2 .* after its closing quote"),
        ("a;b,c\n1;2,3\n", {}, "commas or by semicolons"),
        ("Report\n\na;b\n1;2\n3;4\n", {}, "title.* `skip_lines` to 2"),
        ("Report,,\na,b,c\n1,2,3\n", {}, "title.* `skip_lines` to 1"),
        ("a\n", {"skip_lines": 5}, "has only 1 lines"),
        ("a\n", {"skip_lines": -1}, "0 or more"),
        ("a\né\n".encode("cp1252"), {}, "not UTF-8 text, from line 2"),
        ("a;b\n1.234;x\n", {"numbers": ["a"]}, "line 2 .* could be 1.234 or 1234"),
        ("a;b\n1.5;x\n2,5;x\n", {"numbers": ["a"]}, "`2,5`.* line 3"),
        ("a\n1\nNaN\n", {"numbers": ["a"]}, "`NaN`.* line 3"),
        ("a\n1e999\n", {"numbers": ["a"]}, "not a number"),
        ("Amount\n1\n", {"numbers": ["amount"]}, "Did you mean `Amount`"),
        ("", {"numbers": ["a"]}, "is empty"),
        pytest.param("a," * 5_000 + "\n" + "1\n" * 2_001, {}, "limit of 10,000,000 cells", id="huge"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused(read, content, options, message):
    with pytest.raises(ToolError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\t1", "\r1", "＝1", "sep=;", "007", "1234567890123456", "1E5"],
)
def test_text_stays_text_in_headers_and_cells(written, text):
    assert list(csv.reader(written([{text: text}]).splitlines(keepends=True))) == [["'" + text]] * 2


def test_numbers_stay_numbers(written):
    assert (
        written([[-5, -2.5, "-5", True, None, [1, "a"], "x;=1"]])
        == '-5,-2.5,-5,true,,"[1, ""a""]","x;=1"\r\n'
    )


def test_writing_options(written):
    assert written([{"a": 1}, {"b": 2}]) == "a,b\r\n1,\r\n,2\r\n"
    assert written([], columns=["a", "b"], delimiter=";", bom=True) == "\ufeffa;b\r\n"
    assert written([["007", "=1"]], protect_digits=False) == "007,'=1\r\n"
    with pytest.raises(ToolError, match="Row 1 has `b`, which `columns` lacks"):
        written([{"a": 1, "b": 2}], columns=["a"])
    with pytest.raises(ToolError, match="Row 2 has 1 cells"):
        written([[1, 2], [3]], columns=["a", "b"])


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text("'=-0 1e,;\t\r\n\"é|", max_size=5), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_csv_reads_back_as_written(tmp_path_factory, cells, delimiter):
    context = ToolContext(workdir=tmp_path_factory.getbasetemp())
    rows = [{"id": "x", "text": cell} for cell in cells]
    assert (
        data.read_csv(data.write_csv("t.csv", rows, delimiter=delimiter, context=context), context=context)
        == rows
    )


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("json", '[{"a": "é"}, 2]'.encode("utf-16")),
        ("json", "\ufeff// note\r\n[{a: 'é',}, 2,]"),
        ("jsonl", '\ufeff{"a": "é"}\r\n\r\n// note\r\n\ufeff2'),
        ("jsonl", '```jsonl\n{"a": "é"}\n2\n```'),
    ],
)
def test_json_is_read_however_it_was_saved(read, kind, content):
    assert read(content, kind) == [{"a": "é"}, 2]


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("json", " \n", "is empty"),
        ("json", '{"a": 1,\r "a": 2}', "line 2, column 2.*appears twice"),
        ("json", "[NaN]", "NaN"),
        ("json", "{}\n{}\n", "use `read_jsonl`"),
        ("json", "[" * 5_000, "line 1"),
        ("jsonl", '1\n\n{"a": ', "line 3.*cut off"),
        ("jsonl", "[\n1\n]", "use `read_json`"),
    ],
    ids=range(7),
)
def test_bad_json_is_placed(read, kind, content, message):
    with pytest.raises(ToolError, match=message):
        read(content, kind)


def test_json_is_written(written):
    value = [{"é": 10**30}, "a\u2028b\n"]
    assert json.loads(written(value, "json")) == value
    assert list(map(json.loads, written(value, "jsonl").splitlines())) == value


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv"])
@pytest.mark.parametrize("path", ["../outside", "link", "pacc.toml"])
def test_paths_are_confined(tmp_path, kind, path):
    (tmp_path / "work").mkdir()
    (tmp_path / "outside").write_text("1")
    (tmp_path / "work/link").symlink_to(tmp_path / "outside")
    context = ToolContext(workdir=tmp_path / "work")
    with pytest.raises(ToolError, match=r"outside the working folder|protected"):
        getattr(data, f"read_{kind}")(path, context=context)
    with pytest.raises(ToolError, match=r"outside the working folder|protected"):
        getattr(data, f"write_{kind}")(path, [], context=context)
    assert (tmp_path / "outside").read_text() == "1"


def test_a_plan_filters_a_table(tmp_path):
    (tmp_path / "in.csv").write_text("zip;n\n01234;2,5\n00501;1\n")
    plan = """
        step rows = read_csv(path: "in.csv", numbers: ["n"])
        step saved = write_csv(path: "out.tsv", rows: rows.filter(row => row.n > 2))
    """
    assert pacc.run(plan, tools=[data], workdir=tmp_path).status == "completed"
    assert (tmp_path / "out.tsv").read_bytes() == b"zip\tn\r\n'01234\t2.5\r\n"
