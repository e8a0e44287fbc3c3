from typing import Literal, NotRequired, TypedDict

import pytest

from pacc import tool
from pacc.lsp.tools import Toolbox
from pacc.toolsources.loader import load_tools


class Ticket(TypedDict):
    id: int
    state: Literal["open", "closed"]
    tags: list[str]


class Page(TypedDict):
    tickets: list[Ticket]
    total: int


class Filter(TypedDict):
    state: Literal["open", "closed"]
    owner: NotRequired[str]


@tool(effect="read")
def search(
    query: str, order: Literal["new", "old"] = "new", exact: bool = False, where: list[Filter] | None = None
) -> Page:
    """Find tickets.

    Args:
        query: What to look for.
    """


@tool(name="desk.close", approval=True)
def close(id: int) -> None:
    """Close a ticket."""


@pytest.fixture(scope="session")
def toolbox():
    return Toolbox.of(load_tools([search, close]))
