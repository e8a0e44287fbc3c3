"""spec/diagnostics.md has a row for each code in the source, and for no other. A new code needs only its row."""

import ast
import re
from pathlib import Path

import pytest

from pacc_runtime import limits

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "spec/diagnostics.md").read_text(encoding="utf-8")
CODE = re.compile(r"[a-z]+(-[a-z]+)*")

# What takes a code as a positional argument, and where. Anything named `code` is found as well.
TAKERS = dict.fromkeys(
    ["error", "_error", "warning", "warn", "diagnostic", "Diagnostic", "Fault", "Failed"], 0
)
TAKERS |= {"failing": 1, "EvaluationError": 1, "ReadError": 2, "ExpressionError": 2, "fault": 0, "_about": 2}


def code_expressions(node):
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments) if name in TAKERS:
            return arguments[TAKERS[name] :][:1]
        case ast.keyword("code", value) | ast.Assign([ast.Name("code" | "UNDO_FAILED")], value):
            return [value]
        case ast.Dict([ast.Constant("code"), *_], [value, *_]):
            return [value]
        case ast.arguments():
            pairs = zip(reversed(node.args), reversed(node.defaults), strict=False)
            return [default for parameter, default in pairs if parameter.arg == "code"]
    return []


def literals(expression):
    match expression:
        case ast.IfExp(_, chosen, otherwise):
            return [*literals(chosen), *literals(otherwise)]
        case ast.Constant(str(text)) if CODE.fullmatch(text):
            return [text]
    return []


def codes_in_source():
    """Each with one place where it stands."""
    return {
        code: f"{path.relative_to(ROOT)}:{expression.lineno}"
        for folder in ("pacc", "runtime")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        for expression in code_expressions(node)
        for code in literals(expression)
    }


def test_the_page_lists_exactly_the_codes_of_the_source():
    tables = re.findall(r"^\| Code \|.*\n(?:\|.*\n)+", PAGE, re.M)
    listed, found = set(re.findall(r"^\| `(.+?)` \|", "".join(tables), re.M)), codes_in_source()
    assert {code: place for code, place in found.items() if code not in listed} == {}, "Add a row for each."
    assert listed - found.keys() == set(), "Remove these rows, or add what raises them to TAKERS."


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.startswith("MAX_")])
def test_the_page_gives_each_limit(name):
    value = getattr(limits, name)
    assert f"| {value >> 20} MB |" in PAGE or f"| {value:,} |" in PAGE
