"""Runs the plans in cases/, which lines of `---` separate.

`#! code: words` expects an error on its line whose message has those words, and `#? code: words` a warning.
Missing and unexpected ones both fail, except that only unused.plans looks at `unused-step`.
"""

import re
from pathlib import Path

import pytest

import pacc
from pacc.syntax.sources import read_plan
from support.properties import TOOLS

ANNOTATION = re.compile(r"#([!?]) ([\w-]+)(?:: ([^#\n]*))?")


def cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.plans")):
        above = 0
        for text in path.read_text(encoding="utf-8").split("---\n"):
            # Padded, so that diagnostics give lines of the file.
            yield pytest.param(path.stem, "\n" * above + text, id=f"{path.stem}:{above + 1}")
            above += text.count("\n") + 1


def diagnostics(text, tmp_path):
    path = tmp_path / "case.plan"
    path.write_text(text, encoding="utf-8")
    try:
        return pacc.compile(path, tools=TOOLS).warnings
    except pacc.PlanError as error:
        return error.diagnostics + error.warnings


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


@pytest.mark.parametrize(("topic", "text"), list(cases()))
def test_case(topic, text, folder):
    expected = [
        (number, "error" if mark == "!" else "warning", code, words.strip())
        for number, line in enumerate(text.split("\n"), 1)
        for mark, code, words in ANNOTATION.findall(line)
    ]
    found = [each for each in diagnostics(text, folder) if topic == "unused" or each.code != "unused-step"]
    found.sort(key=lambda each: each.line)
    assert [(each.line, each.severity, each.code) for each in found] == [each[:3] for each in expected], found
    for diagnostic, (*_, words) in zip(found, expected, strict=True):
        assert words in diagnostic.message


def test_json_faults_are_all_reported_in_source_order_at_their_own_columns():
    text = """{"steps": [
  {"id": "a", "operations": [{"tool": "ad", "args": {"a": {"$ref": "nope"}}}]},
  {"id": "b", "depends_on": ["a", "c"], "value": {"$expr": "1 + zed"}}],
 "inputs": {"n": {"type": "integer", "default": "x"}}}"""
    with pytest.raises(pacc.PlanError) as caught:
        pacc.compile(text, tools=TOOLS)
    lines = text.split("\n")
    assert [
        (each.code, lines[each.line - 1][each.column - 1 :][:3]) for each in caught.value.diagnostics
    ] == [
        ("unknown-tool", '"ad'),
        ("unknown-name", "nop"),
        ("unknown-name", '"c"'),
        ("unknown-name", "zed"),
        ("type-mismatch", '"x"'),
    ]


def test_a_long_cycle_is_printed_short():
    steps = [{"id": f"s{n}", "value": {"$ref": f"s{(n + 1) % 2000}"}} for n in range(2000)]
    with pytest.raises(pacc.PlanError, match=r"s18 -> \.\.\. -> s1999 -> s0"):
        pacc.compile({"steps": steps}, tools=TOOLS)


def test_compiling_leaves_the_plans_own_schemas_as_written():
    plan = {"inputs": {"n": {"type": "float"}}, "steps": [{"value": {"$ref": "n"}}]}
    program = pacc.compile(plan, tools=TOOLS)
    assert program.plan == read_plan(plan)[0]
    assert program.to_dict()["inputs"] == {"n": {"type": "number"}}
