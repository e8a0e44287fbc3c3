import pytest

import pacc
from pacc.checker.values import bind_value
from pacc.diagnostics import Report
from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.templates import render_template
from pacc_runtime.text.places import NOWHERE
from support.binding import bound, codes, decoded, expr, scope_of, template

VALUES = {"w": {"temp": 3, "sky": "sleet"}, "rows": [{"id": 1, "name": "a"}], "n": 2, "s": "x", "maybe": None}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{% for r in rows %}{{ r.nmae }}{% endfor %}", "Did you mean `name`?"),
        (
            "{% if rows %}{% for r in rows | sort(attribute='id') %}{{ r.nmae }}{% endfor %}{% endif %}",
            "`name`",
        ),
        ("{% for r in rows %}{{ loop.idx }}{% endfor %}", "no field `idx`"),
        ("{% set r = rows | first %}{{ r.nmae }}", "`name`"),
        ("{{ rows | map(attribute='nmae') | join }}", "`name`"),
        ("{{ rows | map('name') | join }}", "map(attribute="),
        ("{{ rows | selectattr('id', 'above', 1) }}", "no test `above`"),
        ("{% for i in n %}{% endfor %}", "`for` needs a list"),
        ("{% for k, v in w %}{% endfor %}", "`.items()`"),
        ("{{ n | length }}", "`length` needs a list"),
        ("{{ s | round }}", "`| float`"),
        ("{{ rows.items() }}", "no method `items`"),
        ("{{ n.upper() }}", "`value | upper`"),
        ("{{ 'total ' + n }}", "`~`"),
        ("{{ s > 1 }}", "cannot use `>`"),
        ("{{ n.toFixed(2) }}", "'%.2f' | format"),
        ("{{ s.toUpperCase() }}", "`text | upper`"),
        ("{{ rows.length() }}", "`value | length`"),
        ("{{ n === 1 }}", "`==`"),
        ("{{ n !== 1 }}", "`!=`"),
        ("{{ n && s }}", "`and`"),
        ("{{ n || s }}", "`or`"),
        ("{{ n ? 1 : 2 }}", "`a if condition else b`"),
        ("{{ maybe ?? 2 }}", "default("),
        ("{{ rows.map(r => r.id) }}", "no functions"),
    ],
)
def test_what_is_sure_to_fail_is_rejected_with_advice(text, said):
    (error,) = bound(template(text))[1].errors
    assert said in error.message
    with pytest.raises(EvaluationError):
        render_template(text, VALUES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ (rows | map(attribute='id')).join(', ') }} {{ [1, 2].join() }} {{ rows.length }}", "1 1,2 1"),
        ("{% for r in rows %}{{ r.extra | default('-') }}{% endfor %}", "-"),
        ("{% for r in rows if r.extra is defined %}{{ r.extra }}{% endfor %}", ""),
        (
            "{% for r in rows %}{% if 'extra' not in r %}{% continue %}{% endif %}{{ r.extra }}{% endfor %}",
            "",
        ),
        ("{% for r in rows | selectattr('extra', 'defined') %}{{ r.extra }}{% endfor %}", ""),
        ("{{ n.upper() if n is string else n }}", "2"),
        ("{% set x = 1 %}{% if n %}{% set x = 'a' %}{% endif %}{{ x.upper() }}", "A"),
        ("{% for k, v in w.items() %}{{ k.upper() }}{% endfor %}", "TEMPSKY"),
        ("{% for g in rows | groupby('name') %}{{ g.grouper }}{{ g.list[0].id }}{% endfor %}", "a1"),
        ("{{ '-' * n }}{{ '%d' % n }}{{ rows[-1].id + 1 }}{{ s[:1] + s }} ${{ n }}", "--22xx $2"),
    ],
)
def test_what_works_passes_in_silence(text, expected):
    report = bound(template(text))[1]
    assert (report.errors, report.warnings, render_template(text, VALUES)) == ([], [], expected)


@pytest.mark.parametrize(
    ("text", "code"),
    [("{% if n > 5 %}{{ s | round }}{% endif %}", "may-fail"), ("Hello ${w.sky}", "looks-like-reference")],
)
def test_what_may_be_meant_is_a_warning(text, code):
    report = bound(template(text))[1]
    assert (report.errors, codes(report.warnings)) == ([], [code])


def test_a_run_joins_a_list_of_unknown_type():
    assert (
        pacc.run("input ids: any\nstep a = t\"{{ ids.join('+') }}\"", tools=[], inputs={"ids": [1, 2]}).output
        == "1+2"
    )


def test_a_run_of_the_first_format_accepts_and_fails_what_it_did():
    report = Report()
    report.is_first_language = True
    bind_value(
        decoded([template("{{ n | length }}"), expr("[...n]"), expr("/a/")]), NOWHERE, scope_of(), report
    )
    assert report.errors == []
    with pytest.raises(EvaluationError, match="no method `join` on a list"):
        render_template("{{ rows.join() }}", VALUES, is_first_format=True)
