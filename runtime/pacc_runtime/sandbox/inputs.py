"""Hands values to the engine, so that an expression pays for what it reads.

A small value goes whole. A large list or object goes as an excerpt, and an attempt that reads past an excerpt ends
and says what it needs. Expressions change nothing, so the next attempt simply starts again with more:

| Level  | The engine gets                                                                                     |
|--------|-----------------------------------------------------------------------------------------------------|
| sparse | The members that the code names, that a small value names, or that an attempt asked for             |
| open   | Every member. Of a table, which is many objects, only the fields and rows that were named or needed |
| whole  | All of it                                                                                           |

What is handed over decides the expression's budget, so it depends on the code and the values alone. That the engine
keeps large parts for later expressions changes only the time.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from operator import contains, itemgetter
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_VALUE_DEPTH
from pacc_runtime.machine.notes import Notes
from pacc_runtime.values import Json

MAX_INPUT_STEPS = 15_000_000
MAX_SAFE_INTEGER = 2**53 - 1

# A value that costs more steps than this is large.
_LARGE = 2_000
# A part that costs this many steps stays in the engine for the next expression.
_KEPT = 500
_MAX_KEPT = 256
_TABLE_ROWS = 64
_CHARACTERS_PER_ROW = 100
# A large value goes whole once an expression has this many, so that shared parts cannot multiply.
_MAX_EXCERPTS = 200
# An expression that asks for members one by one is probably going through many.
_MAX_ASKED = 6
_MAX_ASKED_FOR_ROWS = 2
# What starting again wastes beside the attempt's own steps.
_ATTEMPT_STEPS = 3_000
# Once attempts have wasted the first of these, every value is open. After the second, every value goes whole.
_MAX_WASTED = (150_000, 10_000_000)

_SPARSE, _OPEN, _WHOLE = range(3)
# The fields, short texts and positions in compiled code. One that this misses costs an attempt, and nothing else.
_NAMED = re.compile(r'\.([A-Za-z_]\w*)|"([^"\\$]{1,100})"|\[(\d+)\]')
_POSITION = re.compile(r"0|[1-9][0-9]{0,9}")

# ASCII, since the binding cuts a text at NUL and is slower on wide ones.
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

# A variable's number, then keys.
_Path: TypeAlias = tuple[int | str, ...]
# Steps, whether there is an integer beyond 2^53, and rows.
_Weight: TypeAlias = tuple[int, bool, int]


class Part(NamedTuple):
    # JSON text, or the engine's copy of it.
    argument: Any
    cost: int
    # Of its longest list or object, or of its text if that were cut into lines.
    rows: int


class Store:
    """Makes parts for one engine, and keeps the large ones for as long as there is room."""

    def __init__(self, load: Callable[[str, bool, Notes], Any]) -> None:
        self._load = load
        # From the least to the most recently used.
        self._parts: dict[object, Part] = {}
        # A part is known by the id of its value, which is held so that the id stays its own. Notes last as long as
        # their run, so the value is let go with it.
        self._held: WeakKeyDictionary[Notes, dict[object, Json]] = WeakKeyDictionary()

    def kept(self, key: object, notes: Notes) -> Part | None:
        if key not in self._parts or key not in self._held.get(notes, ()):
            return None
        part = self._parts[key] = self._parts.pop(key)
        return part

    def keep(self, key: object, notes: Notes, value: Json, part: Part, is_table: bool) -> Part:
        parts = self._parts
        while parts and (
            len(parts) >= _MAX_KEPT or part.cost + sum(kept.cost for kept in parts.values()) > MAX_INPUT_STEPS
        ):
            del parts[oldest := next(iter(parts))]
            for held in self._held.values():
                held.pop(oldest, None)
        part = parts[key] = part._replace(argument=self._load(part.argument, is_table, notes))
        self._held.setdefault(notes, {})[key] = value
        return part


class Inputs:
    """The inputs of one evaluation. Each part has a slot, which is its position in `arguments`."""

    def __init__(self, store: Store, notes: Notes, code: str, values: Sequence[Json]) -> None:
        self._store, self._notes, self._code, self._values = store, notes, code, values
        self._least_level = _SPARSE if notes.enabled else _WHOLE
        self._levels: dict[_Path, int] = {}
        self._asked: dict[_Path, list[str]] = {}
        self._whole_rows: dict[_Path, list[list[int]]] = {}
        self._wasted = 0.0

    def prepare(self) -> str:
        """Makes the parts for the next attempt. Returns the variables' slots, or nothing if each part is one."""
        self.arguments: list[Any] = []
        self.cost = self.rows = 0
        # By slot: an excerpt's path, its level and its value.
        self._excerpts: dict[int, tuple[_Path, int, Json]] = {}
        self._occurrences: dict[int, int] = {}
        self._large = 0
        slots = [self._add(value, (number,), _SPARSE) for number, value in enumerate(self._values)]
        return encode(slots) if len(slots) < len(self.arguments) else ""

    def widen(self, slot: int, key: str | list[int] | None, wasted_steps: float) -> None:
        """An attempt needed a key of an excerpt, some whole rows of a table, or else all of it."""
        path, level, _ = self._excerpts[slot]
        asked, rows = self._asked.setdefault(path, []), self._whole_rows.setdefault(path, [])
        if isinstance(key, str) and len(asked) < _MAX_ASKED:
            asked.append(key)
        elif isinstance(key, list) and len(rows) < _MAX_ASKED_FOR_ROWS:
            rows.append(key)
        else:
            self._levels[path] = level + 1
            asked.clear()
        self._wasted += wasted_steps + _ATTEMPT_STEPS
        self._least_level = sum(self._wasted > most for most in _MAX_WASTED)

    def passed_on(self, places: list[int], depth: int, budget: float) -> list[Json] | None:
        """The values that a result holds as excerpts, `depth` deep at most, given the slot and the row of each.

        None if they are too large or too deep, which the next attempt finds out for itself.
        """
        members: dict[int, Sequence[Json]] = {}
        for slot in set(places[::2]):
            _, level, value = self._excerpts[slot]
            members[slot] = [value] if level == _SPARSE else list(_members(value))
        found = [members[slot][row] for slot, row in zip(places[::2], places[1::2], strict=True)]
        try:
            return _Respelling(budget).each(found, MAX_VALUE_DEPTH - depth)
        except _TooLarge:
            self._least_level = _WHOLE
            return None

    def _add(self, value: Json, path: _Path, least_level: int) -> int:
        """Hands a value over, and returns its slot."""
        # Two places with one value get a copy each, so that `===` cannot tell what was kept.
        occurrence = self._occurrences[id(value)] = self._occurrences.get(id(value), 0) + 1
        key = id(value), occurrence
        if self._least_level >= _WHOLE or not isinstance(value, dict | list):
            return self._add_whole(key, value)
        if (part := self._store.kept(key, self._notes)) and part.cost <= _LARGE:
            return self._place(part)
        if weight := _weigh(value, _LARGE):
            return self._add_whole(key, value, weight)
        self._large += 1
        level = max(self._levels.get(path, _SPARSE), least_level, self._least_level)
        if level >= _WHOLE or self._large > _MAX_EXCERPTS:
            return self._add_whole(key, value)
        known = _named_in(self._code).union(self._asked.get(path, ()))
        if level == _SPARSE:
            slot = self._add_members(value, path, sorted(known.union(self._small_keys())))
        elif len(value) < _TABLE_ROWS:
            return self._add_members(value, path, None)
        elif part := self._store.kept((key, known), self._notes):
            slot = self._place(part)
        elif part := _table(value, known):
            slot = self._place(self._store.keep((key, known), self._notes, value, part, is_table=True))
        else:
            return self._add_whole(key, value)
        self._excerpts[slot] = path, level, value
        rows = self._whole_rows.get(path)
        return self._add_whole_rows(value, path, slot, rows) if rows else slot

    def _add_whole_rows(self, table: Json, path: _Path, table_slot: int, rows: list[list[int]]) -> int:
        length = len(table) if type(table) is list else None
        every_key = list(table) if length is None else range(length)
        keys = [every_key[row] for row in sorted(set().union(*rows))]
        slots = [self._add(table[key], (*path, key), _WHOLE) for key in keys]
        return self._place(Part("~" + encode([length, None, keys, slots, table_slot]), len(table), 0))

    def _add_whole(self, key: object, value: Json, weight: _Weight | None = None) -> int:
        if part := self._store.kept(key, self._notes):
            return self._place(part)
        if not (part := _written(value, MAX_INPUT_STEPS - self.cost, weight)):
            raise _too_much_data()
        if part.cost >= _KEPT:
            part = self._store.keep(key, self._notes, value, part, is_table=False)
        return self._place(part)

    def _add_members(self, value: Json, path: _Path, known: list[str] | None) -> int:
        """The members that are among `known`, or else all of them."""
        length = len(value) if type(value) is list else None
        keys: Any
        if known is None:
            keys = list(value if length is None else range(length))
        elif length is None:
            keys = [key for key in known if key in value]
        else:
            keys = [int(key) for key in known if _POSITION.fullmatch(key) and int(key) < length]
        slots = []
        for key in keys:
            member = value[key]
            # An expression that goes through a few long lists reads each of them.
            is_read = known is None and type(member) is list
            slots.append(self._add(member, (*path, key), _OPEN if is_read else _SPARSE))
        return self._place(Part("~" + encode([length, known, keys, slots, None]), 4 + 3 * len(keys), 0))

    def _small_keys(self) -> Iterator[str]:
        """The texts and integers in the small variables, such as a loop's item: a lookup is likely to use them."""
        pending = [value for value in self._values if _weigh(value, _KEPT)]
        for value in pending:
            if type(value) is int or (type(value) is str and len(value) <= 100):
                yield str(value)
            elif isinstance(value, dict | list):
                pending += _members(value)

    def _place(self, part: Part) -> int:
        self.cost += part.cost
        self.rows += part.rows
        if self.cost > MAX_INPUT_STEPS:
            raise _too_much_data()
        self.arguments.append(part.argument)
        return len(self.arguments) - 1


