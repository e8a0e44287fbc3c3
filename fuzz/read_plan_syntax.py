"""Fuzzes the `.plan` reader, formatter and printer, and the expression parser. Needs `pip install atheris`.

    python fuzz/read_plan_syntax.py -max_total_time=600 CORPUS_FOLDER

Seed the folder with a few `.plan` files. Any text must give a plan or located diagnostics; a plan must keep
its meaning when it is formatted, and settle after one pass of formatting or printing.
"""

import sys

import atheris

with atheris.instrument_imports(include=["pacc"]):
    from pacc.diagnostics import PlanError, Report
    from pacc.expressions.parser import parse_expression
    from pacc.expressions.printer import print_expression
    from pacc.expressions.tree import ExpressionError
    from pacc.syntax.json_form.decoder import decode_plan
    from pacc.syntax.text.formatter import format_source
    from pacc.syntax.text.printer import print_plan
    from pacc.syntax.text.reader import read_plan_syntax
    from pacc_runtime.text.places import Source


def check_expression(text: str) -> None:
    try:
        node = parse_expression(text)
    except ExpressionError as error:
        assert 0 <= error.offset <= len(text)
    else:
        assert parse_expression(print_expression(node)) == node


def printed(text: str) -> str | None:
    """The plan in its canonical spelling, or None if it has a fault."""
    source = Source(text)
    report = Report(source)
    try:
        plan = decode_plan(*read_plan_syntax(source, report), report)
        report.raise_errors()
    except PlanError as error:
        assert error.diagnostics and all(diagnostic.line for diagnostic in error.diagnostics)
        assert str(error)
        return None
    return print_plan(plan)


def check_plan(text: str) -> None:
    canonical = printed(text)
    if canonical is None:
        return
    formatted = format_source(Source(text))
    assert format_source(Source(formatted)) == formatted
    assert printed(formatted) == canonical
    again = printed(canonical)
    assert again is not None and printed(again) == again


def check(data: bytes) -> None:
    text = data.decode(errors="surrogateescape" if data.startswith(b"#") else "ignore")
    check_plan(text)
    check_expression(text.rpartition(" = ")[2])


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
