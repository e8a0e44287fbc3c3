"""`wait`, `sleep` and `undo` in each spelling."""

import pytest

import pacc
from pacc.syntax.sources import read_plan
from pacc.syntax.text.formatter import format_source
from pacc.syntax.text.printer import print_plan
from pacc_runtime.text.places import Source
from support.plan_syntax import wire
from support.properties import compiled

TEXT = """\
input n: integer

step a = try wait `reply-${n}` as {text: string} within "3d"
sleep t"{{ n }}h"
step b = store(key: "k") undo store(key: b)
"""
BUILT = pacc.Plan(
    [
        pacc.Step(
            "a",
            try_=True,
            wait=pacc.Expr("`reply-${n}`"),
            as_={"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
            within="3d",
        ),
        pacc.Step(sleep=pacc.Template("{{ n }}h")),
        pacc.Step("b", [pacc.Op("store", {"key": "k"})], undo=pacc.Op("store", {"key": pacc.Ref("b")})),
    ],
    inputs={"n": {"type": "integer"}},
)


def test_the_spellings_agree():
    assert wire(TEXT) == BUILT.to_dict()
    assert print_plan(BUILT) == TEXT
    assert compiled(TEXT).listing() == compiled(BUILT).listing()


@pytest.mark.parametrize(
    "value",
    [
        {"$ref": "x"},
        {"$expr": "x + 's'"},
        {"$expr": "'1' + x"},
        {"$expr": "`a-b` + `${x}`"},
        {"$literal": "1h"},
    ],
)
def test_any_value_of_json_converts(value):
    inputs = {"x": {"type": "string"}, "a-b": {"type": "string"}}
    plan = {"inputs": inputs, "steps": [{"wait": value, "within": value}, {"sleep": value}]}
    assert compiled(print_plan(read_plan(plan)[0])).listing() == compiled(plan).listing()


@pytest.mark.parametrize("word", ["wait", "sleep", "within", "undo"])
def test_the_words_are_still_names(word):
    text = """plan W "A plan." input x: {W: string "A field."}
    step W "A step." = W(W: x.W) undo W(W)
    step a after W = W
    step b = [1].map(n => { let W = n
      W = W + 1
      return W })
    step c = task "Go." using W
    wait "e"
    output W""".replace("W", word).replace(f"undo {word}({word})", f"undo {word}(a: {word})")
    first, second, *_, task, last = wire(text)["steps"]
    assert (first["id"], first["operations"][0]["tool"], first["undo"]["tool"]) == (word, word, word)
    assert (second["value"], task["tools"], last) == ({"$ref": word}, [word], {"wait": "e"})


def test_a_plan_may_be_one_bare_wait():
    assert [step.form for step in read_plan('wait # For the customer.\n "e"')[0].steps] == ["wait"]


def test_a_number_is_no_duration():
    with pytest.raises(pacc.PlanError, match='"60s"'):
        compiled({"steps": [{"sleep": 60}]})


def test_long_steps_break_before_their_clauses():
    name = "x" * 60
    text = f'step a=wait"{name}"as{{text:string}}within"3d 12h 30m" step b=f(a:"{name}")undo g(id:b,why:"cancelled")'
    assert format_source(Source(text)) == (
        f'step a = wait "{name}"\n  as {{text: string}}\n  within "3d 12h 30m"\n'
        f'step b = f(a: "{name}")\n  undo g(id: b, why: "cancelled")\n'
    )


@pytest.mark.parametrize("text", ['step a = wait "e"', 'step a = sleep "1s"', "step a = f() undo f()"])
def test_the_first_language_lacks_them(text):
    assert read_plan(text)[1].errors == []
    (error,) = read_plan(text, first_language=True)[1].errors
    assert "has no key" in error.message
