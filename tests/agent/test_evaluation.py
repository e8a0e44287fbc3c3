import json
import runpy
import zipfile
from pathlib import Path

import anyio

from support.model_server import ModelServer, calls, says

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
EVALUATION = runpy.run_path(str(BENCHMARKS / "planning.py"))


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


def test_recall_counts_a_question_only_if_all_its_tools_are_shown(tmp_path, capsys):
    recall = runpy.run_path(str(BENCHMARKS / "tool_recall.py"))
    tide = {"name": "tide", "description": "High water.", "parameters": {"type": "dict", "properties": {}}}
    question = json.dumps({"question": [[{"role": "user", "content": "High water?"}]], "function": [tide]})
    with zipfile.ZipFile(tmp_path / "bfcl.whl", "w") as wheel:
        for name in recall["SETS"]:
            needed = [{"tide": {}}, {"moon": {}}] if name.startswith("live") else [{"tide": {}}]
            wheel.writestr(f"bfcl_eval/data/BFCL_v4_{name}.json", question)
            wheel.writestr(
                f"bfcl_eval/data/possible_answer/BFCL_v4_{name}.json", json.dumps({"ground_truth": needed})
            )
    recall["report"](tmp_path / "bfcl.whl", tuning=True, limit=None)
    assert capsys.readouterr().out.splitlines()[-1] == "| all | 8 | 50.0% | 1 |"
