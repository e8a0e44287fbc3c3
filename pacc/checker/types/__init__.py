"""What is known of a value before the plan runs, as a JSON Schema. The empty schema means nothing is known.

A type may allow more than the value can be, never less, so a fault found with it is a sure one. Every
function takes any usable schema, and does bounded work.
"""

from collections.abc import Iterable

from pacc.checker.types import forms
from pacc.checker.types.members import item_type, member
from pacc.checker.types.overlap import mismatch
from pacc.checker.types.reading import read_type
from pacc_runtime.values import Schema

__all__ = ["item_type", "list_of", "member", "mismatch", "record", "tuple_of", "union"]


def list_of(item: Schema) -> Schema:
    return forms.array(rest=read_type(item))


def tuple_of(items: Iterable[Schema]) -> Schema:
    """A list of exactly these items."""
    return forms.exact_list([read_type(item) for item in items])


def record(fields: dict[str, Schema]) -> Schema:
    """An object of exactly these fields."""
    return forms.exact_object({name: read_type(field) for name, field in fields.items()})


def union(*types: Schema) -> Schema:
    return forms.either(read_type(each) for each in types)
