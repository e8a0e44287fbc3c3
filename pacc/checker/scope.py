"""The names that a part of a plan can see."""

from collections.abc import Iterator

import attrs

from pacc_runtime.values import Schema


@attrs.define(eq=False)
class Binding:
    name: str
    # What an IR operand reads to get the value.
    source: str
    # Empty while nothing is known.
    type: Schema = attrs.Factory(dict)


@attrs.define(eq=False)
class Scope:
    parent: "Scope | None" = None
    bindings: dict[str, Binding] = attrs.Factory(dict)

    def lookup(self, name: str) -> Binding | None:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.bindings:
                return scope.bindings[name]
            scope = scope.parent
        return None

    def declare(self, binding: Binding) -> None:
        self.bindings[binding.name] = binding

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.lookup(name) is not None

    def __iter__(self) -> Iterator[str]:
        """The visible names, innermost first."""
        yield from self.bindings
        if self.parent is not None:
            yield from self.parent
