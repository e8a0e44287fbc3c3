"""A note is something that the machine found out for itself, and might not find again in the same way.

A driver stores each note before any later entry, and hands all of them to a new machine before it replays a record.

| An expression that                        | On a replay                                                  |
|-------------------------------------------|--------------------------------------------------------------|
| was cut off for time, memory or stack     | is noted, and fails again without being run                  |
| is not noted, and is proven to have ended | has no time limit; if memory runs out, the replay stops      |
| lies past the end of the record           | runs within the limits, as in a live run                     |

An agent notes what it took from compiling each plan.
"""

import zlib
from collections.abc import Callable
from typing import Protocol

from pacc_runtime.errors import EvaluationError, JournalError
from pacc_runtime.ir.operands import Script, quoted
from pacc_runtime.values import Json

_CUT_OFF = "cut-off:"


class CutOff(EvaluationError):
    """The engine gave up, for lack of time, memory or stack. Another try might end differently."""


class Site(Protocol):
    @property
    def site(self) -> str:
        """Names the place at which an expression is being evaluated, under any timing."""


class Notes:
    """Unless `enabled`, as for a run of the first format, nothing is noted and the limits always apply."""

    def __init__(self, *, enabled: bool) -> None:
        self.enabled = enabled
        self.known: dict[str, Json] = {}
        # A driver sets this while the machine repeats work that the record proves to have ended.
        self.is_proven = False
        self._has_cut_offs = False
        self._unstored: list[tuple[str, Json]] = []
        self._store: Callable[[str, Json], None] | None = None

    def load(self, key: str, value: Json) -> None:
        """Hand back a stored note."""
        self.known[key] = value
        self._has_cut_offs |= key.startswith(_CUT_OFF)

    def store_with(self, store: Callable[[str, Json], None]) -> None:
        """`store` gets the notes that were made so far, and each later one as it is made."""
        self._store = store
        for key, value in self._unstored:
            store(key, value)
        self._unstored.clear()

    def recall(self, key: str, find_out: Callable[[], Json]) -> Json:
        if not self.enabled:
            return find_out()
        if key not in self.known:
            self._make(key, find_out())
        return self.known[key]

    def run_script(self, script: Script, values: list[Json], where: Site, run: Callable[..., Json]) -> Json:
        """`run` takes the code, the values and whether time is limited."""
        if self._has_cut_offs and (key := _cut_off_key(script, where)) in self.known:
            raise CutOff(str(self.known[key]))
        if self.is_proven and self.enabled:
            return _run_to_its_end(script, values, run)
        try:
            return run(script.code, values, True)
        except CutOff as error:
            if self.enabled:
                self._make(_cut_off_key(script, where), str(error))
            raise

    def _make(self, key: str, value: Json) -> None:
        self.load(key, value)
        if self._store is None:
            self._unstored.append((key, value))
        else:
            self._store(key, value)


class ComparedNotes(Notes):
    """For the replay of an edited plan, whose steps may have other ids: an expression is known by code and values.

    The recorded plan is replayed with one of these, and the edited plan with another that has it as `recorded`.
    """

    def __init__(self, *, enabled: bool, recorded: "ComparedNotes | None" = None) -> None:
        super().__init__(enabled=enabled)
        self._recorded = recorded
        # By code: the values of each run that ended, with its site, and of each that was cut off, with the message.
        self._ended: dict[str, list[tuple[list[Json], str]]] = {}
        self._cut_off: dict[str, list[tuple[list[Json], str]]] = {}
        if recorded is not None:
            # Those of the agents that the plan calls as tools.
            self.known = {key: note for key, note in recorded.known.items() if not key.startswith(_CUT_OFF)}

    def run_script(self, script: Script, values: list[Json], where: Site, run: Callable[..., Json]) -> Json:
        if not self.enabled:
            return run(script.code, values, True)
        if self._recorded is not None:
            return self._recorded._run_as_recorded(script, values, where, run)
        ended = self._ended.setdefault(script.code, [])
        ended.append((values, where.site))
        try:
            return super().run_script(script, values, where, run)
        except CutOff as error:
            ended.pop()
            self._cut_off.setdefault(script.code, []).append((values, str(error)))
            raise

    def _run_as_recorded(
        self, script: Script, values: list[Json], where: Site, run: Callable[..., Json]
    ) -> Json:
        ended = self._ended.get(script.code, [])
        for given, message in self._cut_off.get(script.code, ()):
            if given == values and (values, where.site) not in ended:
                raise CutOff(message)
        try:
            return run(script.code, values, True)
        except CutOff:
            if all(given != values for given, _ in ended):
                raise
        return _run_to_its_end(script, values, run)


def _cut_off_key(script: Script, where: Site) -> str:
    """One node may have several expressions."""
    return f"{_CUT_OFF}{where.site}:{zlib.crc32(script.text.encode(errors='replace')):08x}"


def _run_to_its_end(script: Script, values: list[Json], run: Callable[..., Json]) -> Json:
    # The second try has a new engine, in which no earlier expression has left anything.
    for _ in range(2):
        try:
            return run(script.code, values, False)
        except CutOff:
            pass
    raise JournalError(
        f"The expression {quoted(script)} ended when the run was recorded, but it runs out of memory here, "
        "so the run cannot be replayed. Its record is unchanged. Try again with more free memory."
    )
