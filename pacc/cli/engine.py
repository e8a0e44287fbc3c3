"""The options that choose where a run executes."""

import shlex
from collections.abc import Mapping
from typing import Any

import click
from click.core import ParameterSource

from pacc.cli.console import Console
from pacc.cli.options import together
from pacc.temporal.settings import Temporal
from pacc_runtime.errors import UsageError

_PREFIX = "temporal_"
# They belong to a run from its start.
_NOT_FOR_FINDING = ("temporal_task_queue", "temporal_routes")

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
    """After suggesting commands: they find the run only with the engine's options that this command was given."""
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
