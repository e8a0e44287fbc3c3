"""A reply's state, media and a validator's objection reach a worker's model as they reach a local one."""

import sys

import pacc.testing
from integration.temporal_cluster.fixtures import engine_of, module_cluster

SHARED = """
import base64, dataclasses, json, logging, sys
import attrs, pacc
from pacc.testing import ScriptedModel

@dataclasses.dataclass
class Stay:
    nights: int

    def __post_init__(self):
        if self.nights < 1:
            raise ValueError("too short")

@pacc.tool(effect="write")
def book(stay: Stay) -> int:
    return stay.nights

@pacc.tool(effect="read")
def shot() -> dict:
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(bytes(300)).decode()}

def answer(request):
    messages = request.messages
    if not request.tools:
        return {"stay": {"nights": 2 if "too short" in messages[-1]["content"] else 0}}
    if len(messages) == 2:
        return attrs.evolve(ScriptedModel.calling(("shot", {})), state="signed")
    return f"{messages[2]['state']} {len(messages[-1]['content'][-1]['image_url']['url'])}"

if __name__ == "__main__":
    logging.basicConfig(level="INFO")
    engine = pacc.Temporal(address=sys.argv[1], task_queue="talk")
    pacc.worker(engine, tools=[book, shot], model=ScriptedModel(answer))
"""
PLAN = """
step seen = task "Look." using shot
step nights = book() generate "Book."
output [seen, nights]
"""

cluster = module_cluster()


def test_a_conversation(cluster, tmp_path):
    (worker := tmp_path / "talk.py").write_text(SHARED)
    cluster.start_serving(1, [sys.executable, str(worker), cluster.address])
    model = pacc.testing.ScriptedModel([])
    result = pacc.run(PLAN, tools=[str(worker)], model=model, engine=engine_of(cluster, "talk"))
    assert result.output == [f"signed {len('data:image/png;base64,') + 400}", 2], result.errors
