"""The tools that `plans()` uses by default: some of each effect, and some that fail.

They keep no state, so a call has the same outcome in any order and in any process.
"""

from typing import Any, TypedDict

from pacc_runtime import ToolError, tool

__all__ = ["add", "count_to", "echo", "halve", "inspect", "lookup", "pay", "shout", "store"]


class Row(TypedDict):
    id: int
    name: str
    active: bool
    tags: list[str]


class Receipt(TypedDict):
    amount: int
    note: str


class Verdict(TypedDict):
    passed: bool


@tool(effect="pure")
def add(a: int, b: int = 1) -> int:
    """The sum of two integers."""
    return a + b


@tool(effect="pure")
def shout(text: str) -> str:
    """The text in capitals."""
    return text.upper()


@tool(effect="pure")
def count_to(n: int) -> list[int]:
    """A list of up to three integers."""
    return list(range(3 - n % 4))


@tool(effect="pure")
def echo(value: Any) -> Any:
    """Its argument, with no declared type."""
    return value


@tool(effect="read")
def lookup(key: str) -> Row:
    """A row that is made up from its key."""
    return {"id": len(key), "name": key[:8], "active": len(key) % 2 == 0, "tags": key.split()[:3]}


@tool(effect="read")
def halve(n: int) -> int:
    """Half of an integer. It refuses one in five."""
    if n % 5 == 3:
        raise ToolError("That number cannot be halved.")
    return n // 2


@tool(effect="read")
def inspect(n: int) -> Verdict:
    """A check that one integer in four fails."""
    return {"passed": n % 4 != 3}


@tool(effect="write", idempotent=True)
def store(key: str, value: Any = None) -> str:
    """A write that is safe to repeat. It returns its key."""
    return key


@tool(name="bank.pay", effect="write")
def pay(amount: int, note: str = "") -> Receipt:
    """A write that must not be repeated. It refuses one amount in nine, and breaks on another."""
    if amount % 9 == 4:
        raise ToolError("The bank refused that amount.")
    if amount % 9 == 7:
        raise RuntimeError("The line to the bank went dead.")
    return {"amount": amount, "note": note}
