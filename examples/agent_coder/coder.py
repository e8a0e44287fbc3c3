"""A coding agent: `python examples/agent_coder/coder.py PROJECT`, with PACC_MODEL set."""

import sys
from pathlib import Path

import pacc

RUNNER = Path(__file__).parents[1] / "fix_test/runner.py"

# The user's plan comes first, so the agent starts from a real failure. Its validation binds every later plan, so
# no model can declare victory while the tests fail.
LOOK_FIRST = """
step sources = list_files()
validate run_tests()
"""


def fix(project, **options):
    agent = pacc.Agent(
        "coder",
        tools=["files", RUNNER],
        plan=LOOK_FIRST,
        instructions="Read the code that the failing tests name, then rewrite it with `generate`. Never edit a test.",
        verify="off",
    )
    return agent.run("Make the project's tests pass.", workdir=project, **options)


if __name__ == "__main__":
    try:
        result = fix(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__))
    except pacc.PaccError as error:
        sys.exit(str(error))
    for plan in result.plans:
        print(f"Plan {plan.version}: {plan.status}")
    sys.exit("\n".join(error.message for error in result.errors) or None)
