import random

import pytest

from pacc import UsageError
from pacc_runtime.drivers.temporal.codec import MAX_ENCODED, Codec, Store, StoreError, TooLarge
from pacc_runtime.drivers.temporal.messages import LogEntry
from pacc_runtime.drivers.temporal.workflow import _Log

NOISE = random.Random(0).randbytes(MAX_ENCODED).hex()


@pytest.mark.parametrize("value", [None, {"z": 1.0, "a": [2**70, "é\x00😀"]}, "z", "#", ["é" * 50_000]])
def test_a_value_arrives_unchanged(value):
    encoded = Codec().pack(value)

    assert encoded.isascii() and len(encoded) < 3_000
    assert repr(Codec().unpack(encoded)) == repr(value)


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_large_value_goes_through_the_store(scheme, tmp_path):
    encoded = Codec(Store(f"{scheme}{tmp_path}/store")).pack(NOISE)

    assert len(encoded) < 100
    assert Codec(Store(f"{scheme}{tmp_path}/store")).unpack(encoded) == NOISE


def test_each_fault_of_the_store_is_named(tmp_path):
    codec = Codec(Store(str(tmp_path / "store")))
    encoded = codec.pack(NOISE)
    (file,) = (tmp_path / "store").iterdir()
    file.write_bytes(b"altered")

    with pytest.raises(TooLarge, match="--temporal-store"):
        Codec().pack(NOISE)
    with pytest.raises(StoreError, match="none is set"):
        Codec().unpack(encoded)
    with pytest.raises(StoreError, match="missing from the store, or altered"):
        codec.unpack(encoded)
    with pytest.raises(StoreError, match="cannot be written"):
        Codec(Store(str(file / "inside"))).pack(NOISE)
    with pytest.raises(UsageError, match="cannot be opened"):
        Store("no-such-scheme://bucket")


@pytest.mark.parametrize(
    ("since", "first", "segments", "calls"),
    [(0, 0, ["a", "b"], "xy"), (3, 2, ["b"], "xy"), (5, 5, [], "xy"), (6, 6, [], "y"), (7, 7, [], "")],
)
def test_a_page_begins_at_its_entry_or_its_segment(since, first, segments, calls):
    page = _Log([(2, "a"), (3, "b")], [LogEntry(call, "", 0) for call in "xy"]).page(since)

    assert (page["first"], page["segments"], page["more"]) == (first, segments, False)
    assert "".join(entry.call for entry in page["entries"]) == calls


def test_a_page_is_bounded():
    page = _Log([], [LogEntry("call", "x" * MAX_ENCODED, 0)] * 3).page(0)

    assert (len(page["entries"]), page["more"]) == (1, True)
