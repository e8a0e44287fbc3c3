"""The three-step plan, checked and run in memory."""

import pacc

PLAN = """
step a = add_one(x: 0)
step b = add_one(x: a)
step c = add_one(x: b)
"""


@pacc.tool(effect="pure")
def add_one(x: int) -> int:
    return x + 1


print(pacc.run(PLAN, tools=[add_one]).output, flush=True)
