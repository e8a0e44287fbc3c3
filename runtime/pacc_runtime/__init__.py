"""Runs compiled plans. It knows nothing of the plan language.

These are the runtime's public names: all that a tool pack may import.
"""

from pacc_runtime.errors import OutcomeUnknown, ToolError
from pacc_runtime.tools.guardrails import Guardrail, GuardrailResult, ModelGuardrail, RegexGuardrail
from pacc_runtime.tools.json_text import parse_json
from pacc_runtime.tools.spec import ToolContext
from pacc_runtime.tools.tool import Tool, tool

__all__ = [
    "Guardrail",
    "GuardrailResult",
    "ModelGuardrail",
    "OutcomeUnknown",
    "RegexGuardrail",
    "Tool",
    "ToolContext",
    "ToolError",
    "parse_json",
    "tool",
]
