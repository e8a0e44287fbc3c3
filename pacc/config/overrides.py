"""Overrides: the options of `@tool`, set in a file for a tool of any source."""

from typing import Any

from pacc.config.tables import ANYTHING, FLAG, Table
from pacc_runtime.errors import UsageError
from pacc_runtime.tools.options import ToolOptions, check_options

_KINDS = dict.fromkeys(ToolOptions.__annotations__, ANYTHING) | dict.fromkeys(
    ("approval", "idempotent", "untrusted"), FLAG
)


def read_overrides(table: Table) -> dict[str, dict[str, Any]]:
    """What depends on the tool, such as the names in `key`, is checked when it is loaded."""
    return {name: _options(name, options) for name, options in table.children().items()}


def _options(name: str, table: Table) -> dict[str, Any]:
    for key, value in table.values.items():
        if key not in _KINDS and isinstance(value, dict):
            table.fail(key, f'is not an option. A name with a dot needs quotes: `"{name}.{key}"`.')
    # A JSON null counts as absent. As an option it would lift a server's timeout.
    options = {key: value for key, value in table.checked(_KINDS).items() if value is not None}
    for option, value in options.items():
        try:
            check_options(name, {option: value})
        except UsageError as error:
            table.fail(option, f"cannot be used. {error}")
    return options
