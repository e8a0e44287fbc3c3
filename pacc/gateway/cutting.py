"""Cuts a value down to about so many characters of JSON. It keeps its shape, and says where something is left out."""

from itertools import islice

from pacc.agent.prompt_files import abridged
from pacc_runtime.values import Json, preview, shorten

# Less than this would show nothing but the remark.
_LEAST_ROOM = 60
_KEY_LENGTH = 200
# The Python MCP client drops a message that is nested 200 deep, and then waits for it for ever.
_MAX_DEPTH = 100


def cut(value: Json, room: int) -> Json:
    """An equal value, if it fits."""
    return _cut_depth(_cut_length(value, room), _MAX_DEPTH)


def _cut_depth(value: Json, depth: int) -> Json:
    if not isinstance(value, list | dict):
        return value
    if depth == 0:
        return "... [nested too deeply]"
    if isinstance(value, list):
        return [_cut_depth(item, depth - 1) for item in value]
    return {key: _cut_depth(item, depth - 1) for key, item in value.items()}


def _cut_length(value: Json, room: int) -> Json:
    if _length(value, room) <= room:
        return value
    if isinstance(value, str):
        # Escapes take room too.
        shown = room * room // max(len(preview(value[:room], 6 * room + 2)), room)
        return abridged(value, shown)
    if isinstance(value, list):
        return _cut_list(value, room)
    return _cut_object(value, room) if isinstance(value, dict) else value


def _length(value: Json, room: int) -> int:
    """It stops counting once it is past `room`."""
    return len(preview(value, room + 1))


def _cut_list(items: list[Json], room: int) -> list[Json]:
    """Whole items, since they tell more than parts of many. Only the first is cut, if it has to be."""
    shown: list[Json] = []
    for item in items:
        if (length := _length(item, room) + 2) > room:
            if not shown and room >= _LEAST_ROOM:
                shown.append(_cut_length(item, room - 2))
            break
        shown.append(item)
        room -= length
    left = len(items) - len(shown)
    return [*shown, f"... [{left} more items]"] if left else shown


def _cut_object(fields: dict[str, Json], room: int) -> dict[str, Json]:
    """Small fields stay whole, and the large ones share what is left."""
    lengths: dict[str, int] = {}
    needed = 0
    for key, value in islice(fields.items(), room):
        length, label = _length(value, room), _length(key, _KEY_LENGTH) + 4
        if needed + label + min(length, _LEAST_ROOM) > room:
            break
        lengths[key] = length
        needed += min(length, _LEAST_ROOM)
        room -= label
    shares = {}
    for done, key in enumerate(sorted(lengths, key=lengths.__getitem__)):
        shares[key] = min(lengths[key], room // (len(lengths) - done))
        room -= shares[key]
    shown = {shorten(key, _KEY_LENGTH): _cut_length(fields[key], shares[key]) for key in lengths}
    left = len(fields) - len(lengths)
    return shown | {"...": f"[{left} more fields]"} if left else shown
