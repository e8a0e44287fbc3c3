"""The options that several commands share, and where their values come from.

A flag beats the environment, which beats `pacc.toml`. A parameter is filled from the setting of the same name, or
from `[temporal]` for `temporal_<key>`. A command about an existing RUN takes only what finds that run, since the run
keeps the tools, models and limits that it began with.
"""

import functools
import inspect
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import click
from click.core import ParameterSource

from pacc.cli.output import Console
from pacc.config import Config, find_config, load_config
from pacc.config.config import Policy
from pacc.config.sources import DEFAULT_PACKS, SETTINGS_OF, TOOLS_OF
from pacc.diagnostics import Diagnostic, PlanError
from pacc.engine.options import DEFAULT_JOURNAL
from pacc.engine.temporal.settings import Temporal
from pacc.program import Program, compile_named
from pacc.runnable import RunnablePlan
from pacc.toolsources.catalogue import Catalogue, nested_in, parts_of, resources_of
from pacc.toolsources.loader import load_tools
from pacc_runtime.errors import OptionError, UsageError
from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.options import NOT_A_URL, OnUntrusted, is_url
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.text.places import decode_bytes
from pacc_runtime.values import Json, shorten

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
_PREFIX = "temporal_"
# These are fixed when a run starts, and are not needed to find it.
_NOT_FOR_FINDING = ("temporal_task_queue", "temporal_routes")

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _ToolsOption(click.Option):
    """A `--tools` whose default is the configuration's tools."""


def _remember_path(context: click.Context, option: click.Parameter, path: str | None) -> None:
    context.meta[_PATH] = path


_CONFIG_OPTION = click.Option(
    ["--config"],
    metavar="FILE",
    expose_value=False,
    callback=_remember_path,
    help="Default: pacc.toml in the current folder.",
)


def _is_configurable(command: click.Command) -> bool:
    return any(parameter.name in _CONFIGURABLE for parameter in command.params)


def _current_config() -> Config:
    """The configuration of the command that is running. With no file, it is the empty one."""
    meta = click.get_current_context().meta
    if _LOADED not in meta:
        meta[_LOADED] = find_config() if meta.get(_PATH) is None else load_config(meta[_PATH])
    config: Config = meta[_LOADED]
    return config


def current_policy(catalogue: Catalogue) -> Policy | None:
    """None if it limits nothing. A misspelt tool in it would limit nothing either, so that never passes silently."""
    context, policy = click.get_current_context(), _current_config().policy
    if not policy.max_calls and policy.max_model_calls is None:
        return None
    known = resources_of(catalogue).tools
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


def _configure(function: Callable[..., object], given: dict[str, Any]) -> dict[str, Any]:
    """The arguments for the running command's function."""
    context = click.get_current_context()
    if not _is_configurable(context.command) or (config := _current_config()).path is None:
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
    elif any(isinstance(parameter, _ToolsOption) for parameter in context.command.params):
        filled["tools"] = (f"{TOOLS_OF}{config.path}",)
    return given | filled


def _in_users_words(error: OptionError) -> str:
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


def command(name: str, *, offers_json: bool = True) -> Callable[[Callable[..., int | None]], click.Command]:
    """A command whose function takes the Console first, and returns its exit status.

    Parameters that the user did not give are filled from `pacc.toml`.
    """

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def with_console(as_json: bool = False, **arguments: Any) -> int | None:
            console: Console = click.get_current_context().obj
            console.wants_json = as_json
            console.claim_stdout()
            try:
                return function(console, **_configure(function, arguments))
            except OptionError as error:
                raise UsageError(_in_users_words(error)) from None

        made = click.command(name)(with_console)
        if _is_configurable(made):
            made.params.append(_CONFIG_OPTION)
        if offers_json:
            made.params.append(
                click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object.")
            )
        return made

    return decorate


def together(*decorators: _Decorator) -> _Decorator:
    return lambda function: functools.reduce(
        lambda done, decorate: decorate(done), reversed(decorators), function
    )


def _checked_journal(context: click.Context, parameter: click.Parameter, journal: str) -> str:
    if is_url(journal):
        raise UsageError(f"`--journal` {NOT_A_URL}")
    return journal


