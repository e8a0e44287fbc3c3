"""A compiled plan."""

from collections.abc import Iterator
from functools import cached_property

import attrs

from pacc_runtime.ir.nodes import Approval, Block, Call, Generate, Node, walk
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema


@attrs.frozen(kw_only=True, eq=False)
class Ir:
    """Immutable, so any number of runs can share one."""

    name: str | None = None
    description: str | None = None
    inputs: dict[str, Schema] = attrs.Factory(dict)
    # Every tool that it can call.
    tools: dict[str, ToolSpec]
    # The steps and the validations.
    main: Block
    # The node of `main` whose value is the plan's output.
    output: str
    # These two also read the nodes of `main`.
    on_success: Block
    on_failure: Block
    # The node of each top-level step, in written order.
    steps: dict[str, str]
    # Whether `on_failure` reads `failure`, so that completed calls have to be remembered.
    reads_failure: bool = False
    # The line and column of nodes. A node that has none stands where the node around it does.
    places: dict[str, tuple[int, int]] = attrs.Factory(dict)

    def nodes(self) -> Iterator[Node]:
        for block in (self.main, self.on_success, self.on_failure):
            yield from walk(block)

    @cached_property
    def models(self) -> dict[str | None, str]:
        """Each model that it can ask (None is the default one), with the first node that does."""
        found: dict[str | None, str] = {}
        for node in self.nodes():
            if isinstance(node, Generate):
                found.setdefault(node.model, node.id)
        return found

    @cached_property
    def approvals(self) -> dict[str, str]:
        """Each tool whose calls can wait for approval, with the first node that can."""
        found: dict[str, str] = {}
        for node in self.nodes():
            if isinstance(node, Approval) or (isinstance(node, Call) and self.tools[node.tool].approval):
                found.setdefault(node.tool, node.id)
        return found
