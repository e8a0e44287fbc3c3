"""The ledger of an agent's writes, which keeps a replan or the fallback from repeating one.

A call is matched by its tool and its resolved arguments, never by a step's id, which a planner may change. Each run of
a plan's steps, or of its `on_failure` actions, is a scope. Its calls are compared with the writes of earlier scopes,
which no longer change. Within one scope a plan may repeat a write on purpose, as it may without an agent.

For a tool that is not safe to repeat, the first row that fits decides:

| The ledger holds                      | So           | Because                                                 |
|---------------------------------------|--------------|---------------------------------------------------------|
| this call, which raised               | ask a person | It may have happened all the same.                      |
| this `key`, with other arguments      | ask a person | It may be a correction, or a duplicate.                 |
| this call and then another write, and | ask a person | If the tool only reads, its result is stale. If it      |
| the tool declares no `effect`         |              | writes, it must not run again.                          |
| this call, which returned             | reuse result | Each result is used once, so two writes stay two.       |
| this call or `key` in this scope, and | ask a person | A model that asks twice may have lost track.            |
| a task's model asks for it            |              |                                                         |
| a call that differs only in what a    | ask a person | A model words the same message differently each time. A |
| model wrote, and there is no `key`    |              | `key` says which arguments tell two writes apart.       |
| none of these                         | call it      |                                                         |

Within a scope, "first" and "since" go by written order, so timing does not decide which call gets a recorded result.
"""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping

import attrs

from pacc.agent.call_order import CallPosition, Order
from pacc.lowering.tasks import exposure_message
from pacc_runtime.machine.calls import ToolCall, seek_approval
from pacc_runtime.machine.commands import Failed, Routine
from pacc_runtime.machine.execution import Caller
from pacc_runtime.tools.spec import ToolSpec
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


class WriteLedger:
    def __init__(self, perform: Caller, max_calls: Mapping[str, int]) -> None:
        self.perform = perform
        # The user's policy, and the calls that have been made of the tools that it limits.
        self.max_calls = max_calls
        self.made: Counter[str] = Counter()
        # Every write that did or may have happened, idempotent ones too, as an ordered set.
        self.writes: dict[Write, None] = {}
        self.latest_writing_version = -1
        self._scopes = 0

    def open_scope(self, version: int, *, cleanup: bool = False) -> "WriteScope":
        """A version's clean-up may repeat that version's own calls, as it does in a plain run."""
        earlier = [write for write in self.writes if not (cleanup and write.version == version)]
        self._scopes += 1
        return WriteScope(self, self._scopes, version, sorted(earlier, key=lambda write: write.order))


