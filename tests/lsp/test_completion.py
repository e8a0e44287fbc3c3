"""In each text, `¦` is the cursor."""

import pytest

from pacc.lsp.completion import complete
from pacc.lsp.documents import Document
from pacc.lsp.hover import look_up
from pacc.lsp.server import diagnose

START = 'input limit: integer\nstep page = search(query: "x")\n'
TICKET = ["id", "state", "tags"]
ARGUMENTS = ["query", "order", "exact", "where"]


def items_at(marked, toolbox):
    return complete(Document("untitled:a", marked.replace("¦", "")), marked.index("¦"), toolbox.specs)


def labels_at(marked, toolbox):
    return [item.label for item in items_at(marked, toolbox)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("step a = search(¦", ARGUMENTS),
        ("step a = search(¦)", ARGUMENTS),
        ("step a = search(qu¦\nstep b = 1", ARGUMENTS),
        ('step a = search(query: "a, b", ¦, exact: true)', ["order", "where"]),
        ('step a = search(\n  query: "x"\n  ¦\n)', ["order", "exact", "where"]),
        ('step a = search(que¦ry: "x", order: "new")', ["query", "exact", "where"]),
        ("step a = parallel [search(query: 1), `desk.close`(¦", ["id"]),
        ("on_failure `desk.close`(¦", ["id"]),
        ("step a = unknown(¦", []),
        ('step a = search(query: "x") undo ¦', ["search", "`desk.close`"]),
        ('step a = search(query: "x") undo `desk.close`(¦', ["id"]),
        ('step a = search(query: "x") undo `desk.close`(id: a.¦', ["tickets", "total"]),
        ('step a = wait "e" as {yes: boolean}\nstep b = a.¦', ["yes"]),
        ("step a = wait `e-${page.¦}`", ["tickets", "total"]),
        ("step a = search(where: [{¦", ["state", "owner"]),
        ('step a = search(where: [{state: "¦"}])', ['"open"', '"closed"']),
        ('step a = search(order: "¦', ['"new"', '"old"']),
        ('step a = search(order: "n¦)\noutput a', ['"new"', '"old"']),
        ('step a = page.tickets[0].state == "¦"', ['"open"', '"closed"']),
        ('step a = search(query: "¦")', []),
        ("step a = page.¦", ["tickets", "total"]),
        ("step a = page?.to¦\noutput a", ["tickets", "total"]),
        ('step a = page["¦"]', ['"tickets"', '"total"']),
        ("step a = search(query: page.¦\nstep b = 1", ["tickets", "total"]),
        ("step a = page.tickets[0].¦", TICKET),
        ("step a = page.tickets.filter(t => t.¦", TICKET),
        ("step a = page.tickets.filter(t => t.id > 1).at(0).¦", TICKET),
        ("step a = page.tickets.reduce((sum, t) => sum + t.¦, 0)", TICKET),
        ("step a = page.tickets.map(t => { const u = t; return u.¦ })", TICKET),
        ("step a = page.tickets.map(function (t) { if (t.¦) return 1 })", TICKET),
        ("step a = (() => {\n  for (const t of new Set(page.tickets)) {\n    t.¦\n  }\n})()", TICKET),
        ("step a = page.tickets.map(t => {\n  const {id, ...r} = t\n  return t.¦", TICKET),
        ("step a = page.tickets.map(t => `n ${t.¦}`)", TICKET),
        ("step a = page.tickets.map(t => `n ${t.¦\nstep b = 1", TICKET),
        ("step a = [page].map(({tickets}) => tickets[0].¦)", TICKET),
        ("for t in page.tickets {\n  step a = `desk.close`(id: t.¦\n}", TICKET),
        ("for t in page.tickets {\n  if t.¦", TICKET),
        ("for t in page.tickets {\n  if t.¦ {\n step a = 1 } }", TICKET),
        ('for t in page.tickets { step a = t"No. {{ t.¦ }}" }', TICKET),
        ('step a = t"{% if page.¦', ["tickets", "total"]),
        ('step a = t"page.¦"', []),
        ("step a = try search(query: 1)\noutput a.¦", ["ok", "value", "error"]),
        ('step a = generate "x" as {mood: string}\noutput a.¦', ["mood"]),
        ("step a = later.¦\nstep later = {n: 1}", ["n"]),
        ("repeat 3 { step r = {done: true} } until r.¦", ["done"]),
        ("repeat 3 { step r = 1\n step s = previous?.¦ }", ["r", "s"]),
        ('validate search(query: "x") expect $.¦', ["tickets", "total"]),
        ("on_failure search(query: failure.¦)", ["errors", "calls"]),
        ("step a = JSON.¦", ["parse", "stringify"]),
        ("step a = nothing.¦", []),
        ("step a = 1.¦", []),
        ('step a = search(query: "x"¦)', []),
        ("validate ¦", ["search", "`desk.close`"]),
        ("step a = sea¦(query: 1)", ["search", "`desk.close`"]),
        ('task "Do it." using search, ¦', ["search", "`desk.close`"]),
        ("step a after ¦", ["page", "none"]),
        ("step a = 1\nstep b after a, ¦ = 1", ["a", "page", "none"]),
        ("for t ¦", ["in"]),
        ("for t in page.tickets ¦", ["max", "concurrency"]),
        ("for ¦", []),
        ("step a = 1 # page.¦", []),
        ("# ¦\nstep a = 1", []),
    ],
)
def test_exactly_these_are_offered(text, expected, toolbox):
    assert labels_at(START + text, toolbox) == expected


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("¦", "step output validate if for on_success generate", "search page else"),
        ("st¦\nstep b = 1", "step", "page"),
        ("do {\n  ¦\n}", "step if require", "output input"),
        ("if true { } ¦", "else step", "until"),
        ("repeat 2 { step a = 1 }\n¦", "until", "else"),
        ('step a = generate "x" ¦', "context as model", "search"),
        ("step a = ¦", "search page limit try for generate Math", "a step"),
        ("step a = ¦\nstep b = 1", "search b", "a"),
        ("step a = search(query: ¦", "page limit", "search order try a"),
        ("step a = search(exact: ¦)", "true false", '"new"'),
        ("step a = search(order: ¦)", '"new" "old" page', ""),
        ("step a = Number(¦", "page limit", "query"),
        ("step a = page.tickets.¦", "length map filter", "trim id"),
        ("step a = page.tickets[0].state.¦", "length trim", "map"),
        ("step l = for t in page.tickets { step inner = 1\n step b = ¦ }", "t inner page", "l b"),
        ("step l = for t in page.tickets { step inner = 1 }\noutput ¦", "l", "t inner failure"),
        ("if true { step x = 1 } else { step y = 1 + ¦ }", "page", "x"),
        ("for t in ¦ { step x = 1 }", "page", "t x"),
        ('step `a-b` = 1\nstep c = t"{{ ¦ }}"', "page", "Math `a-b`"),
        ("input b: {x: [¦", "string integer any", "page"),
    ],
)
def test_what_fits_is_offered(text, offered, withheld, toolbox):
    labels = set(labels_at(START + text, toolbox))
    assert set(offered.split()) <= labels
    assert not set(withheld.split()) & labels


