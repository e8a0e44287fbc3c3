"""How this package refuses what only Conductor's server or its other strategies can do."""

from collections.abc import Mapping
from typing import NoReturn

from pacc_runtime.errors import UsageError

_SERVER = "It needs Conductor's server."
_REASONS = {
    "mcp_tool": "Name the server in a `pacc.toml` or an `mcpServers` file, and list that file among the tools.",
    "http_tool api_tool": "Use pacc's `http` pack, or an OpenAPI file as a source of tools.",
    "ToolContext": "A tool can take a `pacc.ToolContext`.",
    "human_tool wait_for_message_tool": "A plan can `wait` for an event, and a tool can need approval.",
    "scatter_gather HandoffCondition OnToolResult OnTextMention OnCondition TerminationCondition "
    "TextMentionTermination StopMessageTermination MaxMessageTermination TokenUsageTermination": (
        "It belongs to another strategy than PLAN_EXECUTE."
    ),
    "image_tool audio_tool video_tool pdf_tool index_tool search_tool AgentConfig AgentHandle AgentStream "
    "PromptTemplate RunSettings Schedule schedules ConversationMemory SemanticMemory get_secret "
    "resolve_credentials configure deploy serve start stream": _SERVER,
}


class ConfigurationError(UsageError, ValueError):
    """A declaration that is wrong, or that pacc cannot honour. Conductor raises a `ValueError` for the former."""


class _NotOffered(UsageError, ImportError):
    """`from ... import` would replace the message of an `AttributeError` with its own."""


def refuse_import(name: str) -> NoReturn:
    for names, reason in _REASONS.items():
        if name in names.split():
            raise _NotOffered(f"`pacc.conductor` does not offer `{name}`. {reason}")
    raise AttributeError(f"`pacc.conductor` has no `{name}`.")


def refuse_options(owner: str, given: Mapping[str, object], defaults: Mapping[str, object]) -> None:
    """`defaults` are the SDK's options that have no meaning here, each with the value at which it does nothing."""
    for name, value in given.items():
        if name in defaults and value != defaults[name] and value not in (None, [], {}):
            raise ConfigurationError(
                f"{owner} cannot take `{name}`, which needs Conductor's server or another strategy than PLAN_EXECUTE."
            )
