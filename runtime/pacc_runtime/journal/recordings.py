"""A run as one JSON file, to keep beside a test. It has no checksums or digests, so its results can be edited."""

import json
from pathlib import Path

from pacc_runtime.errors import JournalError, UsageError
from pacc_runtime.journal.entries import KINDS, Entry, History
from pacc_runtime.journal.sqlite import FORMAT
from pacc_runtime.machine.commands import Attribution
from pacc_runtime.text.lenient import ReadError
from pacc_runtime.text.places import decode_bytes
from pacc_runtime.values import Json, dump


def write_recording(history: History, path: Path) -> None:
    """An event to a line, so that a change to a recording reads well as a diff."""
    events = ",\n".join(dump(_fields(entry)) for entry in history.entries)
    format = history.header.get("format", 1)
    head = f'{{"pacc_recording":{format},"run_id":{dump(history.run_id)},\n"header":{dump(history.header)},\n'
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'{head}"events":[\n{events}\n]}}\n', encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def read_recording(path: Path) -> History:
    try:
        data = json.loads(decode_bytes(path.read_bytes()))
        # It may have been edited. This refuses NaN and lone surrogates, which no run can hold.
        dump(data).encode()
        if data["pacc_recording"] > FORMAT:
            raise JournalError(f"The recording {path} has a newer format than this pacc reads. Upgrade pacc.")
        return History(data["run_id"], data["header"], list(map(_entry, data["events"])), is_recording=True)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ReadError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise JournalError(
            f"{path} is not a recording that `pacc export` wrote, or it is damaged."
        ) from error


def _fields(entry: Entry) -> dict[str, Json]:
    fields = {name: value for name, value in entry._asdict().items() if name not in ("digest", "attribution")}
    return fields | ({"attribution": entry.attribution._asdict()} if entry.attribution else {})


def _entry(fields: Json) -> Entry:
    entry = Entry(**fields, digest="")
    if entry.attribution is not None:
        at, by, note = attribution = Attribution(**fields["attribution"])
        if not (isinstance(at, int | float) and isinstance(by, str | None) and isinstance(note, str | None)):
            raise ValueError(fields)
        entry = entry._replace(attribution=attribution)
    has_texts = isinstance(entry.call, str) and isinstance(entry.message, str)
    has_times = isinstance(entry.at, int | float) and isinstance(entry.started, int | float | None)
    if not (entry.kind in KINDS and has_texts and has_times):
        raise ValueError(fields)
    return entry