@pytest.mark.parametrize(
    "mistake",
    [
        "step x =",
        "step x",
        "step x = search(query: ",
        'step x = search(query: "open',
        "step x = search(positional)",
        "step x = search(query = 1)",
        "step x = page.",
        "step x = [1, {a: (2",
        "step x = 1 ? 2",
        'step x = "C:\\data"',
        "step x = 1 ; @ ) }",
        "step x = 1\nif page.total >",
        "step x = 1\nfor t in {\n  step y = 1\n}",
        "step x = 1\nvalidate",
        "step x = 1\ninput limit: nonsense",
    ],
)
def test_a_mistake_elsewhere_hides_no_name_and_no_type(mistake, toolbox):
    assert labels_at(f"{mistake}\nstep a = page.¦\n{START}", toolbox) == ["tickets", "total"]
    assert {"x", "page"} <= set(labels_at(f"{START}{mistake}\nstep a = ¦\n", toolbox))


@pytest.mark.parametrize(
    ("text", "label", "result"),
    [
        ("step a = sea¦", "search", "step a = search"),
        ("step a = `desk.c¦`(id: 1)", "`desk.close`", "step a = `desk.close`(id: 1)"),
        ("step a = search(q¦)", "query", "step a = search(query: )"),
        ("step a = search(q¦y: 1)", "query", "step a = search(query: 1)"),
        ('step a = search(order: "n¦")', '"new"', 'step a = search(order: "new")'),
        ("step a = search(order: '¦)", '"old"', 'step a = search(order: "old")'),
    ],
)
def test_an_item_replaces_the_word_or_the_string(text, label, result, toolbox):
    (edit,) = (item.text_edit for item in items_at(text, toolbox) if item.label == label)
    text = text.replace("¦", "")
    assert text[: edit.range.start.character] + edit.new_text + text[edit.range.end.character :] == result


def test_a_tool_comes_with_its_signature_and_description(toolbox):
    search = items_at("validate ¦", toolbox)[0]
    assert search.detail.startswith('search(query: string, order?: "new" | "old"')
    assert "Find tickets." in search.documentation.value


def test_a_plan_can_be_typed_from_start_to_end(toolbox):
    text = 'input n: {a?: "x"} = {}\nfor t in [n] { step `b` = try search(query: t"{{ t.a }}") } # é\noutput (x => x)'
    for end in range(len(text) + 1):
        document = Document("untitled:a", text[:end])
        ranges = [item.text_edit.range for item in complete(document, end, toolbox.specs)[:1]]
        ranges += [diagnostic.range for diagnostic in diagnose(document, toolbox)]
        ranges += [meaning.range for meaning in [look_up(document, end, toolbox)] if meaning]
        assert all(each.start <= each.end <= document.range(end, end).end for each in ranges)


def test_a_body_offers_its_locals_and_their_methods(toolbox):
    body = START + "step a = (() => { const seen = new Set(); const when = new Date(0); return "
    assert labels_at(body + "¦ })()", toolbox)[:2] == ["when", "seen"]
    assert {"size", "has", "add"} <= set(labels_at(body + "seen.¦ })()", toolbox))
    assert "toISOString" in labels_at(body + "when.¦ })()", toolbox)


def test_a_step_is_offered_in_its_own_undo_alone(toolbox):
    assert "a" in labels_at('step a = search(query: "x") undo search(query: ¦)', toolbox)
    assert "a" not in labels_at('step a = search(query: ¦) undo search(query: "x")', toolbox)


def test_a_wait_offers_its_clauses(toolbox):
    assert {"as", "within"} <= set(labels_at('step a = wait "e" ¦', toolbox))
