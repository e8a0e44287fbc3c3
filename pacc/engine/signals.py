"""What the world outside tells a stored run, on either engine: that an event has happened, or that it is to end."""

from pacc.engine.options import DEFAULT_JOURNAL, NAME, StrPath, as_json
from pacc.engine.store import open_store
from pacc.engine.temporal.settings import Temporal
from pacc_runtime.options import FLAG, TEXT, Kind, check_kinds

_EVENT_NAME = Kind("text that is not empty", lambda value: TEXT.holds(value) and bool(value.strip()))


def signal(
    run_id: str,
    name: str,
    value: object = None,
    *,
    id: str | None = None,
    journal: StrPath = DEFAULT_JOURNAL,
    engine: Temporal | None = None,
) -> bool:
    """Deliver an event to a run's `wait` of that name. One that comes before its `wait` is kept for it.

    Returns False, and does nothing, if the run has had an event with this `id`. A value that does not fit the type of
    the `wait` raises UsageError, and so does a run that has ended.

    `resume` or a `Runner` then continues a local run; one on Temporal goes on by itself.
    """
    check_kinds({"name": name, "id": id}, {"name": _EVENT_NAME, "id": NAME.or_none()})
    value = as_json(value, "The event's value")
    with open_store(journal, engine) as store:
        return store.signal(run_id, name, value, id)


def cancel(
    run_id: str, *, undo: bool = False, journal: StrPath = DEFAULT_JOURNAL, engine: Temporal | None = None
) -> None:
    """End a run for good. Calls in flight get its grace period, and `on_failure` does not run.

    With `undo`, its completed steps are undone first. If no process owns a local run, the next `resume` does that.
    """
    check_kinds({"undo": undo}, {"undo": FLAG})
    with open_store(journal, engine) as store:
        store.cancel(run_id, undo)
