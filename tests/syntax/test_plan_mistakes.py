import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.plan_syntax import EVERY_FORM, errors

# Each stands between two good statements, with `^` before the character that the error points at.
MISTAKES = [
    ("step a = f(x ^= 1)", "syntax", "Write `:`"),
    ("step a = f(\n  x ^= 1,\n  y = 2,\n)", "syntax", "Write `:`"),
    ("^a = f(x: 1)", "syntax", "`step a = ...`"),
    ("^f(x: 1)", "syntax", "`step result = f(...)`"),
    ("^stpe a = 1", "syntax", "Did you mean `step`?"),
    ("step a^: f()", "syntax", "Expected `=`"),
    ("step a = f(x: 1 ^y: 2)", "syntax", "comma is missing"),
    ("step a = f(x ^1)", "syntax", "Expected `:`"),
    ("step a = ^sleep 60", "syntax", 'sleep "1h"'),
    ("step a = ^wait name", "syntax", 'wait "event"'),
    ("step a = ^wait `name`", "syntax", 'wait "event"'),
    ("^sleep(60)", "syntax", "`step result = sleep(...)`"),
    ('step a = wait "e" ^within 60', "syntax", 'within "3d"'),
    ('step a = wait "e" ^timeout "1h"', "syntax", 'within "3d"'),
    ('step a = wait "e" within "1h" ^within "2h"', "invalid-plan", "given twice"),
    ("step a = ^undo g()", "syntax", "follows the call"),
    ("step a = f() undo ^g", "syntax", "Expected a tool call"),
    ("step a = f() undo g() ^undo h()", "syntax", "end of this statement"),
    ("step a = f(x: ^)", "syntax", "Expected a value"),
    ("step a = f^(x: 1", "syntax", "never closed"),
    ("step a = f^(x: 1,", "syntax", "never closed"),
    ("step a = f(x: [1^)", "syntax", "`]`"),
    ("step a = f()^)", "syntax", "closes nothing"),
    ("step a ^=", "syntax", "missing after `=`"),
    ("step a = 1^;", "syntax", "Remove the `;`"),
    ("step a = f(x: ^g(y: 1))", "syntax", "step of its own"),
    ("step a = ^f(x: 1).y", "syntax", "step of its own"),
    ("step a = f(^1)", "bad-expression", "arguments have names"),
    ("step a = ^shop.find(x: 1)", "syntax", "`shop.find`(...)"),
    ("step a = ^get-weather(x: 1)", "syntax", "`get-weather`(...)"),
    ("step ^write-intro = 1", "syntax", "`write-intro`"),
    ("step ^1 = 1", "syntax", "backquotes"),
    ("step a = ^generate.text", "syntax", "backquotes"),
    ("step a = f(^first-name: 1)", "syntax", "needs quotes"),
    ("^```plan", "syntax", "Markdown fence"),
    ("^\x1b[32mstep a = 1\x1b[0m", "syntax", "colour code"),
    ("repeat ^2\n  step b = 1\n} until b", "syntax", "Expected `{`"),
    ("step a = f(x: 1) ^g [\n  f(),\n  f(),\n]", "syntax", "end of this statement"),
    ("^// note", "syntax", "starts with `#`"),
    ("step a = 1 ^/* note */", "syntax", "starts with `#`"),
    ("step a = f(x: ^“hi”)", "syntax", "curly quote"),
    ('step a = f(x: "hi^”)', "syntax", "curly quote"),
    ("step a = ^\u200b1", "syntax", "zero width space"),
    ('step a = f(x: ^"hi)', "syntax", "not closed on its line"),
    ('step a = "C:^\\Users"', "syntax", "not an escape"),
    ('step a = ^t"x" + 1', "syntax", "tagged string"),
    ('step a = ^f"{x}"', "bad-expression", "template"),
    ("step a = b.x ^= 5", "bad-expression", "cannot assign"),
    ("step a = ^new Error()", "bad-expression", "`new`"),
    ("step a = ^repeat n { step b = 1 }", "syntax", "repeat 3"),
    ("if a {\n  step b = 1\n} ^elif c {\n  step b = 2\n}", "syntax", "`else if`"),
    ("for x ^of xs {\n  step b = 1\n}", "syntax", "Expected `in`"),
    ("for x in xs max ^n {}", "syntax", "written out"),
    ("if a {\n  step b = f(x ^1)\n  step c = 1\n} else {\n  step d = 1\n}", "syntax", "Expected `:`"),
    ("do {\n  step b = 1\n^output b", "syntax", "`}` missing"),
    ('step a = generate "x" ^contxt b', "syntax", "Did you mean `context`?"),
    ("parallel [f(), ^1]", "syntax", "Expected a tool call"),
    ("input a: ^str", "syntax", "Did you mean `string`?"),
    ("input a ^string", "syntax", "`:`"),
    ("step a = 1\noutput step ^a", "syntax", "Remove the word `step`: `output a`"),
    ("step a = 1\nstep output ^a", "syntax", "Remove the word `step`: `output a`"),
    ("step a = 1\ncontinue step ^a", "syntax", "Remove the word `step`: `continue a`"),
    ("output ^= 1", "syntax", "Remove the `=`"),
    ("step a = f(x: 1, ^x: 2)", "invalid-plan", "`x` is given twice"),
    ("step a = {x: 1, ^'x': 2}", "invalid-plan", "`x` is given twice"),
    ("output 1\n^output 2", "invalid-plan", "`output` is given twice"),
    ("input a: {x: any, ^x: any}", "invalid-plan", "`x` is given twice"),
    ("input a\ninput ^a", "duplicate-name", "declared twice"),
    ("step a = ^1e999", "limit", "too large"),
    ("step a = ^" + "9" * 4001, "limit", "digits"),
]


