"""A goal goes to its answer through the real model. The model is tiny, so the goal is an easy one."""

import pacc


@pacc.tool(effect="pure")
def add(a: float, b: float) -> float:
    """a + b"""
    return a + b


@pacc.tool(effect="pure")
def multiply(a: float, b: float) -> float:
    """a * b"""
    return a * b


def test_a_goal_reaches_its_answer(local_model, tmp_path):
    agent = pacc.Agent(
        tools=[add, multiply], model=local_model.name, base_url=local_model.base_url, verify="off"
    )
    result = agent.run("Multiply 17 by 23.", journal=tmp_path / "runs.db")
    # One token decides whether so small a model needs a repair, so its calls are not counted.
    assert (result.status, result.output) == ("completed", 391)
    assert pacc.replay(result.run_id, journal=tmp_path / "runs.db") == result
