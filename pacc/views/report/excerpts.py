"""Values as the page shows them, cut so that it stays small whatever the run held.

They become text here, since a browser would round big integers. They share a budget, and what the short ones leave
goes to the long ones, so nothing is cut while there is room for it.
"""

import json

from pacc_runtime.values import Json, well_formed

# In characters: the least and the most that one value gets.
LEAST_ROOM, MOST_ROOM = 150, 100_000
# Each further try costs as much as the budget, so it has to give this many times the room.
_WORTH_ANOTHER_TRY = 1.1

_ENCODER = json.JSONEncoder(ensure_ascii=False, indent=2)


class Budget:
    """Hands out empty excerpts, and fills them in once it knows them all."""

    def __init__(self, characters: int) -> None:
        self.characters = characters
        self._wanted: list[tuple[dict[str, Json], Json, bool]] = []

    def value(self, value: Json) -> dict[str, Json]:
        return self._add(value, is_prose=False)

    def prose(self, value: Json) -> dict[str, Json]:
        """For a message or a prompt, which needs no quotation marks to be known as text."""
        return self._add(value, is_prose=True)

    def _add(self, value: Json, *, is_prose: bool) -> dict[str, Json]:
        shown: dict[str, Json] = {}
        self._wanted.append((shown, value, is_prose))
        return shown

    def fill(self, extra: int = 0) -> int:
        """Returns the characters that it did not need."""
        unfinished, left, tried = self._wanted, self.characters + extra, 0
        while unfinished:
            room = min(max(left // len(unfinished), LEAST_ROOM), MOST_ROOM)
            if room < tried * _WORTH_ANOTHER_TRY:
                break
            for shown, value, is_prose in unfinished:
                shown.clear()
                shown.update(excerpt(value, room, is_prose=is_prose))
                left -= 0 if "cut" in shown else len(shown["text"])
            unfinished, tried = [each for each in unfinished if "cut" in each[0]], room
        return max(left - tried * len(unfinished), 0)


def excerpt(value: Json, room: int, *, is_prose: bool = False) -> dict[str, Json]:
    """`text`, and `cut` if there was more. A string stands unescaped between quotation marks, and the rest as JSON."""
    if isinstance(value, str):
        pieces = iter([value] if is_prose and value else ['"', value, '"'])
    else:
        pieces = _ENCODER.iterencode(value)
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece[: room + 1])
        length += len(piece)
        if length > room:
            return {"text": well_formed("".join(kept)[:room]), "cut": True}
    return {"text": well_formed("".join(kept))}
