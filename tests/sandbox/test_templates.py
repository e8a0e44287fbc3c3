"""What templates print, what they read, what is refused, and each way in which one tries to hang."""

import subprocess
import sys

import jinja2
import pytest

from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.jinja import meter
from pacc_runtime.sandbox.templates import inspect_template, render_template

DATA = {
    "rows": [{"name": "pear", "n": 2}, {"name": "Fig", "n": 10}, {"name": "fig", "n": 2, "tag": "x"}],
    "d": {"items": [1, None], "text": "{{ 7 * 7 }} <é>", "ok": True, "__class__": 1},
    "s": " One two,three\nfour ",
    "my-id": 2**53 + 1,
}


@pytest.mark.parametrize(
    "text",
    [
        "{% for r in rows if r.n < 5 %}{{ loop.index }}/{{ loop.length }}{{ ', ' if not loop.last }}{% endfor %}",
        "{% for r in rows %}{{ loop.cycle('a', 'b') }}{{ loop.revindex0 }}{% else %}none{% endfor %}",
        "{% for r in rows %}{% if loop.previtem is defined %}{{ loop.previtem.n }}{% endif %}{% endfor %}",
        "{% for r in [] %}x{% else %}none{% endfor %}{% for k, v in rows[0].items() %}{{ k }}={{ v }}{% endfor %}",
        "{% set n = 1 %}{% for r in rows %}{% set n = n + r.n %}{{ n }}{% endfor %}{{ n }}",
        "{% set ns = namespace(n=0) %}{% for r in rows %}{% set ns.n = ns.n + r.n %}{% endfor %}{{ ns.n }}",
        "{% for r in rows %}{% if r.n > 5 %}{% break %}{% endif %}{{ r.n }}{% endfor %}",
        "{% if rows[0].n > 5 %}a{% elif 1 < rows[0].n <= 2 %}b{% else %}c{% endif %}",
        "{% set x | upper %}a{{ s }}{% endset %}{{ x }}{% filter trim %} b {% endfilter %}",
        "{% with a = 1, b = 2 %}{{ a + b }}{% endwith %} a {#- c -#} b {{- 1 -}} \n{% raw %}{{ x }}{% endraw %}\n",
        "{{ 7 // 2 }} {{ 7 / 2 }} {{ -7 % 3 }} {{ 2 ** 70 }} {{ '-' * 3 }} {{ 'a' + 'b' ~ 1 }} {{ s[1:-1:2] }}",
        "{{ rows | map(attribute='name') | map('upper') | unique | join(', ') }}",
        "{{ rows | sort(attribute='n,name', reverse=true) | join(' ', attribute='name') }}",
        "{{ rows | selectattr('n', '>', 2) | list | length }} {{ rows | rejectattr('tag', 'defined') | list | count }}",
        "{{ rows | sum(attribute='n') }} {{ (rows | max(attribute='n')).name }} {{ (rows | last).n }}",
        "{% for g in rows | groupby('name') %}{{ g.grouper }}{{ g.list | length }}{% endfor %}",
        "{{ range(7) | batch(3, 0) | list }} {{ range(7) | slice(3, 0) | list }} {{ range(5) | select('odd') | list }}",
        "{% for k, v in {'b': 1, 'A': 2} | dictsort %}{{ k }}{% endfor %}",
        "{{ s | title }}{{ s | trim | capitalize }}{{ s | wordcount }}{{ s | indent(2, true) }}{{ s | center(30) }}",
        "{{ s | truncate(9, leeway=0) }}{{ s | wordwrap(5) }}{{ s | replace('o', 0) }}{{ s | urlencode }}",
        "{{ '<b>a</b> &amp;' | striptags }}{{ d.text | e }}{{ 1500 | filesizeformat }}",
        "{{ '4.7' | int }} {{ 'x' | int(3) }} {{ '1' | float }} {{ 2.567 | round(2) }} {{ 2.1 | round(0, 'ceil') }}",
        "{{ '%5.1f%% %s' | format(2.55, 'a') }} {{ '%s-%03d' % ('a', 1) }} {{ '{:,.2f} {n}'.format(1e4, n=1) }}",
        "{{ s.strip().split(',')[1].upper() }} {{ '+'.join(s.split()) }} {{ rows[0].get('x', 5) }}",
        "{{ d.x | default('none') }} {{ '' | default('a') }} {{ '' | d('a', true) }} {{ nobody | default(1) }}",
    ],
)
def test_as_in_jinja(text):
    environment = jinja2.Environment(keep_trailing_newline=True, extensions=["jinja2.ext.loopcontrols"])
    assert render_template(text, DATA) == environment.from_string(text).render(DATA)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("{{ d.items }} {{ d.ok }} {{ d.items[1] }} {{ rows.length }}\r\n", "[1, null] true null 3\r\n"),
        ("{{ d.items | length }} {{ s.length }} {{ d.items() | first | first }}\r\n", "2 20 items\r\n"),
        ("{{ d.text }}{{ d.text | tojson }}", '{{ 7 * 7 }} <é>"{{ 7 * 7 }} <é>"'),
        ("{{ d.ok ~ d.items }} {{ d.items | join('|') }} {{ none | string }}", "true[1, null] 1|null null"),
        ("{{ '%s' % [true] }} {{ '{}'.format(none) }} {{ rows[0] }}", '[true] null {"name": "pear", "n": 2}'),
        ('{{ steps["my-id"] }} {{ steps["my-id"] + 1 }}', f"{2**53 + 1} {2**53 + 2}"),
        ("{{ d.a.b.c | default(0) }} {{ d.items[1] == null }} {{ d['__class__'] }}", "0 true 1"),
        ("{ {{ rows[0].n }} }} {{ {1: 'a'}[1] }}", "{ 2 }} a"),
    ],
)
def test_values_print_as_json(text, expected):
    assert render_template(text, DATA) == expected


