"""A run's log as its workflow holds it: a sealed segment for each earlier execution, then this one's entries."""

from pacc_runtime.drivers.temporal.messages import Logged, Page, Parcel, Segment
from pacc_runtime.drivers.temporal.parcels import MAX_PARCEL

# A page may pass this by one parcel.
_BYTES_PER_PAGE = MAX_PARCEL // 3
_BYTES_PER_ENTRY = 64


class Log:
    def __init__(self, segments: list[Segment], entries: list[Logged]) -> None:
        self.segments = list(map(Segment._make, segments))
        self.entries = list(map(Logged._make, entries))

    def seal(self, length: int, parcel: Parcel) -> None:
        """Replace the first entries with their parcel."""
        self.segments.append(Segment(length, parcel))
        del self.entries[:length]

    def sealed_size(self) -> int:
        return sum(len(segment.entries) + _BYTES_PER_ENTRY for segment in self.segments)

    def page(self, since: int, trouble: str | None = None) -> Page:
        """It begins at the entry `since`, or at the start of that entry's segment."""
        page = Page(first=0, segments=[], entries=[], more=True, trouble=trouble)
        position, room = 0, _BYTES_PER_PAGE
        for length, parcel in self.segments:
            position += length
            if position <= since:
                page["first"] = position
            elif room <= 0:
                return page
            else:
                page["segments"].append(parcel)
                room -= len(parcel)
        skipped = max(since - position, 0)
        page["first"] += skipped
        for entry in self.entries[skipped:]:
            if room <= 0:
                return page
            page["entries"].append(entry)
            room -= len(entry.call) + len(entry.outcome) + _BYTES_PER_ENTRY
        page["more"] = False
        return page
