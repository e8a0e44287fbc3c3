"""Reads `[openapi.NAME]`: which operations of an OpenAPI file are tools, and how its server is reached."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from pacc.config.tables import FLAG, NAMES, PATH, TABLE, TEXT, URL, Table
from pacc_runtime.options import SECONDS, Kind, count, is_url

_HTTP = {
    "headers": TABLE,
    "query": TABLE,
    "timeout": SECONDS,
    "max_bytes": count(1),
    "private_networks": NAMES,
}
_KINDS = {
    "file": PATH,
    "base_url": URL,
    "variables": TABLE,
    "prefix": TEXT,
    "allow": NAMES,
    "deny": NAMES,
    "untrusted": FLAG,
    **_HTTP,
}
_VARIABLE_VALUE = Kind("text in quotes", lambda value: TEXT.holds(value) or type(value) is int)


@attrs.frozen(kw_only=True)
class ApiEntry:
    file: Path
    name: str = "NAME"
    base_url: str | None = None
    # Of the file's server URL.
    variables: Mapping[str, str | int] = attrs.Factory(dict)
    prefix: str = ""
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    untrusted: bool = True
    # For the http pack, which fills in the environment's variables.
    http: Mapping[str, Any] = attrs.field(factory=dict, repr=False)


def read_apis(table: Table) -> tuple[ApiEntry, ...]:
    if isinstance(table.values.get("file"), str):
        table.fail(None, "needs a name for each API, as in `[openapi.shop]`.")
    return tuple(_entry(name, each) for name, each in table.children().items())


def _entry(name: str, table: Table) -> ApiEntry:
    values = table.checked(_KINDS)
    if "file" not in values:
        table.fail(None, "needs a `file`: the path of the OpenAPI file.")
    if is_url(table.values["file"]):
        table.fail("file", "is a URL, and nothing is fetched. Save the file, and give its path.")
    if any(mark in values.get("base_url", "") for mark in "?#{"):
        table.fail("base_url", "cannot have a query, a fragment or a variable.")
    if "base_url" in values and "variables" in values:
        table.fail(
            "variables", "fills in the file's own server, which `base_url` replaces. Give one of them."
        )
    table.child("headers").each(TEXT)
    table.child("query").each(TEXT)
    return ApiEntry(
        file=Path(values["file"]),
        name=name,
        variables=table.child("variables").each(_VARIABLE_VALUE),
        allow=tuple(values["allow"]) if "allow" in values else None,
        deny=tuple(values.get("deny", ())),
        http={key: values[key] for key in _HTTP if key in values},
        **{key: values[key] for key in ("base_url", "prefix", "untrusted") if key in values},
    )
