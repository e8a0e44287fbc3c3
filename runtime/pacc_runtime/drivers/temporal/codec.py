"""Values on their way through Temporal, which limits the size of a message and sorts the keys of JSON objects.

An encoded value is ASCII text: JSON, compressed JSON, or the digest of compressed JSON in a shared store.
"""

import base64
import contextlib
import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from pacc_runtime.drivers.temporal.messages import Encoded
from pacc_runtime.errors import JournalError, UsageError
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.values import Json, dump, shorten

# Half of Temporal's limit for a payload, since a call's arguments are in its message twice.
MAX_ENCODED = 1 << 20
# Hundreds of calls are in flight at once, and a workflow's history may not pass 50 MiB.
_PREFERRED_ENCODED = 16 << 10
_LONGEST_PLAIN = 2 << 10
# No JSON text starts with these.
_COMPRESSED, _STORED = "z", "#"
_HOW_TO_CONFIGURE = "Give the client and every worker the same `--temporal-store`."

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class TooLarge(Exception):
    """Its message has no subject: the caller puts "Its result", or the like, before it."""


class StoreError(JournalError):
    """A value cannot be put in the store, or got from it."""


class Store:
    """A folder of any file system that fsspec knows. A file is named by its content, so it never changes."""

    def __init__(self, url: str) -> None:
        import fsspec  # type: ignore[import-untyped]

        try:
            self._files, self._root = fsspec.core.url_to_fs(url)
        except (ImportError, ValueError, TypeError, OSError) as error:
            raise UsageError(f"The store for large values cannot be opened: {error}") from None
        is_local = isinstance(self._files, fsspec.get_filesystem_class("file"))
        self.folder = Path(os.path.realpath(self._root)) if is_local else None

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        path = self._path(digest)
        with _explained("written"):
            if self.folder is None:
                self._files.makedirs(self._root, exist_ok=True)
            else:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
            if not self._files.exists(path):
                # Under another name first, so that nobody reads half of it.
                draft = f"{path}.{os.urandom(8).hex()}.part"
                self._files.pipe_file(draft, data)
                self._files.mv(draft, path)
        return digest

    def get(self, digest: str) -> bytes:
        with _explained("read"):
            try:
                data: bytes | None = self._files.cat_file(self._path(digest)) if digest.isalnum() else None
            except FileNotFoundError:
                data = None
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise StoreError(
                f"The value `{shorten(digest, 16)}` is missing from the store, or altered. {_HOW_TO_CONFIGURE}"
            )
        return data

    def _path(self, digest: str) -> str:
        return f"{self._root.rstrip('/')}/{digest}"


class Codec:
    def __init__(self, store: Store | None = None) -> None:
        self.store = store

    def pack(self, value: Json, *, store_above: int = _PREFERRED_ENCODED) -> Encoded:
        """Raises TooLarge if the value needs a store and there is none."""
        return plain(value) or self.compress(value, store_above=store_above)

    def compress(self, value: Json, *, store_above: int = _PREFERRED_ENCODED) -> Encoded:
        data = zlib.compress(dump(value).encode(), 3)
        size = len(data) * 4 // 3
        if self.store is not None and size > store_above:
            return _STORED + self.store.put(data)
        if size > MAX_ENCODED:
            raise TooLarge(
                f"is too large for Temporal: it takes {size / (1 << 20):.1f} MiB when compressed, and the limit is "
                f"{MAX_ENCODED >> 20} MiB without a shared store. {_HOW_TO_CONFIGURE}"
            )
        return _COMPRESSED + base64.b64encode(data).decode()

    def unpack(self, encoded: Encoded) -> Json:
        if encoded.startswith(_COMPRESSED):
            return json.loads(zlib.decompress(base64.b64decode(encoded[1:])))
        if not is_stored(encoded):
            return json.loads(encoded)
        if self.store is None:
            raise StoreError(
                f"A value of this run is in a shared store, and none is set. {_HOW_TO_CONFIGURE}"
            )
        return json.loads(zlib.decompress(self.store.get(encoded[1:])))


def plain(value: Json) -> Encoded | None:
    """A value as plain JSON, if it is small enough to stay readable in Temporal's own views."""
    text = _encode(value)
    return text if len(text) <= _LONGEST_PLAIN else None


def is_stored(encoded: Encoded) -> bool:
    return encoded.startswith(_STORED)


def outcome_to_json(outcome: Outcome) -> list[Json]:
    return [outcome.kind, outcome.value, outcome.message]


def without_value(kind: str, message: str, *, interrupted: bool = False) -> Encoded:
    """An encoded outcome that comes from the driver, and not from a call."""
    return _encode([kind, {"interrupted": True} if interrupted else None, message])


@contextlib.contextmanager
def _explained(verb: str) -> Iterator[None]:
    try:
        yield
    # Each of fsspec's file systems has errors of its own.
    except Exception as error:
        reason = shorten(f"{type(error).__name__}: {error}", 300)
        raise StoreError(f"The store for large values cannot be {verb}. {reason}") from error
