import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacc.diagnostics import PlanError
from pacc.syntax import sources
from pacc.syntax.sources import read_plan
from pacc_runtime.errors import UsageError

TEXT = "Zoë said:\n```sh\nls {a,b}\n```\n<think>kept</think> // kept, ]"
WIRE = {"steps": [{"id": "a", "value": TEXT}]}
GOOD = json.dumps(WIRE, ensure_ascii=False, indent=1)
DRAFT = '{"steps": [{"id": "a", "value": "draft"}]}'
SYNTAX = f"step a = {json.dumps(TEXT)}"

ONE_PLAN = {
    "fence": f"Here is the plan:\n```json\n{GOOD}\n```\nShall I go on?",
    "fence-never-closed": f"```json\n{GOOD}",
    "fence-never-opened": f"{GOOD}\n```",
    "prose": f'Sure {{name}}, it\'s in [0, 1) with a "{{"! {GOOD} That is all [1].',
    "fragments-after": f'{GOOD}\nIn {{"steps": [...]}}, use {{"$ref": "a"}} or {{"steps": 3}}.',
    "code-after": f"{GOOD}\n```python\nstep = 1\nfor x in xs: print({{x: y}})\n```",
    "think": f"<think>Maybe {DRAFT}</think>\n{GOOD}",
    "think-unopened": f"Maybe {DRAFT} or\nstep a = 1\n</think>\n{GOOD}",
    "thinking": f"<THINKING>{DRAFT}</THINKING>{GOOD}",
    "think-mentioned": f"No `<think>` here.\n{GOOD}\nNor `</think>`.",
    "wrapped": f'{{"plan": {GOOD}}}',
    "bare-list": "Steps: " + json.dumps(WIRE["steps"]),
    "commented-out": f"// {DRAFT}\n{GOOD}\n// {DRAFT}",
    "python": repr(WIRE),
    "bom-crlf": ("\ufeff" + GOOD.replace("\n", "\r\n")).encode(),
    "utf-16": GOOD.encode("utf-16"),
    "syntax": f"# About {DRAFT}\n{SYNTAX}",
    "syntax-introduced": f"Sure. Here it is:\n\n{SYNTAX}",
    "syntax-fenced": f"Use ``` fences.\n```plan\n{SYNTAX}\n```\nThat's all.",
    "syntax-after-think": f"<think>\nstep a = 1\n</think>{SYNTAX}",
}
TWO_PLANS = {
    "json": f"First:\n```json\n{DRAFT}\n```\nBetter:\n```json\n{GOOD}\n```",
    "under-a-heading": f"First: {DRAFT}\n# Better: {json.dumps(WIRE)}",
    "broken-draft": f"```json\n{DRAFT[:-3]}]}}\n```\nBetter:\n{GOOD}",
    "unclosed-draft": f"{DRAFT[:-2]}\n\nSorry, again:\n{GOOD}",
    "syntax-then-json": f"```\nstep a = 1\n```\nOr as JSON: {GOOD}",
    "json-then-syntax": f"{DRAFT}\nBetter:\n```\n{SYNTAX}\n```",
}


@pytest.mark.parametrize("form", ONE_PLAN | TWO_PLANS)
def test_a_reply_in_any_ordinary_form_is_the_same_plan(form):
    plan, report = read_plan((ONE_PLAN | TWO_PLANS)[form])
    assert (plan.to_dict(), report.errors) == (WIRE, [])
    assert [warning.code for warning in report.warnings] == ["several-plans"] * (form in TWO_PLANS)


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("", "no-plan", 1),
        ("I cannot help with that.", "no-plan", 1),
        ('{"answer": 42}', "no-plan", 1),
        ("plan is not possible\ninput file: missing", "no-plan", 1),
        (f"<think>{DRAFT}</think>", "no-plan", 1),
        (f"<think>{DRAFT}", "truncated", 1),
        (f"Sure. <think>{DRAFT}", "truncated", 1),
        (f"{DRAFT}\nBetter:\n{DRAFT[:4]}", "truncated", 3),
        (f"{DRAFT}\nBetter:\n```json\n", "truncated", 3),
        ("Here:\n```plan\nstep a = 1\n", "truncated", 3),
        (f"{DRAFT}\n]}}", "syntax", 2),
        (f'{{"name": "n"}},\n"steps": [{DRAFT}]}}', "syntax", 1),
        (f'{{"steps": [oops,\n{DRAFT}]}}', "syntax", 1),
        (f"{DRAFT}\nBetter:\n{DRAFT.replace(',', '')}", "syntax", 3),
        ("stpe a = 1\nstep b = 2", "syntax", 1),
        ("Here:\n\n```\nstep a = = 1\n```", "syntax", 4),
        ('{"steps":\n' + "[" * 101, "limit", 2),
        ('{\n"steps": "é"}'.encode("cp1252"), "syntax", 2),
    ],
    ids=range(18),
)
def test_unreadable_text_is_rejected_at_its_place(text, code, line):
    with pytest.raises(PlanError) as caught:
        read_plan(text)
    assert [(error.code, error.line) for error in caught.value.diagnostics] == [(code, line)]


