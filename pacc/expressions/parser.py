"""Turns the text of an expression into its tree, refusing what the grammar is too wide to refuse."""

import functools
from collections.abc import Iterable, Iterator

from pacc.expressions import tree
from pacc.expressions.lalr import Parse, Syntax, end_of, items_of, too_deep
from pacc.expressions.literals import CONSTANTS, read_name, read_number, read_string, spell_scalar, unescape
from pacc.expressions.syntax_errors import CANNOT_ASSIGN, OBJECT_RESULT, explain, refuse_surrogates
from pacc.expressions.tree import ExpressionError, Node, OutsideSubset, Statement
from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.values import shorten

# With the cache's size, this bounds what a long-lived process holds on to.
_MAX_CACHED_LENGTH = 1_000

PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ("?? ||", "&&", "== != === !==", "< <= > >= in", "+ -", "* / %", "**"), start=1
    )
    for operator in operators.split()
}

_ONE_VALUE = "Parentheses hold one value. A list is written `[a, b]`, and an object `{a: 1}`."


def parse_expression(text: str) -> Node:
    """Raises ExpressionError, with an offset into `text`."""
    return _parse_cached(text) if len(text) <= _MAX_CACHED_LENGTH else _parse(text)


def _parse(text: str) -> Node:
    refuse_surrogates(text)
    parse = Parse("expression", text)
    syntax = parse.run()
    if syntax is None:
        raise explain(parse)
    return build_expression(syntax.children[0])


_parse_cached = functools.lru_cache(maxsize=1_024)(_parse)


def build_expression(syntax: Syntax) -> Node:
    node = _build(syntax, 1)
    level: list[Statement] = [node]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in tree.children(parent)]
        if not level:
            _refuse_changes(syntax)
            return node
    raise too_deep(syntax.start)


def _refuse_changes(syntax: Syntax) -> None:
    """Outside a function there is nothing to assign to, so `=` and `(a, b)` were meant as something else."""
    if isinstance(syntax, str) or syntax.kind in ("arrow", "function"):
        return
    if syntax.kind in ("assignment", "update"):
        mark = next(part for part in syntax.children if part.kind in ("EQUAL", "ASSIGN", "UPDATE", "POSTFIX"))
        raise OutsideSubset(CANNOT_ASSIGN, mark.start)
    for index, part in enumerate(syntax.children):
        if part.kind == "parentheses" and index and syntax.kind in ("chain", "new"):
            for argument in items_of(part):
                _refuse_changes(argument)
        else:
            _refuse_changes(part)
    if syntax.kind == "parentheses" and len(syntax.children) > 3:
        raise ExpressionError(_ONE_VALUE, syntax.start)


def ungrouped(syntax: Syntax) -> Syntax:
    """The value without the parentheses around it."""
    while _is_group(syntax):
        syntax = syntax.children[1]
    if syntax.kind == "parentheses":
        raise ExpressionError(_ONE_VALUE, syntax.start)
    return syntax


def _is_group(syntax: Syntax) -> bool:
    if syntax.kind != "parentheses" or len(syntax.children) != 3:
        return False
    return syntax.children[1].kind not in ("entry", "spread")


def plain_key(syntax: Syntax) -> str | None:
    """The text of a key, or None for a computed one."""
    kind, offset = syntax.kind, syntax.start
    if kind == "NAME":
        return read_name(syntax, offset)
    if kind == "STRING":
        return read_string(syntax, offset)
    if kind == "NUMBER" and isinstance(number := read_number(syntax, offset), int):
        return spell_scalar(number)
    if kind == "brackets" and len(syntax.children) == 3:
        return None
    raise ExpressionError('A key that is not a plain name needs quotes: `"first-name": value`.', offset)


def key_and_value(item: Syntax) -> tuple[Syntax, Syntax]:
    """The sides of an object's entry. In `{a}` they are the same."""
    if item.kind == "entry":
        return item.children[0], item.children[2]
    if item.kind == "NAME" and item not in CONSTANTS:
        return item, item
    if item.kind == "assignment":
        raise misplaced_equals(item)
    raise ExpressionError("An object's entries are written `key: value`.", item.start)


def misplaced_equals(assignment: Syntax) -> ExpressionError:
    name, mark, _ = assignment.children
    example = f"{shorten(name, 40) if isinstance(name, str) else 'name'}: value"
    return ExpressionError(f"Write `:` between a name and its value, not `{mark}`: `{example}`.", mark.start)


