"""Origins: which form of the plan, or which piece of sugar, a node stands for.

Several forms lower to the same kind of node: `if` and `require` are both a SWITCH, and five things are a LOOP. So
lowering writes a side table by node id, and nothing reads a form back from a node's shape or id. The table never
changes what a run does.

It has an entry for each step, validation and action, and for the sugar below. To keep journals small, a step that is
one CALL or one INLINE has none, since its kind says it all.
"""

from typing import Literal, TypeAlias, get_args

Form: TypeAlias = Literal[
    "call", "parallel", "value", "require", "if", "for", "repeat", "do", "task", "wait", "sleep"
]

#   wrapper     the FORK that `try` or an agent's verdict puts around a step, which is its first node
#   generate    the LOOP of attempts at a usable reply
#   judge       the same, for the model that a guardrail asks
#   retry       the LOOP of attempts to pass a guardrail
#   task-calls  the LOOP over the calls that a task's model asked for
#   arguments   the INLINE whose last operand is the next CALL's arguments, as the plan wrote them
Sugar: TypeAlias = Literal["wrapper", "generate", "judge", "retry", "task-calls", "arguments"]

Origin: TypeAlias = Form | Sugar
Origins: TypeAlias = dict[str, Origin]

ORIGINS = frozenset((*get_args(Form), *get_args(Sugar)))
# The loops that are steps, and so report their progress.
STEP_LOOPS: frozenset[Origin] = frozenset(("for", "repeat", "task"))
# An agent that verifies each step has it call this. It is no tool, and the verdict is the agent's call, not the plan's.
JUDGE = ":judge"
