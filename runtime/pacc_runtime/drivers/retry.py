"""Takes a failed run on from its failures.

The machine knows nothing of retries. A `retry` entry winds the run's history back to the first call that is tried
again, and lists the later outcomes that are kept. Most go straight back into the history. The driver hands over each of
the others when its call is issued again, such as one that a loop started only because a failed item had made room.

| A failure that ended the run                 | On a retry                                                       |
|----------------------------------------------|------------------------------------------------------------------|
| a call that is safe to make again            | Its failed attempts are set aside. Its id and key stay the same. |
| a write that raised, and is not idempotent   | Its outcome becomes unknown.                                     |
| a model's replies could not be used          | They are set aside.                                              |
| a person's answer, a verdict, an expression  | It stays.                                                        |

A failure that was caught is no cause of the run's, and stays. Clean-up, which is the undos and `on_failure`, is set
aside with the failure that it followed. Once it has written, or an undo has completed, later steps would build on work
that is undone, so only its own failures are tried again. The same goes for a spent budget, which clean-up alone is
outside of. A call that failed has given up its `once` key, so it claims that again.
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import attrs

from pacc_runtime.drivers.policy import is_repeatable
from pacc_runtime.drivers.replay import RecordedCall, drain, recorded_calls, restore
from pacc_runtime.drivers.write_ahead import is_write
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.digests import CallDigests
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.machine.commands import (
    CLEANUP,
    UNDO,
    AskPerson,
    CallModel,
    CallTool,
    Cause,
    Command,
    Outcome,
    UseKey,
)
from pacc_runtime.machine.machine import FORMAT, Machine
from pacc_runtime.result import Fault
from pacc_runtime.suggest import listed

_ID_SEPARATOR = re.compile(r"[.@~/:]")
# The node that finds a reply unusable stands beside the one that asked for it.
_REPLY_READER = re.compile(r"\.(?:fail|read)((?:@\d+)*)$")


class NotRetried(UsageError):
    """The message says why trying again cannot help."""


@attrs.frozen
class Retry:
    entry: Entry
    # Those whose stored decisions must go, since the same id may now ask about other arguments.
    questions: list[str]
    # Why only clean-up is tried again, if so.
    warnings: list[Fault]


def plan_retry(new_machine: Callable[[], Machine], history: History) -> Retry:
    """For the history of a failed run. It changes nothing, and may raise NotRetried."""
    machine = new_machine()
    run = _FailedRun(recorded_calls(machine, history), machine.causes())
    least_depth, obstacle = run.obstacle()
    if spent := next((error for error in machine.result().errors if error.code == "budget"), None):
        least_depth = max(least_depth, 1)
        obstacle = obstacle or f"its limits hold across retries. {spent.message}"
    failed = [call for cause in run.causes for call in run.to_try_again(cause)]
    depths = {run.depth(call) for call in failed}
    depth = min((each for each in depths if each >= least_depth), default=None)
    if depth is None or any(entry.kind == "expired" for entry in history.entries):
        reason = obstacle or run.why_nothing_to_retry()
        raise NotRetried(f"The run `{history.run_id}` cannot be retried: {reason}")
    again = {call.command.id: call for call in failed if run.depth(call) == depth}
    # An approval or a denial holds for the same call and arguments, even in clean-up that is set aside.
    set_aside = again.keys() | {
        name for name, call in run.calls.items() if run.depth(call) > depth and not _is_consent(call.command)
    }
    set_aside |= run.uses_of_keys(again.values())
    start = next(index for index, entry in enumerate(history.entries) if entry.call in set_aside)
    later = history.entries[start:]
    kept = {call: each.digest for call, each in history.kept.items()}
    doubted = {call for call, recorded in again.items() if _may_have_written(recorded)}
    # Also for a run of the first format, whose entries have none.
    digests = CallDigests(FORMAT)
    for each in later:
        if each.outcome() and (each.call not in set_aside or each.call in doubted):
            kept[each.call] = digests.of(run.calls[each.call].command)
    warnings = []
    if depth:
        reason = obstacle or run.why_nothing_to_retry()
        warnings.append(Fault("cleanup-retried", f"Only the run's clean-up was tried again: {reason}"))
    value = {"from": start, "kept": kept, "unknown": sorted(doubted), "restored": []}
    entry = Entry("retry", time.time(), value=value)
    value["restored"] = _reachable(new_machine(), history.after(entry))
    return Retry(entry, [each.call for each in later if each.kind == "question"], warnings)


def _reachable(machine: Machine, history: History) -> list[str]:
    """The kept outcomes that the machine can take before any call is made again, in an order that it can."""
    restore(machine, history)
    # All that follows from kept outcomes alone was computed before.
    machine.notes.is_proven = True
    outcomes, reached = KeptOutcomes(history), []
    for call, kept in history.kept.items():
        drain(machine)
        if (
            (command := machine.command(call))
            and (outcome := outcomes.take(command))
            and outcome == kept.entry.outcome()
        ):
            machine.deliver(call, outcome)
            reached.append(call)
    return reached


class KeptOutcomes:
    """Answers the calls that a retried run issues again."""

    def __init__(self, history: History) -> None:
        self._kept = dict(history.kept)
        self._digests = CallDigests(FORMAT)

    def take(self, command: Command) -> Outcome | None:
        """None if the call has to be made, or the question asked."""
        if (kept := self._kept.pop(command.id, None)) is None:
            return None
        if self._digests.of(command) == kept.digest:
            return kept.entry.outcome()
        if is_write(command) and kept.entry.kind not in ("refused", "spent"):
            return Outcome(
                "unknown", message="Before the retry, the run made this call with other arguments."
            )
        return None


class _FailedRun:
    def __init__(self, calls: list[RecordedCall], causes: list[Cause]) -> None:
        self.calls = {call.command.id: call for call in calls}
        self.causes = [cause for cause in causes if cause.code not in (CLEANUP, UNDO)]
        self._undos = {cause.at for cause in causes if cause.code == UNDO}
        self._cleanup = {cause.at for cause in causes if cause.code == CLEANUP}
        self._attempts: defaultdict[str, list[RecordedCall]] = defaultdict(list)
        # Under the id of each loop or planning round that they are part of.
        self._model_calls: defaultdict[str, list[RecordedCall]] = defaultdict(list)
        for call in calls:
            if isinstance(call.command, CallTool):
                self._attempts[call.command.call].append(call)
            elif isinstance(call.command, CallModel):
                for outer in _enclosing(call.command.id):
                    self._model_calls[outer].append(call)

    def depth(self, call: RecordedCall) -> int:
        """0 for a step's call, 1 for clean-up, and 2 for the clean-up of a plan that clean-up calls."""
        actions = sum(outer in self._cleanup for outer in _enclosing(call.command.id))
        return actions + len(self._undos.intersection(call.undos))

    def uses_of_keys(self, attempts: Iterable[RecordedCall]) -> set[str]:
        calls = {each.command.identity for each in attempts if isinstance(each.command, CallTool)}
        commands = (each.command for each in self.calls.values())
        return {each.id for each in commands if isinstance(each, UseKey) and each.call in calls}

    def obstacle(self) -> tuple[int, str | None]:
        """The depth of the deepest clean-up that has written, or may have, and the words for that."""
        written = [call for call in self.calls.values() if self.depth(call) and self._has_written(call)]
        if not written:
            return 0, None
        tools = listed(sorted({c.command.tool.name for c in written if isinstance(c.command, CallTool)}))
        kinds = sorted({"`undo`" if call.undos else "`on_failure`" for call in written}, reverse=True)
        reason = f"its clean-up ({' and '.join(kinds)}) has already written, with {tools}, so its steps may be undone."
        return max(map(self.depth, written)), f"{reason} Start a new run."

    def to_try_again(self, cause: Cause) -> list[RecordedCall]:
        if cause.code == "generate-failed":
            return self._model_calls[_REPLY_READER.sub(r".ask\1", cause.at)]
        if cause.code == "no-valid-plan":
            return self._model_calls[cause.at]
        if cause.code in ("model-failed", "guardrail"):
            call = self.calls.get(cause.at)
            return [call] if call and _kind(call) != "returned" else []
        if cause.code != "tool-failed":
            return []
        attempts: list[RecordedCall] = []
        for attempt in self._attempts[cause.at]:
            # What a person has settled stays, with all that came before it.
            attempts = [] if self._settlement(attempt) else [*attempts, attempt]
        return attempts[-1:] if attempts and _may_have_written(attempts[-1]) else attempts

    def why_nothing_to_retry(self) -> str:
        settled = (self._settlement(each) for cause in self.causes for each in self._attempts[cause.at])
        if "denied" in settled or any(cause.code == "denied" for cause in self.causes):
            return "a person denied a call, or marked it as failed, and that stands. Start a new run."
        return "there is nothing to retry. No call's failure ended it, so it would fail in the same way."

    def _settlement(self, attempt: RecordedCall) -> str | None:
        """The kind of answer that its unknown outcome got."""
        question = self.calls.get(f"{attempt.command.id}:outcome")
        return _kind(question) if question else None

    def _has_written(self, call: RecordedCall) -> bool:
        settlement = self._settlement(call)
        did_nothing = settlement == "approved" if settlement else _kind(call) in ("refused", "spent")
        # An undo that has completed has freed its step's keys, whatever its tool declares.
        has_undone = bool(call.undos) and isinstance(call.command, CallTool) and _kind(call) == "returned"
        return has_undone or (is_write(call.command) and not did_nothing)


def _enclosing(call_id: str) -> Iterator[str]:
    """An id, and each shorter one that it extends."""
    yield from (call_id[: separator.start()] for separator in _ID_SEPARATOR.finditer(call_id))
    yield call_id


def _kind(call: RecordedCall) -> str | None:
    return call.entry.kind if call.entry else None


def _may_have_written(call: RecordedCall) -> bool:
    command = call.command
    return isinstance(command, CallTool) and not is_repeatable(command) and _kind(call) != "refused"


def _is_consent(command: Command) -> bool:
    return isinstance(command, AskPerson) and command.reason != "unknown-outcome"
