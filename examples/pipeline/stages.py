"""The pipeline's tools. Their type hints are what the compiler checks references against."""

from typing import TypedDict

from pacc import tool


class Record(TypedDict):
    value: int


class Enriched(Record):
    squared: int


@tool(effect="pure")
def produce(seed: int) -> Record:
    """Make a record."""
    return {"value": seed}


@tool(effect="pure")
def enrich(record: Record) -> Enriched:
    """Add the square of a record's value."""
    return {"value": record["value"], "squared": record["value"] ** 2}


@tool(effect="pure")
def report(value: int, squared: int) -> str:
    """Put the numbers into words."""
    return f"{value} squared is {squared}."
