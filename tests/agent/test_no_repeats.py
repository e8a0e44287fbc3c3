"""No sequence of plan versions, crashes and fallback calls repeats a write unapproved."""

import tempfile
from collections import Counter
from pathlib import Path

import anyio
from hypothesis import given, settings
from hypothesis import strategies as st

import pacc
from pacc.testing import ScriptedModel

# A keyed write, an unkeyed one, and one with no declared effect.
writes = st.tuples(st.sampled_from(["pay", "post", "poke"]), st.integers(1, 2), st.integers(1, 2))
# Within one plan each target is written once, so any second write to it is a repeat.
versions = st.lists(
    st.tuples(writes, st.booleans()), min_size=1, max_size=4, unique_by=lambda step: step[0][:2]
)


def as_plan(version, number):
    steps = [
        {"operations": [{"tool": tool, "args": {"target": target, "amount": amount}}]}
        | ({"depends_on": []} if free else {})
        for (tool, target, amount), free in version
    ]
    return {
        "steps": [
            *steps,
            {
                "require": "false",
                "message": f"Version {number} fails.",
                "depends_on": [f"step_{n}" for n in range(len(steps))],
            },
        ]
    }


class World:
    """Its nth write may take effect and then crash the run, or raise."""

    def __init__(self, crashes, errors):
        self.effects, self.scope = [], None

        def make(name, **options):
            async def write(target: int, amount: int) -> int:
                self.effects.append((name, target) if name == "pay" else (name, target, amount))
                if len(self.effects) in crashes:
                    self.scope.cancel()
                    await anyio.sleep_forever()
                if len(self.effects) in errors:
                    raise ConnectionError("lost")
                return amount

            return pacc.tool(write, name=name, **options)

        self.tools = [make("pay", effect="write", key=["target"]), make("post", effect="write"), make("poke")]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(versions, min_size=1, max_size=3),
    st.lists(writes, max_size=4),
    st.sets(st.integers(1, 6), max_size=3),
    st.sets(st.integers(1, 6), max_size=2),
    st.randoms(use_true_random=False),
)
def test_a_write_repeats_only_when_a_person_says_so(plans, improvised, crashes, errors, random):
    world, approved = World(crashes, errors), Counter()
    turns = [
        ScriptedModel.calling((tool, {"target": target, "amount": amount}))
        for tool, target, amount in improvised
    ]
    agent = pacc.Agent(
        tools=world.tools,
        planner_model=ScriptedModel([as_plan(version, number) for number, version in enumerate(plans)]),
        fallback_model=ScriptedModel([*turns, "Done."]),
        verify="off",
        max_replans=len(plans) - 1,
        fallback=True,
        memory=False,
    )

    def answer(waiting, journal):
        choice = random.choice(["result", "result", "retry", "fail"])
        pacc.resolve("r", waiting.call, journal=journal, **{choice: 1 if choice == "result" else True})
        if choice == "retry":
            target = waiting.tool, waiting.args["target"]
            approved[target if waiting.tool == "pay" else (*target, waiting.args["amount"])] += 1

    async def run_to_the_end(journal):
        result, began = None, False
        while result is None or result.status == "waiting":
            for waiting in result.waiting if result else ():
                answer(waiting, journal)
            turn = (
                agent.resume_async("r", journal=journal)
                if began
                else agent.run_async("Go.", journal=journal, run_id="r")
            )
            result, began = None, True
            with anyio.CancelScope() as world.scope:
                result = await turn
        return result

    with tempfile.TemporaryDirectory() as folder:
        result = anyio.run(run_to_the_end, Path(folder, "j.db"))
        assert pacc.replay("r", journal=Path(folder, "j.db")) == result
    assert world.effects
    assert all(count <= 1 + approved[effect] for effect, count in Counter(world.effects).items())
