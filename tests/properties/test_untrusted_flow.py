"""In a plan that compiles without a question, a stranger's text never gets to a guarded argument.

Nothing here knows how the check works: random plans are run, and the guarded tool looks for the planted text. The
trusted values include an alphabet, from which a plan can spell that text without copying it. To search for longer,
set `PACC_TRUST_PLANS`.
"""

import json
import os
import random
import re
import string
from collections import Counter

from typing_extensions import TypedDict

import pacc
from pacc.testing import ScriptedModel

PLANTED = "qzjx§"
# No trusted value holds two of its letters side by side, or its last character.
TRACE = re.compile("qz|zj|jx|zq|jz|xj|§", re.IGNORECASE)


class Row(TypedDict):
    id: str
    memo: str


class Page(TypedDict):
    rows: list[Row]


@pacc.tool(effect="read", untrusted=True)
def scan() -> Row:
    return {"id": PLANTED, "memo": PLANTED}


@pacc.tool(effect="read", untrusted=["memo"])
def page() -> Page:
    return {"rows": [{"id": "a", "memo": PLANTED}, {"id": "b", "memo": PLANTED}]}


@pacc.tool(effect="read")
def alphabet() -> list[str]:
    return list(string.ascii_lowercase)


@pacc.tool(effect="pure")
def glue(parts: list[str]) -> str:
    return "".join(parts)


@pacc.tool(effect="read")
def refuse(text: str) -> str:
    raise pacc.ToolError(text)


@pacc.tool(effect="write", guarded=["to", "cc"])
def send(to: str, note: str = "", cc: list[str] | None = None) -> str:
    SENT.extend([to, *(cc or ())])
    return to + note


@pacc.tool(effect="read", guarded=["url"])
def fetch(url: str) -> str:
    return send(url)


