"""Cuts a value down to about so many characters of JSON. It keeps its shape, and says where something is left out."""

from itertools import islice

from pacc.agent.prompt_files import abridged
from pacc_runtime.values import Json, preview, shorten

# Less than this would show nothing but the remark.
_LEAST_ROOM = 60
_KEY_LENGTH = 200


def cut(value: Json, room: int) -> Json:
    """The value itself, if it fits."""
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
                shown.append(cut(item, room - 2))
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
    shown = {shorten(key, _KEY_LENGTH): cut(fields[key], shares[key]) for key in lengths}
    left = len(fields) - len(lengths)
    return shown | {"...": f"[{left} more fields]"} if left else shown
