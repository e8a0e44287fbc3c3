"""The types of bodies, functions and instances."""

import pytest

import pacc
from pacc_runtime.schemas import describe_type
from support.binding import bound, expr


def as_expression(text):
    return f"(() => {text})()" if text.startswith("{ ") else text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`${n} of ${s}`", "string"),
        ("[...new Set(rows.map(r => r.name))]", "[string]"),
        ("new Set(rows).size + new Date(s).getTime()", "integer"),
        ("new Date(s).toISOString()", "string"),
        ("new Map(rows.map(r => [r.id, r.name])).get(1) ?? s", "string"),
        ("(x => x.temp)(w)", "integer"),
        ("{ const out = []; for (const r of rows) out.push(r.name); return out }", "[string]"),
        ("{ let x = n; if (maybe) x = s; return x }", "integer | string"),
        ("{ const name = r => r.name; return rows.map(name) }", "[string]"),
        ("{ if (n) { return s } else { return s } }", "string"),
        ("{ if (n) return s }", "string | null"),
        ("rows.map(({note = s}) => note)", "[string]"),
    ],
)
def test_the_type_is_known(text, expected):
    found, report = bound(expr(as_expression(text)))
    assert (report.errors, describe_type(found.type)) == ([], expected)


@pytest.mark.parametrize(
    "text",
    [
        "{ const o = {}; for (const r of rows) o[r.name] = r.id; return o.first }",
        "{ const o = {a: 1}; const p = o; p.a = s; p.b = []; return o.a.trim() + o.b.length }",
        "{ const o = {list: []}; o.list.push(w); return o.list[0].temp }",
        "{ const a = []; const b = a; b.push(w); return a[0].temp }",
        "{ const a = []; const add = (list, x) => list.push(x); add(a, w); return a[0].temp }",
        "{ const a = rows.slice(); a.push(w); return a.at(-1).temp }",
        "{ const a = [1]; a[1] = s; return a[1].trim() }",
        "{ const a = [n, s]; a.reverse(); return a[0].trim() }",
        "{ let x = null; for (const r of rows) { if (!x || r.id > x.id) x = r } return x?.id ?? 0 }",
        "{ let a = n, b = s; [a, b] = [b, a]; return a.trim() }",
        "{ const m = new Map([[1, n]]); m.set(2, w); return m.get(2).temp }",
        "{ const first = xs => xs.length ? xs[0] : null; return first([]) }",
        "{ const f = () => w.own; const w = {own: 1}; return f() }",
        "rows.reduce((all, r) => { (all[r.name] ??= []).push(r); return all }, {}).a",
        "rows.map(r => ({id: r.id})).map(r => { r.seen = true; return r })[0].seen",
    ],
)
def test_a_value_that_changes_is_not_held_to_its_first_type(text):
    report = bound(expr(as_expression(text)))[1]
    assert (report.errors, report.warnings) == ([], [])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("`a ${w.¦tmep}`", "`temp`"),
        ("rows.map(r => { const x = r; return x.¦nmae })", "`name`"),
        ("{ const {¦tmep} = w; return tmep }", "`temp`"),
        ("{ const by = {}; for (const r of rows) (by[r.id] ??= []).push(r.¦nmae); return by }", "`name`"),
        ("{ const out = []; rows.forEach(r => out.push(r)); return out[0].¦nmae }", "`name`"),
        ("{ let best = null; for (const r of rows) best = r; return best.¦nmae }", "`name`"),
        ("{ function f(r) { return r.¦nmae } return rows.map(f) }", "`name`"),
        ("{ for (const x of ¦w) return x }", "Object.entries(w)"),
        ("new Set(rows).¦length", "`size`"),
        ("new Set(rows).¦map(r => r)", "[...new Set(rows)]"),
        ("s.¦getFullYear()", "new Date(s)"),
        ("w.¦keys()", "Object.keys(w)"),
        ("¦new Set(rows)", "must be JSON"),
        ("¦rows.map(r => ({seen: new Map()}))", "Object.fromEntries"),
        ("¦/a/", "must be JSON"),
    ],
)
def test_a_sure_fault_is_reported_at_its_place(text, said):
    inputs = "input w: {temp: integer}\ninput rows: [{id: integer, name: string}]\ninput s: string\n"
    line = f"step a = {as_expression(text)}"
    with pytest.raises(pacc.PlanError) as rejection:
        pacc.compile(inputs + line.replace("¦", ""), tools=[])
    (error,) = rejection.value.diagnostics
    assert (error.line, error.column) == (4, line.index("¦") + 1) and said in error.message


@pacc.tool(effect="read", untrusted=True)
def inbox() -> list[str]:
    return []


@pacc.tool(effect="write", guarded=["to"])
def send(to: str) -> None:
    pass


@pytest.mark.parametrize(
    "text",
    [
        "`to ${mail[0]}`",
        "`to ${`${mail}`}`",
        '{ let to = "me"; for (const m of mail) to = m; return to }',
        "{ const out = []; out.push(...mail); return out[0] }",
        '{ const o = {to: "me"}; o.to = mail[0]; return o.to }',
        "new Map([[1, mail[0]]]).get(1)",
        "{ const get = () => mail[0]; return get() }",
        "(({to = mail[0]}) => to)({})",
        '{ { const mail = ["me"] } return mail[0] }',
        '{ const mail = ["me"]; return steps["mail"][0] }',
        't"{% for m in mail %}{{ m }}{% endfor %}"',
    ],
)
def test_untrusted_text_reaches_no_guarded_argument(text):
    with pytest.raises(pacc.PlanError) as rejection:
        pacc.compile(f"step mail = inbox()\nstep sent = send(to: {as_expression(text)})", tools=[inbox, send])
    assert [error.code for error in rejection.value.diagnostics] == ["untrusted-flow"]
