import json
import runpy
from pathlib import Path

import anyio

from support.model_server import ModelServer, calls, says

EVALUATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/planning.py"))


def test_the_evaluation_counts_valid_plans_and_right_answers(tmp_path, capsys):
    questions = tmp_path / "questions.jsonl"
    questions.write_text(
        "".join(json.dumps({"question": "Six sevens?", "answer": n}) + "\n" for n in (42, 41))
    )
    with ModelServer() as server:
        plans = says("step a = multiply(a: 6, b: 7)"), says("No idea.")
        server.script("m", *plans, calls(("multiply", {"a": 6, "b": 7})), says("It is 42."))
        words = [str(questions), "--model", "m", "--base-url", server.url, "--form", "plan", "--form", "loop"]
        anyio.run(EVALUATION["main"], EVALUATION["parse_arguments"](words))
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "| plan | 1 | 0 | 0 | 0 | 1 | 1 | 2 | 20 |",
        "| loop | n/a | 0 | n/a | 0 | 1 | 1 | 3 | 30 |",
    ]