def _build(syntax: Syntax, depth: int) -> Node:
    while _is_group(syntax):
        syntax = syntax.children[1]
    kind, offset = syntax.kind, syntax.start
    if depth > MAX_DEPTH:
        raise too_deep(offset)
    if isinstance(syntax, str):
        return _leaf(syntax, kind, offset)
    parts, depth = syntax.children, depth + 1
    match kind:
        case "chain":
            return _chain(parts, depth)
        case "binary":
            return _binary(parts, depth)
        case "unary":
            return tree.Unary(str(parts[0]), _build(parts[1], depth), offset=offset)
        case "conditional":
            test, then, otherwise = (_build(part, depth) for part in parts[::2])
            return tree.Conditional(test, then, otherwise, offset=offset)
        case "arrow":
            return _arrow(parts[0], parts[2], depth)
        case "function":
            return _function(items_of(parts[-2]), parts[-1], offset, depth)
        case "parentheses":
            items = items_of(syntax)
            if len(items) < 2 or any(item.kind in ("entry", "spread") for item in items):
                raise ExpressionError(_ONE_VALUE, offset)
            return _values(items, depth)
        case "template":
            return _template(parts, depth)
        case "new":
            arguments = tuple([_build(item, depth) for item in items_of(parts[2])])
            return tree.New(str(parts[1]), arguments, offset=offset)
        case "assignment":
            destructures = parts[1] == "=" and parts[0].kind in ("brackets", "braces")
            target = _pattern(parts[0], depth, assigns=True) if destructures else _target(parts[0], depth)
            return tree.Assignment(str(parts[1]), target, _build(parts[2], depth), offset=offset)
        case "update":
            prefix = parts[0].kind == "UPDATE"
            operator, operand = parts if prefix else reversed(parts)
            return tree.Update(str(operator), _target(operand, depth), prefix, offset=offset)
        case "hole":
            raise ExpressionError("A value is missing before this comma.", offset)
        case "spread":
            return tree.Spread(_build(parts[1], depth), offset=offset)
        case "brackets":
            return tree.ArrayLiteral(tuple([_build(item, depth) for item in items_of(syntax)]), offset=offset)
        case "braces":
            return tree.ObjectLiteral(
                tuple([_entry(item, depth) for item in items_of(syntax)]), offset=offset
            )
    raise ExpressionError(
        "`key: value` belongs in an object or in a tool call, and a tool call is a step of its own.", offset
    )


def _leaf(written: str, kind: str, offset: int) -> Node:
    if kind == "NUMBER":
        return tree.Scalar(read_number(written, offset), offset=offset)
    if kind == "STRING":
        return tree.Scalar(read_string(written, offset), offset=offset)
    if kind == "REGEX":
        pattern, _, flags = written[1:].rpartition("/")
        return tree.Regex(pattern, flags, offset=offset)
    if kind == "TAGGED":
        raise ExpressionError(
            'A tagged string such as `t"..."` cannot be part of an expression. '
            "Give it a step of its own and use that step's name, or join plain text with `+`.",
            offset,
        )
    if written.startswith("`"):
        return tree.Declared(read_name(written, offset), offset=offset)
    if written in CONSTANTS:
        return tree.Scalar(CONSTANTS[str(written)], offset=offset)
    return tree.Name(str(written), offset=offset)


def _chain(parts: list[Syntax], depth: int) -> Node:
    node, offset = _build(parts[0], depth), parts[0].start
    for link in parts[1:]:
        optional = link.children[0] == "?."
        if link.kind == "member":
            at = link.children[1].start
            node = tree.Member(node, read_name(link.children[1], at), optional, offset=offset, key_offset=at)
        elif link.kind == "index":
            node = tree.Index(node, _build(link.children[-2], depth), optional, offset=offset)
        else:
            node = tree.Invocation(
                node, tuple([_build(item, depth) for item in items_of(link)]), offset=offset
            )
    return node


def _binary(parts: list[Syntax], depth: int) -> Node:
    _check_grouping(parts)
    operands = [(_build(parts[0], depth), parts[0].start)]
    operators: list[str] = []

    def combine() -> None:
        (right, _), (left, offset) = operands.pop(), operands.pop()
        operands.append((tree.Binary(operators.pop(), left, right, offset=offset), offset))

    for operator, operand in zip(parts[1::2], parts[2::2], strict=True):
        while operators and operator != "**" and PRECEDENCE[operators[-1]] >= PRECEDENCE[operator]:
            combine()
        operators.append(str(operator))
        operands.append((_build(operand, depth), operand.start))
    while operators:
        combine()
    return operands[0][0]


