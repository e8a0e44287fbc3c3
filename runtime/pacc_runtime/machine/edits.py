"""Arguments that a person has changed while approving a call. They pass every check that the first ones did."""

from collections.abc import Callable
from typing import Any

import attrs

from pacc_runtime.errors import EvaluationError
from pacc_runtime.ir.nodes import Block, edited_source
from pacc_runtime.machine.commands import Failed, Outcome, Routine
from pacc_runtime.machine.evaluation import evaluate
from pacc_runtime.machine.frames import Activation, Frame, in_written_order
from pacc_runtime.machine.functions import check_arguments
from pacc_runtime.machine.machine import Activity, Machine
from pacc_runtime.suggest import listed
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json


def edited_arguments(tool: ToolSpec, arguments: Json, approval: Outcome) -> Json:
    """None if the approval changes nothing. `approve` checks an edit too, but it is not the only way to decide."""
    if not (edits := approval.detail("args")):
        return None
    if not (isinstance(edits, dict) and edits.keys() <= set(tool.editable)):
        message = f"A person changed arguments of `{tool.name}` other than {listed(tool.editable)}."
        raise Failed("bad-arguments", message)
    return _fitting(tool, arguments | edits)


def recheck(tool: ToolSpec, arguments: Json, block: Block, call: Activation) -> Routine[Json]:
    """The arguments as they come out of the call's guardrails and validators."""
    frame: Frame = yield _RunChecks(block, call, arguments)
    if frame.failures:
        first = in_written_order(frame.failures)[0]
        raise Failed(first.fault.code, first.fault.message, first.grade, first.causes)
    return _fitting(tool, evaluate(block.result, frame))


def _fitting(tool: ToolSpec, arguments: Json) -> Json:
    try:
        return check_arguments(tool.name, tool.input_schema, arguments)
    except EvaluationError as error:
        raise Failed(error.code, str(error)) from None


@attrs.frozen
class _RunChecks(Activity):
    block: Block
    call: Activation
    arguments: Json

    def begin(self, machine: Machine, resume: Callable[[Any], None]) -> None:
        values = {edited_source(self.call.node.id): self.arguments}
        Frame(self.call.frame.execution, self.block, resume, owner=self.call, values=values).start()
