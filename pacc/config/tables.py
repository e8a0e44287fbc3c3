"""Reads a file of settings, and checks its tables against the kinds of value that their keys take.

A message names the file and the key. It quotes no text value, since that may be a secret in the wrong place.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import attrs

from pacc_runtime import options
from pacc_runtime.errors import UsageError
from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.models.endpoint import is_http_url
from pacc_runtime.options import ANYTHING, Kind
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import EncodingError, decode_bytes
from pacc_runtime.tools.options import ToolOptions, check_options
from pacc_runtime.values import dump, kind_of, shorten, well_formed

_BARE_KEY = re.compile(r"[\w-]+")


def _is_text(value: Any) -> bool:
    return options.TEXT.holds(value) and "\0" not in value


def _is_name(value: Any) -> bool:
    return _is_text(value) and bool(value.strip())


# Worded for a file, where text has quotes.
FLAG = options.FLAG.worded("`true` or `false`")
TEXT = Kind("text in quotes", _is_text)
NAME = Kind("text in quotes, and not empty", _is_name)
PATH = Kind("a path in quotes", _is_name)
NAMES = Kind('a list of names, as in `["a", "b"]`', lambda v: isinstance(v, list) and all(map(_is_name, v)))
TABLE = Kind("a table of keys and values", lambda value: isinstance(value, dict))
URL = Kind(
    "an http or https URL with no login in it",
    lambda value: isinstance(value, str) and is_http_url(value) and "@" not in urlsplit(value).netloc,
)
VARIABLE = Kind(
    "the name of an environment variable, and never the key itself",
    lambda value: isinstance(value, str) and value.isascii() and value.isidentifier(),
)
_OVERRIDES = dict.fromkeys(ToolOptions.__annotations__, ANYTHING) | {
    "approval": FLAG,
    "idempotent": FLAG,
    "untrusted": Kind("`true`, `false` or a list of field names", lambda v: FLAG.holds(v) or NAMES.holds(v)),
}


@attrs.frozen
class Table:
    values: Mapping[str, Any]
    # As the user named it.
    file: Path
    keys: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return absolute(self.file).parent

    def checked(self, kinds: Mapping[str, Kind]) -> dict[str, Any]:
        """The values, if every key is one of these and holds its kind. Paths come back absolute."""
        for key in self.values:
            if key not in kinds:
                self.fail(key, f"is not a setting.{suggestion(key, kinds, 'settings here')}")
        return {key: self._value(key, kinds[key]) for key in self.values}

    def each(self, kind: Kind) -> dict[str, Any]:
        """The values of a table whose keys the user chooses."""
        return {key: self._value(key, kind) for key in self.values}

    def child(self, key: str) -> "Table":
        values = self._value(key, TABLE) if key in self.values else {}
        return Table(values, self.file, (*self.keys, key))

    def children(self) -> dict[str, "Table"]:
        return {key: self.child(key) for key in self.values}

    def path(self, written: str) -> str:
        return os.path.normpath(self.folder / os.path.expanduser(written))

    def fail(self, key: str | None, complaint: str) -> NoReturn:
        raise UsageError(self.sentence(key, complaint))

    def sentence(self, key: str | None, complaint: str) -> str:
        keys = self.keys if key is None else (*self.keys, key)
        spelled = ".".join(shorten(part if _BARE_KEY.fullmatch(part) else dump(part)) for part in keys)
        return well_formed(f"In `{self.file}`, `{spelled}` {complaint}")

    def _value(self, key: str, kind: Kind) -> Any:
        value = self.values[key]
        if not kind.holds(value):
            self.fail(key, f"must be {kind.expected}.{_found(value)}")
        return self.path(value) if kind is PATH else value


def _found(value: object) -> str:
    if isinstance(value, bool | int | float):
        return f" It is `{shorten(str(value).lower())}`."
    if isinstance(value, str) and re.fullmatch(r"(?i)[\d.]{1,12}|true|false", value):
        return " It is text: leave out the quotes."
    return "" if isinstance(value, str | list) else f" It is {kind_of(value)}."


def absolute(path: Path) -> Path:
    """Links are kept, so that a linked file's relative paths start where the link is."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def read_text(path: Path) -> str:
    try:
        with absolute(path).open("rb") as file:
            content = file.read(MAX_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read `{path}`: {getattr(error, 'strerror', error)}.") from None
    if len(content) > MAX_SOURCE_BYTES:
        raise UsageError(f"Cannot read `{path}`: it is larger than {MAX_SOURCE_BYTES >> 20} MiB.")
    try:
        return decode_bytes(content).replace("\r\n", "\n").replace("\r", "\n")
    except EncodingError as error:
        raise UsageError(f"Cannot read `{path}`. {error.message}") from None


def read_overrides(table: Table) -> dict[str, dict[str, Any]]:
    """Options of `@tool`, by tool. What depends on the tool, such as the names in `key`, is checked on loading."""
    return {name: _overrides(name, each) for name, each in table.children().items()}


def _overrides(name: str, table: Table) -> dict[str, Any]:
    for key, value in table.values.items():
        if key not in _OVERRIDES and isinstance(value, dict):
            table.fail(key, f'is not an option. A name with a dot needs quotes: `"{name}.{key}"`.')
    # A JSON null counts as absent. As an option it would lift a server's timeout.
    given = {key: value for key, value in table.checked(_OVERRIDES).items() if value is not None}
    for option, value in given.items():
        try:
            check_options(name, {option: value})
        except UsageError as error:
            table.fail(option, f"cannot be used. {error}")
    return given