def read_text(file: str) -> str:
    """`-` is standard input."""
    try:
        with click.open_file(file, "rb") as opened:
            data = opened.read(MAX_SOURCE_BYTES + 1)
        if len(data) > MAX_SOURCE_BYTES:
            raise UsageError(f"`{file}` is larger than {MAX_SOURCE_BYTES >> 20} MB. Split it.")
        return decode_bytes(data)
    except OSError as error:
        raise UsageError(f"Cannot read `{file}`: {error.strerror}.") from None
    except ReadError as error:
        raise UsageError(f"Cannot read `{file}`. {error}") from None


def json_argument(text: str, what: str) -> Json:
    try:
        return read_json(text)
    except ReadError as error:
        raise UsageError(f"{what} takes JSON, in which text has quotes: '\"done\"'. {error}") from None


def _read_values(
    context: click.Context, parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, Json]:
    values = {}
    for assignment in assignments:
        left, equals, text = assignment.partition("=")
        if not (equals and (name := left.removesuffix(":"))):
            raise UsageError(f"`--value {shorten(assignment)}` needs the form NAME=TEXT or NAME:=JSON.")
        if name in values:
            raise UsageError(f"The value `{name}` is given twice.")
        values[name] = text if name == left else json_argument(text, f"`--value {name}:=`")
    return values


journal_option = click.option(
    "--journal",
    callback=_checked_journal,
    default=DEFAULT_JOURNAL,
    show_default=True,
    metavar="FILE",
    help="Where runs are recorded.",
)
tools_option = click.option(
    "--tools",
    cls=_ToolsOption,
    multiple=True,
    metavar="SOURCE",
    help="A Python file, a module, a standard pack, a saved plan, an OpenAPI file or a JSON file of MCP "
    "servers. Repeatable. Default: those of pacc.toml, or else files, text and math.",
)
untrusted_option = click.option(
    "--on-untrusted",
    type=click.Choice(["reject", "ask"]),
    help="When strangers can steer a guarded argument: reject the plan, or ask before the call. "
    "Default: reject, but ask for `pacc ask` and `pacc serve`.",
)
model_options = together(
    click.option("--model", metavar="NAME", help="The model that generates. Also PACC_MODEL."),
    click.option("--base-url", metavar="URL", help="Its Chat Completions server. Also OPENAI_BASE_URL."),
)
hosting_options = together(
    journal_option,
    click.option("--workdir", metavar="DIR", help="The folder that file tools are confined to."),
    click.option("--max-in-flight", type=int, metavar="N", help="The most calls at once. Default: 256."),
    click.option(
        "--grace", type=float, metavar="SECONDS", help="For calls in flight, after Ctrl-C. Default: 10."
    ),
)
session_options = together(
    hosting_options, click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
)
each_run_options = together(
    click.option("--scope", metavar="NAME", help="Whose run it is, such as a tenant."),
    click.option(
        "--value",
        "values",
        multiple=True,
        callback=_read_values,
        metavar="NAME=TEXT",
        help="For tools, and never shown to a model. NAME:=JSON gives another type. Repeatable.",
    ),
    click.option("--timeout", type=float, metavar="SECONDS", help="For the whole run."),
    click.option("--max-tool-calls", type=int, metavar="N", help="For the whole run."),
    click.option("--max-model-calls", type=int, metavar="N", help="For the whole run."),
    click.option("--max-tokens", type=int, metavar="N", help="For the whole run."),
)
new_run_options = together(
    click.option("--run-id", metavar="ID", help="Default: a new one. One that exists is refused."),
    each_run_options,
)
temporal_options = together(
    click.option(
        "--temporal-address", metavar="HOST:PORT", help="Also TEMPORAL_ADDRESS. Default: localhost:7233."
    ),
    click.option("--temporal-namespace", metavar="NAME", help="Also TEMPORAL_NAMESPACE. Default: default."),
    click.option("--temporal-task-queue", metavar="NAME", help="Where workers listen. Default: pacc."),
    click.option(
        "--temporal-tls/--no-temporal-tls", default=None, help="Default: on with a certificate or key."
    ),
    click.option("--temporal-tls-ca", metavar="FILE", help="The authority of the server's certificate."),
    click.option("--temporal-tls-cert", metavar="FILE", help="The client's certificate."),
    click.option("--temporal-tls-key", metavar="FILE", help="Its private key."),
    click.option("--temporal-api-key-env", metavar="VARIABLE", help="Default: TEMPORAL_API_KEY."),
    click.option("--temporal-store", metavar="URL", help="A shared folder or fsspec URL, for large values."),
)
engine_options = together(
    click.option(
        "--engine", type=click.Choice(["local", "temporal"]), help="Where the run executes. Default: local."
    ),
    temporal_options,
    click.option(
        "--temporal-route",
        "temporal_routes",
        multiple=True,
        metavar="TOOL=QUEUE",
        help="Give a tool its own task queue. Repeatable.",
    ),
)


