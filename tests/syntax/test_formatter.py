import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacc.diagnostics import PlanError
from pacc.expressions.lalr import Parse, end_of
from pacc.syntax.text.formatter import format_source
from pacc_runtime.text.places import Source
from support.plan_syntax import EVERY_FORM

LONG = "x" * 45


def formatted(text):
    return format_source(Source(text))


def tokens(text):
    parse = Parse("plan", text)
    assert parse.run() is not None
    return parse.tokens


@pytest.mark.parametrize(
    "text, tidy",
    [
        ("", ""),
        ("#only  ", "#only\n"),
        ("# why\nstep   a=echo( value:1 , )# because", "# why\nstep a = echo(value: 1)  # because\n"),
        ("\n\nstep a=1 step b=2\n\n\n\n# c\n\nstep c=3\n\n", "step a = 1\nstep b = 2\n\n# c\n\nstep c = 3\n"),
        ("output ['a',0x1F,1.50,{b}, 1 .toFixed()]", "output ['a', 0x1F, 1.50, {b}, 1 .toFixed()]\n"),
        ("if a{\n\nstep=1\n\n}else{ }", "if a {\n  step = 1\n} else {}\n"),
        ("do { # why\n# nothing\n}", "do {  # why\n  # nothing\n}\n"),
        ("step a = f(\nx: 1, y: 2)", "step a = f(\n  x: 1,\n  y: 2,\n)\n"),
        ("step a = f(x: 1 # one\n, y: 2 # two\n)", "step a = f(\n  x: 1,  # one\n  y: 2,  # two\n)\n"),
        ("step a = # why\n1", "step a =  # why\n  1\n"),
        (f"step a = f(x: {LONG}, y: {LONG})", f"step a = f(\n  x: {LONG},\n  y: {LONG},\n)\n"),
        (f"require {LONG} > 1 && {LONG}", f"require {LONG} > 1\n  && {LONG}\n"),
        (f"step a = b.map({LONG}).join({LONG})", f"step a = b\n  .map({LONG})\n  .join({LONG})\n"),
        (
            f"step a = f() generate {LONG} context {LONG}",
            f"step a = f()\n  generate {LONG}\n  context {LONG}\n",
        ),
        ('step  a = """x \r\n y"""\r\nstep b=1', 'step a = """x \r\n y"""\r\nstep b = 1\r\n'),
        (EVERY_FORM, EVERY_FORM),
    ],
    ids=lambda text: text[:20],
)
def test_formatting(text, tidy):
    assert formatted(text) == tidy
    assert formatted(tidy) == tidy


@pytest.mark.parametrize("text", ["step a = f(", "step a = f(x: g(y: 1))"])
def test_a_text_that_cannot_be_read_is_refused(text):
    with pytest.raises(PlanError):
        formatted(text)


def test_a_body_gets_a_line_for_each_statement_and_keeps_its_comments():
    text = "output xs.map(x=>{const n=x.n // why\nif(n)return `${ n }`;else{n++}})"
    assert format_source(Source(text)).splitlines() == [
        "output xs.map(x => {",
        "  const n = x.n  // why",
        "  if (n) return `${ n }`;",
        "  else {",
        "    n++",
        "  }",
        "})",
    ]


def test_the_deepest_plan_can_be_formatted():
    text = "step = try do {" * 50 + "step = " + "{a:" * 50 + "!" * 99 + "a" + "}" * 100
    assert "".join(formatted(text).split()).replace(",", "") == text.replace(" ", "")


def contents(text):
    """The tokens but for commas, and the comments, in order."""
    parts = [(token.start, str(token)) for token in tokens(text) if token != ","]
    parts += [(match.start(), match[0]) for match in re.finditer(r"# note \d+", text)]
    return [part for _, part in sorted(parts)]


ENDS = [end_of(token) for token in tokens(EVERY_FORM)]
GAPS = st.sampled_from([" # note {}\n", "\n# note {}\n", "\n\n  # note {}\n\n\n", "\n", "\n\n\n", "\t "])


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.dictionaries(st.sampled_from([0, *ENDS]), GAPS, min_size=5, max_size=60))
def test_formatting_settles_and_keeps_every_comment_in_its_place(gaps):
    text = EVERY_FORM
    for offset in sorted(gaps, reverse=True):
        text = text[:offset] + gaps[offset].format(offset) + text[offset:]
    once = formatted(text)
    assert contents(once) == contents(text)
    assert formatted(once) == once