def position(marked):
    before = marked[: marked.index("^")].split("\n")
    return len(before), len(before[-1]) + 1


@pytest.mark.parametrize("mistake, code, words", MISTAKES, ids=[case[0][:40] for case in MISTAKES])
def test_one_mistake_gives_one_error(mistake, code, words):
    marked = f"step first = 1\n{mistake}\nstep last = 2\n"
    [error] = errors(marked.replace("^", ""))
    assert words in error.message
    assert (error.code, (error.line, error.column)) == (code, position(marked))


@pytest.mark.parametrize(
    "mistake", [case[0].replace("^", "") for case in MISTAKES], ids=lambda text: text[:40]
)
def test_two_mistakes_give_two_errors(mistake):
    other = "step z = g(y: 1 2)"
    assert len(errors(f"{mistake}\n{other}\n")) == len(errors(f"{other}\n{mistake}\nstep last = 2\n")) == 2


@pytest.mark.parametrize(
    "text",
    [
        "step",
        "step a = 1\noutp",
        "step a =",
        "step a = f(x: 1",
        "step a = f(x: 1,\n",
        'step a = "x',
        'step a = t"""x\ny\n',
        "do {",
        "input a:",
    ],
)
def test_a_text_that_ends_inside_a_construct_is_truncated(text):
    assert [error.code for error in errors(text)] == ["truncated"]


@pytest.mark.parametrize(
    "text",
    ["output " + "[" * 100_000, "do {" * 100_000, "output " + "a+" * 100_000, "if a {} else " * 2_000 + "{}"],
    ids=["brackets", "blocks", "operators", "else-if"],
)
def test_deep_nesting_is_refused(text):
    assert [error.code for error in errors(text)] == ["limit"]


def test_too_many_steps_are_refused_before_parsing():
    [error] = errors("step = )\n" * 100_001)
    assert (error.code, error.line) == ("limit", 100_001)


def test_a_lone_surrogate_is_refused():
    [error] = errors('step a = 1\nstep b = "\udc80"')
    assert (error.code, error.line, error.column) == ("syntax", 2, 11)


def test_errors_are_capped():
    assert len(errors("step a = )\n" * 1_000)) == 101


PIECES = re.findall(r"\w+|\s+|.", EVERY_FORM)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(0, len(PIECES)),
    st.integers(0, 9),
    st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=3),
)
def test_any_text_gives_a_plan_or_located_diagnostics(start, dropped, added):
    text = "".join(PIECES[:start] + added + PIECES[start + dropped :])
    assert all(error.line >= 1 and error.column >= 1 for error in errors(text))
