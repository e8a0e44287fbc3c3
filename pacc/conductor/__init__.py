"""The names of Conductor's SDK for PLAN_EXECUTE, so that a program ports by importing them from here.

The modules have the names of the SDK's. They only hold what the user declares: `_harness` makes a pacc agent of it.
"""

from typing import TYPE_CHECKING

from pacc.conductor._errors import ConfigurationError, refuse_import
from pacc.conductor.agent import Agent, Strategy
from pacc.conductor.guardrail import (
    Guardrail,
    GuardrailResult,
    LLMGuardrail,
    OnFail,
    Position,
    RegexGuardrail,
    guardrail,
)
from pacc.conductor.plans import Action, Context, Generate, Op, Plan, Ref, Step, Validation, plan_execute
from pacc.conductor.result import AgentResult, FinishReason, Status, TokenUsage
from pacc.conductor.runtime import AgentRuntime
from pacc.conductor.tool import ToolDef, agent_tool, tool

__all__ = [
    "Action",
    "Agent",
    "AgentResult",
    "AgentRuntime",
    "ConfigurationError",
    "Context",
    "FinishReason",
    "Generate",
    "Guardrail",
    "GuardrailResult",
    "LLMGuardrail",
    "OnFail",
    "Op",
    "Plan",
    "Position",
    "Ref",
    "RegexGuardrail",
    "Status",
    "Step",
    "Strategy",
    "TokenUsage",
    "ToolDef",
    "Validation",
    "agent_tool",
    "guardrail",
    "plan_execute",
    "tool",
]

if not TYPE_CHECKING:
    __getattr__ = refuse_import
