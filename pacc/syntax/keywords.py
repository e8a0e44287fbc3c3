"""The keywords of `.plan` text. Tests hold them to `plan.lark` and to the editors' TextMate grammar.

A word is a keyword only where the grammar can take that keyword, so most of them can be names too.
"""

from typing import get_args

from pacc.model import Form

# Each keyword with the terminal of `plan.lark` that reads it, in the order in which an editor offers them.
TERMINALS = {
    **{word: word.upper() for word in ("step", "input", "output", "plan", "validate", "expect", "after")},
    **{word: word.upper() for word in ("if", "else", "for", "in", "repeat", "until", "do", "try")},
    **{word: word.upper() for word in ("require", "task", "using", "generate", "as")},
    **{word: word.upper() for word in ("collect", "continue", "wait", "within", "sleep", "undo")},
    **dict.fromkeys(("on_success", "on_failure"), "ACTION"),
    **dict.fromkeys(("parallel", "sequence"), "OPERATIONS"),
    **dict.fromkeys(("max", "concurrency"), "BOUND"),
    **dict.fromkeys(("context", "model", "temperature", "max_tokens", "output_schema"), "OPTION"),
}
# Those that begin a statement which is not a step.
TOP_LEVEL = ("plan", "input", "validate", "on_success", "on_failure", "output", "continue")
# Those that begin the body of a step, each with an example for messages.
BODY_EXAMPLES = {
    "try": "try tool(a: 1)",
    "require": 'require condition else "message"',
    "if": "if condition { ... }",
    "for": "for item in list { ... }",
    "repeat": "repeat 3 { ... } until condition",
    "do": "do { ... }",
    "task": 'task "What to do." using tool_a, tool_b',
    "parallel": "parallel [tool(a: 1), tool(a: 2)]",
    "sequence": "sequence [tool(a: 1), tool(a: 2)]",
    "generate": 'generate "What to write."',
    "wait": 'wait "event" as {text: string} within "3d"',
    "sleep": 'sleep "1h"',
}
# Those that begin a step. `generate` needs a heading before it.
STEP_STARTS = ("step", *(word for word in BODY_EXAMPLES if word != "generate"))
# Those that are never read as a name at the start of a step's body.
RESERVED = ("try", "require", "if", "for", "generate")
# Those that begin a list of operations, where `[` follows.
LISTS = tuple(word for word, terminal in TERMINALS.items() if terminal == "OPERATIONS")

# The rules of `plan.lark` that are statements, and those that are forms. Any other body is a call or a value.
STATEMENT_RULES = frozenset({"header", "input", "validation", "action", "output", "continue", "step"})
FORM_RULES: dict[str, Form] = {form: form for form in get_args(Form) if form != "value"}
