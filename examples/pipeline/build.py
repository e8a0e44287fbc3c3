"""pipeline.plan, written with the Python builders."""

import stages

import pacc
from pacc import Op, Plan, Ref, Step

plan = Plan(
    name="pipeline",
    description="Passes a record through three tools.",
    inputs={"seed": {"type": "integer", "default": 42}},
    steps=[
        Step("produced", [Op("produce", {"seed": Ref("seed")})]),
        Step("enriched", [Op("enrich", {"record": Ref("produced")})]),
        Step("summary", [Op("report", {"value": Ref("enriched.value"), "squared": Ref("enriched.squared")})]),
    ],
)

if __name__ == "__main__":
    print(pacc.run(plan, tools=[stages]).output)
