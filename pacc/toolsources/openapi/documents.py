"""Reads an OpenAPI file, and follows the references inside it. No other file or URL is ever opened."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import attrs

from pacc.config.sources import JSON_SUFFIXES
from pacc.config.tables import read_text
from pacc_runtime.errors import UsageError
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.text.places import Place, Source
from pacc_runtime.values import Json, preview, shorten

_VERSION_KEY = re.compile(r"""(?:openapi|swagger)["']?\s*:""")
_MAX_HOPS = 50


class Unusable(Exception):
    """Why an operation cannot be a tool, as a sentence."""


@attrs.frozen(eq=False)
class Document:
    # As the user named it.
    path: Path
    content: dict[str, Json]

    @property
    def is_3_0(self) -> bool:
        return str(self.content["openapi"]).startswith("3.0")

    def target(self, reference: Json) -> Json:
        """None if it points outside the file, or at nothing."""
        if not isinstance(reference, str) or not reference.startswith("#/"):
            return None
        found: Json = self.content
        for token in unquote(reference).split("/")[1:]:
            if isinstance(found, list) and re.fullmatch("[0-9]{1,9}", token) and int(token) < len(found):
                found = found[int(token)]
            else:
                found = mapping(found).get(token.replace("~1", "/").replace("~0", "~"))
        return found

    def followed(self, part: Json) -> dict[str, Any]:
        """A path, parameter, body or response, wherever it is written. Raises `Unusable`."""
        found = mapping(part)
        for _ in range(_MAX_HOPS):
            if "$ref" not in found:
                return found
            if not isinstance(target := self.target(found["$ref"]), dict):
                raise Unusable(f"Its `$ref` {preview(found['$ref'])} points at nothing in this file.")
            found = target | {key: value for key, value in found.items() if key != "$ref"}
        raise Unusable("Its `$ref`s form a loop.")


def mapping(value: Json) -> dict[str, Any]:
    """A part of the wrong type counts as missing."""
    return value if isinstance(value, dict) else {}


def sequence(value: Json) -> list[Any]:
    return value if isinstance(value, list) else []


def read_document(path: Path, *, is_expected: bool = False) -> Document | None:
    """None if the file is something else, unless an OpenAPI file `is_expected`."""
    text = read_text(path)
    if not is_expected and not _VERSION_KEY.search(text):
        return None
    content = mapping(_json(path, text) if path.suffix.lower() in JSON_SUFFIXES else _yaml(path, text))
    start = f"Cannot load tools from `{path}`"
    if "openapi" not in content:
        if "swagger" in content:
            raise UsageError(f"{start}: it is Swagger 2. Convert it to OpenAPI 3.0 or 3.1.")
        if is_expected:
            raise UsageError(f"{start}: it has no `openapi` key, so it is not an OpenAPI file.")
        return None
    if not re.match(r"3\.[01](?![0-9])", version := str(content["openapi"])):
        raise UsageError(f"{start}: it is OpenAPI `{shorten(version)}`, and only 3.0 and 3.1 are read.")
    return Document(path, content)


def _json(path: Path, text: str) -> Json:
    try:
        return read_json(text)
    except ReadError as error:
        line, column = Source(text).locate(Place(error.offset)) or (1, 1)
        raise UsageError(f"`{path}` is not valid JSON, at line {line}, column {column}. {error}") from None


def _yaml(path: Path, text: str) -> Json:
    from pacc.toolsources.openapi.yaml_values import read_yaml

    try:
        return read_yaml(text)
    except ValueError as error:
        raise UsageError(f"`{path}` is not valid YAML{error}") from None