class WriteScope:
    def __init__(self, ledger: WriteLedger, number: int, version: int, earlier: list[Write]) -> None:
        self._ledger = ledger
        self._number = number
        self._version = version
        self._earlier: defaultdict[str, list[Write]] = defaultdict(list)
        # By signature, the earlier writes whose results no call of this scope has taken yet.
        self._unclaimed: defaultdict[str, deque[Write]] = defaultdict(deque)
        self._latest_by_key: dict[str, Write] = {}
        self._latest_by_requester: dict[tuple[str, str], Write] = {}
        # The calls that may have happened, each with the latest version in which it raised.
        self._uncertain: dict[str, int] = {}
        # How often this scope has asked for each call, or for each key.
        self._requested: Counter[str] = Counter()
        self._latest_writing_version = ledger.latest_writing_version
        self._first_write: Order | None = None
        # The compiler held this plan to the policy, so only these tools can reach their limit.
        self._partly_spent = frozenset(ledger.made)
        # An index of earlier writes for each way of leaving out generated arguments, made on first use.
        self._alike: dict[tuple[str, frozenset[str], frozenset[str]], dict[str, Write]] = {}
        self._generated: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
        for write in earlier:
            self._index(write)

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
            if self._unclaimed[exact]:
                # A step above may yet claim the recorded result. A new write never waits here.
                yield position
            if (reason := self._reason_to_ask(call, provenance, exact, order)) is not None:
                decision = yield from seek_approval(call.question("repeat", reason))
                if decision.kind == "returned":
                    # The person says that it has happened, and gives its result. A plain approval runs it below.
                    self._requested[_identity(call)] += 1
                    write = Write(call, provenance, self._version, order, True, decision.value)
                    self._ledger.writes[write] = None
                    return decision.value
            elif self._unclaimed[exact]:
                call.site.warn(
                    "not-repeated", f"An earlier plan made this call of `{tool.name}`, so its result stands."
                )
                self._requested[_identity(call)] += 1
                return self._unclaimed[exact].popleft().result
            self._requested[_identity(call)] += 1
        yield from self.spend(call, position)
        if exposed:
            yield from approve_guarded(call)
        if tool.effect != "write" or is_check:
            return (yield from self._ledger.perform(call))
        return (yield from self._write(Write(call, provenance, self._version, order)))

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
        ledger.writes[write] = None
        try:
            write.result = yield from ledger.perform(call)
        except Failed as failure:
            if failure.code != "tool-failed" or (failure.grade == "harmless" and not call.tool.idempotent):
                # Denied, refused or never started.
                del ledger.writes[write]
                self._requested[_identity(call)] -= 1
            raise
        finally:
            if write in ledger.writes:
                ledger.latest_writing_version = max(ledger.latest_writing_version, self._version)
                self._first_write = min(self._first_write or write.order, write.order)
        write.returned = True
        return write.result

    def _reason_to_ask(self, call: ToolCall, provenance: Provenance, exact: str, order: Order) -> str | None:
        """The rows of the table above, in order. None if the call may run, or reuse a result, without a person."""
        name = call.tool.name
        if exact in self._uncertain:
            return (
                f"An earlier plan made this call of `{name}`. It failed, and may have happened all the same."
            )
        if call.tool.key:
            latest = self._latest_by_key.get(signature(call, only=call.tool.key))
            if latest is not None and signature(latest.call) != exact:
                return f"An earlier plan called `{name}` with the same key, and {preview(latest.call.arguments, 300)}."
        if recorded := self._unclaimed[exact]:
            if call.tool.declared_effect is None and self._has_written_since(recorded[0], order):
                return (
                    f"An earlier plan made this call of `{name}`, and something has been written since. "
                    "A tool that only reads should run again, and one that writes should not: declare its `effect`."
                )
            # An exact match is certain, so the rows that look for similar calls do not apply.
            return None
        if call.node.role == "task" and self._requested[_identity(call)]:
            return f"The model asks for this call of `{name}`, or one with the same key, a second time."
        if not call.tool.key and (alike := self._find_alike(call, provenance, exact)):
            arguments = preview(alike.call.arguments, 300)
            return (
                f"An earlier plan called `{name}` with {arguments}, which differs only in what a model wrote."
            )
        return None

    def _has_written_since(self, recorded: Write, order: Order) -> bool:
        """Whether a later version has written. Of this scope, only writes before `order` count."""
        wrote_above = self._first_write is not None and self._first_write <= order
        return max(self._latest_writing_version, self._version if wrote_above else -1) > recorded.version

    def _index(self, write: Write) -> None:
        call, exact = write.call, signature(write.call)
        self._earlier[call.tool.name].append(write)
        self._generated[call.tool.name].add(write.provenance.generated)
        if call.tool.key:
            self._latest_by_key[signature(call, only=call.tool.key)] = write
        if write.provenance.requester is not None:
            self._latest_by_requester[call.tool.name, write.provenance.requester] = write
        if not write.returned:
            self._uncertain[exact] = write.version
            return
        self._unclaimed[exact].append(write)
        # If it raised in an earlier version, a person was asked before this write, which settles it.
        if self._uncertain.get(exact, write.version) != write.version:
            del self._uncertain[exact]

    def _find_alike(self, call: ToolCall, provenance: Provenance, exact: str) -> Write | None:
        """An earlier write from the same requester, or one that differs only in arguments that a model wrote."""
        name = call.tool.name
        if provenance.requester is not None and (
            chosen := self._latest_by_requester.get((name, provenance.requester))
        ):
            return chosen
        for generated in sorted(self._generated[name], key=sorted):
            if not (ignored := generated | provenance.generated):
                continue
            if (name, generated, ignored) not in self._alike:
                writes = (write for write in self._earlier[name] if write.provenance.generated == generated)
                self._alike[name, generated, ignored] = {
                    signature(w.call, without=ignored): w for w in writes
                }
            alike = self._alike[name, generated, ignored].get(signature(call, without=ignored))
            if alike is not None and signature(alike.call) != exact:
                return alike
        return None


def approve_guarded(call: ToolCall) -> Routine[None]:
    """For a plan whose author had read untrusted text. A call that waits for a person anyway asks only once."""
    if call.concern:
        call.concern += f" {exposure_message(call.tool)}"
    elif call.tool.guarded and not call.tool.approval:
        yield from seek_approval(call.question("approval", exposure_message(call.tool), f"{call.id}:guarded"))


def signature(call: ToolCall, *, only: Collection[str] | None = None, without: Collection[str] = ()) -> str:
    """Equal for calls that mean the same to their tool."""
    arguments = _defaults(call.tool) | call.arguments
    names: Iterable[str] = arguments if only is None else only
    chosen = {name: _plain(arguments.get(name)) for name in names if name not in without}
    return json.dumps(
        [call.tool.name, {name: value for name, value in chosen.items() if value is not None}], sort_keys=True
    )


def _identity(call: ToolCall) -> str:
    """The signature of its `key` arguments, or of them all if the tool has no key."""
    return signature(call, only=call.tool.key or None)


def _defaults(tool: ToolSpec) -> dict[str, Json]:
    properties = tool.input_schema.get("properties", {}).items()
    return {
        name: schema["default"]
        for name, schema in properties
        if isinstance(schema, dict) and "default" in schema
    }


def _plain(value: Json) -> Json:
    """Whole floats as integers, since 20.0 and 20 are the same JSON number."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