def _check_grouping(parts: list[Syntax]) -> None:
    """Refuses the two mixtures of operators that JavaScript gives no precedence."""
    operators = parts[1::2]
    if "??" in operators and ("||" in operators or "&&" in operators):
        raise ExpressionError(
            "`??` cannot be mixed with `||` or `&&`. Add parentheses: `(a ?? b) || c`.",
            operators[operators.index("??")].start,
        )
    for operand, operator in zip(parts[::2], operators, strict=False):
        if operator == "**" and operand.kind == "unary":
            raise ExpressionError(
                "A sign before `**` needs parentheses: `(-a) ** b` or `-(a ** b)`.", operand.start
            )


def _entry(item: Syntax, depth: int) -> tree.Property | tree.Spread:
    offset = item.start
    if item.kind == "spread":
        return tree.Spread(_build(item.children[1], depth + 1), offset=offset)
    key, value = key_and_value(item)
    text = plain_key(key)
    if text is not None:
        return tree.Property(text, _build(value, depth), offset=offset)
    computed = _build(key.children[1], depth)
    if isinstance(computed, tree.Spread):
        raise ExpressionError("A computed key is one value: `[key]: value`.", offset)
    return tree.Property(computed, _build(value, depth), offset=offset)


def _arrow(head: Syntax, body: Syntax, depth: int) -> Node:
    if head.kind not in ("NAME", "parentheses"):
        raise ExpressionError("These parameters need parentheses: `([a, b]) => a + b`.", end_of(head))
    return _function([head] if isinstance(head, str) else items_of(head), body, head.start, depth)


def _function(items: list[Syntax], body: Syntax, offset: int, depth: int) -> tree.Arrow:
    parameters = tuple([_pattern(item, depth) for item in items])
    if body.kind not in ("body", "compound"):
        return tree.Arrow(parameters, _build(body, depth), offset=offset)
    return tree.Arrow(parameters, _Body(parameters).read(body, depth), offset=offset)


def _values(items: list[Syntax], depth: int) -> Node:
    nodes = tuple([_build(item, depth) for item in items])
    return nodes[0] if len(nodes) == 1 else tree.Comma(nodes, offset=items[0].start)


def _template(parts: list[Syntax], depth: int) -> Node:
    texts, values = [unescape(parts[0][1:], parts[0].start + 1)], []
    for part in parts[1:-1]:
        if part.kind == "slot":
            values.append(_build(part.children[1], depth))
            texts.append("")
        else:
            texts[-1] = unescape(str(part), part.start)
    return tree.TemplateLiteral(tuple(texts), tuple(values), offset=parts[0].start)


def _target(syntax: Syntax, depth: int) -> Node:
    node = link = _build(syntax, depth)
    while isinstance(link, tree.Member | tree.Index) and not link.optional:
        link = link.target
    is_place = isinstance(node, tree.Name | tree.Declared | tree.Member | tree.Index)
    if not is_place or isinstance(link, tree.Member | tree.Index):
        message = "Only a name, a field or an item can be assigned to, without `?.`. To compare, write `===`."
        raise OutsideSubset(message, syntax.start)
    return node


def _pattern(syntax: Syntax, depth: int, assigns: bool = False) -> Node:
    """The pattern of a parameter or a declaration, or with `assigns` that of `[a[0], b] = ...`."""
    kind, offset, depth = syntax.kind, syntax.start, depth + 1
    if depth > MAX_DEPTH:
        raise too_deep(offset)
    match kind:
        case "assignment" if syntax.children[1] == "=":
            target, _, value = syntax.children
            return tree.Default(_pattern(target, depth, assigns), _build(value, depth), offset=offset)
        case "spread":
            return tree.Spread(_pattern(syntax.children[1], depth, assigns), offset=offset)
        case "brackets":
            items: list[Node] = []
            for item in items_of(syntax):
                first = len(items)
                while item.kind == "hole":
                    if depth + len(items) - first > MAX_DEPTH:
                        raise too_deep(item.start)
                    items.append(tree.Hole(offset=item.start))
                    item = item.children[1]
                items.append(_pattern(item, depth, assigns))
            return tree.ArrayLiteral(tuple(items), offset=offset)
        case "braces":
            entries = [_pattern_entry(item, depth, assigns) for item in items_of(syntax)]
            return tree.ObjectLiteral(tuple(entries), offset=offset)
    node = _target(syntax, depth) if assigns else _build(syntax, depth - 1)
    if not assigns and not isinstance(node, tree.Name):
        raise ExpressionError(
            "A parameter is a name, or a list or object of names: `(a, [b, c], {d}) => ...`. So is a variable.",
            offset,
        )
    return node