@lru_cache(maxsize=256)
def _named_in(code: str) -> frozenset[str]:
    return frozenset(map("".join, _NAMED.findall(code)))


def _members(container: Json) -> Collection[Json]:
    members: Collection[Json] = container.values() if type(container) is dict else container
    return members


def _table(value: Json, known: frozenset[str]) -> Part | None:
    """The known fields of each member, by column. None unless all are objects, and the budget allows it."""
    rows = _members(value)
    budget = MAX_INPUT_STEPS - 4 * len(rows)
    if budget < 0 or not all(map(isinstance, rows, repeat(dict))):
        return None
    columns: list[Json] = []
    for name in sorted(_present(known, rows)):
        if 3 * len(rows) * len(columns) > budget:
            return None
        try:
            columns.append([name, list(map(itemgetter(name), rows)), []])
        except KeyError:
            gaps = [index for index, row in enumerate(rows) if name not in row]
            columns.append([name, list(map(dict.get, rows, repeat(name))), gaps])
    part = _written([len(rows), sorted(known), list(value) if type(value) is dict else None, columns], budget)
    return part and Part(part.argument, part.cost + 4 * len(rows), max(part.rows, len(rows)))


def _present(names: frozenset[str], rows: Collection[Json]) -> Iterable[str]:
    """Looking for a few names is quicker than gathering every key."""
    if len(names) > 8:
        return names & set().union(*rows)
    return [name for name in names if any(map(contains, rows, repeat(name)))]


