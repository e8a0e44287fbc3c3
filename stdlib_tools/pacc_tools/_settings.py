"""Reads a pack's table of settings. A mistake is a ValueError that names the table and the key."""

from collections.abc import Mapping, Sequence
from typing import Any

from pacc_runtime.options import SECONDS, Kind, count
from pacc_runtime.suggest import suggestion

_TEXTS = Kind(
    "a list of strings, none of them empty",
    lambda value: isinstance(value, list | tuple) and all(isinstance(item, str) and item for item in value),
)


class PackSettings:
    def __init__(self, pack: str, table: Mapping[str, Any], keys: Sequence[str]) -> None:
        if not isinstance(table, Mapping):
            raise ValueError(f"The settings of the `{pack}` pack must be a table.")
        self._pack, self._table = pack, table
        for key in table:
            if key not in keys:
                hint = suggestion(str(key), keys, "settings")
                raise ValueError(f"`{key}` is not a setting of `[{pack}]`.{hint}")

    def error(self, key: str, problem: str) -> ValueError:
        return ValueError(f"`{key}` in `[{self._pack}]` {problem}")

    def texts(self, key: str) -> list[str]:
        return list(self._value(key, [], _TEXTS))

    def allowlist(self, what: str, example: str) -> list[str]:
        if not (entries := self.texts("allow")):
            raise ValueError(
                f"The `{self._pack}` pack needs the {what} that plans may use. "
                f'List them under `[{self._pack}]` in pacc.toml, as in `allow = ["{example}"]`.'
            )
        return entries

    def seconds(self, key: str, default: float) -> float:
        return float(self._value(key, default, SECONDS))

    def size(self, key: str, default: int) -> int:
        return int(self._value(key, default, count(1).worded("a whole number of bytes above 0")))

    def tables(self, key: str, example: str) -> Mapping[str, Mapping[str, str]]:
        value = self._table.get(key, {})
        if not isinstance(value, Mapping) or not all(map(_is_table_of_text, value.values())):
            raise self.error(key, f"must hold tables of strings, as in `{example}`.")
        return value

    def _value(self, key: str, default: object, kind: Kind) -> Any:
        if not kind.holds(value := self._table.get(key, default)):
            raise self.error(key, f"must be {kind.expected}.")
        return value


def _is_table_of_text(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(item, str) for item in value.values())
