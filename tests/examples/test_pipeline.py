import subprocess
import sys

import pacc
from support.examples import EXAMPLES

FOLDER = EXAMPLES / "pipeline"


def test_references_carry_42_to_1764(cli):
    result = cli.json("run", FOLDER / "pipeline.plan", "--tools", FOLDER / "stages.py")
    assert result["steps"]["enriched"]["output"] == {"value": 42, "squared": 1764}
    assert result["output"] == "42 squared is 1764."


def test_the_builders_give_the_same_program():
    script = "import build, pacc; print(pacc.compile(build.plan, tools=[build.stages]).listing())"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=FOLDER, capture_output=True, text=True, check=True
    )
    assert (
        done.stdout == pacc.compile(FOLDER / "pipeline.plan", tools=[FOLDER / "stages.py"]).listing() + "\n"
    )


def test_the_script_prints_the_result():
    done = subprocess.run([sys.executable, FOLDER / "build.py"], capture_output=True, text=True, check=True)
    assert done.stdout == "42 squared is 1764.\n"
