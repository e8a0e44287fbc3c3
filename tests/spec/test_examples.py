"""Runs the examples in spec/. Its README says how they are written."""

import json
import re
from pathlib import Path

import pytest

import pacc
from support.examples import AnsweringModel

SPEC = Path(__file__).parents[2] / "spec"
EXAMPLE = re.compile(
    r"^```(plan|json)\n((?:(?!```).*\n)*)```\n\s*```(case|listing)\n((?:(?!```).*\n)*)```", re.M
)


def examples(kind):
    for page in sorted(SPEC.glob("*.md")):
        text = page.read_text(encoding="utf-8")
        for found in EXAMPLE.finditer(text):
            if found[3] == kind:
                line = text.count("\n", 0, found.start()) + 1
                yield pytest.param(found[1], found[2], found[4], id=f"{page.name}:{line}")


def tools(notes):
    @pacc.tool
    def note(text: str) -> str:
        notes.append(text)
        return text

    @pacc.tool(approval=True)
    def publish(text: str) -> None:
        raise AssertionError("Nobody approved this.")

    return ["files", "text", "math", note, publish]


def saved(folder, spelling, text):
    path = folder / f"example.{spelling}"
    path.write_text(text, encoding="utf-8")
    return path


def observe(plan, inputs, replies, events):
    """All that a case can expect."""
    notes, codes = [], {"rejected": [], "errors": [], "warnings": []}
    model = AnsweringModel(lambda prompt: replies.pop(0))
    # A journal is slow to make, so only a plan that needs one gets it.
    journal = plan.with_suffix(".db") if re.search(r"\b(wait|sleep)\b", plan.read_text("utf-8")) else None
    options = {"tools": tools(notes), "model": model, "journal": journal, "approver": lambda call: None}
    try:
        result = pacc.run(plan, inputs=inputs, workdir=plan.parent, **options)
    except pacc.PlanError as error:
        return codes | {"rejected": [diagnostic.code for diagnostic in error.diagnostics]}
    for name, value in events:
        pacc.signal(result.run_id, name, value, journal=journal)
        result = pacc.resume(result.run_id, **options)
    assert replies == []
    return codes | {
        "output": result.output,
        "errors": [error.code for error in result.errors],
        "warnings": [warning.code for warning in result.warnings],
        "paths": [error.path for error in result.errors],
        "steps": {name: step.status for name, step in result.steps.items()},
        "notes": notes,
    }


@pytest.mark.parametrize(("spelling", "plan", "case"), list(examples("case")))
def test_case(spelling, plan, case, tmp_path):
    stated = {key: json.loads(value) for key, value in (line.split(": ", 1) for line in case.splitlines())}
    given = stated.pop("inputs", {}), stated.pop("replies", []), stated.pop("events", [])
    seen = observe(saved(tmp_path, spelling, plan), *given)
    expected = {"rejected": [], "errors": [], "warnings": []} | stated
    assert {key: seen.get(key) for key in expected} == expected


@pytest.mark.parametrize(("spelling", "plan", "listing"), list(examples("listing")))
def test_listing(spelling, plan, listing, tmp_path):
    assert pacc.compile(saved(tmp_path, spelling, plan), tools=tools([])).listing() + "\n" == listing


@pytest.mark.parametrize("page", ["language.md", "ir.md", "diagnostics.md"])
def test_no_example_goes_untested(page):
    text = (SPEC / page).read_text(encoding="utf-8")
    assert len(re.findall(r"^```\w", text, re.M)) == 2 * len(EXAMPLE.findall(text)) > 0
