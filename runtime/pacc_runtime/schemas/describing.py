"""A schema in the short notation of `.plan` types, for messages and prompts.

It is a summary of bounded width: constraints are left out and references are followed. The compiler's printer writes
the same notation exactly, so that it reads back. Stored runs hold this text in their prompts, so it must not change.
"""

import re
from collections import Counter
from collections.abc import Iterable

from pacc_runtime.schemas.structure import as_schema, resolve
from pacc_runtime.values import Json, Schema, dump, preview, shorten

_WIDTH = 200
_MAX_LEVELS = 8
# Bounds a type "in full", since a few references can stand for a type of any size.
_FULL_WIDTH = 4_000
# A shorter type is easier to read in place than to look up.
_WORTH_A_NAME = 40
_MARK = re.compile(r"\0(\d+)\0")


def describe_type(schema: Schema, width: int = _WIDTH) -> str:
    """Such as `[{a: integer, b?: string}]`. To fit `width`, inner parts and then last ones become `...`."""
    text = ""
    for levels in range(_MAX_LEVELS, 0, -1):
        text = _Spelling(schema, width).spell(schema, levels, ())
        if len(text) <= width:
            break
    return text if len(text) <= width else text[: width - 3] + "..."


class _Spelling:
    def __init__(self, root: Schema, width: int) -> None:
        self._root = root
        self._width = width
        # Every part adds at least a character, so no more than this many can be shown.
        self._parts_left = width

    def spell(self, part: Json, levels: int, inside: tuple[str, ...]) -> str:
        """`inside` holds the references being spelt, so that a recursive type is named and not unrolled."""
        self._parts_left -= 1
        if self._parts_left < 0:
            return "..."
        schema = as_schema(part)
        if "const" in schema:
            return preview(schema["const"], 60)
        if isinstance(schema.get("enum"), list) and schema["enum"]:
            return self._join(" | ", (preview(option, 60) for option in schema["enum"]))
        branches = schema.get("anyOf") or schema.get("oneOf")
        if isinstance(branches, list) and "properties" not in schema:
            spelt = self._join(
                " | ", (self.spell(branch, levels, inside) for branch in branches), unique=True
            )
            if spelt != "any":
                return spelt
        if isinstance(reference := schema.get("$ref"), str) and "properties" not in schema:
            if reference in inside:
                return "..." if reference == "#" else shorten(reference.rpartition("/")[2], 40)
            return self.spell(resolve(reference, self._root), levels, (*inside, reference))
        if kinds := _kinds(schema):
            return " | ".join(self._kind(kind, schema, levels, inside) for kind in kinds)
        if isinstance(parts := schema.get("allOf"), list):
            spellings = (self.spell(part, levels, inside) for part in parts)
            return self._join(" & ", (text for text in spellings if text != "any"), unique=True) or "any"
        return "never" if schema.get("not") == {} else "any"

    def _kind(self, kind: str, schema: Schema, levels: int, inside: tuple[str, ...]) -> str:
        if kind == "array":
            return f"[{self._items(schema, levels - 1, inside) if levels else '...'}]"
        if kind != "object":
            return kind
        fields, extra = schema.get("properties"), schema.get("additionalProperties")
        if not fields and extra is False:
            return "{}"
        if not isinstance(fields, dict) or not fields:
            values = self.spell(extra, levels - 1, inside) if levels else "any"
            return "object" if values == "any" else f"{{...: {values}}}"
        if not levels:
            return "{...}"
        required = schema.get("required", ())
        spelt = (
            f"{_key(name)}{'' if name in required else '?'}: {self.spell(field, levels - 1, inside)}"
            for name, field in fields.items()
        )
        return f"{{{self._join(', ', spelt)}}}"

    def _items(self, schema: Schema, levels: int, inside: tuple[str, ...]) -> str:
        if schema.get("maxItems") == 0:
            return ""
        if not isinstance(prefix := schema.get("prefixItems"), list):
            return self.spell(schema.get("items"), levels, inside)
        is_whole = schema.get("items") is False or schema.get("maxItems") == len(prefix)
        spelt = self._join(", ", (self.spell(item, levels, inside) for item in prefix))
        return spelt if is_whole else f"{spelt}, ..."

    def _join(self, separator: str, texts: Iterable[str], *, unique: bool = False) -> str:
        kept: list[str] = []
        length = 0
        for text in texts:
            if not (unique and text in kept):
                kept.append(text)
                length += len(text) + len(separator)
            if length > self._width + len(separator) or self._parts_left < 0:
                break
        return separator.join(kept)


