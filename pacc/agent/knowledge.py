"""What an agent has learnt so far, and how much of it a planner may be shown.

Untrusted values are shown by shape alone. Errors and verdicts have to be read to be of use, so where they may quote
untrusted text they are shown, and the planner counts as `exposed` from then on. So it does once a plan has continued
with an untrusted value.
"""

import heapq
import re
from collections.abc import Callable
from itertools import islice

import attrs

from pacc.agent.prompt_files import abridged
from pacc.agent.write_ledger import Write, WriteLedger
from pacc.checker.types import record
from pacc_runtime.values import Json, Schema, dump, kind_of, preview

_VALUE_LENGTH = 600
_FINDING_LENGTH = 2_000
_MAX_LISTED = 100
_MAX_FINDINGS = 20
_MAX_KEYS = 20
# Of a value that a plan continued with. The latest are served first, and the others get a glimpse.
_SEEN_LENGTH = 16_000
_ALL_SEEN_LENGTH = 32_000
# Strangers may choose an object's keys too, so only those that look like a field's name are shown.
FIELD_NAME = re.compile(r"[A-Za-z_]\w{0,23}", re.ASCII)


@attrs.frozen
class Kept:
    """A value that later plans can read by name."""

    value: Json
    untrusted: bool = False

    @property
    def type(self) -> Schema:
        """The type for the checker. An untrusted value has none, since a diagnostic would quote its keys."""
        if isinstance(self.value, dict) and not self.untrusted and 0 < len(self.value) <= _MAX_KEYS:
            return record({key: {} for key in self.value})
        return {}


@attrs.define
class Knowledge:
    # Inputs, and the values of completed top-level steps.
    kept: dict[str, Kept] = attrs.Factory(dict)
    # Each has `name` and `text`.
    context: list[Json] = attrs.Factory(list)
    findings: list[str] = attrs.Factory(list)
    # What each plan that ended with `continue` gave, by the plan's number.
    seen: dict[int, Kept] = attrs.Factory(dict)
    exposed: bool = False

    def add_context(self, name: str, text: str, *, untrusted: bool) -> None:
        self.context.append({"name": name, "text": text})
        self.exposed |= untrusted

    def add_finding(self, finding: str, *, untrusted: bool = False) -> None:
        if len(self.findings) < _MAX_FINDINGS:
            self.findings.append(abridged(finding, _FINDING_LENGTH))
            self.exposed |= untrusted

    def add_seen(self, plan: int, value: Json, *, untrusted: bool) -> None:
        self.seen[plan] = Kept(value, untrusted)
        self.exposed |= untrusted

    def shown_rounds(self, printable: Callable[[Json], Json]) -> list[Json]:
        shown, room = [], _ALL_SEEN_LENGTH
        for plan, seen in islice(reversed(self.seen.items()), _MAX_FINDINGS):
            value, length = printable(seen.value), max(min(room, _SEEN_LENGTH), _VALUE_LENGTH)
            # As JSON, so that no line of a text can pass for a line of the prompt.
            text = dump(value)
            room -= min(len(text), length)
            shown.append(
                {
                    "plan": plan,
                    "shown": abridged(text, length),
                    "cut": len(text) > length,
                    "shape": _shape(value, 2),
                    "untrusted": seen.untrusted,
                }
            )
        return shown[::-1]

    def shown_values(self, printable: Callable[[Json], Json]) -> list[Json]:
        latest = list(self.kept.items())[-_MAX_LISTED:]
        return [
            {"name": name, "shown": _shown(printable(kept.value), kept.untrusted)} for name, kept in latest
        ]


def shown_writes(ledger: WriteLedger, printable: Callable[[Json], Json]) -> list[str]:
    # Working out a write's place takes time, so it is done only for the versions that are listed.
    last = max(heapq.nsmallest(_MAX_LISTED, (write.version for write in ledger.writes)), default=0)
    writes = sorted(
        (write for write in ledger.writes if write.version <= last),
        key=lambda write: (write.version, write.call.site.order, write.call.id),
    )
    unlisted = len(ledger.writes) - _MAX_LISTED
    more = [f"... and {unlisted} more"] if unlisted > 0 else []
    return [*(_shown_write(write, printable) for write in writes[:_MAX_LISTED]), *more]


def _shown_write(write: Write, printable: Callable[[Json], Json]) -> str:
    tool, untrusted = write.call.tool, write.provenance.untrusted
    arguments = ", ".join(
        f"{name}: {_shown(printable(value), name in untrusted, 200)}"
        for name, value in islice(write.call.arguments.items(), _MAX_KEYS)
        if name not in untrusted or FIELD_NAME.fullmatch(name)
    )
    if not write.returned:
        return f"{tool.name}({arguments}) failed, and may have happened"
    if any(guardrail.on == "result" for guardrail in tool.guardrails):
        return f"{tool.name}({arguments})"
    return f"{tool.name}({arguments}) -> {_shown(printable(write.result), bool(tool.untrusted or untrusted), 200)}"


def _shown(value: Json, untrusted: bool, length: int = _VALUE_LENGTH) -> str:
    if untrusted:
        return withheld(value)
    text = preview(value, length)
    return text if len(text) < length else f"{text} ({_shape(value, 1)})"


def withheld(value: Json) -> str:
    """What stands for an untrusted value."""
    return f"<untrusted, not shown: {_shape(value, 3)}>"


def _shape(value: Json, depth: int) -> str:
    if isinstance(value, list) and depth:
        return f"a list of {len(value)}" + (f", the first {_shape(value[0], depth - 1)}" if value else "")
    if isinstance(value, dict) and depth:
        keys = islice(filter(FIELD_NAME.fullmatch, value), _MAX_KEYS)
        return "{" + ", ".join(f"{dump(key)}: {_shape(value[key], depth - 1)}" for key in keys) + "}"
    return kind_of(value)