def small_texts(values: Sequence[Json]) -> tuple[list[str], int] | None:
    """The values' texts and their cost, if none is worth keeping or cutting. Most expressions have such inputs."""
    texts, total = [], 0
    for value in values:
        if not (weight := _weigh(value, _KEPT)) or weight[1]:
            return None
        texts.append(text := str(value) if type(value) is int else encode(value))
        total += max(weight[0], len(text) // 6)
    return (texts, total) if total < _LARGE else None


def _written(value: Json, budget: int, weight: _Weight | None = None) -> Part | None:
    if not (weight := weight or _weigh(value, budget)):
        return None
    steps, has_big_integer, rows = weight
    text = "!" + encode(value) if has_big_integer else encode(value)
    # Escapes can make the text six times as long as the characters that were counted.
    cost = max(steps, len(text) // 6)
    return Part(text, cost, rows) if cost <= budget else None


def _weigh(value: Json, budget: int) -> _Weight | None:
    """What handing a value to the engine takes. None as soon as that is known to be over the budget."""
    steps = characters = big_steps = rows = 0
    pending: list[Any] = [(value,)]
    while pending:
        items = pending.pop()
        length = len(items)
        steps += 4 + 3 * length
        if steps > budget:
            return None
        if length > rows:
            rows = length
        if type(items) is dict:
            characters += sum(map(len, items)) + 4 * length
            items = items.values()
        for item in items:
            kind = type(item)
            if kind is str:
                characters += len(item) if item.isascii() else 3 * len(item)
            elif kind is int:
                if not -MAX_SAFE_INTEGER <= item <= MAX_SAFE_INTEGER:
                    big_steps += item.bit_length() // 2
            elif kind is float:
                steps += 6 if 1e-20 < abs(item) < 1e20 else 30
            elif kind is dict or kind is list:
                pending.append(item)
    cost = (steps * 2 if big_steps else steps) + big_steps + characters // 6
    if cost > budget:
        return None
    return cost, big_steps > 0, max(rows, characters // _CHARACTERS_PER_ROW)


class _TooLarge(Exception):
    pass


class _Respelling:
    """Gives a value as it would come back from the engine, so that a result does not depend on the way that it took.

    JavaScript writes `1.0` as `1`, and puts keys that are positions first. What is unchanged is not copied.
    """

    def __init__(self, steps: float) -> None:
        self._steps = steps
        self._plain_keys: set[str] = set()

    def each(self, containers: Iterable[Json], levels: int) -> list[Json]:
        if levels <= 0:
            raise _TooLarge
        respelled = []
        for value in containers:
            spelled, characters, is_object = value, 0, type(value) is dict
            for key, item in value.items() if is_object else enumerate(value):
                kind = type(item)
                if kind is str:
                    characters += len(item)
                    continue
                if kind is float and item.is_integer() and abs(item) <= MAX_SAFE_INTEGER:
                    changed = int(item)
                elif kind is int:
                    characters += item.bit_length() >> 2
                    continue
                elif (kind is not dict and kind is not list) or (
                    changed := self.each([item], levels - 1)[0]
                ) is item:
                    continue
                if spelled is value:
                    spelled = value.copy()
                spelled[key] = changed
            if is_object and not self._plain_keys.issuperset(value):
                characters += sum(map(len, value))
                spelled = self._with_positions_first(spelled)
            self._steps -= 8 + 5 * len(value) + characters // 4
            if self._steps < 0:
                raise _TooLarge
            respelled.append(spelled)
        return respelled

    def _with_positions_first(self, value: dict[str, Json]) -> dict[str, Json]:
        positions = [key for key in value if _POSITION.fullmatch(key) and int(key) < 2**32 - 1]
        if positions:
            return dict.fromkeys(sorted(positions, key=int)) | value
        # The rows of a table have the same few short keys, which need no second look.
        self._plain_keys.update(key for key in value if len(key) <= 64)
        return value


def _too_much_data() -> EvaluationError:
    return EvaluationError(
        "The expression is given too much data. Give it less, or move the work into a tool."
    )
