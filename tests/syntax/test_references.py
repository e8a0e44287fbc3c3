import pytest

from pacc.expressions import subset
from pacc.expressions.parser import parse_expression
from pacc.expressions.references import BUILT_IN_NAMES, as_path, resolve_reference
from pacc.expressions.tree import ExpressionError


@pytest.mark.parametrize(
    "text, visible, reading",
    [
        ("a.rows[0].id", {"a"}, ("a", ("rows", 0, "id"))),
        ("a.b", {"a", "a.b"}, ("a.b", ())),
        ("v1.2.rows[0]", {"v1", "v1.2"}, ("v1.2", ("rows", 0))),
        ("write-intro.first-name", {"write-intro"}, ("write-intro", ("first-name",))),
        ("""a["x.y"]['z']""", {"a"}, ("a", ("x.y", "z"))),
        ('steps["any-id"].n', {"any-id"}, ("any-id", ("n",))),
        ("steps.a", {"steps", "a"}, ("steps", ("a",))),
        ("missing.n", set(), ("missing", ("n",))),
        ("odd[", {"odd["}, ("odd[", ())),
    ],
)
def test_resolving(text, visible, reading):
    assert resolve_reference(text, visible) == reading


@pytest.mark.parametrize(
    "text, offset", [("", 0), (".a", 0), ("a.", 1), ("a..b", 1), ("a[-1]", 1), ("a.b[i]", 3)]
)
def test_a_malformed_path_is_located(text, offset):
    with pytest.raises(ExpressionError) as caught:
        resolve_reference(text, {"a"})
    assert caught.value.offset == offset


def test_a_path_has_a_limit():
    with pytest.raises(ExpressionError) as caught:
        resolve_reference("a" + ".b" * 100_000, {"a"})
    assert caught.value.code == "limit"


@pytest.mark.parametrize(
    "text, visible, reading",
    [
        ('a.b[0]["c"]', (), ("a", ("b", 0, "c"))),
        ("`Math`.PI", (), ("Math", ("PI",))),
        ("Math.PI", (), None),
        ("Math.PI", {"Math"}, ("Math", ("PI",))),
        ('steps["a-b"].c', (), ("a-b", ("c",))),
        ("steps.a", {"steps"}, ("steps", ("a",))),
        *(
            (text, (), None)
            for text in ("steps", "undefined", "a?.b", "a[i]", "a[-1]", "a[true]", "a.f()", "1")
        ),
    ],
)
def test_paths_in_expressions(text, visible, reading):
    assert as_path(parse_expression(text), visible) == reading


def test_nothing_in_the_subset_is_taken_for_a_reference():
    assert {name.partition(".")[0] for name in subset.FUNCTIONS | subset.CONSTANTS} <= BUILT_IN_NAMES
