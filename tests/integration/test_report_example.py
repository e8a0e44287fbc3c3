"""The report example against a real model. The model is tiny, so this checks the report's form."""

import attrs

from pacc import OpenAIModel, run
from support.examples import EXAMPLES

SECTIONS = ("introduction", "body", "conclusion")
INPUTS = {"topic": "bicycles", "length": "one short sentence", "min_words": 6}


class Greedy(OpenAIModel):
    """Sampling would make the test pass or fail by chance."""

    async def complete(self, request):
        return await super().complete(attrs.evolve(request, temperature=0))


def test_a_real_model_writes_the_sections(local_model, tmp_path):
    model = Greedy(local_model.name, base_url=local_model.base_url, api_key="")
    result = run(EXAMPLES / "report/report.plan", inputs=INPUTS, model=model, workdir=tmp_path)
    assert result.status == "completed", result.errors

    sections = [(tmp_path / f"out/report/{name}.md").read_text() for name in SECTIONS]
    assert all(section.split() for section in sections)
    assert result.output.split() == " ".join(sections).split()
    assert "bicycl" in result.output.lower()
    assert 3 <= result.usage.model_calls <= 6
    assert result.usage.tokens > 0
