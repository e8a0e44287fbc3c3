"""What an expression may change, found from its text alone, so that no type claims more than stays true.

Names are told apart by their spelling only, and a container is taken to be changed if any like it is. Both err
towards knowing less.
"""

from collections.abc import Iterator

from pacc.expressions import subset, tree

_GROWING = frozenset({"push", "unshift"})
# These give back the list that they are called on.
_ALIASING = frozenset({"fill", "reverse", "sort", "valueOf"})
_MAX_WRITTEN_KEYS = 32


class Changes:
    def __init__(self, root: tree.Node) -> None:
        self.has_body = False
        self.has_constructor = False
        self.has_named_function = False
        self.reassigned: set[str] = set()
        # Names that `push` or `unshift` is called on.
        self.grown: set[str] = set()
        # Names whose value is passed on, and so may be changed or called under another name.
        self.shared: set[str] = set()
        self.written_keys: set[str] = set()
        self.writes_any_key = False
        # Whether a list may get items that `grown` does not account for.
        self.fills_any_list = False
        self.moves_items = False
        self.fills_collections = False
        self._not_list_literals: set[str] = set()
        self._list_literals: set[str] = set()
        # The ids of the nodes that are only read from, looped over, called or declared.
        self._kept: set[int] = set()
        self._methods_on_names: set[str] = set()
        for node in tree.walk(root):
            self._note(node)
        if self.has_body:
            self.moves_items |= bool(self._methods_on_names & {"reverse", "sort"})
            self.fills_any_list |= "fill" in self._methods_on_names
        self.fills_any_list |= (
            not self.grown <= self._list_literals - self._not_list_literals - self.reassigned
        )
        self.writes_any_key |= len(self.written_keys) > _MAX_WRITTEN_KEYS

    def _note(self, node: tree.Statement) -> None:
        match node:
            case tree.Name(name) if id(node) not in self._kept:
                self.shared.add(name)
            case tree.Member(part) | tree.Index(part) | tree.Spread(part):
                self._kept.add(id(part))
            case tree.New():
                self.has_constructor = True
            case tree.Block():
                self.has_body = True
            case tree.Declaration(_, tree.Name(name) as pattern, tree.ArrayLiteral()):
                self._kept.add(id(pattern))
                self._list_literals.add(name)
            case tree.Declaration(_, pattern, value):
                self.has_named_function |= isinstance(value, tree.Arrow)
                self._declare(pattern)
            case tree.ForOf(_, pattern, items):
                self._kept.add(id(items))
                self._declare(pattern)
            case tree.Arrow(parameters):
                for parameter in parameters:
                    self._declare(parameter)
            case tree.Assignment(_, target) | tree.Update(_, target):
                for part in targets(target):
                    self._write(part)
            case tree.Unary("delete"):
                self.writes_any_key = True
            case tree.Invocation():
                self._call(node)

    def _declare(self, pattern: tree.Node) -> None:
        for name in tree.bound_names(pattern):
            self._kept.add(id(name))
            self._not_list_literals.add(name.id)

    def _write(self, target: tree.Node) -> None:
        match target:
            case tree.Name(name):
                self.reassigned.add(name)
            case tree.Member(_, key) | tree.Index(_, tree.Scalar(str(key))) if (
                key.isidentifier() and key != "length"
            ):
                self.written_keys.add(key)
            case tree.Member(owner) | tree.Index(owner):
                self.writes_any_key = True
                self._fill(owner)

    def _fill(self, owner: tree.Node) -> None:
        self.fills_any_list = True
        self._share(owner)

    def _share(self, node: tree.Node) -> None:
        if isinstance(node, tree.Name):
            self.shared.add(node.id)

    def _call(self, node: tree.Invocation) -> None:
        arguments = node.arguments
        match node.callee:
            case tree.Member(owner, method) | tree.Index(owner, tree.Scalar(str(method))):
                pass
            case callee:
                if not any(isinstance(argument, tree.Spread) for argument in arguments):
                    self._kept.add(id(callee))
                return
        is_fresh = isinstance(owner, tree.Invocation | tree.ArrayLiteral)
        if arguments and subset.CALLBACK_POSITIONS.get(method) == 0:
            self._kept.add(id(arguments[0]))
        if method in _GROWING and isinstance(owner, tree.Name):
            self.grown.add(owner.id)
        elif method in _GROWING or method == "splice":
            self._fill(owner)
        elif method in _ALIASING and not is_fresh:
            self._methods_on_names.add(method)
            self._share(owner)
        elif method == "assign" and arguments and not isinstance(arguments[0], tree.ObjectLiteral):
            self.writes_any_key = self.fills_any_list = True
        self.moves_items |= method in ("pop", "shift") and not is_fresh
        self.fills_collections |= method in ("add", "set")


def targets(pattern: tree.Node) -> Iterator[tree.Node]:
    """The names, fields and items that a pattern gives a value to."""
    match pattern:
        case tree.ArrayLiteral(parts) | tree.ObjectLiteral(parts):
            for part in parts:
                yield from targets(part.value if isinstance(part, tree.Property) else part)
        case tree.Spread(inner) | tree.Default(inner):
            yield from targets(inner)
        case _:
            yield pattern
