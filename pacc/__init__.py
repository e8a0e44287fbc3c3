"""A plan compiler and deterministic runtime for LLM agents.

The public API is the names of `__all__`, with `pacc.conductor`, `pacc.events`, `pacc.telemetry` and `pacc.testing`.
Every other module is private. A name's module is imported on first use, since start-up time counts.
"""

import gc
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pacc.agent.api import Agent, plan_execute
    from pacc.agent.results import AgentResult, PlanVersion
    from pacc.config import Config, load_config
    from pacc.diagnostics import Diagnostic, PlanError
    from pacc.engine.api import resume, resume_async, run, run_async, worker, worker_async
    from pacc.engine.decisions import approve, deny, resolve
    from pacc.engine.runs import delete_runs, export, replay, runs
    from pacc.engine.signals import cancel, signal
    from pacc.engine.temporal.settings import Temporal
    from pacc.gateway.api import Gateway
    from pacc.model import Action, Expr, Generate, Literal, Op, Plan, Ref, Step, Template, Validation
    from pacc.program import Program, compile
    from pacc.runner.api import Runner
    from pacc.runner.handle import RunHandle
    from pacc.toolsources.foreign import tool
    from pacc_runtime import (
        Done,
        Guardrail,
        GuardrailResult,
        ModelGuardrail,
        NotDone,
        OutcomeUnknown,
        RegexGuardrail,
        Tool,
        ToolContext,
        ToolError,
    )
    from pacc_runtime.errors import (
        AlreadyDecided,
        JournalError,
        ModelError,
        PaccError,
        RunExists,
        RunNotFound,
        RunOwned,
        ToolChanged,
        UsageError,
    )
    from pacc_runtime.journal.journal import RunSummary
    from pacc_runtime.models.openai_model import OpenAIModel
    from pacc_runtime.models.protocol import Model, ModelReply, ModelRequest
    from pacc_runtime.result import Fault, ModelUsage, Result, StepResult, Usage, Waiting

__all__ = [
    "Action",
    "Agent",
    "AgentResult",
    "AlreadyDecided",
    "Config",
    "Diagnostic",
    "Done",
    "Expr",
    "Fault",
    "Gateway",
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
    "ModelUsage",
    "NotDone",
    "Op",
    "OpenAIModel",
    "OutcomeUnknown",
    "PaccError",
    "Plan",
    "PlanError",
    "PlanVersion",
    "Program",
    "Ref",
    "RegexGuardrail",
    "Result",
    "RunExists",
    "RunHandle",
    "RunNotFound",
    "RunOwned",
    "RunSummary",
    "Runner",
    "Step",
    "StepResult",
    "Template",
    "Temporal",
    "Tool",
    "ToolChanged",
    "ToolContext",
    "ToolError",
    "Usage",
    "UsageError",
    "Validation",
    "Waiting",
    "approve",
    "cancel",
    "compile",
    "delete_runs",
    "deny",
    "export",
    "load_config",
    "plan_execute",
    "replay",
    "resolve",
    "resume",
    "resume_async",
    "run",
    "run_async",
    "runs",
    "signal",
    "tool",
    "worker",
    "worker_async",
]

_HOMES = {
    "pacc.agent.api": "Agent plan_execute",
    "pacc.agent.results": "AgentResult PlanVersion",
    "pacc.config": "Config load_config",
    "pacc.diagnostics": "Diagnostic PlanError",
    "pacc.model": "Action Expr Generate Literal Op Plan Ref Step Template Validation",
    "pacc.program": "Program compile",
    "pacc.engine.api": "resume resume_async run run_async worker worker_async",
    "pacc.engine.decisions": "approve deny resolve",
    "pacc.engine.runs": "delete_runs export replay runs",
    "pacc.engine.signals": "cancel signal",
    "pacc.engine.temporal.settings": "Temporal",
    "pacc.gateway.api": "Gateway",
    "pacc.runner.api": "Runner",
    "pacc.runner.handle": "RunHandle",
    "pacc.toolsources.foreign": "tool",
    "pacc_runtime.errors": "AlreadyDecided JournalError ModelError PaccError RunExists RunNotFound "
    "RunOwned ToolChanged UsageError",
    "pacc_runtime.journal.journal": "RunSummary",
    "pacc_runtime.models.openai_model": "OpenAIModel",
    "pacc_runtime.models.protocol": "Model ModelReply ModelRequest",
    "pacc_runtime.result": "Fault ModelUsage Result StepResult Usage Waiting",
    "pacc_runtime": "Guardrail GuardrailResult ModelGuardrail OutcomeUnknown RegexGuardrail Tool ToolContext "
    "Done NotDone "
    "ToolError",
}


def _load(module: str) -> object:
    """What an import makes lives as long as the process, so collecting meanwhile finds next to nothing."""
    if not gc.isenabled():
        return importlib.import_module(module)
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.enable()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("conductor", "events", "telemetry", "testing"):
            return importlib.import_module(f"pacc.{name}")
        for module, names in _HOMES.items():
            if name in names.split():
                return globals().setdefault(name, getattr(_load(module), name))
        raise AttributeError(f"module 'pacc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__all__, *globals()})