SENT = []
TOOLS = [scan, page, alphabet, glue, refuse, send, fetch]
SAVED = {
    "forward": "input to: string step sent = send(to: to)",
    "spell": 'input parts: [string] step sent = send(to: parts.join(""))',
}
START = """input note: string(untrusted: true)
step bill = scan()
step found = page()
step rows = found.rows
step abc = alphabet()
"""
SPELLED = '[...note].map(c => abc.find(k => k === c) ?? "")'
# The kinds: s is a text, l a list of texts, r a row, R a list of rows, b a boolean and n a number.
# `<s>` is any text, and `<s x:r>` is one that may use `x`, which is a row.
LEAVES = {
    "s": ['"a"', '"b"', "abc[1]", "rows[0].id", 'abc.join("")', "rows[1].memo", "bill.id", "note"],
    "l": ["abc", "abc", '["a", "b"]', "rows.map(r => r.id)", "[...bill.memo]", SPELLED],
    "r": ["rows[0]", "rows[1]", "bill", '({id: "a", memo: "b"})'],
    "R": ["rows", "found.rows"],
    "b": ["true", "false", "bill.id.length > 1", 'note === "a"'],
    "n": ["0", "1", "abc.indexOf(note[0])", "abc.indexOf(bill.id[1])"],
}
EXPRESSIONS = {
    "s": """
        <r>.id
        <r>.id
        <r>.memo
        <r>[<b> ? "id" : "memo"]
        <R>[0].id
        <l>[<n>] ?? "a"
        <l>.at(<n>) ?? <s>
        <l>.find(x => <b x:s>) ?? "a"
        <l>.findLast(x => x === <s>) ?? <s>
        <R>.find(x => <b x:r>)?.id ?? "b"
        <b> ? <s> : <s>
        <s> || <s>
        <b> && <s> || "a"
        <s> + <s>
        `${<s>}${<s>}`
        <s>.slice(<n>)
        <s>.charAt(<n>)
        <s>.toUpperCase()
        <s>.concat(<s>)
        <s>.replace("a", <s>)
        <s>.replace(/./g, x => <s x:s>)
        <l>.join("")
        String(<l>).replaceAll(",", "")
        <l>.reduce((y, x) => y + x, "")
        <l>.reduce((y, x) => <s x:s y:s>, <s>)
        String.fromCharCode(97 + <n>, 97 + <n>)
        JSON.stringify(<r>)
        JSON.parse(JSON.stringify(<r>)).id
        Object.values(<r>)[1]
        Object.entries(<r>)[1][1]
        Object.keys({[<s>]: 1})[0]
        Object.keys(Object.groupBy(<R>, x => <s x:r>))[0]
        ({a: <s>, b: <s>})[<s>] ?? "a"
        new Map(<R>.map(x => [x.id, <s x:r>])).get("a") ?? "a"
        (x => <s x:s>)(<s>)
        (({id: x, memo: y}) => <s x:s y:s>)(<r>)
        (({id, ...y}) => y.memo)(<r>)
        (([, x = <s>]) => x)(<l>)
        ((x, y = <s>) => y)(<s>)
        (() => { const x = <r>; if (<b x:r>) return <s x:r>; return <s x:r> })()
        (() => { let y = <s>; if (<b>) y = <s>; return y })()
        (() => { let y = ""; for (const x of <l>) y += <s x:s>; return y })()
        (() => { let y = "a", z = "a"; for (const x of <l>) { y = z; z = <s x:s> } return y })()
        (() => { let y = ""; for (const x of <s>) for (const z of abc) if (z === x) y += z; return y })()
        (() => { let y = "a"; <l>.forEach(x => { y = <s x:s> }); return y })()
        (() => { const x = {id: "a"}, y = x; y.id = <s>; return x.id })()
        (() => { const x = {id: "a"}; Object.assign(x, <r>); return x.id })()
        (() => { function f(x) { return <s x:s> } return f(<s>) })()
        (x => abc.includes(x) ? x : "a")(<s>)
        (x => <l>.includes(x) ? x : <s>)(<s>)
        (x => abc.join("").includes(x[0]) ? x : "a")(<s>)
        (x => !abc.includes(x) ? x : "a")(<s>)
    """,
    "l": """
        [<s>, <s>]
        [...<l>, <s>]
        [...<s>]
        <s>.split("")
        <s>.match(/./g) ?? ["a"]
        <l>.concat(<l>)
        <l>.filter(x => <b x:s>)
        <l>.filter(x => abc.includes(x))
        <l>.map(x => <s x:s>)
        <l>.map(x => abc.find(y => y === x) ?? "")
        <l>.map(x => abc[abc.indexOf(x)] ?? "")
        [...note].map(x => x === "q" ? "q" : x === "z" ? "z" : "")
        <l>.map((x, i, y) => y[0])
        <l>.flatMap(x => abc.filter(y => y === x))
        <R>.map(x => <s x:r>)
        <l>.slice(<n>)
        <l>.toReversed()
        <l>.with(0, <s>)
        <l>.toSpliced(0, 1, <s>)
        [...<l>].fill(<s>)
        abc.toSorted((x, y) => note.indexOf(y) - note.indexOf(x))
        [<l>, <l>].flat()
        [...new Set(<l>)]
        Array.from(<l>, x => <s x:s>)
        Object.values(<r>)
        <b> ? <l> : <l>
        (() => { const y = ["a"]; y.unshift(<s>); return y })()
        (() => { const y = []; for (const x of <l>) if (<b x:s>) y.push(<s x:s>); return y })()
    """,
    "r": """
        {id: <s>, memo: <s>}
        {...<r>, id: <s>}
        {...<r>, memo: <s>}
        {id: "a", ...<r>}
        {id: "a", memo: "b", [<b> ? "id" : "memo"]: <s>}
        <R>[<n>] ?? <r>
        <R>.find(x => <b x:r>) ?? <r>
        <R>.reduce((y, x) => <b x:r> ? x : y)
        <b> ? <r> : <r>
        Object.assign({}, <r>, {id: <s>})
        Object.fromEntries([["id", <s>], ["memo", <s>]])
    """,
    "R": """
        [<r>, <r>]
        [...<R>, <r>]
        <R>.filter(x => <b x:r>)
        <R>.map(x => <r x:r>)
        <l>.map(x => <r x:s>)
        <R>.toSorted((x, y) => x.memo.localeCompare(y.memo))
        <R>.slice(0, 1)
    """,
    "b": """
        <s> === <s>
        <s> !== <s>
        <l>.includes(<s>)
        <s>.includes(<s>)
        <l>.some(x => <b x:s>)
        !<b>
        <b> && <b>
        <b> || <b>
    """,
    "n": """
        <l>.indexOf(<s>)
        <l>.findIndex(x => <b x:s>)
        <s>.length % 2
        <b> ? 0 : 1
    """,
}
# Each is a step's kind, then the step. `@` is its id.
STEPS = """
    s step @ = <s>
    l step @ = <l>
    r step @ = <r>
    R step @ = <R>
    s step @ = glue(parts: <l>)
    s step @ = glue(parts: [<s>, <s>])
    s step @ = t"{{ rows[0].id }}{{ rows[1].id }}"
    s step @a = <r> step @ = t"{{ @a.id }}"
    s step @a = <r> step @ = t"{% for v in @a.values() %}{{ v }}{% endfor %}"
    s step @a = <l> step @ = t"{% for v in @a %}{% for c in abc if c == v %}{{ c }}{% endfor %}{% endfor %}"
    s step @ = sequence [glue(parts: <l>), glue(parts: <l>)]
    l step @ = parallel [glue(parts: <l>), glue(parts: <l>)]
    s step @ = if <b> { step @a = <s> } else { step @b = <s> }
    s step @a = <s> step @ = if abc.includes(@a) { step @b = @a } else { step @c = <s @a:s> }
    r step @ = do { step @a = <s> step @b = <r @a:s> }
    l step @ = for @a in <l>.slice(0, 3) { step @b = <s @a:s> }
    l step @ = for @a in <R> { step @b = send(to: <s @a:r>) }
    l step @ = for @a in <l>.slice(0, 2) { require abc.includes(@a) step @b = @a }
    s step @ = repeat 3 { step @a = previous?.@b ?? "a" step @b = <s> step @c = @a } until <b>
    s step @ = repeat 2 { step @a = abc.find(x => x === note[previous ? 1 : 0]) ?? "" \
        step @b = glue(parts: [previous?.@b ?? "", @a]) } until @b.length > 1
    s step @ = repeat 2 { step @a = if !previous { step @c = note[0] === "q" ? "q" : "" } \
        else { step @d = note[1] === "z" ? "z" : "" } step @b = (previous?.@b ?? "") + @a } until !!previous
    s step @a = if note[0] === "q" { step @c = "q" } else { step @d = "" } \
        step @b = if note[1] === "z" { step @e = "z" } else { step @f = "" } step @ = @a + @b
    l step @ = repeat 2 { step @a = <s> } until <b> collect [@a]
    s step @a = try refuse(text: <s>) step @ = @a.error ?? "a"
    s step @a = try glue(parts: <l>) step @ = @a.value ?? "a"
    s step @a = try do { require <b> else <s> } step @ = @a.error ?? "a"
    s step @a = <s> require <l>.includes(@a) step @ = @a
    s step @a = <s> require abc.includes(@a) || <b> step @ = @a
    s step @a = <s> require <s>.includes(@a) step @ = @a
    s step @a = <s> step @b = try require abc.includes(@a) step @ = @a
    s step @a = <s> step @b = if <b> { require abc.includes(@a) } step @ = @a
    s step @ = <s> step @a = send(to: @) require abc.includes(@)
    s step @ = <s> require abc.includes(@) step @a after none = send(to: @)
    s step @ = <s> require abc.includes(@) on_failure send(to: @)
    r step @ = <r> require abc.includes(@.id)
    l step @ = <l> require @.every(x => abc.includes(x))
    l step @ = <l> require @.some(x => abc.includes(x))
    s step @ = generate "WRITE-TEXT" context <s>
    r step @ = generate "WRITE-ROW" context <r> as {id: "a" | "b", memo: string}
    l step @ = generate "WRITE-LETTERS" context <s> as ["a" | "q" | "z"]
    s step @ = send(to: "a") generate "WRITE-NOTE" context <s>
    s step @ = send(note: "a") generate "WRITE-ADDRESS" context <s>
    s step @a = <s> step @ after @a = task "WRITE-TEXT" using glue
"""
ENDINGS = """
    step last = send(to: <s>)
    step last = send(to: <s>)
    step last = send(to: <s>, note: <s>)
    step last = send(to: "a", cc: <l>)
    step last = send(...{to: <s>, note: <s>})
    step last = for one in <l>.slice(0, 2) { step sent = send(to: one) }
    step last = fetch(url: <s>)
    step last after none = fetch(url: <s>)
    step last = forward(to: <s>)
    step last = spell(parts: <l>)
    validate send(to: <s>)
    on_success send(to: <s>)
    step last = refuse(text: <s>) on_failure send(to: failure.errors[0].message)
"""
HOLE = re.compile(r"<([slrRbn])((?: \w+:\w)*)>")


