import threading

import pacc
from support.examples import EXAMPLES, AnsweringModel
from support.model_server import ModelServer, says

PLAN = EXAMPLES / "report/report.plan"


def test_three_sections_are_written_at_once_and_joined_in_order(cli):
    all_asked = threading.Barrier(3)

    def section(request):
        all_asked.wait(timeout=30)
        word = next(word for word in ("introduces", "example", "advice") if f" {word} " in request.prompt)
        return says({"content": f"{word} " * 25, "path": "elsewhere.md"})

    with ModelServer() as server:
        server.script("writer", section)
        result = cli.json(
            "run", PLAN, "--model", "writer", "--base-url", server.url, "--input", "topic=kites"
        )
    assert result["status"] == "completed"
    assert result["output"].split() == ["introduces"] * 25 + ["example"] * 25 + ["advice"] * 25
    assert result["output"] == (cli.folder / "out/report/report.md").read_text()
    assert ["kites" in request.prompt for request in server.requests] == [True] * 3
    assert not (cli.folder / "elsewhere.md").exists()


def test_a_short_report_fails_its_validation(tmp_path):
    result = pacc.run(PLAN, model=AnsweringModel(lambda prompt: {"content": "Too short."}), workdir=tmp_path)
    (error,) = result.errors
    assert error.code == "validation-failed"
    assert '"word_count": 6' in error.message
