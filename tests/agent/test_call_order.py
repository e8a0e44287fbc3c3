from pacc.agent.call_order import CallOrder
from pacc_runtime.events import StepEnded
from pacc_runtime.ir.nodes import Block, Call, Ir, Join, Terminate
from pacc_runtime.ir.operands import Constant
from pacc_runtime.machine.execution import Embedding, Execution
from pacc_runtime.machine.machine import Machine
from pacc_runtime.tools.spec import ToolSpec


def test_a_call_goes_on_as_soon_as_the_steps_before_it_are_known_to_be_blocked():
    """Waiting for each to end would reorder the machine's work, on which stored runs depend."""
    nodes = (
        Terminate(id="a", label="a", code="require", message=Constant("No.")),
        Join(id="b", label="b", after=("a",)),
        Join(id="c", label="c", after=("b",)),
        Call(id="d", label="d", tool="post", arguments=Constant({})),
    )
    tools = {"post": ToolSpec(name="post")}
    ir = Ir(tools=tools, main=Block(nodes), output="d", on_success=Block(), on_failure=Block(), steps={})
    order = CallOrder()

    def caller(call):
        yield order.position_of(call)

    machine = Machine(Execution(ir, {}, Embedding(caller=caller), order))
    machine.events = []
    machine.advance()
    ended = [(event.id, event.status) for event in machine.events if isinstance(event, StepEnded)]
    assert ended == [("a", "failed"), ("b", "blocked"), ("d", "completed"), ("c", "blocked")]
    assert machine.finished
