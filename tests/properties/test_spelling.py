import json
from importlib.resources import files

import jsonschema_rs
from hypothesis import given
from hypothesis import strategies as st

import pacc
from pacc.syntax.sources import read_plan
from pacc.syntax.text.formatter import format_source
from pacc.syntax.text.printer import print_plan
from pacc.testing import json_values
from pacc_runtime.text.places import Source
from support.properties import PLANS, compiled, examples

PLAN_SCHEMA = jsonschema_rs.Draft202012Validator(
    json.loads(files("pacc_grammar").joinpath("plan.schema.json").read_text(encoding="utf-8"))
)
FRAGMENTS = [
    *"{}[]()\"'`,:.\\#\n\0$-",
    "{{",
    "null",
    "1e999",
    "step ",
    "\ud800",
    "=>",
    '"$ref"',
    "previous",
    "try ",
]


def ir(plan):
    return json.dumps(compiled(plan).to_dict(), indent=1)


def as_text(plan):
    return print_plan(read_plan(plan)[0])


@examples(50)
@given(PLANS)
def test_converting_keeps_the_ir_and_emits_what_the_schema_accepts(plan):
    text = as_text(plan)
    back = read_plan(text)[0].to_dict()
    assert ir(text) == ir(plan)
    assert ir(back) == ir(plan)
    for emitted in (plan, read_plan(plan)[0].to_dict(), back):
        PLAN_SCHEMA.validate(emitted)


@examples(30)
@given(PLANS, st.randoms(use_true_random=True))
def test_formatting_settles_and_keeps_meaning_and_comments(plan, chance):
    lines, comments, in_string = [], [], False
    for line in as_text(plan).splitlines():
        starts_in_string, in_string = in_string, in_string != (line.count('"""') % 2 == 1)
        if not starts_in_string:
            line = chance.choice(["", "\t", "\n\n   "]) + line.lstrip()
        if not in_string and chance.random() < 0.3:
            comments.append(f"# note {len(comments)};")
            line += chance.choice([" ", "\n"]) + comments[-1]
        lines.append(line)
    formatted = format_source(Source("\n".join(lines)))
    assert format_source(Source(formatted)) == formatted
    assert [line[line.index("# note") :] for line in formatted.splitlines() if "# note" in line] == comments
    assert ir(formatted) == ir(plan)


def assert_program_or_diagnostics(plan):
    try:
        compiled(plan).listing()
    except pacc.PlanError as error:
        assert error.diagnostics
        assert str(error).encode()
        if isinstance(plan, str | bytes):
            assert all(each.line >= 1 and each.column >= 1 for each in error.diagnostics), error.diagnostics


@examples(100)
@given(
    st.binary()
    | st.text()
    | st.lists(st.sampled_from(FRAGMENTS)).map("".join)
    | json_values().map(json.dumps)
)
def test_any_bytes_give_a_program_or_located_diagnostics(content):
    assert_program_or_diagnostics(content)


@examples(25)
@given(PLANS, st.randoms(use_true_random=True))
def test_damaged_text_gives_a_program_or_located_diagnostics(plan, chance):
    for text in (json.dumps(plan), as_text(plan)) * 3:
        start = chance.randrange(len(text))
        inserted = chance.choice(["", chance.choice(FRAGMENTS), text[chance.randrange(len(text)) :][:20]])
        assert_program_or_diagnostics(text[:start] + inserted + text[start + chance.choice([0, 1, 5, 40]) :])


def members(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from members(value[key])


@examples(25)
@given(PLANS, st.randoms(use_true_random=True))
def test_a_damaged_structure_gives_a_program_or_located_diagnostics(plan, chance):
    for _ in range(6):
        damaged = json.loads(json.dumps(plan))
        for _ in range(chance.randint(1, 3)):
            places = list(members(damaged)) or [(damaged, "steps")]
            (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
            graft = json.loads(json.dumps(other[other_key])) if other else None
            if isinstance(holder, dict) and isinstance(other_key, str) and chance.random() < 0.4:
                holder[other_key] = graft
            else:
                holder[key] = chance.choice(
                    [graft, graft, None, True, -1, 0.5, "", "a", [], {}, [[]], {"$ref": 1}]
                )
        assert_program_or_diagnostics(json.dumps(damaged))
