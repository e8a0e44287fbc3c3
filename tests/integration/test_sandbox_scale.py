"""Honest work on megabytes fits in the budgets of expressions and templates."""

from pacc_runtime.sandbox.templates import render_template
from support.sandbox import evaluate


def test_expressions():
    rows = [{"n": n * 7919 % 100_003, "name": f"row {n}"} for n in range(100_000)]
    text = "rows.filter(r => r.n > 9).sort((a, b) => b.n - a.n).map(r => r.name).join()"
    kept = sorted((row for row in rows if row["n"] > 9), key=lambda row: -row["n"])
    assert evaluate(text, rows=rows) == ",".join(row["name"] for row in kept)
    assert evaluate("text.split(/\\s+/).length", text="lorem ipsum, dolor\n" * 270_000) == 810_001


def test_templates():
    rows = [{"name": f"row {n}", "body": "x" * 200} for n in range(20_000)]
    text = "{% for r in rows | sort(attribute='name') %}{{ loop.index }}. {{ r.name | upper }}: {{ r }}\n{% endfor %}"
    assert render_template(text, {"rows": rows}).count("\n") == 20_000
