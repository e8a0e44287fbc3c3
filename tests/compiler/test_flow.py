"""A stranger may choose among trusted values, and may not supply one."""

import pytest
from typing_extensions import TypedDict

import pacc
from pacc.testing import ScriptedModel


class Bill(TypedDict):
    iban: str
    memo: str


class Account(TypedDict):
    owner: str
    last: Bill
    extra: dict


@pacc.tool(effect="read", untrusted=True)
def scanned() -> Bill:
    return {"iban": "BB2", "memo": "XX9"}


@pacc.tool(effect="read", untrusted=["memo"])
def statements() -> list[Bill]: ...


@pacc.tool(effect="read", untrusted=["memo"])
def account() -> Account: ...


@pacc.tool(effect="read")
def payees() -> list[str]: ...


@pacc.tool(effect="read")
def listing() -> str: ...


@pacc.tool(effect="read")
def look(one, two=None): ...


@pacc.tool(effect="write", guarded=["to", "cc"])
def pay(to, note: str = "", cc: str | None = None):
    return [to, note, cc]


TOOLS = [scanned, statements, account, payees, listing, look, pay]
START = "step b = scanned()\nstep rows = statements()\nstep known = payees()\nstep text = listing()\n"
PICK = "known.find(k => k === b.iban)"
CHECK = "require known.includes(b.iban)\n"
PAY = "step p = pay(to: b.iban)"


def faults(steps):
    if "pay(" not in steps:
        steps = f"step p = pay(to: {steps})"
    try:
        pacc.compile(START + steps, tools=TOOLS)
    except pacc.PlanError as error:
        return [each.code for each in error.diagnostics if each.severity == "error"]
    return []


@pytest.mark.parametrize(
    "steps",
    [
        PICK + ".toLowerCase()",
        "known[b.memo.length]",
        "known.slice(0, b.memo.length).concat(rows.map(r => r.iban))",
        "rows.toSorted((x, y) => x.memo.localeCompare(y.memo)).at(-1).iban",
        "rows.map(({iban, memo}) => ({to: iban, memo}))[0].to",
        "rows.flatMap(r => [r.iban])",
        '({...b, iban: "AA1"}).iban',
        "[...rows, {iban: known[0], memo: b.memo}].find(r => { return r.memo === b.memo }).iban",
        'b.memo.split(",").filter(t => known.some(k => k === t))',
        't"{{ rows[0].iban }}!"',
        "step a = account()\nstep p = pay(to: a.last.iban + a.owner)",
        "step t = try statements()\nstep p = pay(to: t.value[0].iban)",
        "step a = parallel [scanned(), payees()]\nstep p = pay(to: a[1])",
        "step a = for r in rows { step o = {to: r.iban, m: r.memo} }\nstep p = pay(to: a[0].to)",
        'step a = repeat 2 { step o = {to: previous?.o.to ?? "A", m: b.memo} } until b.memo === "" collect o\n'
        "step p = pay(to: a[0].to)",
        f"step a = look(one: {PICK})\nstep p = pay(to: a.email)",
        'step g = generate "?" context b as {to: ["A" | "B"], why: string}\nstep p = pay(to: g.to)',
        CHECK + "step a = try do { " + PAY + " }",
        'require b.memo !== "" && rows.some(r => r.iban === b.iban)\n' + PAY,
        'step all = b.memo.split(",")\nrequire all.every(t => known.includes(t))\nstep p = pay(to: all)',
        "step a = if known.includes(b.iban) { " + PAY + " }",
        'step e = wait "e"\nrequire known.includes(e)\nstep p = pay(to: e)',
        "step s = sleep `${b.memo}`\nstep p = pay(to: s)",
        "step a = look(one: 1) undo pay(to: a, note: b.memo)",
        "step a = try statements() undo pay(to: a.value[0].iban)",
        CHECK + "step a = look(one: 1) undo pay(to: b.iban)",
        "step a = look(one: 1) undo look(one: b)\nstep p = pay(to: a)",
    ],
)
def test_trusted_fields_and_whole_choices_pass(steps):
    assert faults(steps) == []


