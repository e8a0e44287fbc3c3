"""Values as text for the page, cut so that the page stays small whatever the run held.

They become text here and not in the browser, which would round big integers.
"""

import json

from pacc_runtime.values import Json, well_formed

# In characters: of all the calls' values together, and the least and the most that one of them gets.
_ROOM = 6_000_000
_LEAST, _MOST = 150, 100_000

_ENCODER = json.JSONEncoder(ensure_ascii=False, indent=2)


def room_for_each(values: int) -> int:
    return min(max(_ROOM // max(values, 1), _LEAST), _MOST)


def clipped(value: Json, room: int) -> dict[str, Json]:
    """`text`, and `cut` if there was more. Text stands as it is, and anything else as JSON."""
    pieces, length = [], 0
    for piece in [value] if isinstance(value, str) and value else _ENCODER.iterencode(value):
        pieces.append(piece[: room + 1])
        length += len(piece)
        if length > room:
            return {"text": well_formed("".join(pieces)[:room]), "cut": True}
    return {"text": well_formed("".join(pieces))}
