"""The real tool objects of LangChain, pydantic-ai, Conductor and the OpenAI Agents SDK."""

import re
from pathlib import Path

from integration.frameworks.environment import run_script

TOOLS = '''
from pathlib import Path

import pydantic_ai
from langchain_core.tools import tool


@tool
def price(item: str) -> int:
    """What an item costs."""
    return 7


def pay(cents: int) -> int:
    with Path("paid").open("a") as paid:
        paid.write(str(cents))
    return cents


TOOLS = [pydantic_ai.Tool(pay, requires_approval=True)]
'''
START = """
import pacc

plan = 'step cost = price(item: "tea")\\nstep paid = pay(cents: cost)'
result = pacc.run(plan, tools=["shop.py"], journal="runs.db", run_id="tea")
print(result.status)
pacc.approve("tea", result.waiting[0].call, journal="runs.db")
"""


def test_each_tool_is_honoured_or_refused(tmp_path):
    # One process for all the cases, since importing the frameworks takes seconds.
    script = Path(__file__).with_name("foreign_tools.py")
    assert run_script(script, cwd=tmp_path).split() == re.findall(r"def (check_\w+)", script.read_text())


def test_a_resume_loads_a_files_tools_again(tmp_path):
    (tmp_path / "shop.py").write_text(TOOLS)
    assert run_script("-c", START, cwd=tmp_path) == "waiting\n"
    assert not (tmp_path / "paid").exists()
    resume = "import pacc; print(pacc.resume('tea', journal='runs.db').output)"
    assert run_script("-c", resume, cwd=tmp_path) == "7\n"
    assert (tmp_path / "paid").read_text() == "7"
