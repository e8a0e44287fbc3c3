"""JSON Schemas: how they are sanitized, validated against, described and taken apart.

Schemas are read as draft 2020-12, may refer only to parts of themselves, and are never changed.
"""

from pacc_runtime.schemas.arguments import Parameters, arguments_schema, parameters
from pacc_runtime.schemas.describing import describe_type
from pacc_runtime.schemas.sanitize import normalise_schema, schema_problem
from pacc_runtime.schemas.validate import schema_faults, with_integers

__all__ = [
    "Parameters",
    "arguments_schema",
    "describe_type",
    "normalise_schema",
    "parameters",
    "schema_faults",
    "schema_problem",
    "with_integers",
]