def _pattern_entry(item: Syntax, depth: int, assigns: bool) -> tree.Property | tree.Spread:
    if item.kind == "spread":
        return tree.Spread(_pattern(item.children[1], depth, assigns), offset=item.start)
    key, value = (item.children[0], item) if item.kind == "assignment" else key_and_value(item)
    text = plain_key(key)
    name = _build(key.children[1], depth) if text is None else text
    return tree.Property(name, _pattern(value, depth, assigns), offset=item.start)


class _Body:
    """Reads the statements of one function. A `var` becomes a `let`, at the top if its block would hide it."""

    def __init__(self, parameters: Iterable[Node]) -> None:
        self._known = {name.id for parameter in parameters for name in tree.bound_names(parameter)}
        self._hoisted: list[Statement] = []

    def read(self, body: Syntax, depth: int) -> tree.Block:
        block = self._block(body, depth, is_top=True)
        return tree.Block((*self._hoisted, *block.statements), offset=block.offset)

    def _block(self, syntax: Syntax, depth: int, is_top: bool = False) -> tree.Block:
        if depth > MAX_DEPTH:
            raise too_deep(syntax.start)
        parts = syntax.children[1:-1] if syntax.kind in ("body", "compound") else [syntax]
        statements = [each for part in parts for each in self._statements(part, depth + 1, is_top)]
        return tree.Block(tuple(statements), offset=syntax.start)

    def _statements(self, syntax: Syntax, depth: int, is_top: bool) -> Iterator[Statement]:
        parts, offset = syntax.children, syntax.start
        match syntax.kind, parts[0].kind:
            case "compound", _:
                yield self._block(syntax, depth)
            case "definition", _:
                function = _function(items_of(parts[2]), parts[3], offset, depth)
                yield tree.Declaration("function", _pattern(parts[1], depth), function, offset=offset)
            case "branch", _:
                test, then = _build(parts[0].children[2], depth), self._block(parts[1], depth)
                yield tree.If(test, then, self._block(parts[3], depth) if parts[2:] else None, offset=offset)
            case "loop", _:
                _, _, keyword, pattern, _, items, _ = parts[0].children
                yield tree.ForOf(
                    "const" if keyword == "const" else "let",
                    _pattern(pattern, depth),
                    _build(items, depth),
                    self._block(parts[1], depth),
                    offset=offset,
                )
            case _, "DECLARE":
                for item in parts[1::2]:
                    yield from self._declaration(str(parts[0]), _pattern(item, depth), is_top)
            case _, "RETURN":
                yield tree.Return(_values(parts[1::2], depth) if parts[2:] else None, offset=offset)
            case _, "JUMP":
                yield tree.Jump(str(parts[0]), offset=offset)
            case _, "DELETE":
                yield tree.Unary("delete", _target(parts[1], depth), offset=offset)
            case _ if parts[1:]:
                yield _used(_values(parts[::2], depth))

    def _declaration(self, keyword: str, item: Node, is_top: bool) -> Iterator[Statement]:
        pattern, value = (item.target, item.value) if isinstance(item, tree.Default) else (item, None)
        if value is None and (keyword == "const" or not isinstance(pattern, tree.Name)):
            raise ExpressionError("This needs a value: `const name = value`.", item.offset)
        names = list(tree.bound_names(pattern))
        fresh = [name for name in names if name.id not in self._known]
        if keyword == "var":
            self._known.update(name.id for name in names)
        if keyword != "var" or (is_top and fresh == names):
            yield tree.Declaration("let" if keyword == "var" else keyword, pattern, value, offset=item.offset)
            return
        self._hoisted += [tree.Declaration("let", name, None, offset=name.offset) for name in fresh]
        if value is not None:
            yield tree.Assignment("=", pattern, value, offset=item.offset)


def _used(statement: Node) -> Node:
    """Refuses a statement that can only be a result whose `return` was forgotten."""
    last = statement.items[-1] if isinstance(statement, tree.Comma) else statement
    is_operation = isinstance(last, tree.Binary) and last.operator not in ("&&", "||", "??")
    if is_operation or isinstance(last, tree.Name | tree.Member | tree.Index | tree.TemplateLiteral):
        raise OutsideSubset(
            f"This value is not used. Write `return` before it. {OBJECT_RESULT}", statement.offset
        )
    return statement