@pytest.mark.parametrize("before", ["", f"```json\n{DRAFT}\n```\nBetter:\n```json\n", f"{DRAFT} Better: "])
@pytest.mark.parametrize("plan", [GOOD, repr({"plan": [{"steps": WIRE["steps"]}, {"value": -1.5}]})])
def test_a_plan_cut_anywhere_is_truncated(before, plan):
    for length in range(1, len(plan)):
        with pytest.raises(PlanError, match=r"error\[truncated\]"):
            read_plan(before + plan[:length])


def test_a_misspelled_last_plan_does_not_give_way_to_a_draft():
    _, report = read_plan(f"{DRAFT}\nBetter: {DRAFT.replace('steps', 'stpes')}")
    assert any("Did you mean `steps`?" in error.message for error in report.errors)


def test_an_argument_is_never_taken_for_the_plan():
    plan, _ = read_plan(f"input x: any = {DRAFT}\nstep b = save(plan:\n{DRAFT})")
    assert [step.id for step in plan.steps] == ["b"]


def test_a_comment_that_ends_in_a_colon_hides_no_statement():
    plan, _ = read_plan("require ready\n# Then:\nstep a = 1")
    assert [step.form for step in plan.steps] == ["require", "value"]


def test_files(tmp_path):
    path = tmp_path / "größe.plan"
    for content in (SYNTAX, f"// JSON\n{GOOD}"):
        path.write_text(content, encoding="utf-8")
        plan, report = read_plan(path)
        assert (plan.to_dict(), report.source.name) == (WIRE, str(path))
    path.write_text("I cannot help with that.")
    with pytest.raises(PlanError, match=r"größe\.plan:1:1: error\[syntax\]"):
        read_plan(path)
    for unreadable in (tmp_path, tmp_path / "missing.json", tmp_path / "a\0b"):
        with pytest.raises(UsageError, match="Cannot read the plan"):
            read_plan(unreadable)


def test_size_is_limited_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_SOURCE_BYTES", len(GOOD))
    (tmp_path / "p.json").write_bytes(GOOD.encode())
    for plan in (GOOD, GOOD.encode(), tmp_path / "p.json"):
        with pytest.raises(PlanError, match=r":1:1: error\[limit\]"):
            read_plan(plan)


PIECES = [
    *"{}[],:\"'\\\n#“",
    "```",
    "<think>",
    "</think>",
    "/*",
    '"steps":',
    "step a = ",
    "1",
    "\ud800",
    DRAFT,
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.binary(max_size=12))
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
def test_any_input_gives_a_plan_or_located_errors(content):
    try:
        plan, report = read_plan(content)
        errors = report.errors
        assert errors or plan.steps
    except PlanError as error:
        errors = error.diagnostics
        assert errors
    assert all(error.line >= 1 for error in errors)


@pytest.mark.parametrize(
    "text",
    [
        'step = generate "Write." context {steps: [{id: "a"}]}',
        "# Why.\nstep = 1",
        "try do { step = 1 }",
        "if true { step = 1 }",
        "parallel [f(), g()]",
        "require ready",
        "input n\nstep = n",
    ],
)
def test_a_text_that_is_a_whole_plan_needs_no_file_name(text):
    assert read_plan(text)[0] == read_plan(text, "a.plan")[0]


@pytest.mark.parametrize("words", ["try", "output", "do this:", "plan", "if you like,"])
def test_prose_may_start_with_a_keyword(words):
    assert read_plan(f"{words} {GOOD}")[0].to_dict() == WIRE
