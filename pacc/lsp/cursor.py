"""The role of the word at the cursor, such as a tool's name or a key. Completion and hover start from that."""

import re
from typing import TypeAlias

import attrs

from pacc.checker.types import item_type, member
from pacc.expressions.lalr import items_of
from pacc.expressions.references import BUILT_IN_NAMES
from pacc.lsp.scopes import Scopes, Symbol, Trail, before, called, spelled, type_of
from pacc_runtime.schemas import parameters
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema

_CALL_HOLDERS = frozenset({"generation", "operations", "validation", "action", "undo"})
_OPERATION_HOLDERS = _CALL_HOLDERS | {"step", "attempt"}
_EQUALITIES = frozenset({"==", "!=", "===", "!=="})
# Only the end of a template is searched, so that the search stays quick.
_TEMPLATE_WINDOW = 500
_TEMPLATE_PATH = re.compile(r"(?<![\w$.\]])([\w$]++(?:\.[\w$]++|\[\d+\])*+)\.\Z")
_WORD = re.compile(r"[\w$]*")


@attrs.frozen
class ToolRole:
    pass


@attrs.frozen
class ValueRole:
    names: dict[str, Symbol]
    # What the value should be, if that is known.
    expected: Schema = attrs.Factory(dict)
    # It is all of a step's form, so it may turn out to be a tool's name.
    may_be_tool: bool = False
    in_template: bool = False


@attrs.frozen
class MemberRole:
    owner: Schema
    # Such as `Math`, if that is the owner.
    namespace: str | None = None
    in_template: bool = False


@attrs.frozen
class KeyRole:
    """The name of an argument, or of a field of an object inside one."""

    types: dict[str, Schema]
    required: tuple[str, ...]
    given: frozenset[str]
    has_colon: bool


@attrs.frozen
class DependencyRole:
    names: dict[str, Symbol]


@attrs.frozen
class DeclarationRole:
    name: Symbol


@attrs.frozen
class TypeRole:
    pass


Role: TypeAlias = ToolRole | ValueRole | MemberRole | KeyRole | DependencyRole | DeclarationRole | TypeRole


def role_of(scopes: Scopes, trail: Trail, offset: int) -> Role | None:
    """`offset` is where the word starts, in the token that ends the trail."""
    token = trail[-1]
    if token.kind == "TAGGED":
        return _in_template(scopes, trail, token[: offset - token.start])
    if token.kind not in ("NAME", "STRING"):
        return None
    parent = trail[-2]
    if any(node.kind in ("annotation", "as") for node in trail):
        is_label = parent.kind == "field" or any(n.kind in ("parentheses", "braces") for n in trail)
        return None if is_label else TypeRole()
    match parent.kind:
        case "header" | "task":
            return None
        case "input" | "heading" | "for" if parent.children[1] is token:
            name = scopes.declared_by(trail[-3] if parent.kind == "heading" else parent)
            return DeclarationRole(name) if name else None
        case "heading":
            return None
        case "after":
            return DependencyRole(scopes.visible(trail))
        case "using":
            return ToolRole()
        case "member":
            return _member(scopes, trail)
        case "index" if token.kind == "STRING":
            return _member(scopes, trail)
    return _key(scopes, trail) or _operand(scopes, trail)


def _member(scopes: Scopes, trail: Trail) -> Role:
    owner, names = scopes.text_of(before(trail[-3], trail[-2])), scopes.visible(trail)
    return MemberRole(type_of(owner, names), None if owner in names else owner)


def _operand(scopes: Scopes, trail: Trail) -> Role:
    token, parent = trail[-1], trail[-2]
    if token.kind == "NAME" and (parent.kind in _CALL_HOLDERS or _is_tool_call(scopes, trail[:-1])):
        return ToolRole()
    names = scopes.visible(trail)
    earlier = before(parent, token)
    if parent.kind == "binary" and earlier and earlier[-1] in _EQUALITIES:
        return ValueRole(names, type_of(scopes.text_of([earlier[-2]]), names))
    return ValueRole(names, _expected(scopes, trail), may_be_tool=parent.kind in ("step", "attempt"))


def _is_tool_call(scopes: Scopes, trail: Trail) -> bool:
    name = called(trail[-1])
    if name is None or trail[-2].kind not in _OPERATION_HOLDERS:
        return False
    return name in scopes.tools or name not in BUILT_IN_NAMES


def _key(scopes: Scopes, trail: Trail) -> KeyRole | None:
    """A bare word among a call's arguments, or in an object of known fields, is taken for a key."""
    token = trail[-1]
    has_colon = trail[-2].kind == "entry" and trail[-2].children[0] is token
    to_brackets = trail[: -2 if has_colon else -1]
    brackets = to_brackets[-1]
    if brackets.kind == "parentheses" and _is_tool_call(scopes, to_brackets[:-1]):
        tool = scopes.tools.get(called(to_brackets[-2]) or "")
        accepted = parameters(tool.input_schema if tool else {})
    elif brackets.kind == "braces":
        accepted = parameters(_expected(scopes, to_brackets))
        if not (accepted.types or has_colon):
            return None
    else:
        return None
    keys = (item.children[0] if item.kind == "entry" else item for item in items_of(brackets))
    given = frozenset(spelled(key) for key in keys if isinstance(key, str) and key is not token)
    return KeyRole(accepted.types, accepted.required, given, has_colon)


def _expected(scopes: Scopes, trail: Trail) -> Schema:
    """The type that a tool asks of the value at the trail's end."""
    keys: list[str | None] = []
    for depth in range(len(trail) - 2, 1, -1):
        node, kind = trail[depth], trail[depth].kind
        if kind == "entry" and isinstance(node.children[0], str):
            keys.append(spelled(node.children[0]))
        elif kind == "brackets":
            keys.append(None)
        elif kind == "parentheses" and _is_tool_call(scopes, trail[:depth]):
            tool = scopes.tools.get(called(trail[depth - 1]) or "")
            return _follow(tool, keys[::-1]) if tool and keys else {}
        elif kind != "braces" and (kind != "conditional" or node.children[0] is trail[depth + 1]):
            break
    return {}


def _follow(tool: ToolSpec, keys: list[str | None]) -> Schema:
    """None stands for any item of a list."""
    type_ = parameters(tool.input_schema).types.get(keys[0] or "", {})
    for key in keys[1:]:
        type_ = item_type(type_) if key is None else member(type_, key) or {}
    return type_


def _in_template(scopes: Scopes, trail: Trail, written: str) -> Role | None:
    opened = max(written.rfind("{{"), written.rfind("{%"))
    if not written.startswith("t") or opened <= max(written.rfind("}}"), written.rfind("%}")):
        return None
    code = written[opened + 2 :][-_TEMPLATE_WINDOW:]
    if code.rstrip().endswith("|") or code.count("'") % 2 or code.count('"') % 2:
        return None
    names = scopes.visible(trail)
    if not code.endswith("."):
        return ValueRole(names, in_template=True)
    path = _TEMPLATE_PATH.search(code)
    return MemberRole(type_of(path[1], names) if path else {}, in_template=True)


def word_around(text: str, offset: int) -> tuple[int, int]:
    start = offset
    while start and (text[start - 1].isalnum() or text[start - 1] in "_$"):
        start -= 1
    rest = _WORD.match(text, offset)
    return start, rest.end() if rest else offset
