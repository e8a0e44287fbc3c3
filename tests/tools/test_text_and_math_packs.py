"""The `text` and `math` packs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacc.config.sources import DEFAULT_PACKS
from pacc.toolsources.loader import load_tools
from pacc_runtime import ToolContext, ToolError
from pacc_runtime.tools.results import to_result
from pacc_tools.text import check_word_count

TOOLS = load_tools(["text", "math"]).tools
BIG = 2**64 + 1


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("add", (BIG, 1), BIG + 1),
        ("subtract", (1, 0.5), 0.5),
        ("multiply", (42, 42), 1764),
        ("divide", (BIG * 3, 3), BIG),
        ("divide", (1, 4), 0.25),
        ("remainder", (-1, 3), 2),
        ("power", (3, 50), 3**50),
        ("power", (2, -1), 0.5),
        ("power", (-1, 10**3000 + 1), -1),
        ("sqrt", (BIG**2,), BIG),
        ("sqrt", (2.25,), 1.5),
        ("round", (2.5,), 3),
        ("round", (-2.675, 2), -2.68),
        ("round", (1250, -2), 1300),
        ("round", (BIG, 2), BIG),
        ("sum", ([],), 0),
        ("sum", ([0.1] * 10,), 1.0),
        ("mean", ([BIG, BIG + 2],), BIG + 1),
        ("min", ([2, 1.5],), 1.5),
        ("max", ([2, 1.5],), 2),
        ("count_words", (" a\u00a0b\r\nc ",), 3),
        ("split_text", ("a\r\n\nb\n",), ["a", "", "b"]),
        ("split_text", ("a,,b", ","), ["a", "", "b"]),
        ("join_text", (["a", "b"],), "a\nb"),
        ("replace_text", ("a.b", ".", r"\1"), r"a\1b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_results(name, arguments, expected):
    result = TOOLS[name](*arguments)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("divide", (1, 0), "zero"),
        ("power", (9, 9**99), "too large"),
        ("power", (-8, 0.5), "not a real number"),
        ("multiply", (1e308, 10), "too large"),
        ("sqrt", (-1,), "no real"),
        ("round", (1, -(10**9)), "digits"),
        ("mean", ([],), "empty"),
        ("split_text", ("a", ""), "empty"),
        ("replace_text", ("a" * 10_000, "a", "b" * 10_000), "limit"),
    ],
)
def test_refusals(name, arguments, said):
    with pytest.raises(ToolError, match=said):
        TOOLS[name](*arguments)


EXTREMES = st.sampled_from([0, 1, -1, -2, 0.5, 5e-324, 1e308, -1e308, 10**400, 1 - 10**4000, 10**4000 - 1])


@settings(derandomize=True, max_examples=80, deadline=None)
@given(EXTREMES | st.integers(), EXTREMES | st.floats(allow_nan=False, allow_infinity=False))
def test_math_gives_a_number_or_refuses(a, b):
    offered = {"a": a, "b": b, "digits": b, "values": [a, b]}
    for each in load_tools(["math"]).tools.values():
        try:
            result = each.invoke({name: offered[name] for name in each.spec.input_schema["properties"]}, None)
        except ToolError:
            continue
        assert type(to_result(result)) in (int, float)


@pytest.mark.parametrize(("bounds", "passed"), [((3,), True), ((4,), False), ((1, 3), True), ((0, 0), False)])
def test_check_word_count(tmp_path, bounds, passed):
    (tmp_path / "a.md").write_text("one two\nthree\n")
    result = check_word_count("a.md", *bounds, context=ToolContext(workdir=tmp_path))
    assert (result["passed"], result["word_count"]) == (passed, 3)


def test_every_standard_tool_is_described_and_typed():
    for spec in load_tools(DEFAULT_PACKS).specs.values():
        assert spec.description and spec.declared_effect and spec.output_schema, spec.name