class TypeTable:
    """Spells several types in full, and names the objects that recur. `draft` them all, and then `finish` each text."""

    def __init__(self) -> None:
        # A draft holds a mark for each object, which is its place in these lists.
        self._texts: list[str] = []
        self._titles: list[str] = []
        self._places: dict[str, int] = {}
        self._uses: Counter[int] = Counter()
        self._recursive: set[int] = set()
        self._names: dict[int, str] = {}

    def draft(self, schema: Schema) -> str:
        text = _FullSpelling(schema, self).spell(schema, _MAX_LEVELS, ())
        self._uses.update(map(int, _MARK.findall(text)))
        return text

    def finish(self, draft: str) -> str:
        return _MARK.sub(lambda mark: self._spell(int(mark[1])), draft)

    def definitions(self) -> dict[str, str]:
        """The types that the finished texts name."""
        defined: dict[str, str] = {}
        while pending := [(place, name) for place, name in self._names.items() if name not in defined]:
            defined |= {name: self.finish(self._texts[place]) for place, name in pending}
        return defined

    def mark(self, text: str, title: str, *, recursive_key: str | None = None) -> str:
        """A recursive type is marked before its text is known, so it has a key, and is marked again with its text."""
        place = self._places.setdefault(recursive_key or text, len(self._texts))
        if place == len(self._texts):
            self._texts.append("")
            self._titles.append(title)
        if text and not self._texts[place]:
            self._texts[place] = text
            self._uses.update(map(int, _MARK.findall(text)))
        if recursive_key:
            self._recursive.add(place)
        return f"\0{place}\0"

    def _spell(self, place: int) -> str:
        text = self._texts[place]
        is_shared = self._uses[place] > 1 and (len(text) > _WORTH_A_NAME or "\0" in text)
        if not is_shared and place not in self._recursive:
            return self.finish(text)
        if place not in self._names:
            title = shorten(self._titles[place], 40)
            stem = title[0].upper() + title[1:] if title.isidentifier() else "Type"
            is_taken = stem == "Type" or stem in self._names.values()
            self._names[place] = f"{stem}_{len(self._names) + 1}" if is_taken else stem
        return self._names[place]


class _FullSpelling(_Spelling):
    def __init__(self, root: Schema, table: TypeTable) -> None:
        super().__init__(root, _FULL_WIDTH)
        self._table = table
        self._recursive: set[str] = set()

    def spell(self, part: Json, levels: int, inside: tuple[str, ...]) -> str:
        schema = as_schema(part)
        reference = schema.get("$ref")
        if not isinstance(reference, str) or "properties" in schema:
            return super().spell(part, levels, inside)
        if reference in inside:
            self._recursive.add(reference)
        text = "" if reference in inside else super().spell(part, levels, inside)
        if reference not in self._recursive:
            return text
        key = dump([reference, resolve(reference, self._root)])
        return self._table.mark(text, reference.rpartition("/")[2], recursive_key=key)

    def _kind(self, kind: str, schema: Schema, levels: int, inside: tuple[str, ...]) -> str:
        text = super()._kind(kind, schema, levels, inside)
        if kind != "object" or not schema.get("properties"):
            return text
        is_definition = inside and resolve(inside[-1], self._root) is schema
        title = inside[-1].rpartition("/")[2] if is_definition else schema.get("title", "")
        return self._table.mark(text, str(title))


def _kinds(schema: Schema) -> list[str]:
    declared = schema.get("type")
    if declared is not None:
        return [str(kind) for kind in declared[:7]] if isinstance(declared, list) else [str(declared)]
    if "properties" in schema:
        return ["object"]
    return ["array"] if "items" in schema or "prefixItems" in schema else []


def _key(name: str) -> str:
    return shorten(name, 60) if name.isidentifier() else preview(name, 60)
