"""One record of effects, across every version of a plan and the fallback.

A call is matched by its tool and its resolved arguments, never by a step's id. A turn (one version, or its clean-up)
is compared with the writes of the turns before it, which no longer change. Within a turn, "first" and "since" go by
written order, so timing does not decide which request gets a recorded result.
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
    # Set where a model may have shaped any argument. Two calls of a tool with one chooser may be one write, reworded.
    chooser: str | None = None


@attrs.define(eq=False)
class Write:
    call: ToolCall
    provenance: Provenance
    version: int
    # Its turn's number, then its position in that turn.
    order: Order
    # Until it returns, and for good if it raises, nobody knows whether it happened.
    returned: bool = False
    result: Json = None


class Effects:
    def __init__(self, perform: Caller, max_calls: Mapping[str, int]) -> None:
        self.perform = perform
        # The user's policy, and the calls that have been made of the tools that it limits.
        self.max_calls = max_calls
        self.made: Counter[str] = Counter()
        # Idempotent ones too.
        self.writes: dict[Write, None] = {}
        self.latest_writing_version = -1
        self._turns = 0

    def turn(self, version: int, *, cleanup: bool = False) -> "WriteScope":
        """A version's clean-up may repeat that version's own calls, as it does in a plain run."""
        earlier = [write for write in self.writes if not (cleanup and write.version == version)]
        self._turns += 1
        return WriteScope(self, self._turns, version, sorted(earlier, key=lambda write: write.order))


class WriteScope:
    def __init__(self, effects: Effects, number: int, version: int, earlier: list[Write]) -> None:
        self._effects = effects
        self._number = number
        self._version = version
        self._earlier: defaultdict[str, list[Write]] = defaultdict(list)
        self._unanswered: defaultdict[str, deque[Write]] = defaultdict(deque)
        self._latest_by_key: dict[str, Write] = {}
        self._chosen: dict[tuple[str, str], Write] = {}
        # The calls that may have happened, each with the latest version in which it raised.
        self._doubtful: dict[str, int] = {}
        self._requested: Counter[str] = Counter()
        self._latest_writing_version = effects.latest_writing_version
        self._first_write: Order | None = None
        self._partly_spent = frozenset(effects.made)
        self._alike: dict[tuple[str, frozenset[str], frozenset[str]], dict[str, Write]] = {}
        self._generated: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
        for write in earlier:
            self._index(write)

    def call(
        self, call: ToolCall, provenance: Provenance, position: CallPosition, *, exposed: bool = False
    ) -> Routine[Json]:
        """Make a call, unless that would repeat a write. `exposed` says that its author had read untrusted text."""
        tool = call.tool
        is_check = call.node.role == "validation" and tool.declared_effect is None
        order = (self._number, *position.order)
        if not (tool.repeatable or is_check):
            whole = signature(call)
            if self._unanswered[whole]:
                # A step above may yet claim the recorded result. A new write never waits here.
                yield position
            if (doubt := self._doubt(call, provenance, whole, order)) is not None:
                decision = yield from seek_approval(call.question("repeat", doubt))
                if decision.kind == "returned":
                    self._requested[_identity(call)] += 1
                    write = Write(call, provenance, self._version, order, True, decision.value)
                    self._effects.writes[write] = None
                    return decision.value
            elif self._unanswered[whole]:
                call.site.warn(
                    "not-repeated", f"An earlier plan made this call of `{tool.name}`, so its result stands."
                )
                self._requested[_identity(call)] += 1
                return self._unanswered[whole].popleft().result
            self._requested[_identity(call)] += 1
        yield from self.spend(call, position)
        if exposed:
            yield from approve_guarded(call)
        if tool.effect != "write" or is_check:
            return (yield from self._effects.perform(call))
        return (yield from self._write(Write(call, provenance, self._version, order)))

    def spend(self, call: ToolCall, position: CallPosition) -> Routine[None]:
        """Count a call against the policy. The compiler has held each plan to it, but not their sum."""
        name, effects = call.tool.name, self._effects
        if (limit := effects.max_calls.get(name)) is None:
            return
        if name in self._partly_spent:
            yield position
        if effects.made[name] >= limit:
            raise Failed(
                "policy", f"This run has used up the calls of `{name}` that the policy allows: {limit:,}."
            )
        effects.made[name] += 1

    def _write(self, write: Write) -> Routine[Json]:
        effects, call = self._effects, write.call
        effects.writes[write] = None
        try:
            write.result = yield from effects.perform(call)
        except Failed as failure:
            if failure.code != "tool-failed" or (failure.grade == "harmless" and not call.tool.idempotent):
                # Denied, refused or never started.
                del effects.writes[write]
                self._requested[_identity(call)] -= 1
            raise
        finally:
            if write in effects.writes:
                effects.latest_writing_version = max(effects.latest_writing_version, self._version)
                self._first_write = min(self._first_write or write.order, write.order)
        write.returned = True
        return write.result

    def _doubt(self, call: ToolCall, provenance: Provenance, whole: str, order: Order) -> str | None:
        """Why a person has to say whether this is a repeat."""
        name = call.tool.name
        if whole in self._doubtful:
            return (
                f"An earlier plan made this call of `{name}`. It failed, and may have happened all the same."
            )
        if call.tool.key:
            latest = self._latest_by_key.get(signature(call, only=call.tool.key))
            if latest is not None and signature(latest.call) != whole:
                return f"An earlier plan called `{name}` with the same key, and {preview(latest.call.arguments, 300)}."
        if recorded := self._unanswered[whole]:
            if call.tool.declared_effect is None and self._has_written_since(recorded[0], order):
                return (
                    f"An earlier plan made this call of `{name}`, and something has been written since. "
                    "A tool that only reads should run again, and one that writes should not: declare its `effect`."
                )
            return None
        if call.node.role == "task" and self._requested[_identity(call)]:
            return f"The model asks for this call of `{name}`, or one with the same key, a second time."
        if not call.tool.key and (alike := self._find_alike(call, provenance, whole)):
            arguments = preview(alike.call.arguments, 300)
            return (
                f"An earlier plan called `{name}` with {arguments}, which differs only in what a model wrote."
            )
        return None

    def _has_written_since(self, recorded: Write, order: Order) -> bool:
        wrote_above = self._first_write is not None and self._first_write <= order
        return max(self._latest_writing_version, self._version if wrote_above else -1) > recorded.version

    def _index(self, write: Write) -> None:
        call, whole = write.call, signature(write.call)
        self._earlier[call.tool.name].append(write)
        self._generated[call.tool.name].add(write.provenance.generated)
        if call.tool.key:
            self._latest_by_key[signature(call, only=call.tool.key)] = write
        if write.provenance.chooser is not None:
            self._chosen[call.tool.name, write.provenance.chooser] = write
        if not write.returned:
            self._doubtful[whole] = write.version
            return
        self._unanswered[whole].append(write)
        # Only in another version has a person been asked about the one that raised.
        if self._doubtful.get(whole, write.version) != write.version:
            del self._doubtful[whole]

    def _find_alike(self, call: ToolCall, provenance: Provenance, whole: str) -> Write | None:
        name = call.tool.name
        if provenance.chooser is not None and (chosen := self._chosen.get((name, provenance.chooser))):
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
            if alike is not None and signature(alike.call) != whole:
                return alike
        return None


def approve_guarded(call: ToolCall) -> Routine[None]:
    if call.tool.guarded and not call.tool.approval:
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
    return signature(call, only=call.tool.key or None)


def _defaults(tool: ToolSpec) -> dict[str, Json]:
    properties = tool.input_schema.get("properties", {}).items()
    return {
        name: schema["default"]
        for name, schema in properties
        if isinstance(schema, dict) and "default" in schema
    }


def _plain(value: Json) -> Json:
    """With 20.0 as 20."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
