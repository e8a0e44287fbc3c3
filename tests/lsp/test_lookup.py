"""Hover, definition and the ranges of diagnostics. In each text, `¦` is the cursor."""

import pytest
from lsprotocol import types

from pacc.lsp.documents import Document
from pacc.lsp.hover import look_up
from pacc.lsp.server import diagnose

START = 'input limit: integer "How many." = 5\nstep page "The first page." = search(query: "x")\n'


def meaning_at(marked, toolbox):
    return look_up(Document("untitled:a", marked.replace("¦", "")), marked.index("¦"), toolbox)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "step a = se¦arch(query: 1)",
            ["search(query: string", "Effect: **read**", "query: What to look for."],
        ),
        ("step a = `desk.cl¦ose`(", ["`desk.close`(id: integer)", "**write**, needs approval"]),
        ('task "x" using search¦', ["Find tickets."]),
        ("step a = search(or¦der: 1)", ['order?: "new" | "old"', 'Default: "new".']),
        ("output li¦mit", ["input limit: integer", "How many. Default: 5."]),
        ("output ¦page.total", ["step page: {tickets: [{id: integer", "The first page."]),
        ("output page.tickets[0].sta¦te", ['state: "open" | "closed"']),
        ("output page.tickets.len¦gth", ["length: integer"]),
        ('output t"{{ page.to¦tal }}"', ["total: integer"]),
        ("step ¦n = page.total + 1", ["step n: integer"]),
        ("for ¦t in page.tickets { }", ["(loop item) t: {id: integer"]),
        ("output page.tickets.map(page => pa¦ge.id)", ["(parameter) page: {id: integer"]),
        ('step a "![x](y) <b>" = 1\noutput ¦a', [r"!\[x\](y) \<b\>"]),
    ],
)
def test_hover(text, shown, toolbox):
    description = meaning_at(START + text, toolbox).description.value
    assert [part for part in shown if part not in description] == []


@pytest.mark.parametrize(
    "text",
    ['output "pa¦ge"', "# pa¦ge", "output {pa¦ge: 1}", "output no¦thing", "out¦put 1", "output page.¦x"],
)
def test_other_words_mean_nothing(text, toolbox):
    assert meaning_at(START + text, toolbox) is None


@pytest.mark.parametrize(
    "text",
    [
        "input «n»\noutput ¦n",
        "step a = b¦ + 1\nstep «b» = 1",
        "step «`a-b`» = 1\nstep c after `a¦-b` = 1",
        "for x in [1] { step a = x }\nfor «x» in [2] { step a = ¦x }",
        "if true { step a = 1 } else { step «a» = 2 step b = ¦a }",
        'step broken = search(query: [\nstep «a» = 1\noutput t"{{ ¦a }}"',
        "output [1].map(«n» => ¦n)",
    ],
)
def test_definition(text, toolbox):
    plain = text.replace("¦", "").replace("«", "").replace("»", "")
    start, end = text.replace("¦", "").index("«"), text.replace("¦", "").index("»") - 1
    found = meaning_at(text.replace("«", "").replace("»", ""), toolbox).definition
    assert found.range == Document("untitled:a", plain).range(start, end)


@pytest.mark.parametrize(
    ("text", "code", "underlined"),
    [
        ("step a = serch(query: 1)", "unknown-tool", "serch"),
        ('step a = search(query: "x", ordr: 1)', "unknown-argument", "ordr"),
        ('step a = search(query: "x", order: "o k")', "type-mismatch", '"o k"'),
        ('step a = search(query: "x").total', "syntax", "search"),
        ('step a = search(query: "x")\r\noutput a.tickets[0].nope', "unknown-field", "a.tickets[0].nope"),
        ('step a = "😀\f\u2028" + nope', "unknown-name", "nope"),
        ("\ufeffstep a = nope", "unknown-name", "nope"),
        ("step a = 1\rstep b = 2", "unused-step", "step a"),
        ("step a = [1,\n\n", "truncated", "["),
        ('{"steps": [{"value": {"$ref": "nope"}}]}', "unknown-name", "nope"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_diagnostic_underlines_its_word(text, code, underlined, encoding, toolbox):
    document = Document("untitled:a", text, encoding=encoding)
    (found,) = diagnose(document, toolbox)
    assert found.code == code
    assert text[document.offset(found.range.start) : document.offset(found.range.end)] == underlined


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_columns_are_in_the_agreed_unit(encoding, column):
    document = Document("untitled:a", "a\r\n\fé😀x\r\n", encoding=encoding)
    assert document.range(6, 6).start == types.Position(1, column)
    assert document.offset(types.Position(1, column)) == 6
    assert document.offset(types.Position(1, 99)) == 7
    assert document.offset(types.Position(99, 0)) == 9
