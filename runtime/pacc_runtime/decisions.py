"""Which decision a waiting call takes. The journal, Temporal and a replay all ask here.

    It waits for      Decided by           approved        denied     returned
    approval          `approve`, `deny`    runs it         fails it
    untrusted-flow    `approve`, `deny`    runs it         fails it
    unknown-outcome   `resolve`            runs it again   fails it   gives its result
    repeat            any of them          runs it again   fails it   gives its result

The first decision stands. A wait or a sleep takes none: see `drivers/mailbox.py` for its answers.
"""

from collections.abc import Container, Mapping

from pacc_runtime.errors import AlreadyDecided, UsageError
from pacc_runtime.result import Reason
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import well_formed

# A yes or a no does not say whether a write happened, so an unknown outcome is left to `resolve`.
APPROVABLE: tuple[Reason, ...] = ("approval", "untrusted-flow", "repeat")
RESOLVABLE: tuple[Reason, ...] = ("unknown-outcome", "repeat")
TIMED: tuple[Reason, ...] = ("event", "timer")

# The message of a decision that no person made.
LOOKED_UP = "The tool's `reconcile` looked it up."


def is_answer(kind: str, reason: Reason) -> bool:
    """Whether an outcome of this kind can answer a call that waits for this reason."""
    if reason in TIMED:
        return kind == "elapsed" or (reason == "event" and kind in ("returned", "refused"))
    return kind in ("approved", "denied") or (kind == "returned" and reason in RESOLVABLE)


def check_decidable(
    run_id: str, call: str, reasons: Container[str], waiting: Mapping[str, str], decided: Container[str]
) -> None:
    """Raise unless the call is undecided, and waits for one of `reasons`. `waiting` has each call's reason."""
    if call in decided:
        raise already_decided(run_id, call)
    if call not in waiting:
        call = well_formed(call)
        undecided = (each for each, reason in waiting.items() if each not in decided and reason not in TIMED)
        hint = suggestion(call, undecided, "waiting calls")
        raise UsageError(f"No call `{call}` waits in the run `{run_id}`.{hint}")
    if (reason := waiting[call]) in TIMED:
        instead = "Send the event with `signal`." if reason == "event" else "It ends when its time is over."
        raise UsageError(f"`{call}` waits for the reason `{reason}`, so it takes no decision. {instead}")
    if reason not in reasons:
        needed = "`approve` or `deny`" if reason in APPROVABLE else "`resolve`"
        raise UsageError(f"`{call}` waits for the reason `{reason}`, so it takes {needed}.")


def already_decided(run_id: str, call: str) -> UsageError:
    return AlreadyDecided(f"`{call}` of the run `{run_id}` has been decided already.")
