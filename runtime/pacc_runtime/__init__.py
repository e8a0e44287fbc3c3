"""Runs compiled plans. It knows nothing of the plan language.

These are the runtime's public names: all that a tool pack may import.
"""

import json

from pacc_runtime.errors import OutcomeUnknown, ToolError
from pacc_runtime.tools.guardrails import Guardrail, GuardrailResult, ModelGuardrail, RegexGuardrail
from pacc_runtime.tools.spec import ToolContext
from pacc_runtime.tools.tool import Tool, tool
from pacc_runtime.tools.user_functions import Done, NotDone
from pacc_runtime.values import Json

__all__ = [
    "Done",
    "Guardrail",
    "GuardrailResult",
    "ModelGuardrail",
    "NotDone",
    "OutcomeUnknown",
    "RegexGuardrail",
    "Tool",
    "ToolContext",
    "ToolError",
    "parse_json",
    "tool",
]


def parse_json(text: str) -> Json:
    """The value of JSON as people write it: with comments, trailing commas, unquoted keys or Python's literals.

    Raises `json.JSONDecodeError` for text that is broken or cut off, repeats a key, or holds NaN.
    """
    from pacc_runtime.text.lenient import ReadError, read_json

    try:
        return read_json(text)
    except ReadError as error:
        raise json.JSONDecodeError(error.message, text, error.offset) from None
