"""The public names are promised for ever, so adding or losing one has to be deliberate."""

import pacc

RELEASED = """
Action Agent AgentResult Diagnostic Expr Generate Guardrail GuardrailResult JournalError Literal Model ModelError
ModelGuardrail ModelReply ModelRequest Op OpenAIModel OutcomeUnknown PaccError Plan PlanError Program Ref RegexGuardrail
Result Step Template Temporal Tool ToolContext ToolError UsageError Validation Waiting approve cancel compile
delete_runs deny export load_config plan_execute replay resolve resume resume_async
run run_async runs tool worker worker_async
"""


def test_the_public_names():
    assert sorted(pacc.__all__) == RELEASED.split()
    assert all(callable(getattr(pacc, name)) for name in pacc.__all__)


def test_help_loads_every_command(cli):
    listing = cli("--help").out
    assert all(f"  {command} " in listing for command in ("run", "ask", "explain", "worker", "lsp"))
