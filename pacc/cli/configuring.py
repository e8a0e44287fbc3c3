"""Applies `pacc.toml` to a command: a flag beats the environment, which beats the file.

A parameter is filled from the setting of the same name, or from `[temporal]` for `temporal_<key>`. A command about
an existing RUN takes only what finds that run, since the run keeps the tools, models and limits that it began with.
"""

import inspect
import os
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from pacc.catalogue import Catalogue
from pacc.config import Config, find_config, load_config
from pacc.config.settings import Policy
from pacc.tool_sources import SETTINGS_OF, TOOLS_OF
from pacc_runtime.errors import OptionError, UsageError
from pacc_runtime.suggest import suggestion

_PATH, _LOADED = "pacc.config.path", "pacc.config"
_CONFIGURABLE = {"tools", "journal", "workdir", "model", "engine", "temporal_address"}
# Variables that are read where a parameter is used, and not by its option.
_VARIABLES = {
    "temporal_address": "TEMPORAL_ADDRESS",
    "temporal_namespace": "TEMPORAL_NAMESPACE",
    "temporal_task_queue": "TEMPORAL_TASK_QUEUE",
    "temporal_tls": "TEMPORAL_TLS",
    "temporal_tls_ca": "TEMPORAL_TLS_SERVER_CA_CERT_PATH",
    "temporal_tls_cert": "TEMPORAL_TLS_CLIENT_CERT_PATH",
    "temporal_tls_key": "TEMPORAL_TLS_CLIENT_KEY_PATH",
}


class ToolsOption(click.Option):
    """A `--tools` whose default is the configuration's tools."""


def _remember_path(context: click.Context, option: click.Parameter, path: str | None) -> None:
    context.meta[_PATH] = path


CONFIG_OPTION = click.Option(
    ["--config"],
    metavar="FILE",
    expose_value=False,
    callback=_remember_path,
    help="Default: pacc.toml in the current folder.",
)


def is_configurable(command: click.Command) -> bool:
    return any(parameter.name in _CONFIGURABLE for parameter in command.params)


def current_config() -> Config:
    """The configuration of the command that is running. With no file, it is the empty one."""
    meta = click.get_current_context().meta
    if _LOADED not in meta:
        meta[_LOADED] = find_config() if meta.get(_PATH) is None else load_config(meta[_PATH])
    config: Config = meta[_LOADED]
    return config


def current_policy(catalogue: Catalogue) -> Policy | None:
    """None if it limits nothing. A misspelt tool in it would limit nothing either, so that never passes silently."""
    context, policy = click.get_current_context(), current_config().policy
    if not policy.max_calls and policy.max_model_calls is None:
        return None
    from pacc.running.work_tools import runnable

    known = runnable(catalogue).tools
    for name in policy.max_calls:
        if name not in known:
            message = (
                f"`[policy.max_calls]` names `{name}`, which is not among the tools.{suggestion(name, known)}"
            )
            # With `--tools`, the policy may well speak of tools that were left out.
            if not context.params.get("tools"):
                raise UsageError(message)
            context.obj.note(f"warning: {message}", "yellow")
    return policy


def configure(function: Callable[..., object], given: dict[str, Any]) -> dict[str, Any]:
    """The arguments for the running command's function."""
    context = click.get_current_context()
    if not is_configurable(context.command) or (config := current_config()).path is None:
        return given
    settings: dict[str, Any] = {"journal": config.journal, "engine": config.engine}
    settings |= {f"temporal_{key}": value for key, value in config.temporal.items()}
    if "run" not in given:
        settings |= config.agent
        settings |= config.run_options(model=given.get("model"), base_url=given.get("base_url"))
    filled = {
        name: value
        for name, value in settings.items()
        if value is not None and name in given and _is_left_open(context, name)
    }
    if "models" in settings and "model" in given and _accepts(function, "models"):
        filled["models"] = settings["models"]
    if given.get("tools"):
        filled["tools"] = (*given["tools"], f"{SETTINGS_OF}{config.path}")
    elif any(isinstance(parameter, ToolsOption) for parameter in context.command.params):
        filled["tools"] = (f"{TOOLS_OF}{config.path}",)
    return given | filled


def in_users_words(error: OptionError) -> str:
    """The library names a Python argument, where the user wrote a flag or a setting."""
    context = click.get_current_context()
    flags = {each.name: each.opts[0] for each in context.command.params if isinstance(each, click.Option)}
    names = [f"temporal_{name}" if error.engine else name for name in error.names]
    if any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in names):
        return error.naming([flags.get(name, name) for name in names])
    if (config := context.meta.get(_LOADED)) is not None:
        table, settings = ("temporal", config.temporal) if error.engine else ("agent", config.agent)
        if written := [f"{table}.{name}" for name in error.names if name in settings]:
            return f"In `{config.path.name}`, {error.naming(written)}"
    return str(error)


def _is_left_open(context: click.Context, name: str) -> bool:
    is_in_environment = name in _VARIABLES and os.environ.get(_VARIABLES[name], "").strip()
    return context.get_parameter_source(name) is ParameterSource.DEFAULT and not is_in_environment


def _accepts(function: Callable[..., object], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
