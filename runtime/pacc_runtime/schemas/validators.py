"""Compiled validators. They fetch nothing, match patterns in linear time and do not assert `format`."""

from functools import lru_cache
from typing import TYPE_CHECKING

from pacc_runtime.schemas.structure import cached_by_identity
from pacc_runtime.values import Schema

if TYPE_CHECKING:
    from jsonschema_rs import Validator


def compile_validator(schema: Schema) -> "Validator":
    """Raises ValueError for a schema that is not valid."""
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator(
        schema,
        offline=True,
        validate_formats=False,
        pattern_options=jsonschema_rs.RegexOptions(),
        # Stands for the value in the library's messages, which would otherwise print all of it.
        mask="it",
    )


validator = cached_by_identity(compile_validator)


def matches(pattern: str, text: str) -> bool:
    """Whether a schema's regular expression matches, by the validator's own engine."""
    return _pattern_validator(pattern).is_valid(text)


@lru_cache(maxsize=256)
def _pattern_validator(pattern: str) -> "Validator":
    return compile_validator({"pattern": pattern})
