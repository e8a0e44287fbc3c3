"""A plan compiler and deterministic runtime for LLM agents.

The public API is these names, with `pacc.events` and `pacc.testing`. Every other module is private.
"""

from pacc.diagnostics import Diagnostic, PlanError
from pacc.model import Action, Expr, Generate, Literal, Op, Plan, Ref, Step, Template, Validation
from pacc.program import Program, compile
from pacc.running.live import resume, resume_async, run, run_async
from pacc.running.stored import approve, delete_runs, deny, export, replay, resolve, runs
from pacc_runtime import (
    Guardrail,
    GuardrailResult,
    ModelGuardrail,
    RegexGuardrail,
    Tool,
    ToolContext,
    ToolError,
    tool,
)
from pacc_runtime.errors import JournalError, ModelError, PaccError, UsageError
from pacc_runtime.models.openai_model import OpenAIModel
from pacc_runtime.models.protocol import Model, ModelReply, ModelRequest
from pacc_runtime.result import Result, Waiting

__all__ = [
    "Action",
    "Diagnostic",
    "Expr",
    "Generate",
    "Guardrail",
    "GuardrailResult",
    "JournalError",
    "Literal",
    "Model",
    "ModelError",
    "ModelGuardrail",
    "ModelReply",
    "ModelRequest",
    "Op",
    "OpenAIModel",
    "PaccError",
    "Plan",
    "PlanError",
    "Program",
    "Ref",
    "RegexGuardrail",
    "Result",
    "Step",
    "Template",
    "Tool",
    "ToolContext",
    "ToolError",
    "UsageError",
    "Validation",
    "Waiting",
    "approve",
    "compile",
    "delete_runs",
    "deny",
    "export",
    "replay",
    "resolve",
    "resume",
    "resume_async",
    "run",
    "run_async",
    "runs",
    "tool",
]
