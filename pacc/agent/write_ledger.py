"""The ledger of writes, which keeps a later plan, such as an agent's replan or fallback, from repeating one.

A call is matched by its tool and its resolved arguments, never by a step's id, which a planner may change. Each run of
a plan's steps, or of its `on_failure` actions, is a scope. Its calls are compared with the writes of earlier
scopes. Within one scope a plan may repeat a write on purpose, as it may without an agent.

For a tool that is not safe to repeat, the first row that fits decides:

| The ledger holds                      | So           | Because                                                 |
|---------------------------------------|--------------|---------------------------------------------------------|
| this call, which raised               | ask a person | It may have happened all the same.                      |
| this `key`, with other arguments      | ask a person | It may be a correction, or a duplicate.                 |
| this call, whose undo raised          | ask a person | It may have been taken back.                            |
| this call and then another write, and | ask a person | If the tool only reads, its result is stale. If it      |
| the tool declares no `effect`         |              | writes, it must not run again.                          |
| this call, which returned             | reuse result | Each result is used once, so two writes stay two.       |
| this call, made by an undo            | ask a person | It may take the same write back twice.                  |
| this call or `key` in this scope, and | ask a person | A model that asks twice may have lost track.            |
| a task's model asks for it            |              |                                                         |
| a call that differs only in what a    | ask a person | A model words the same message differently each time. A |
| model wrote, and there is no `key`    |              | `key` says which arguments tell two writes apart.       |
| a call that an unfinished run may yet | ask a person | That run was begun without this one's writes, and would |
| make, for all that is known of it     |              | repeat it.                                              |
| none of these                         | call it      |                                                         |

Within a scope, "first" and "since" go by written order, so timing does not decide which call gets a recorded result.

A write whose arguments a person edited is matched both as it was asked for and as it was made. One that is undone
leaves the ledger. An undo is compared only with the writes of later versions, which may have made its call already.

A gateway's plans are versions too, but each is a run of its own, so its ledger begins with the writes of the others.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import TypeAlias

import attrs

from pacc.agent.call_order import CallPosition, Order
from pacc.lowering.tasks import exposure_message
from pacc_runtime.machine.calls import ToolCall, seek_approval, seek_consent
from pacc_runtime.machine.commands import Failed, Routine
from pacc_runtime.machine.execution import Caller
from pacc_runtime.machine.undos import note_reuse, taken_back_by
from pacc_runtime.tools.spec import call_signature
from pacc_runtime.values import Json, preview


@attrs.frozen
class Provenance:
    """What is known of where a call's arguments came from."""

    generated: frozenset[str] = frozenset()
    untrusted: frozenset[str] = frozenset()
    # The task or nested run that asks for it, if a model may have shaped any argument there. Two calls of a tool
    # from the same requester may be one write, reworded.
    requester: str | None = None


@attrs.define(eq=False)
class Write:
    call: ToolCall
    provenance: Provenance
    version: int
    # Its scope's number, then its position in that scope.
    order: Order
    # Until it returns, and for good if it raises, nobody knows whether it happened.
    returned: bool = False
    result: Json = None
    # The arguments before any edit.
    asked: Json = attrs.Factory(lambda self: self.call.arguments, takes_self=True)
    # The write whose result it was given, in place of being made.
    original: "Write | None" = None
    is_undo: bool = False

    @property
    def identity(self) -> str:
        return call_signature(self.call.tool, self.asked, only=self.call.tool.key or None)

    def signatures(self, *, only: Collection[str] | None = None, without: Collection[str] = ()) -> set[str]:
        spellings = [self.asked] if self.asked is self.call.arguments else [self.asked, self.call.arguments]
        return {call_signature(self.call.tool, each, only=only, without=without) for each in spellings}


@attrs.frozen
class ExpectedWrite:
    """A call that another run may yet make. `known` has those of its arguments that are certain already."""

    run_id: str
    tool: str
    known: dict[str, Json]

    def may_be(self, call: ToolCall) -> bool:
        tool = call.tool
        telling = [name for name in self.known if not tool.key or name in tool.key]
        return call_signature(tool, self.known, only=telling) == signature(call, only=telling)


_Key: TypeAlias = tuple[object, ...]


