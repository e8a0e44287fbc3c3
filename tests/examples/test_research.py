import pytest

import pacc
from support.examples import AnsweringModel, copy_example

OUTLINE = {"title": "Bees in winter", "headings": ["Warmth", "Food"]}
FILLER = "Bees keep going. " * 15


@pytest.fixture
def example(tmp_path):
    return copy_example("research", tmp_path)


def research(example, food_source="stores"):
    def answer(prompt):
        if prompt.startswith("Outline"):
            return OUTLINE
        return f"{FILLER}[{'cluster' if 'section ' + repr('Warmth') in prompt else food_source}]"

    model, tools = AnsweringModel(answer), ["files", "text", example / "library.py"]
    return pacc.run(example / "research.plan", tools=tools, model=model, workdir=example), model


def test_the_report_survives_a_dead_hit(example):
    result, model = research(example)
    assert (result.status, result.warnings) == ("completed", ())
    assert (example / "out/research/report.md").read_text() == (
        f"# Bees in winter\n\n## Warmth\n\n{FILLER}[cluster]\n\n## Food\n\n{FILLER}[stores]\n\n## Sources\n\n"
        "- [cluster] The winter cluster of honey bees\n"
        "- [stores] How much honey a colony eats in winter\n"
        "- [longevity] Why winter bees live longer\n"
        "- Could not be read: Wrapping hives to help honey bees survive winter\n"
    )
    assert ["flight muscles" in prompt for prompt in model.prompts] == [True] * 3


def test_citing_the_dead_page_fails_the_check(example):
    (error,) = research(example, food_source="insulation")[0].errors
    assert error.code == "validation-failed"
    assert '"unknown": ["insulation"]' in error.message


def test_no_model_is_asked_without_enough_sources(example):
    for page in ("cluster", "stores"):
        (example / f"corpus/{page}.txt").unlink()
    result, model = research(example)
    assert [error.message for error in result.errors] == ["A report needs two sources, and 1 could be read."]
    assert model.prompts == []