@pytest.mark.parametrize(
    "text, hint",
    [
        ("{{ row }}", "`row` is not defined. Did you mean `rows`"),
        ("{{ rows[0].title }}", "`rows\\[0\\]` has no field `title`. Its fields are `name`, `n`"),
        ("{% if d.keys %}{% endif %}", "no field `keys`"),
        ("{{ rows[3] }}", "no item 3"),
        ("{{ rows | map(attribute='tag') }}", "no field `tag`"),
        ("{{ s + 1 }}", "Join texts with `~`"),
        ("{{ 1 / 0 }}", "zero"),
        ("{{ 1e308 * 10 }}", "not finite"),
        ("{{ steps['my-id'] / 1 }}", "round"),
        ("{{ rows | sort }}", "cannot order"),
        ("{{ rows.upper() }}", "no method `upper` on a list"),
        ("{{ s.split(1) }}", "cannot use"),
        ("{% for k, v in d %}{% endfor %}", "items"),
        ("{% for r in rows %}{{ loop }}{% endfor %}", "one of its fields"),
        ("{{ '{0.__class__}'.format(d) }}", "a position or a name"),
        ("{{ '%c' % 55296 }}", "not supported"),
        ("{{ rows | map('attr', '__class__') }}", "no filter `attr`"),
        ("{% set d.x = 1 %}", "namespace"),
    ],
)
def test_errors(text, hint):
    with pytest.raises(EvaluationError, match=hint):
        render_template(text, DATA)


@pytest.mark.parametrize(
    "text, declared, uses",
    [
        ("{{ a.b[0] }} {{ c }}", "", [("a", ("b", 0), 3), ("c", (), 16)]),
        ("\r\n {{- a['x y'].z[b].c | upper }}", "", [("a", ("x y", "z"), 7), ("b", (), 18)]),
        ("{{ steps['a-b'].c }}", "", [("a-b", ("c",), 3)]),
        ("{{ steps.a }}", ["steps"], [("steps", ("a",), 3)]),
        ("{{ a.b | default(1) }}{{ a.c.items() }}", "", [("a", (), 3), ("a", ("c",), 25)]),
        ("{% if a.b is defined %}{{ a.b }}{% endif %}", "", [("a", (), 6), ("a", (), 26)]),
        ("{% for x in a.b %}{{ x ~ loop.index }}{% endfor %}{{ x }}", "", [("a", ("b",), 12), ("x", (), 53)]),
        ("{% set a = a.b %}{{ a.c }}{{ range(1) }}", "", [("a", ("b",), 11)]),
        ("{% if 1 %}{% set x = 1 %}{% endif %}{{ x }}", "", []),
        ("{% if 1 %}{% set x = 1 %}{% endif %}{{ x }}", "x", [("x", (), 39)]),
    ],
)
def test_uses(text, declared, uses):
    info = inspect_template(text, list(declared))
    assert ([(use.name, use.path, use.offset) for use in info.uses], info.faults) == (uses, ())


