"""The values of a random plan: constants, references, expressions and templates of a wanted type.

A reference is used only where its type is just the wanted one, so the compiler accepts it however much it infers.
Every choice is simplest at 0, which is what Hypothesis shrinks towards.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

import attrs

from pacc_runtime.ir.operands import path_text
from pacc_runtime.schemas.structure import as_schema, without
from pacc_runtime.values import Json, Schema, copy_value, dump

ANY: Schema = {}
INTEGER: Schema = {"type": "integer"}
STRING: Schema = {"type": "string"}
BOOLEAN: Schema = {"type": "boolean"}
INTEGERS: Schema = {"type": "array", "items": INTEGER}
STRINGS: Schema = {"type": "array", "items": STRING}
PLAIN_TYPES = (INTEGER, STRING, BOOLEAN, INTEGERS, STRINGS)

_TEXTS = ("a", "two words", "", "ERROR", '{{ a }} ${a} "#"\n\\', "é 😀", "[1]")
_ODDITIES: tuple[Json, ...] = (None, 1.5, 2**70 + 1, {}, {"$ref": "nothing"}, {"a b": [None, {"$expr": "1"}]})
_ANNOTATIONS = ("title", "description", "default", "examples")
# `{i}`, `{s}`, `{b}` and `{l}` stand for an integer, a string, a boolean and a list of integers.
_EXPRESSIONS = {
    "integer": (
        "{i} + {i}",
        "{i} * 2 - 1",
        "{b} ? {i} : 0",
        "Math.max({i}, 2)",
        "{l}.reduce((x, y) => x + y, 0)",
    ),
    "string": ('{s} + "!"', "{s}.toUpperCase()", "String({i})", '{l}.join("-")', "typeof {b}"),
    "boolean": ("{i} >= 0", "{i} !== 3", "{b} || {i} < 5", "!({i} > 4 && {b})", '!{s}.includes("two")'),
    "array": ("{l}.map(x => x + 1)", "{l}.filter(x => x !== {i})", "[...{l}, {i}].slice(-3)"),
}
_TEMPLATES = ("Hi {{ @ }}", "{{ @ }}\n{{ @ | tojson }}", "{% if @ %}yes{% else %}{{ @ }}{% endif %}")
_OPERANDS = {"i": INTEGER, "s": STRING, "b": BOOLEAN, "l": INTEGERS}

_T = TypeVar("_T")


class Chance(Protocol):
    def below(self, limit: int) -> int: ...

    def value_of(self, schema: Schema) -> Json: ...


@attrs.frozen
class Reachable:
    """A name, or a part of its value."""

    name: str
    path: tuple[str | int, ...]
    type: Schema


def reachable(name: str, schema: Schema, path: tuple[str | int, ...] = ()) -> Iterator[Reachable]:
    """A value and its parts. The first item of a list is among them, and may turn out not to exist."""
    yield Reachable(name, path, bare(schema))
    if len(path) < 2 and schema.get("type") == "object":
        for key, field in schema.get("properties", {}).items():
            yield from reachable(name, as_schema(field), (*path, key))
    elif len(path) < 2 and schema.get("type") == "array":
        yield Reachable(name, (*path, "length"), INTEGER)
        for index, item in enumerate(schema.get("prefixItems", [schema.get("items", ANY)])):
            yield from reachable(name, as_schema(item), (*path, index))


def bare(schema: Schema) -> Schema:
    return without(schema, _ANNOTATIONS)


def record(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


class ValueMaker:
    def __init__(self, chance: Chance) -> None:
        self._chance = chance
        # How often each name has been referred to.
        self.mentions: dict[str, int] = {}

    def below(self, limit: int) -> int:
        return self._chance.below(limit) if limit > 1 else 0

    def one_in(self, times: int) -> bool:
        return self.below(times) == times - 1

    def pick(self, choices: Sequence[_T]) -> _T:
        return choices[self.below(len(choices))]

    def mention(self, name: str) -> str:
        self.mentions[name] = self.mentions.get(name, 0) + 1
        return name

    def value(self, schema: Schema, scope: Sequence[Reachable]) -> Json:
        wanted, way = bare(schema), self.below(8)
        if way in (2, 3, 4) and (found := self._find(wanted, scope)):
            return self.reference(found)
        if way == 5 and wanted in (INTEGER, STRING, BOOLEAN, INTEGERS):
            return {"$expr": self.expression(wanted, scope)}
        if way > 5 and wanted == STRING and scope:
            return {"$template": self.pick(_TEMPLATES).replace("@", self.spelled(self.pick(scope)))}
        if way > 5 and wanted in (INTEGERS, STRINGS):
            return [self.value(wanted["items"], scope) for _ in range(1 + self.below(3))]
        if way > 4 and wanted == ANY:
            inner = self.value(self.pick((*PLAIN_TYPES, ANY)), scope)
            return self.pick((inner, [inner, 0], {"z": inner, "a": 1}))
        constant = self.constant(schema)
        return {"$literal": constant} if '"$' in dump(constant) else constant

    def constant(self, schema: Schema) -> Json:
        wanted = bare(schema)
        if wanted == INTEGER:
            return self.below(8)
        if wanted == STRING:
            return self.pick(_TEXTS)
        if wanted in (INTEGERS, STRINGS):
            return [self.constant(wanted["items"]) for _ in range(1 + self.below(3))]
        if wanted == BOOLEAN:
            return not self.one_in(3)
        return copy_value(self.pick(_ODDITIES)) if wanted == ANY else self._chance.value_of(schema)

    def reference(self, found: Reachable) -> Json:
        if not found.path or all(_is_plain(key) for key in (found.name, *found.path) if isinstance(key, str)):
            return {"$ref": self.mention(found.name) + path_text(found.path)}
        return {"$expr": self.spelled(found)}

    def expression(self, wanted: Schema, scope: Sequence[Reachable]) -> str:
        text = self.pick(_EXPRESSIONS[wanted["type"]])
        first, *rest = text.split("{")
        return first + "".join(self._operand(_OPERANDS[part[0]], scope) + part[2:] for part in rest)

    def spelled(self, found: Reachable) -> str:
        """As expressions and templates both write it."""
        name = self.mention(found.name)
        keys = (
            f".{key}" if isinstance(key, str) and _is_plain(key) else f"[{dump(key)}]" for key in found.path
        )
        return (name if _is_plain(name) else f"steps[{dump(name)}]") + "".join(keys)

    def _operand(self, wanted: Schema, scope: Sequence[Reachable]) -> str:
        found = self._find(wanted, scope)
        return self.spelled(found) if found else dump(self.constant(wanted))

    def _find(self, wanted: Schema, scope: Sequence[Reachable]) -> Reachable | None:
        # The latest first, so that values flow from step to step.
        fitting = [each for each in reversed(scope) if wanted in (ANY, each.type)]
        return self.pick(fitting) if fitting else None


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in TRICKY_IDS


# Legal ids that mean something in `.plan`, JavaScript or Jinja.
TRICKY_IDS = (
    "for",
    "step",
    "if",
    "output",
    "continue",
    "collect",
    "null",
    "class",
    "none",
    "after",
    "true",
    "in",
    "not",
    "generate",
)
