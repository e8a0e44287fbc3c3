"""A write ledger as JSON, which is how it passes from the runs of a session to its next one."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Self

import attrs

from pacc.agent.write_ledger import ExpectedWrite, Provenance, Write, WriteLedger
from pacc_runtime.ir.nodes import Call
from pacc_runtime.ir.operands import NULL
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json


@attrs.frozen(kw_only=True)
class SharedWrites:
    """What one run adds to the record, or what several do together. A write's id is its run's, then its call's."""

    # By id, oldest first. See `encode_write`.
    writes: dict[str, Json] = attrs.Factory(dict)
    # The ids of other runs' writes that were taken back, and of any write whose undo raised.
    undone: list[str] = attrs.Factory(list)
    perhaps_undone: list[str] = attrs.Factory(list)
    # Each is the tool, the signature and the version.
    undo_calls: list[Json] = attrs.Factory(list)
    # Each has the fields of an `ExpectedWrite`.
    expected: list[Json] = attrs.Factory(list)
    # The calls of the tools that the policy limits.
    made: dict[str, int] = attrs.Factory(dict)
    latest_writing_version: int = -1

    @classmethod
    def merged(cls, parts: Collection[Self], tools: Collection[str]) -> Self:
        """All that matters to a plan that calls only these tools."""
        undone = {each for part in parts for each in part.undone}
        writes = {
            name: write
            for part in parts
            for name, write in part.writes.items()
            if name not in undone and write["tool"] in tools
        }
        return cls(
            writes=dict(sorted(writes.items(), key=lambda item: item[1]["order"])),
            perhaps_undone=[each for part in parts for each in part.perhaps_undone if each in writes],
            undo_calls=[each for part in parts for each in part.undo_calls if each[0] in tools],
            expected=[each for part in parts for each in part.expected if each["tool"] in tools],
            made=dict(sum((Counter(part.made) for part in parts), Counter())),
            latest_writing_version=max((part.latest_writing_version for part in parts), default=-1),
        )

    def fill(self, ledger: WriteLedger, tools: Mapping[str, ToolSpec]) -> list[Write]:
        """Returns the writes that it has put in."""
        writes = [
            _decode_write(name, write, tools[write["tool"]], index)
            for index, (name, write) in enumerate(self.writes.items())
        ]
        ledger.inherit(writes, (ExpectedWrite(**each) for each in self.expected))
        ledger.perhaps_undone.update(self.perhaps_undone)
        ledger.undo_calls.update((exact, version) for _, exact, version in self.undo_calls)
        ledger.made.update(self.made)
        ledger.latest_writing_version = self.latest_writing_version
        return writes


def encode_write(write: Write) -> Json:
    provenance = write.provenance
    return {
        "tool": write.call.tool.name,
        "arguments": write.call.arguments,
        **({} if write.asked is write.call.arguments else {"asked": write.asked}),
        "generated": sorted(provenance.generated),
        "untrusted": sorted(provenance.untrusted),
        "requester": provenance.requester,
        "order": [write.version, *write.order],
        "returned": write.returned,
        "result": write.result,
    }


def encode_undo_calls(undos: Iterable[Write]) -> list[Json]:
    return [
        [each.call.tool.name, exact, each.version] for each in undos for exact in sorted(each.signatures())
    ]


class _AnotherRun:
    """The site of a call that this run did not make."""

    order = ()
    path = step_id = None

    def warn(self, code: str, message: str) -> None:
        raise AssertionError("Only a call that is being made can warn.")


def _decode_write(name: str, data: Json, tool: ToolSpec, index: int) -> Write:
    call = ToolCall(
        name, tool, data["arguments"], Call(id=name, tool=tool.name, arguments=NULL), _AnotherRun()
    )
    # Only its own run can free a `once` key. Undone here, the write would still pass for made.
    call.is_borrowed = bool(tool.once)
    provenance = Provenance(frozenset(data["generated"]), frozenset(data["untrusted"]), data["requester"])
    asked = data.get("asked", call.arguments)
    return Write(call, provenance, data["order"][0], (0, index), data["returned"], data["result"], asked)