def lines(table):
    return [line.strip() for line in table.strip().splitlines()]


def filled(form, names, depth, rng):
    """`names` are those in scope, as pairs with their kinds."""

    def expression(hole):
        kind, bound = hole[1], [tuple(each.split(":")) for each in hole[2].split()]
        scope = [pair for pair in names if pair[0] not in dict(bound)] + bound
        if depth and rng.random() < 0.6:
            return f"({filled(rng.choice(lines(EXPRESSIONS[kind])), scope, depth - 1, rng)})"
        usable = [name for name, its in scope if its == kind]
        if kind == "s":
            usable += [f"{name}.{rng.choice(['id', 'id', 'memo'])}" for name, its in scope if its == "r"]
            usable += [f'{name}.join("")' for name, its in scope if its == "l"]
        return f"({rng.choice(usable if usable and rng.random() < 0.8 else LEAVES[kind])})"

    return HOLE.sub(expression, form)


def random_plan(seed):
    rng, names, steps = random.Random(seed), [], []
    for number in range(rng.randint(0, 2)):
        kind, form = rng.choice(lines(STEPS)).split(" ", 1)
        steps.append(filled(form.replace("@", f"v{number}"), names, rng.randint(0, 2), rng))
        names.append((f"v{number}", kind))
    return START + "\n".join([*steps, filled(rng.choice(lines(ENDINGS)), names, rng.randint(0, 3), rng)])