class _Index:
    """Finds writes by what they have in common with a call. All scopes share it, so a write is indexed only once.

    A write is added when a scope first counts it as earlier. It has ended by then, so its arguments are final.
    """

    def __init__(self) -> None:
        self.found: defaultdict[_Key, list[Write]] = defaultdict(list)
        # By tool: each set of arguments that a model has written in some call of it.
        self.generated: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
        self._added: set[Write] = set()
        # For each way of leaving out generated arguments, how many writes have been indexed that way.
        self._alike: Counter[_Key] = Counter()

    def extend(self, writes: Iterable[Write]) -> None:
        for write in writes:
            if write in self._added:
                continue
            self._added.add(write)
            tool, provenance = write.call.tool, write.provenance
            self.generated[tool.name].add(provenance.generated)
            self.found["generated", tool.name, provenance.generated].append(write)
            for key in write.signatures(only=tool.key) if tool.key else ():
                self.found["key", key].append(write)
            if provenance.requester is not None:
                self.found["requester", tool.name, provenance.requester].append(write)
            for exact in write.signatures():
                self.found["exact", exact].append(write)

    def alike(self, call: ToolCall, generated: frozenset[str], ignored: frozenset[str]) -> _Key:
        """The key of the writes with these generated arguments that differ from the call only in `ignored`."""
        way = "alike", call.tool.name, generated, ignored
        writes = self.found["generated", call.tool.name, generated]
        for write in writes[self._alike[way] :]:
            for rest in write.signatures(without=ignored):
                self.found[way, rest].append(write)
        self._alike[way] = len(writes)
        return way, signature(call, without=ignored)


class WriteLedger:
    def __init__(self, perform: Caller, max_calls: Mapping[str, int]) -> None:
        self.perform = perform
        # The user's policy, and the calls that have been made of the tools that it limits.
        self.max_calls = max_calls
        self.made: Counter[str] = Counter()
        # Every write that did or may have happened, idempotent ones too, as an ordered set.
        self.writes: dict[Write, None] = {}
        # The signatures of the calls that completed undos have made, each with its version.
        self.undo_calls: set[tuple[str, int]] = set()
        # The ids of the calls whose undo raised.
        self.perhaps_undone: set[str] = set()
        self.latest_writing_version = -1
        # Every write that was asked of it and let through, whatever became of it.
        self.log: list[Write] = []
        self.expected: defaultdict[str, list[ExpectedWrite]] = defaultdict(list)
        self.index = _Index()
        self._scopes = 0
        self._undo_scopes: dict[int, WriteScope] = {}

    def inherit(self, writes: Iterable[Write], expected: Iterable[ExpectedWrite]) -> None:
        """Those of other runs, before the first scope opens."""
        for write in writes:
            self.writes[write] = None
            write.call.on_undone.append(partial(self.forget, write))
        for each in expected:
            self.expected[each.tool].append(each)

    def add(self, write: Write) -> None:
        self.writes[write] = None
        self.log.append(write)

    def forget(self, write: Write) -> Routine[None]:
        self.writes.pop(write, None)
        yield from ()

    def open_scope(self, version: int, *, cleanup: bool = False, may_undo: bool = False) -> "WriteScope":
        """A version's clean-up may repeat that version's own calls, as it does in a plain run."""
        own = version if cleanup else None
        earlier = [write for write in self.writes if write.version != own]
        undo_calls = {exact for exact, made_in in self.undo_calls if made_in != own}
        self._scopes += 1
        self._undo_scopes.clear()
        return WriteScope(self, self._scopes, version, earlier, undo_calls, may_undo=may_undo)

    def undo_scope(self, version: int) -> "WriteScope":
        """For the calls of that version's undos, which may run long after its steps."""
        if version not in self._undo_scopes:
            later = [write for write in self.writes if write.version > version]
            self._undo_scopes[version] = WriteScope(self, self._scopes, version, later, is_undoing=True)
        return self._undo_scopes[version]


