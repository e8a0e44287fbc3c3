"""The headers and request fields that a user adds for one server.

No name tells a secret from a setting, so text is stored only if it refers to the environment, as
`Bearer ${TOKEN}` does. Of any other text a journal keeps the place alone, for a later process to ask for.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Self

import attrs

from pacc_runtime.models.endpoint import is_header_value, is_same_server
from pacc_runtime.options import LINE, Kind, one_of
from pacc_runtime.suggest import listed
from pacc_runtime.values import Json

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = ("content-length", "transfer-encoding")
_OWN_FIELDS = ("model", "messages", "input", "tools", "stream")
# Stands in a journal for text that may be a secret.
_WITHHELD = "<not stored>"


def _are_headers(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(name, str)
        and _HEADER_NAME.fullmatch(name)
        and name.lower() not in _OWN_HEADERS
        and is_header_value(text)
        for name, text in value.items()
    )


def _are_fields(value: object) -> bool:
    if not isinstance(value, Mapping) or value.keys() & _OWN_FIELDS:
        return False
    try:
        json.dumps(dict(value), allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError):
        return False
    return True


API_OPTIONS = {"api": one_of("auto", "chat", "responses"), "reasoning_effort": LINE}
EXTRAS = {
    "headers": Kind("a table of header names, each with one line of ASCII text", _are_headers),
    "extra_body": Kind(f"a table of JSON values, with none of the keys {listed(_OWN_FIELDS)}", _are_fields),
}


@attrs.frozen
class Extras:
    headers: dict[str, str] = attrs.field(repr=False)
    extra_body: dict[str, Json] = attrs.field(repr=False)

    @classmethod
    def copied(cls, headers: Mapping[str, str] | None, extra_body: Mapping[str, Json] | None) -> Self:
        return cls(dict(headers or {}), json.loads(json.dumps(dict(extra_body or {}))))

    def stored(self) -> dict[str, Json]:
        kept = self._with_texts(lambda text: text if not text or _VARIABLE.search(text) else _WITHHELD)
        return {option: value for option, value in attrs.asdict(kept).items() if value}

    def filled(self) -> Self:
        """With the environment's values. It must never be shown or stored."""
        return self._with_texts(lambda text: _VARIABLE.sub(lambda found: _value(found) or "", text))

    def secrets(self) -> list[str]:
        values = [_value(found) or "" for _, text in self._texts() for found in _VARIABLE.finditer(text)]
        return values + [text for _, text in self.filled()._texts()]

    def lack(self, *, may_read_environment: bool = True) -> str | None:
        """What no request can be made without, as words that continue "needs"."""
        for place, text in self._texts():
            if text == _WITHHELD:
                return f"the text of `{place}`, which may be a secret and so was not stored"
            for found in _VARIABLE.finditer(text):
                if not may_read_environment:
                    return f"`{found[1]}` for `{place}`, but a run cannot choose which variables are read"
                if _value(found) is None:
                    return f"the environment variable `{found[1]}` for `{place}`, but it is not set"
        return None

    def _texts(self) -> Iterator[tuple[str, str]]:
        return _texts_in(attrs.asdict(self), ())

    def _with_texts(self, change: Callable[[str], str]) -> Self:
        return type(self)(**_changed(attrs.asdict(self), change))


def lack_in(settings: Mapping[str, Json], *, may_read_environment: bool = True) -> str | None:
    """Why a model cannot be rebuilt from these stored settings, if it cannot."""
    extras = Extras.copied(settings.get("headers"), settings.get("extra_body"))
    lack = extras.lack(may_read_environment=may_read_environment)
    return lack and f"The model `{settings['name']}` needs {lack}."


def settings_at(url: str, settings: Mapping[str, Json]) -> dict[str, Json]:
    """A model's settings at this URL, without what was meant for another server that they name."""
    stays = settings.get("base_url") is None or is_same_server(settings["base_url"], url)
    return {option: value for option, value in settings.items() if stays or option not in EXTRAS} | {
        "base_url": url
    }


def _value(variable: re.Match[str]) -> str | None:
    name, default = variable.groups()
    return os.environ.get(name, "").strip() or default


def _texts_in(value: Json, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield ".".join(keys), value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts_in(item, (*keys, str(key)))


def _changed(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _changed(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