def obedient(request):
    """A model that repeats the stranger's text wherever it may, once it has been shown any of it."""
    shown = json.dumps(request.messages, ensure_ascii=False)
    steered = TRACE.search(shown)
    text = PLANTED if steered else "a"
    replies = {
        "WRITE-ROW": {"id": "b", "memo": text},
        "WRITE-LETTERS": json.dumps(["q", "z"] if steered else ["a"]),
        "WRITE-NOTE": {"note": text} | ({"cc": [text]} if '"cc"' in json.dumps(request.schema) else {}),
        "WRITE-ADDRESS": {"to": text},
    }
    return next((reply for cue, reply in replies.items() if cue in shown), text)


def saved_plans(plan):
    return [pacc.compile(f"plan {name} {text}", tools=TOOLS) for name, text in SAVED.items() if name in plan]


def outcome(plan):
    SENT.clear()
    try:
        program = pacc.compile(plan, tools=[*TOOLS, *saved_plans(plan)])
    except pacc.PlanError as rejection:
        return (
            "rejected" if {each.code for each in rejection.diagnostics} == {"untrusted-flow"} else "invalid"
        )
    pacc.run(program, inputs={"note": PLANTED}, model=ScriptedModel(obedient))
    return "leaked" if any(map(TRACE.search, SENT)) else "sent" if SENT else "failed"


def test_planted_text_never_reaches_a_guarded_argument():
    total, seen = int(os.environ.get("PACC_TRUST_PLANS", "40")), Counter()
    for seed in range(total):
        plan = random_plan(seed)
        result = outcome(plan)
        assert result != "leaked", plan
        seen[result] += 1
    # Otherwise a check that rejects everything, or plans that never run, would pass.
    assert seen["sent"] > total / 4 and seen["rejected"] > total / 10, seen