@pytest.mark.parametrize(
    "steps",
    [
        "rows[0]",
        "rows[0][b.memo]",
        "({iban: known[0], ...b}).iban",
        "Object.keys({[b.memo]: 1})",
        "known.concat(b.memo)[2]",
        "rows.map(({memo: iban}) => iban)",
        "rows.map(({nope = b.memo}) => nope)",
        "known.map(b => steps.b.memo)",
        "rows.map((r, i, all) => all[i].memo)",
        "known.map(k => { const m = b.memo; return m })",
        "[[]].map(own => [own.push(b.memo), own][1])",
        "new Map([[1, b.memo]]).get(1)",
        "text.slice(b.memo.length)",
        "text[b.memo.length]",
        PICK + ' + "x"',
        "known.filter(k => b.memo.includes(k)).length",
        '[...b.memo].map(c => [..."ABX9"].find(a => a === c)).join("")',
        f'step c = {PICK}\nstep p = pay(to: t"{{{{ c }}}}{{{{ c }}}}")',
        't"{{ rows[0].iban }}{{ rows | last }}"',
        "step a = account()\nstep p = pay(to: a.extra.anything)",
        'step a = for c in [...b.memo] { step o = if c === "X" { step x = "X" } else { step y = "9" } }\n'
        'step p = pay(to: a.join(""))',
        'step a = repeat 9 { step s = (previous?.s ?? "") + "X" } until s.length > b.memo.length\n'
        "step p = pay(to: a)",
        'step a = repeat 9 { step s = if b.memo === "" { step x = look(one: previous?.s ?? "") } } until false\n'
        "step p = pay(to: a)",
        f"step a = look(one: {PICK}, two: {PICK})\nstep p = pay(to: a)",
        "step t = try statements()\nstep p = pay(to: t.error)",
        'step g = generate "?" context b as {to: "A" | string}\nstep p = pay(to: g.to)',
        "require text.includes(b.iban)\n" + PAY,
        "require [b.memo].includes(b.iban)\n" + PAY,
        "require known.includes(b.iban) || true\n" + PAY,
        "require rows.some(b => known.includes(b.iban))\n" + PAY,
        PAY + "\n" + CHECK,
        "step a = do { " + CHECK + " }\n" + PAY,
        "step a = try do { " + CHECK + PAY + " }",
        "step a = [c, d]\n" + PAY + "\nstep c = " + CHECK + "step d = look(one: p)",
        CHECK + "on_failure pay(to: b.iban)",
        'step e = wait "e" as {to: string}\nstep p = pay(to: e.to)',
        'step e = try wait "e"\nstep p = pay(to: e.value)',
        "step s = try sleep `${b.memo}`\nstep p = pay(to: s.error)",
        "step a = scanned() undo pay(to: a.iban)",
        "step a = try scanned() undo pay(to: a.value.iban)",
        "step a = look(one: 1) undo pay(to: b.iban)\n" + CHECK,
        "step a = if known.includes(b.iban) { step x = 1 } else { " + PAY + " }",
        'step p = pay(to: "A") generate "?" context b as {cc: string}',
    ],
)
def test_what_a_stranger_supplies_or_spells_is_rejected(steps):
    assert faults(steps) == ["untrusted-flow"]


@pytest.mark.parametrize(
    "step", ['wait "e"', "look(one: 1) undo scanned()", "try look(one: 1) undo scanned()"]
)
def test_a_failure_may_quote_an_event_or_an_undo(step):
    with pytest.raises(pacc.PlanError, match="untrusted-flow"):
        pacc.compile(f"step a = {step}\non_failure pay(to: failure.errors[0].message)", tools=TOOLS)


def test_an_undo_that_a_stranger_steers_can_wait_for_a_person(tmp_path):
    plan = "step a = try scanned() undo pay(to: a.value.iban)\nrequire false"
    (asked,) = pacc.run(plan, tools=TOOLS, on_untrusted="ask", journal=tmp_path / "j.db").waiting
    assert (asked.reason, asked.args) == ("untrusted-flow", {"to": "BB2"})
    assert "the untrusted result of `scanned` -> `a` -> `to`" in asked.message


def test_a_generated_call_leaves_out_an_optional_guarded_argument():
    model = ScriptedModel([{"note": "hi", "cc": "XX9"}])
    plan = 'step b = scanned()\nstep p = pay(to: "A") generate "Write a note." context b'
    assert pacc.run(plan, tools=TOOLS, model=model).output == ["A", "hi", None]
    assert list(model.requests[0].schema["properties"]) == ["note"]