class WriteScope:
    def __init__(
        self,
        ledger: WriteLedger,
        number: int,
        version: int,
        earlier: list[Write],
        undo_calls: Collection[str] = (),
        *,
        may_undo: bool = False,
        is_undoing: bool = False,
    ) -> None:
        self._ledger = ledger
        self._number = number
        self._version = version
        self._undo_calls = undo_calls
        self._perhaps_undone = frozenset(ledger.perhaps_undone)
        # Its plan has undos, so an earlier write may leave the ledger while it runs.
        self._may_undo = may_undo
        self._is_undoing = is_undoing
        self._other_plan = "A later plan" if is_undoing else "An earlier plan"
        # Each with its place in the ledger.
        self._earlier = {write: place for place, write in enumerate(earlier)}
        ledger.index.extend(earlier)
        # What has been looked up so far. Writes that have left the ledger are dropped as they are met.
        self._found: dict[_Key, list[Write]] = {}
        # By signature, those that returned. Each answers one call of this scope.
        self._returned: dict[str, deque[Write]] = {}
        self._claimed: set[Write] = set()
        # By signature, whether the call raised and nobody has settled it.
        self._uncertain: dict[str, bool] = {}
        # How often this scope has asked for each call, or for each key.
        self._requested: Counter[str] = Counter()
        self._latest_writing_version = ledger.latest_writing_version
        self._first_write: Order | None = None
        # The compiler held this plan to the policy, so only these tools can reach their limit.
        self._partly_spent = frozenset(ledger.made)

    def call(
        self, call: ToolCall, provenance: Provenance, position: CallPosition, *, exposed: bool = False
    ) -> Routine[Json]:
        """Make a call, unless that would repeat a write. `exposed` says that its author had read untrusted text."""
        tool = call.tool
        # A validation has to see the present state, so its tool counts as a read unless it declares otherwise.
        is_check = call.node.role == "validation" and tool.declared_effect is None
        order = (self._number, *position.order)
        if not (tool.repeatable or is_check):
            exact = signature(call)
            reason_to_ask = partial(self._reason_to_ask, call, provenance, exact, order)
            if self._unclaimed(exact) or (self._may_undo and reason_to_ask()):
                # A step above may yet claim the recorded result, or undo that write. A new write never waits here.
                yield position
            if (reason := reason_to_ask() or self._expected_elsewhere(call, exact)) is not None:
                decision = yield from seek_approval(call.question("repeat", reason))
                if decision.kind == "returned":
                    # The person says that it has happened, and gives its result. A plain approval runs it below.
                    self._requested[_identity(call)] += 1
                    write = Write(call, provenance, self._version, order)
                    self._ledger.add(write)
                    return self._completed(write, decision.value)
            elif recorded := self._unclaimed(exact):
                self._requested[_identity(call)] += 1
                return self._reuse(Write(call, provenance, self._version, order), recorded)
            self._requested[_identity(call)] += 1
        yield from self.spend(call, position)
        write = Write(call, provenance, self._version, order)
        if exposed:
            yield from approve_guarded(call)
        if tool.effect != "write" or is_check:
            return (yield from self._ledger.perform(call))
        return (yield from self._write(write))

    def spend(self, call: ToolCall, position: CallPosition) -> Routine[None]:
        """Count a call against the policy. The compiler has held each plan to it, but not their sum."""
        name, ledger = call.tool.name, self._ledger
        if (limit := ledger.max_calls.get(name)) is None:
            return
        if name in self._partly_spent:
            yield position
        if ledger.made[name] >= limit:
            raise Failed(
                "policy", f"This run has used up the calls of `{name}` that the policy allows: {limit:,}."
            )
        ledger.made[name] += 1

    def _write(self, write: Write) -> Routine[Json]:
        ledger, call = self._ledger, write.call
        ledger.add(write)
        try:
            result = yield from ledger.perform(call)
        except Failed as failure:
            if failure.code != "tool-failed" or (failure.grade == "harmless" and not call.tool.idempotent):
                # Denied, refused or never started.
                del ledger.writes[write]
                self._requested[write.identity] -= 1
            elif self._is_undoing:
                ledger.perhaps_undone |= {each.id for each in taken_back_by(call)}
            raise
        finally:
            if write in ledger.writes:
                ledger.latest_writing_version = max(ledger.latest_writing_version, self._version)
                self._first_write = min(self._first_write or write.order, write.order)
        return self._completed(write, result)

    def _completed(self, write: Write, result: Json) -> Json:
        write.returned, write.result = True, result
        if self._is_undoing:
            self._count_as_undo(write)
        else:
            write.call.on_undone.append(partial(self._forget, write))
        return result

    def _reuse(self, write: Write, recorded: Write) -> Json:
        call, write.original = write.call, recorded
        self._ledger.log.append(write)
        self._claimed.add(recorded)
        if self._is_undoing:
            self._count_as_undo(recorded)
        else:
            note_reuse(call, recorded.call)
        message = f"{self._other_plan} made this call of `{call.tool.name}`, so its result stands."
        call.site.warn("not-repeated", message)
        return recorded.result

    def _count_as_undo(self, write: Write) -> None:
        """It and the write that it takes back leave no change that a later plan could build on."""
        del self._ledger.writes[write]
        write.is_undo = True
        self._ledger.undo_calls |= {(exact, self._version) for exact in write.signatures()}

    def _forget(self, write: Write) -> Routine[None]:
        self._requested[write.identity] -= 1
        yield from self._ledger.forget(write)

    def _unclaimed(self, exact: str) -> Write | None:
        if (writes := self._returned.get(exact)) is None:
            made = self._find(("exact", exact))
            writes = self._returned[exact] = deque(write for write in made if write.returned)
        while writes and (writes[0] in self._claimed or writes[0] not in self._ledger.writes):
            writes.popleft()
        return writes[0] if writes else None

    def _find(self, key: _Key) -> list[Write]:
        """Of the writes that were earlier when this scope opened, oldest first."""
        earlier = self._earlier
        found = (write for write in self._ledger.index.found.get(key, ()) if write in earlier)
        return sorted(found, key=lambda write: (write.order, earlier[write]))

    def _may_have_happened(self, exact: str) -> bool:
        if exact not in self._uncertain:
            raised_in = None
            for write in self._find(("exact", exact)):
                if not write.returned:
                    raised_in = write.version
                elif raised_in != write.version:
                    # If it raised in an earlier version, a person was asked before this write, which settles it.
                    raised_in = None
            self._uncertain[exact] = raised_in is not None
        return self._uncertain[exact]

    def _latest(self, key: _Key) -> Write | None:
        if (writes := self._found.get(key)) is None:
            writes = self._found[key] = self._find(key)
        while writes and writes[-1] not in self._ledger.writes:
            writes.pop()
        return writes[-1] if writes else None

    def _reason_to_ask(self, call: ToolCall, provenance: Provenance, exact: str, order: Order) -> str | None:
        """The rows of the table above, in order. None if the call may run, or reuse a result, without a person."""
        name, plan = call.tool.name, self._other_plan
        if self._may_have_happened(exact):
            return f"{plan} made this call of `{name}`. It failed, and may have happened all the same."
        if call.tool.key:
            latest = self._latest(("key", signature(call, only=call.tool.key)))
            if latest is not None and exact not in latest.signatures():
                return f"{plan} called `{name}` with the same key, and {preview(latest.call.arguments, 300)}."
        if recorded := self._unclaimed(exact):
            if recorded.call.id in self._perhaps_undone:
                return (
                    f"{plan} made this call of `{name}`. Its undo failed, and may have happened all the same."
                )
            if call.tool.declared_effect is None and self._has_written_since(recorded, order):
                return (
                    f"{plan} made this call of `{name}`, and something has been written since. "
                    "A tool that only reads should run again, and one that writes should not: declare its `effect`."
                )
            # An exact match is certain, so the rows that look for similar calls do not apply.
            return None
        if exact in self._undo_calls:
            return f"An undo has already made this call of `{name}`."
        if call.node.role == "task" and self._requested[_identity(call)]:
            return f"The model asks for this call of `{name}`, or one with the same key, a second time."
        if not call.tool.key and (alike := self._find_alike(call, provenance, exact)):
            arguments = preview(alike.call.arguments, 300)
            return f"{plan} called `{name}` with {arguments}, which differs only in what a model wrote."
        return None

    def _expected_elsewhere(self, call: ToolCall, exact: str) -> str | None:
        """The last row. A call that waits for a person anyway asks only once, so this goes into its question."""
        expected = self._ledger.expected.get(call.tool.name, ())
        other = next((each for each in expected if each.may_be(call)), None)
        if other is None or self._unclaimed(exact):
            return None
        reason = (
            f"The run `{other.run_id}` has not ended, and may yet make this call of `{call.tool.name}` too."
        )
        if not (call.tool.approval or call.concern):
            return reason
        call.concern = f"{call.concern or ''} {reason}".lstrip()
        return None

    def _has_written_since(self, recorded: Write, order: Order) -> bool:
        """Whether a later version has written. Of this scope, only writes before `order` count."""
        wrote_above = self._first_write is not None and self._first_write <= order
        return max(self._latest_writing_version, self._version if wrote_above else -1) > recorded.version

    def _find_alike(self, call: ToolCall, provenance: Provenance, exact: str) -> Write | None:
        """An earlier write from the same requester, or one that differs only in arguments that a model wrote."""
        name = call.tool.name
        if provenance.requester is not None and (
            chosen := self._latest(("requester", name, provenance.requester))
        ):
            return chosen
        for generated in sorted(self._ledger.index.generated[name], key=sorted):
            if not (ignored := generated | provenance.generated):
                continue
            alike = self._latest(self._ledger.index.alike(call, generated, ignored))
            if alike is not None and exact not in alike.signatures():
                return alike
        return None


def approve_guarded(call: ToolCall) -> Routine[None]:
    """For a plan whose author had read untrusted text. A call that waits for a person anyway asks only once."""
    if call.concern:
        call.concern += f" {exposure_message(call.tool)}"
    elif call.tool.guarded and not call.tool.approval:
        yield from seek_consent(
            call, call.question("approval", exposure_message(call.tool), f"{call.id}:guarded")
        )


def signature(call: ToolCall, *, only: Collection[str] | None = None, without: Collection[str] = ()) -> str:
    return call_signature(call.tool, call.arguments, only=only, without=without)


def _identity(call: ToolCall) -> str:
    """The signature of its `key` arguments, or of them all if the tool has no key."""
    return signature(call, only=call.tool.key or None)