@pytest.mark.parametrize(
    "text, at, hint",
    [
        ("é\r\n{{ a b }}", "b }}", "does not parse"),
        ("{{ a && b }}", "&&", "as words"),
        ("{% for x in a %}{% endif %}", "endif", "endfor"),
        ("{{ a | uper }}", "uper", "`upper`"),
        ("{{ a | random }}", "random", "no filter"),
        ("{{ a | truncate(size=3) }}", "truncate", "cannot be called this way"),
        ("{{ a.__class__ }}", ".__class__", "not allowed"),
        ("{{ a.append(1) }}", ".append", "no method"),
        ("{{ lipsum() }}", "lipsum", "no function"),
        ("{{ len(a) }}", "len", "| length"),
        ("{{ steps[a] }}", "steps", "written out"),
        ("{{ '\\ud800' }}", "'", "surrogate"),
        ("{% include 'x' %}", "include", "`include`"),
        ("{% macro f() %}{% endmacro %}", "macro", "`macro`"),
        ("{% for x in a recursive %}{% endfor %}", "for", "recursive"),
        ("{% break %}", "break", "only in a `for`"),
    ],
)
def test_faults(text, at, hint):
    (fault,) = inspect_template(text, ()).faults
    assert fault.offset == text.index(at)
    assert hint in fault.message


@pytest.mark.parametrize(
    "text",
    [
        "{{" + "(" * 999,
        "{{" + "-" * 9999 + "1}}",
        "{{" + "1+" * 999 + "1}}",
        "{%if 1%}" * 999,
        "{{" + "9" * 9999 + "}}",
    ],
    ids=["brackets", "signs", "sum", "blocks", "digits"],
)
def test_oversized_templates_are_faults(text):
    assert inspect_template(text, ()).faults


DOUBLED = "{% set n = namespace(a=[1], b=[1]) %}{% for i in range(60) %}{% set n.a = [n.a, n.a] %}"
DOUBLED += "{% set n.b = [n.b, n.b] %}{% endfor %}"


@pytest.mark.parametrize(
    "text",
    [
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' * 9000000000 }}",
        "{{ [1] * 9000000000 }}",
        "{{ 'a' | center(9000000000) }}",
        "{{ 'a'.zfill(9000000000) }}",
        "{{ 'a' | indent(9000000000) }}",
        "{{ [1] | tojson(9000000000) }}",
        "{{ [1] | batch(9000000000, 0) }}",
        "{{ [1] | slice(9000000000) }}",
        "{{ 1 | round(-9000000000) }}",
        "{{ '%9000000000d' % 1 }}",
        "{{ '{:9000000000}'.format(1) }}",
        "{{ range(9000000000) }}",
        "{{ text | replace('a', text) }}",
        "{{ text | wordwrap(1) }}",
        "{{ range(9999) | join(text) }}",
        "{{ text.rfind('b' ~ text[:9999]) }}",
        "{{ ([[1]] * 9999) | sum(start=[]) }}",
        "{% for i in range(9999) %}{{ text }}{% endfor %}",
        "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
        "{% set n = namespace(a=1) %}{% for i in range(999) %}{% set n.a = [n.a] %}{% endfor %}{{ n.a }}",
        *(
            DOUBLED + use
            for use in ("{{ n.a }}", "{{ n.a == n.b }}", "{{ n.a in [n.b] }}", "{{ [n.a, n.b] | max }}")
        ),
    ],
)
def test_work_is_bounded(text, monkeypatch):
    monkeypatch.setattr(meter, "MAX_STEPS", 100_000)
    monkeypatch.setattr(meter, "_STEPS_PER_ROW", 10)
    assert not inspect_template(text, ()).faults
    with pytest.raises(EvaluationError):
        render_template(text, {"text": "a" * 100_000})


def test_rows_bring_steps_of_their_own_except_in_a_run_of_the_first_format(monkeypatch):
    monkeypatch.setattr(meter, "MAX_STEPS", 1_000)
    text, variables = "{% for n in page.rows %}{{ n | abs }}{% endfor %}", {"page": {"rows": [-1] * 200}}
    assert render_template(text, variables) == "1" * 200
    with pytest.raises(EvaluationError, match="too much work"):
        render_template(text, variables, is_first_format=True)
    with pytest.raises(EvaluationError, match="too much work"):
        render_template("{% for m in page.rows %}" + text + "{% endfor %}", variables)


def test_inserting_paths_needs_no_jinja():
    program = (
        "import sys; from pacc_runtime.sandbox.templates import render_template;"
        "print(render_template('{{ a.b[0] }}', {'a': {'b': [1]}}), 'jinja2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1 False\n"