def plan_source(plan: str) -> tuple[Path | bytes, str]:
    """What a PLAN argument stands for, and its name in diagnostics."""
    return (sys.stdin.buffer.read(MAX_SOURCE_BYTES + 1), "<stdin>") if plan == "-" else (Path(plan), plan)


def compile_argument(plan: str, tools: tuple[str, ...], on_untrusted: OnUntrusted | None) -> Program:
    """A plan that could exceed the policy of `pacc.toml` is rejected too."""
    try:
        program = compile_named(*plan_source(plan), tools or None, on_untrusted)
    except PlanError as error:
        raise PlanError(map(_naming_pack, error.diagnostics), error.warnings, error.source) from None
    compiled, catalogue = parts_of(program)
    if policy := current_policy(catalogue):
        from pacc.analysis.policy import policy_faults

        runnable = RunnablePlan(compiled.ir, nested_in(catalogue, compiled.ir.tools))
        if faults := policy_faults(runnable, policy.max_calls, policy.max_model_calls):
            raise PlanError(faults, compiled.warnings, compiled.source)
    return program


def _naming_pack(diagnostic: Diagnostic) -> Diagnostic:
    """Naming any tools drops the default packs, which is easy to forget."""
    if diagnostic.code == "unknown-tool":
        for pack in (*DEFAULT_PACKS, "clock", "data"):
            if any(f"no tool `{name}`." in diagnostic.message for name in load_tools([pack]).specs):
                return attrs.evolve(diagnostic, message=f"{diagnostic.message} `--tools {pack}` adds it.")
    return diagnostic


def take_engine(given: dict[str, Any]) -> Temporal | None:
    """Remove the engine's parameters from a command's. None is the local engine."""
    settings = {
        name.removeprefix(_PREFIX): given.pop(name) for name in list(given) if name.startswith(_PREFIX)
    }
    if given.pop("engine", None) == "temporal":
        settings["routes"] = _routes(settings.get("routes") or {})
        return Temporal(**settings)
    if flags := [words[0] for name, words in _typed().items() if name.startswith(_PREFIX)]:
        raise UsageError(
            f"`{flags[0]}` has no effect on the local engine. Add `--engine temporal`, or drop it."
        )
    return None


def note_engine(console: Console) -> None:
    """Say which of this command's options the commands that were just suggested need too, to find the run."""
    words = [word for name, typed in _typed().items() if name not in _NOT_FOR_FINDING for word in typed]
    if words and not console.wants_json:
        console.note(f"The run is on Temporal, so add this to any command about it: {shlex.join(words)}")


def _typed() -> dict[str, list[str]]:
    """The engine's options on the command line, by parameter."""
    context, typed = click.get_current_context(silent=True), {}
    for option in context.command.params if context else ():
        name = option.name or ""
        is_ours = name == "engine" or name.startswith(_PREFIX)
        if context and is_ours and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            value = context.params[name]
            flag = option.secondary_opts[0] if value is False else option.opts[0]
            typed[name] = [flag] if isinstance(value, bool) else [flag, str(value)]
    return typed


def _routes(given: Mapping[str, str] | tuple[str, ...]) -> Mapping[str, str]:
    if isinstance(given, Mapping):
        return given
    routes = {}
    for route in given:
        tool, _, queue = route.rpartition("=")
        if not (tool and queue):
            raise UsageError(f"`--temporal-route` takes TOOL=QUEUE, such as `render=gpu`, and not `{route}`.")
        routes[tool] = queue
    return routes
