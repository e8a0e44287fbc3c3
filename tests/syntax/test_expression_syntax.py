import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacc.expressions import tree
from pacc.expressions.literals import quote_lines
from pacc.expressions.parser import PRECEDENCE, parse_expression
from pacc.expressions.printer import print_expression
from pacc.expressions.tree import ExpressionError


@pytest.mark.parametrize(
    "text, grouped",
    [
        ("a + b * c", "a + (b * c)"),
        ("a - b - c", "(a - b) - c"),
        ("a ** b ** c", "a ** (b ** c)"),
        ("a * b ** c * d", "(a * (b ** c)) * d"),
        ("a || b && c == d < e", "a || (b && (c == (d < e)))"),
        ("a in b === c", "(a in b) === c"),
        ("!a.b + -c", "(!(a.b)) + (-c)"),
        ("typeof a === b", "(typeof a) === b"),
        ("a ? b : c ? d : e", "a ? b : (c ? d : e)"),
        ("a ?? b ? x => y : z", "(a ?? b) ? (x => y) : z"),
        ("a / b / c", "(a / b) / c"),
        ("a?.5:1", "a ? 0.5 : 1"),
    ],
)
def test_precedence_is_javascripts(text, grouped):
    assert parse_expression(text) == parse_expression(grouped)


@pytest.mark.parametrize(
    "text, canonical",
    [
        ("((a))+(b*c)", "a + b * c"),
        ("a-(b-c)", "a - (b - c)"),
        ("(a**b)**-c", "(a ** b) ** -c"),
        ("(a??b)||c", "(a ?? b) || c"),
        ("-(-a)", "- -a"),
        ("1 .toFixed( 2, )", "(1).toFixed(2)"),
        ("[0x10, 1_000, .5, 1e3]", "[16, 1000, 0.5, 1000.0]"),
        (r"""'it\'s "\u{1F600}\ud83d\ude00\x41"'""", r'''"it's \"😀😀A\""'''),
        ("{a, 'b c': 1, 2: 3, [k]: 4, ...d, in: 5}", '{a: a, "b c": 1, "2": 3, [k]: 4, ...d, in: 5}'),
        ("{typeof: 1, null: 2}.typeof", "{typeof: 1, null: 2}.typeof"),
        ("x.map(([a,{b}],...c)=>({a}))", "x.map(([a, {b: b}], ...c) => ({a: a}))"),
        ("x.map((a)=>a)", "x.map(a => a)"),
        (r"/a\/[/]/gi.test(s)", r"/a\/[/]/gi.test(s)"),
        ("`write-intro`?.[ 0 ]?.größe", "`write-intro`?.[0]?.größe"),
        ("now()", "now()"),
        ("step.input.if+output", "step.input.if + output"),
    ],
)
def test_canonical_spelling(text, canonical):
    assert print_expression(parse_expression(text)) == canonical


@pytest.mark.parametrize(
    "text, offset, words",
    [
        ("", 0, "empty"),
        ("a +", 3, "ends too early"),
        ("a.x = 5", 4, "cannot assign"),
        ("a += 1", 2, "cannot assign"),
        ("a++ + b", 1, "cannot assign"),
        ("new Array(a)", 0, "`Array(n)`"),
        ("const a = 1", 0, "no statements"),
        ("a; b", 1, "no statements"),
        ("if (a) b", 7, "no statements"),
        ("a.map(x => {x})", 12, "`return`"),
        ("a.map(x => { x * 2 })", 13, "`return`"),
        ("a.map(x => {n: x})", 11, "in parentheses"),
        ("a.map(x => {...x})", 11, "in parentheses"),
        ("() => { while (a) { b() } }", 8, "only loop"),
        ("() => { do { b() } while (a) }", 8, "only loop"),
        ("() => { for (let i = 0; i < 9; i++) {} }", 8, "Array(n).keys()"),
        ("() => { for (const k in o) {} }", 8, "Object.keys"),
        ("() => { switch (a) { case 1: } }", 8, "`else if`"),
        ("() => { try { a() } catch {} }", 8, "step a = try"),
        ("() => { throw new Error(a) }", 8, "require"),
        ("() => { const a }", 14, "needs a value"),
        ("() => { a() b() }", 12, "`;`"),
        ("() => { a?.b = 1 }", 8, "without `?.`"),
        ("[1, , 2]", 4, "missing"),
        ("a.map(x.y => 1)", 10, "`=>`"),
        ("a.map((1) => 1)", 7, "A parameter is a name"),
        ("`Hi ${a}", 8, "Close it"),
        ("a and b", 2, "`&&`"),
        ("not a", 0, "`!`"),
        ("a | b", 2, "Bitwise"),
        ("a // b/", 2, "starts with `#`"),
        ("a ?? b || c", 2, "parentheses"),
        ("-a ** 2", 0, "parentheses"),
        ("(a, b)", 0, "one value"),
        ("a.0", 1, "`[0]`"),
        ("a === “x”", 6, "curly quote"),
        ("a≥b", 1, "U+2265"),
        ('"x', 0, "ends inside"),
        (r'"\d"', 1, "not an escape"),
        (r'"\ud800"', 1, "surrogate"),
        ('"\ud800"', 1, "surrogate"),
        ("010", 0, "zero"),
        ("3px", 0, "not a number"),
        ('t"a" + b', 0, "tagged string"),
        ("f(a: 1)", 2, "tool call"),
    ],
)
def test_mistakes_say_what_to_write(text, offset, words):
    with pytest.raises(ExpressionError) as caught:
        parse_expression(text)
    assert words in str(caught.value)
    assert (caught.value.offset, caught.value.code) == (offset, "bad-expression")


