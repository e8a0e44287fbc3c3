"""Values on their way through Temporal, which limits the size of a message and sorts the keys of JSON objects.

An encoded value is ASCII text: JSON, compressed JSON, or the name of a file in a shared store. The file holds
compressed JSON, or the payloads that the client's own codec has made of that, and then its name has a suffix.
"""

import asyncio
import base64
import contextlib
import contextvars
import hashlib
import json
import os
import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from temporalio.api.common.v1 import Payload, Payloads
from temporalio.converter import DefaultPayloadConverter, PayloadCodec

from pacc_runtime.drivers.temporal.messages import Encoded
from pacc_runtime.errors import JournalError, UsageError
from pacc_runtime.machine.commands import Attribution, Outcome
from pacc_runtime.threads import DaemonExecutor
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json, dump, shorten

# Half of Temporal's limit for a payload, since a call's arguments are in its message twice.
MAX_ENCODED = 1 << 20
# Hundreds of calls are in flight at once, and a workflow's history may not pass 50 MiB.
_PREFERRED_ENCODED = 16 << 10
_LONGEST_PLAIN = 2 << 10
# No JSON text starts with these.
_COMPRESSED, _STORED = "z", "#"
_HOW_TO_CONFIGURE = "Give the client and every worker the same `--temporal-store`."
_SAME_CODEC = "Give the client and every worker a `client=` with the same payload codec."
# A worker of the first release takes a file with this suffix for missing, and so begins no call.
_PAYLOADS = ".payloads"
_BYTES = {"encoding": b"binary/plain"}

_T = TypeVar("_T")

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class TooLarge(Exception):
    """Its message has no subject: the caller puts "Its result", or the like, before it."""


class StoreError(JournalError):
    """A value cannot be put in the store, or got from it."""


class ExplainingConverter(DefaultPayloadConverter):
    """For a client that has no payload codec, and may meet the runs of one that has."""

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        for payload in payloads:
            if (encoding := payload.metadata.get("encoding", b"")) not in self.converters:
                name = shorten(encoding.decode(errors="replace"), 60)
                raise UsageError(
                    f"A run's data is encoded as `{name}`, and no payload codec is set. {_SAME_CODEC}"
                )
        return super().from_payloads(payloads, type_hints)


class UsersCodec:
    """A client's payload codec, for bytes. It runs on the loop that makes this, since it may keep connections there.

    The methods wait for that loop, so call them through `in_thread`.
    """

    def __init__(self, codec: PayloadCodec) -> None:
        self._codec = codec
        self._loop = asyncio.get_running_loop()

    def encode(self, data: bytes) -> bytes:
        with _explained("written: the payload codec failed"):
            encoded = self._apply(self._codec.encode, [Payload(metadata=_BYTES, data=data)])
        return Payloads(payloads=encoded).SerializeToString()

    def decode(self, data: bytes) -> bytes:
        with _explained("read: the payload codec failed"):
            decoded = self._apply(self._codec.decode, list(Payloads.FromString(data).payloads))
        # A codec passes on what it does not know.
        if [payload.metadata.get("encoding") for payload in decoded] != [_BYTES["encoding"]]:
            raise StoreError(f"A value in the store was written with another payload codec. {_SAME_CODEC}")
        return decoded[0].data

    def _apply(
        self, method: Callable[[list[Payload]], Awaitable[list[Payload]]], payloads: list[Payload]
    ) -> list[Payload]:
        async def apply() -> list[Payload]:
            return await method(payloads)

        return asyncio.run_coroutine_threadsafe(apply(), self._loop).result()


async def in_thread(function: Callable[..., _T], *arguments: Any) -> _T:
    """For work that may use the store. Not on the loop's own threads, which a payload codec may need meanwhile."""
    run = contextvars.copy_context().run
    return await asyncio.wrap_future(DaemonExecutor().submit(lambda: run(function, *arguments)))


class Store:
    """A folder of any file system that fsspec knows. A file is named by its content, so it never changes."""

    def __init__(self, url: str, users_codec: UsersCodec | None = None) -> None:
        import fsspec  # type: ignore[import-untyped]

        try:
            self._files, self._root = fsspec.core.url_to_fs(url)
        except (ImportError, ValueError, TypeError, OSError) as error:
            raise UsageError(f"The store for large values cannot be opened: {error}") from None
        is_local = isinstance(self._files, fsspec.get_filesystem_class("file"))
        self.users_codec = users_codec
        self.folder = Path(os.path.realpath(self._root)) if is_local else None

    def put(self, data: bytes) -> str:
        """Returns the file's name. It comes from the encoded bytes, so that it cannot confirm a guess at the value."""
        if self.users_codec is not None:
            data = self.users_codec.encode(data)
        name = hashlib.sha256(data).hexdigest() + (_PAYLOADS if self.users_codec else "")
        path = self._path(name)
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
        return name

    def get(self, name: str) -> bytes:
        digest = name.removesuffix(_PAYLOADS)
        with _explained("read"):
            try:
                data: bytes | None = self._files.cat_file(self._path(name)) if digest.isalnum() else None
            except FileNotFoundError:
                data = None
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise StoreError(
                f"The value `{shorten(digest, 16)}` is missing from the store, or altered. {_HOW_TO_CONFIGURE}"
            )
        if name == digest:
            return data
        if self.users_codec is None:
            raise StoreError(
                f"A value in the store was written with a payload codec, and none is set. {_SAME_CODEC}"
            )
        return self.users_codec.decode(data)

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"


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

    def fetch(self, encoded: Encoded) -> Encoded:
        """The same value, in a form that can be unpacked without the store."""
        if self.store is None or not is_stored(encoded):
            return encoded
        return _COMPRESSED + base64.b64encode(self.store.get(encoded[1:])).decode()


def plain(value: Json) -> Encoded | None:
    """A value as plain JSON, if it is small enough to stay readable in Temporal's own views."""
    text = _encode(value)
    return text if len(text) <= _LONGEST_PLAIN else None


def is_stored(encoded: Encoded) -> bool:
    return encoded.startswith(_STORED)


def outcome_to_json(outcome: Outcome) -> list[Json]:
    attribution = [] if outcome.attribution is None else [list(outcome.attribution)]
    return [outcome.kind, outcome.value, outcome.message, *attribution]


def outcome_from_json(data: list[Json]) -> Outcome:
    return Outcome(*data[:3], attribution=Attribution(*data[3]) if data[3:] else None)


def pack_signal(value: Json, what: str) -> Encoded:
    """A signal never uses the store, so that it means the same everywhere."""
    try:
        return Codec().pack(value)
    except TooLarge:
        raise UsageError(f"That is too large for {what}, which may take 1 MiB when compressed.") from None


def unpack_signal(encoded: Encoded) -> Json:
    """None if it cannot be read, since a signal can hold anything."""
    try:
        return to_result(Codec().unpack(encoded))
    except (ValueError, TypeError, AttributeError, RecursionError, zlib.error, JournalError, ResultError):
        return None


def without_value(kind: str, message: str, *, interrupted: bool = False) -> Encoded:
    """An encoded outcome that comes from the driver, and not from a call."""
    return _encode([kind, {"interrupted": True} if interrupted else None, message])


@contextlib.contextmanager
def _explained(verb: str) -> Iterator[None]:
    try:
        yield
    # Each of fsspec's file systems, and each payload codec, has errors of its own.
    except Exception as error:
        reason = shorten(f"{type(error).__name__}: {error}", 300)
        raise StoreError(f"The store for large values cannot be {verb}. {reason}") from error
