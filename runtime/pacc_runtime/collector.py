"""Keeps Python's cyclic collector from walking a large structure again and again while it is being built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Only around bounded work of our own: never around a user's code, or across an `await`.

    Whoever finds the collector on turns it on again, so pauses can nest, and overlap between threads.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