@pytest.mark.parametrize("count", [101, 100_000])
@pytest.mark.parametrize(
    "before, after", [("(", ")"), ("!", ""), ("a+", ""), ("", ".b"), ("", "[0]"), ("a?b:", "")]
)
def test_depth_is_limited(before, after, count):
    assert parse_expression(before * 99 + "a" + after * 99)
    with pytest.raises(ExpressionError) as caught:
        parse_expression(before * count + "a" + after * count)
    assert caught.value.code == "limit"


@pytest.mark.parametrize(
    "text",
    [
        "() => {" + "if (a) " * 500 + "b() }",
        "() => {" + "if (a) b(); else " * 500 + "b() }",
        "() => " + "a = " * 500 + "1",
        "([" + "," * 500 + "a]) => a",
        "`${" * 500 + "a" + "}`" * 500,
    ],
    ids=["if", "else", "assignment", "holes", "template"],
)
def test_depth_is_limited_in_functions(text):
    with pytest.raises(ExpressionError) as caught:
        parse_expression(text)
    assert caught.value.code == "limit"


def test_offsets_point_into_the_text():
    node = parse_expression("  x * (a.bc)")
    assert (node.offset, node.right.offset, node.right.key_offset) == (2, 7, 9)


texts = st.text(st.sampled_from("a$1 \"'`\\{}#\n\r\0é😀\u2028"), max_size=5)
names = st.sampled_from(["a", "$", "step", "in", "größe", "t"]).map(tree.Name)
leaves = st.one_of(
    names,
    texts.map(tree.Declared),
    st.sampled_from([None, True, 0, 7, 2**70, 0.5, 1e21, 1e-7]).map(tree.Scalar),
    texts.map(tree.Scalar),
    st.just(tree.Regex("a[/]", "g")),
)


def compounds(nodes):
    items = st.lists(nodes | nodes.map(tree.Spread), max_size=2).map(tuple)
    entries = st.builds(tree.Property, texts | nodes, nodes) | nodes.map(tree.Spread)
    return st.one_of(
        st.builds(tree.Binary, st.sampled_from(list(PRECEDENCE)), nodes, nodes),
        st.builds(tree.Unary, st.sampled_from(["!", "-", "+", "typeof"]), nodes),
        st.builds(tree.Member, nodes, texts, st.booleans()),
        st.builds(tree.Index, nodes, nodes, st.booleans()),
        st.builds(tree.Invocation, nodes, items),
        st.builds(tree.Conditional, nodes, nodes, nodes),
        st.builds(tree.Arrow, st.lists(names, max_size=2).map(tuple), nodes),
        items.map(tree.ArrayLiteral),
        st.lists(entries, max_size=2).map(tuple).map(tree.ObjectLiteral),
    )


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.recursive(leaves, compounds, max_leaves=8))
def test_printing_then_parsing_gives_the_same_tree(node):
    assert parse_expression(print_expression(node)) == node


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.sampled_from('a "\\\n\r'), max_size=8))
def test_triple_quotes_hold_any_text(text):
    assert parse_expression(quote_lines(text)) == tree.Scalar(text)
